"""Tables that Pilz has marked as its own, and the ledger as one of them."""

import hashlib
from collections.abc import Callable
from datetime import datetime

import polars as pl
from sqlglot import exp

from pilz.codegen.nodes import Sql, cast, named, select_from
from pilz.darkwing.engine import Engine
from pilz.darkwing.stores.base import Store
from pilz.darkwing.stores.ledger import COLUMN_TYPES, Entry, runs_of
from pilz.errors import JobError
from pilz.model.columns import Kind

OWNER_MARK = "Written by Pilz."
"""A table's comment starts so. Users may add to it."""
_LONGEST_STEM = 44


class OwnedTables(Store):
    """A store in a database, which writes only to tables that carry its mark."""

    def __init__(
        self, reader: Callable[[], Engine], writer: Callable[[], Engine], table: exp.Table
    ) -> None:
        super().__init__(reader, writer)
        self.table, self.name = table, f"{table.db}.{table.name}"
        self.ledger = self.beside("runs")

    def beside(self, suffix: str) -> exp.Table:
        """A table named after the output, in its schema."""
        stem = self.table.name.encode()
        if len(stem) > _LONGEST_STEM:  # PostgreSQL would cut the suffix off
            stem = stem[: _LONGEST_STEM - 8] + hashlib.sha256(stem).hexdigest()[:8].encode()
        table = self.table.copy()
        ending = self.writer.dialect.unquoted(f"_pilz_{suffix}")
        table.set("this", exp.to_identifier(stem.decode(errors="ignore") + ending, True))
        return table

    def exists(self, table: exp.Table) -> bool:
        """Refuses a table or view that is someone else's."""
        comment = self.writer.comment_on(table)
        if comment is not None and not comment.startswith(OWNER_MARK):
            raise JobError(
                f"{table.db}.{table.name} exists, and Pilz did not create it, so it will not "
                "write there. Choose another score.output.table, or drop it yourself."
            )
        return comment is not None

    def rows(self) -> exp.Select | None:
        return select_from(self.table.copy()) if self.exists(self.table) else None

    def runs(self) -> list[Entry]:
        if not self.exists(self.ledger):
            return []
        stored = self.writer.run(select_from(self.ledger.copy())).rename(str.lower)
        stored = stored.with_columns(pl.selectors.datetime().dt.replace_time_zone(None))
        return runs_of(stored.iter_rows(named=True), f"{self.ledger.db}.{self.ledger.name}")

    def record(self, entry: Entry) -> None:
        spelt = self.writer.dialect.output_name
        values = [named(self._value(v, COLUMN_TYPES[k]), spelt(k)) for k, v in entry]
        row = exp.Select(expressions=values)
        if self.exists(self.ledger):
            self.writer.ddl.insert(self.ledger, row.named_selects, row)
        else:
            self.writer.ddl.create(self.ledger, row, OWNER_MARK)

    def _value(self, value: object, type_name: str) -> Sql:
        dialect = self.writer.dialect
        shown = value.isoformat(" ") if isinstance(value, datetime) else str(value)
        literal = (
            cast(exp.Null(), "TEXT") if value is None else dialect.string(shown.replace("\0", ""))
        )
        return (
            dialect.time(literal, Kind.TIMESTAMP)
            if type_name == "TIMESTAMP"
            else cast(literal, type_name)
        )
