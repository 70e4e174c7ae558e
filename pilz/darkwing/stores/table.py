"""Scores in a table, on an engine with transactions."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from sqlglot import exp

from pilz.darkwing.engine import Replacing
from pilz.darkwing.relation import Field
from pilz.darkwing.stores.base import OLD, Merge, retyped
from pilz.darkwing.stores.ledger import Entry
from pilz.darkwing.stores.owned import OWNER_MARK, OwnedTables


class TableStore(OwnedTables):
    """A table that changes together with its ledger, in one transaction."""

    _in_transaction = False

    @contextmanager
    def locked(self) -> Iterator[None]:
        with self.writer.locking(self.table):
            for table in filter(self.exists, (self.table, self.ledger)):
                self.writer.refuse_unsafe(table)
            yield

    def record(self, entry: Entry) -> None:
        with self._atomically():
            super().record(entry)

    def publish(self, staged: exp.Select, merge: Merge | None, done: Entry) -> None:
        writer = self.writer
        with self._atomically():
            old = self.rows()
            if old and (merge or writer.replacing is Replacing.REFILL):
                self._refill(writer.describe(old), staged, merge)
            else:
                if old:
                    writer.ddl.drop(self.table)
                writer.ddl.create(self.table, staged, OWNER_MARK)
            self.record(done)

    def _refill(self, before: Sequence[Field], staged: exp.Select, merge: Merge | None) -> None:
        writer, ddl = self.writer, self.writer.ddl
        staged = retyped(writer, staged, self.common_types(before, staged, merge) if merge else {})
        old, new = (
            {f.name: f.type for f in fields} for fields in (before, writer.describe(staged))
        )
        if not merge:
            ddl.delete(self.table, OLD, exp.true())
        ddl.alter(self.table, old, new, is_empty=not merge)
        if merge:
            ddl.delete(self.table, OLD, merge.replaced(staged))
        ddl.insert(self.table, list(new), staged)

    @contextmanager
    def _atomically(self) -> Iterator[None]:
        if self._in_transaction:
            yield
            return
        self._in_transaction = True
        try:
            with self.writer.transaction():
                yield
        finally:
            self._in_transaction = False
