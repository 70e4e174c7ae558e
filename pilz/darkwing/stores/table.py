"""Scores in a table, on an engine with transactions."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from sqlglot import exp

from pilz.codegen.nodes import name
from pilz.darkwing.engine import Replacing
from pilz.darkwing.relation import Field
from pilz.darkwing.stores.base import OLD, Merge, retyped
from pilz.darkwing.stores.ledger import Entry
from pilz.darkwing.stores.owned import OWNER_MARK, OwnedTables


class TableStore(OwnedTables):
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

    def create(self, table: exp.Table, select: exp.Select) -> None:
        writer, sql = self.writer, self.writer.sql
        with self._atomically():
            if not writer.has_schema(table):
                writer.run(f"CREATE SCHEMA IF NOT EXISTS {self.schema}")
            writer.run(f"CREATE TABLE {sql(table)} AS {sql(select)}")
            writer.run(f"COMMENT ON TABLE {sql(table)} IS {writer.quoted(OWNER_MARK)}")

    def publish(self, staged: exp.Select, merge: Merge | None, done: Entry) -> None:
        writer = self.writer
        with self._atomically():
            old = self.rows()
            if old is None:
                self.create(self.table, staged)
            elif merge is None and writer.replacing is Replacing.RECREATE:
                writer.run(f"DROP TABLE {writer.sql(self.table)}")
                self.create(self.table, staged)
            else:
                self._refill(writer.describe(old), staged, merge)
            self.record(done)

    def _refill(self, before: Sequence[Field], staged: exp.Select, merge: Merge | None) -> None:
        writer, sql, table = self.writer, self.writer.sql, self.writer.sql(self.table)
        types = self.common_types(before, staged, merge) if merge else {}
        staged = retyped(writer, staged, types)
        after = writer.describe(staged)
        if not merge:  # not TRUNCATE, which shows an open transaction an empty table
            writer.run(f"DELETE FROM {table}")
        old, new = ({field.name: field.type for field in fields} for fields in (before, after))
        changes = [f"ADD COLUMN {sql(name(c))} {t}" for c, t in new.items() if c not in old]
        changes += [
            f"ALTER COLUMN {sql(name(c))} TYPE {t}" for c, t in types.items() if t != old[c]
        ]
        if not merge:
            changes += [
                f"ALTER COLUMN {sql(name(c))} TYPE {new[c]} USING NULL"
                if c in new
                else f"DROP COLUMN {sql(name(c))}"
                for c in old
                if new.get(c) != old[c]
            ]
        for change in changes:
            writer.run(f"ALTER TABLE {table} {change}")
        if merge:
            writer.run(f'DELETE FROM {table} AS "{OLD}" WHERE {sql(merge.replaced(staged))}')
        writer.run(f"INSERT INTO {table} ({', '.join(sql(name(c)) for c in new)}) {sql(staged)}")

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
