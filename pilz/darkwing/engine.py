"""A connection. Every statement takes one path, which logs it, counts it and words its errors."""

import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from dataclasses import dataclass
from enum import Enum, auto
from pathlib import Path
from typing import Any, ClassVar, NamedTuple, Self

import polars as pl
from sqlglot import exp

from pilz.codegen import nodes
from pilz.codegen.dialects import Dialect
from pilz.codegen.layout import render
from pilz.codegen.nodes import Sql, name, named, text
from pilz.codegen.pipeline import Pipeline
from pilz.codegen.values import read
from pilz.darkwing.ddl import Ddl
from pilz.darkwing.relation import Field, Relation, database_rows, filtered, user_sql_of
from pilz.errors import JobError, PilzError, RunError, redacted
from pilz.model.columns import Column, Kind
from pilz.settings.source import Output, Source

DRAWS = 2**53
"""`Engine.mix` gives a whole number below this."""


class Replacing(Enum):
    """How an engine can show readers new rows all at once."""

    RECREATE = auto()  # CREATE OR REPLACE TABLE, in a transaction
    REFILL = auto()  # DELETE and INSERT in a transaction, which keeps grants and views
    SWAP_VIEW = auto()  # no transactions: build a new table, and point a view at it
    REPLACE_TABLE = auto()  # no transactions, but CREATE OR REPLACE TABLE is one step


@dataclass
class Traffic:
    """What one command has sent and received, over all its connections."""

    log: Callable[[str], object] | None = None
    scans: int = 0
    rows_fetched: int = 0
    bytes_scanned: int | None = None
    """Where the engine tells."""


class OutputUse(NamedTuple):
    """The output that a connection is to reach."""

    output: Output
    writable: bool

    @property
    def writes_table(self) -> bool:
        """Whether the connection must be able to write."""
        return self.writable and self.output.table is not None


