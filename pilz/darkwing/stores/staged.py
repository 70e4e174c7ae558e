"""Scores on an engine without transactions. Each run builds them in a table beside the output."""

import re
import uuid
from abc import abstractmethod
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from sqlglot import exp

from pilz.codegen.nodes import name, named, select_from
from pilz.darkwing.ddl import ReplaceDdl, StagedDdl, ViewDdl
from pilz.darkwing.engine import busy
from pilz.darkwing.stores.base import FOLLOWING, OWN_COLUMN, Merge
from pilz.darkwing.stores.ledger import Entry
from pilz.darkwing.stores.owned import OWNER_MARK, OwnedTables
from pilz.errors import PilzError


class StagedStore(OwnedTables):
    """Its lock holds on one machine only, so a run also checks that no other came first."""

    _version_at_start = ""

    @abstractmethod
    def _version(self) -> str:
        """Text that changes whenever a run publishes."""

    def _is_shown(self, table: exp.Table) -> bool:
        return False

    @contextmanager
    def locked(self) -> Iterator[None]:
        ddl = self.writer.ddl
        assert isinstance(ddl, StagedDdl)
        with self.writer.locking(self.table):
            ddl.create_schema(self.table)
            self.exists(self.table)
            self._version_at_start = self._version()
            staged = re.escape(self.beside("").name.lower()) + "([0-9a-f]{12})"
            for table in ddl.tables_beside(self.table):
                if found := re.fullmatch(staged, table.lower()):
                    self._drop_unless_shown(self.beside(found[1]))
            yield

    def _drop_unless_shown(self, table: exp.Table) -> None:
        is_ours = (self.writer.comment_on(table) or "").startswith(OWNER_MARK)
        if is_ours and not self._is_shown(table):
            self.writer.ddl.drop(table)

    @contextmanager
    def staging(self, select: exp.Select) -> Iterator[exp.Select]:
        table = self.beside(uuid.uuid4().hex[:12])
        try:
            self.writer.ddl.create(table, select, OWNER_MARK, scans=True)
            yield select_from(table.copy())
        finally:
            with suppress(PilzError):  # the next run clears what a lost connection leaves
                self._drop_unless_shown(table)

    def _refuse_overtaken(self) -> None:
        if self._version() != self._version_at_start:
            raise busy(self.name)


class ViewStore(StagedStore):
    """A view that is pointed at each new table. The one before stays until the next run."""

    @property
    def _ddl(self) -> ViewDdl:
        assert isinstance(self.writer.ddl, ViewDdl)
        return self.writer.ddl

    def _version(self) -> str:
        return self._ddl.definition(self.table).lower() if self.exists(self.table) else ""

    def _is_shown(self, table: exp.Table) -> bool:
        return table.name.lower() in self._version()

    def publish(self, staged: exp.Select, merge: Merge | None, done: Entry) -> None:
        if merge and (old := self.rows()):
            with self.staging(self.merged(old, staged, merge)) as merged:
                self._show(merged)
        else:
            self._show(staged)
        self.record(done)

    def _show(self, rows: exp.Select) -> None:
        self._refuse_overtaken()
        self._ddl.point(self.table, rows, OWNER_MARK, exists=bool(self._version_at_start))


class ReplacedStore(StagedStore):
    """A table that is replaced whole. Pilz's columns are stored so that they need no quotes."""

    def _version(self) -> str:
        return " ".join(run.run_id for run in self.runs() if run.status == "succeeded")

    def rows(self) -> exp.Select | None:
        stored = super().rows()
        return stored and self._respelt(stored, self._as_written)

    def _as_written(self, column: str) -> str:
        is_folded = column == self.writer.dialect.output_name(column.lower())
        return column.lower() if is_folded and OWN_COLUMN.fullmatch(column.lower()) else column

    def _as_stored(self, column: str) -> str:
        is_own = column.islower() and (column in FOLLOWING or OWN_COLUMN.fullmatch(column))
        return self.writer.dialect.output_name(column) if is_own else column

    def _respelt(self, rows: exp.Select, spelling: Callable[[str], str]) -> exp.Select:
        columns = [field.name for field in self.writer.describe(rows)]
        if columns == [*map(spelling, columns)]:
            return rows
        respelt = select_from(
            rows.subquery("pilz_stored"), [named(name(c), spelling(c)) for c in columns]
        )
        return select_from(respelt.subquery("pilz_respelt"))

    def publish(self, staged: exp.Select, merge: Merge | None, done: Entry) -> None:
        ddl = self.writer.ddl
        assert isinstance(ddl, ReplaceDdl)
        if merge and (old := self.rows()):
            now = {field.name.lower(): field.name for field in self.writer.describe(staged)}
            staged = self.merged(self._respelt(old, lambda c: now.get(c.lower(), c)), staged, merge)
        rows = self._respelt(staged, self._as_stored)
        self._refuse_overtaken()
        # With whatever users have added to the comment.
        comment = self.writer.comment_on(self.table) if self.exists(self.table) else None
        ddl.replace(self.table, rows, comment or OWNER_MARK)
        self.record(done)
