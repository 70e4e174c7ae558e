"""Scores behind a view, on an engine without transactions.

Each run builds a new table and points the view at it. The table before stays until the
next run, for readers who are still on it.
"""

import re
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from sqlglot import exp

from pilz.codegen.nodes import select_from
from pilz.darkwing.ddl import ViewDdl
from pilz.darkwing.engine import busy
from pilz.darkwing.stores.base import Merge
from pilz.darkwing.stores.ledger import Entry
from pilz.darkwing.stores.owned import OWNER_MARK, OwnedTables
from pilz.errors import PilzError


class ViewStore(OwnedTables):
    """A view that is pointed at each run's new table."""

    _shown_at_start = ""

    @property
    def _ddl(self) -> ViewDdl:
        assert isinstance(self.writer.ddl, ViewDdl)
        return self.writer.ddl

    @contextmanager
    def locked(self) -> Iterator[None]:
        with self.writer.locking(self.table):
            self._ddl.create_schema(self.table)
            self._shown_at_start = self._shown()
            version = re.escape(self.beside("").name.lower()) + "([0-9a-f]{12})"
            for table in self._ddl.tables_beside(self.table):
                if found := re.fullmatch(version, table.lower()):
                    self._drop_unless_shown(self.beside(found[1]))
            yield

    def _shown(self) -> str:
        """The view's definition, which names its table."""
        return self._ddl.definition(self.table).lower() if self.exists(self.table) else ""

    def _drop_unless_shown(self, table: exp.Table) -> None:
        is_ours = (self.writer.comment_on(table) or "").startswith(OWNER_MARK)
        if is_ours and table.name.lower() not in self._shown():
            self._ddl.drop(table)

    @contextmanager
    def staging(self, select: exp.Select) -> Iterator[exp.Select]:
        table = self.beside(uuid.uuid4().hex[:12])
        try:
            self._ddl.create(table, select, OWNER_MARK, scans=True)
            yield select_from(table.copy())
        finally:
            with suppress(PilzError):  # the next run clears what a lost connection leaves
                self._drop_unless_shown(table)

    def publish(self, staged: exp.Select, merge: Merge | None, done: Entry) -> None:
        if merge and (old := self.rows()):
            with self.staging(self.merged(old, staged, merge)) as merged:
                self._show(merged)
        else:
            self._show(staged)
        self.record(done)

    def _show(self, rows: exp.Select) -> None:
        if self._shown() != self._shown_at_start:  # a run on another machine came first
            raise busy(self.name)
        self._ddl.point(self.table, rows, OWNER_MARK, exists=bool(self._shown_at_start))