class Engine(ABC):
    """A connection to one engine. An adapter supplies what differs between them."""

    dialect: ClassVar[Dialect]
    driver_errors: ClassVar[tuple[type[Exception], ...]]
    replacing: ClassVar[Replacing]
    ddl_type: ClassVar[type[Ddl]] = Ddl
    kinds: ClassVar[Mapping[str, Kind]]
    """By a pattern for the engine's name of a type."""

    def __init__(self, traffic: Traffic) -> None:
        self.traffic, self.ddl = traffic, self.ddl_type(self)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def run(self, statement: Sql | str, *, scans: bool = False) -> pl.DataFrame:
        """`scans` says that the statement reads the source's rows."""
        with self.sending(statement, scans=scans) as sql:
            result = self._execute(sql)
        self.traffic.rows_fetched += len(result) if scans else 0
        return result

    def scan(self, select: Sql) -> pl.DataFrame:
        """Run a query that reads the source's rows."""
        return self.run(select, scans=True)

    def totals(self, rows: exp.Select, *totals: Sql) -> tuple[Any, ...]:
        """Aggregate all of these rows, in one scan."""
        return self.scan(Pipeline(rows).grouped([], totals)).row(0)

    @contextmanager
    def sending(self, statement: Sql | str, *, scans: bool = False) -> Iterator[str]:
        """The text of a statement that the block sends."""
        sql = statement if isinstance(statement, str) else self.sql(statement)
        if self.traffic.log:
            self.traffic.log(f"{redacted(sql)};\n\n")
        self.traffic.scans += scans
        with self.explaining():
            yield sql

    @contextmanager
    def explaining(self) -> Iterator[None]:
        """Turn the driver's errors in the block into Pilz's."""
        try:
            yield
        except self.driver_errors as error:
            raise self._explain(error) from None

    def sql(self, node: Sql) -> str:
        """The node as text in this engine's dialect."""
        return render(node, self.dialect)

    def quoted(self, value: str) -> str:
        """A text constant, as SQL."""
        return self.sql(self.dialect.string(value))

    def relation(self, source: Source, section: str, trained: Sequence[Column] = ()) -> Relation:
        """The source's rows. A file without types takes those of the `trained` columns."""
        sql = user_sql_of(source, self.dialect)
        rows = database_rows(source, section, sql)
        pinned = self._snapshot(rows) if isinstance(rows, exp.Table) else rows
        select = filtered(pinned, source, section, sql)
        fields = self.describe(select)
        row_id = self._row_id(rows) if isinstance(rows, exp.Table) else []
        shadowed = {field.name.lower() for field in fields} & {value.name for value in row_id}
        return Relation(select, fields, [] if shadowed else row_id)

    def kind_of(self, type_name: str) -> Kind | None:
        """The kind of one of the engine's types; None if it cannot be a feature."""
        found = (k for p, k in self.kinds.items() if re.fullmatch(p, type_name, re.DOTALL))
        return next(found, None)

    def hash_check(self) -> int:
        """The hash of a constant. Where it differs, so does every row's assignment."""
        check = named(self.mix(self.digest([self.dialect.exact_text(text("pilz"))]), 0), "check")
        return int(self.run(exp.Select(expressions=[check])).item())

    @contextmanager
    def transaction(self) -> Iterator[None]:
        """Commit the block's statements together, or none of them."""
        self._begin()
        try:
            yield
            self.run("COMMIT")
        except BaseException:
            self.tidy("ROLLBACK")
            raise

    def _begin(self) -> None:
        self.run("BEGIN")

    def tidy(self, statement: str) -> None:
        """Clean up, without hiding the failure that may have broken the connection."""
        with suppress(PilzError):
            self.run(statement)

    # What every adapter supplies.

    @abstractmethod
    def _execute(self, sql: str) -> pl.DataFrame: ...

    @abstractmethod
    def _explain(self, error: Exception) -> PilzError: ...

    @abstractmethod
    def close(self) -> None:
        """Release the connection, and undo what was changed on a borrowed one."""

    @abstractmethod
    def describe(self, select: exp.Select) -> tuple[Field, ...]:
        """The columns of a SELECT, without reading its rows."""

    @abstractmethod
    def tables(self) -> list[str]:
        """The tables and views that a job could name."""

    @abstractmethod
    def digest(self, values: Sequence[Sql]) -> Sql:
        """A BIGINT hash of some values, NULLs included."""

    @abstractmethod
    def mix(self, digest: Sql, salt: int) -> Sql:
        """A number below `DRAWS` that looks random, and is unrelated for another salt."""

    @abstractmethod
    def placed(self, table: exp.Table) -> exp.Table:
        """An output's full name, so that the table which was checked is the one written."""

    @abstractmethod
    def comment_on(self, table: exp.Table) -> str | None:
        """None if nothing has that full name; '' if it has no comment."""

    @abstractmethod
    def spool(self, select: exp.Select, folder: Path) -> exp.Select:
        """Stream the rows to a file in `folder`. Returns DuckDB's SELECT of that file."""

    # What an adapter supplies if its engine has it.

    def identifying(self, column: Column) -> Sql:
        """The column in the form that is quickest to hash, with different values kept apart."""
        if column.kind is Kind.CODE and not column.categorical:
            return self.dialect.exact_text(name(column.name))
        return read(column, self.dialect)

    def changing(self, field: Field) -> Sql:
        """The column in a form whose `digest` changes with any change of its value."""
        return name(field.name)

    def frame_relation(
        self, frame: object, source: Source, section: str, trained: Sequence[Column]
    ) -> Relation:
        """The rows of a frame, under the source's `where`."""
        raise JobError(f"{section} is a frame, which this engine cannot read. Give it a `table`.")

    def refuse_unsafe(self, table: exp.Table) -> None:
        """Refuse an output of which a DELETE might miss rows."""
        return

    def count_distinct(self, value: Sql, relation: Relation, key: Sequence[str]) -> Sql:
        """Of a value that stands for the relation's key."""
        return nodes.count_distinct(value)

    def expect_streaming(self, relation: Relation, held_a_row: int = 0) -> None:
        """The statements to come read each row once, and hold only so many bytes of it."""
        return

    def expect_joins(self) -> None:
        """The statements to come join and group many rows, and should rather spill than grow."""
        return

    def end_streaming(self) -> None:
        """Undo `expect_streaming` and `expect_joins`."""
        return

    def _snapshot(self, table: exp.Table) -> exp.Table:
        """The table, such that every statement of this connection sees the same rows."""
        return table

    def _row_id(self, table: exp.Table) -> list[Sql]:
        """Hidden columns that tell a table's rows apart."""
        return []

    def locking(self, table: exp.Table) -> AbstractContextManager[object]:
        """Keep other runs from this output. An engine may do so by opening it."""
        return nullcontext()


def busy(output: object) -> RunError:
    """The error for an output that another run holds."""
    return RunError(
        f"Another run or program holds a lock on {output}. Wait for it to end, then run this again."
    )
