"""The statements that change tables, in standard SQL. An adapter overrides what differs."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import Protocol

import polars as pl
from sqlglot import exp

from pilz.codegen.nodes import Sql, name


class Sender(Protocol):
    """What these statements need of an engine."""

    def run(self, statement: Sql | str, *, scans: bool = False) -> pl.DataFrame: ...

    def tidy(self, statement: str) -> None: ...

    def sql(self, node: Sql) -> str: ...

    def quoted(self, value: str) -> str: ...


class Ddl:
    """For an engine with transactions, whose tables can be changed in place."""

    temporary_options = ""
    """For a temporary table that the engine drops by itself."""

    def __init__(self, engine: Sender) -> None:
        self.engine, self.run, self.sql = engine, engine.run, engine.sql

    def schema_of(self, table: exp.Table) -> str:
        """Return the name of the table's schema, as SQL."""
        return self.sql(exp.table_(table.db, table.catalog or None, quoted=True))

    def create_schema(self, table: exp.Table) -> None:
        """Make sure of the schema that is to hold this table."""
        self.run(f"CREATE SCHEMA IF NOT EXISTS {self.schema_of(table)}")

    def create(
        self, table: exp.Table, rows: exp.Select, comment: str, *, scans: bool = False
    ) -> None:
        """Create a table with a comment. The caller's transaction makes the two one step."""
        self.create_schema(table)
        self.run(f"CREATE TABLE {self.sql(table)} AS {self.sql(rows)}", scans=scans)
        self.run(f"COMMENT ON TABLE {self.sql(table)} IS {self.engine.quoted(comment)}")

    def create_temporary(self, table: exp.Table, rows: exp.Select) -> None:
        """Create a table that no other connection sees."""
        head = f"CREATE TEMPORARY TABLE {self.sql(table)}{self.temporary_options}"
        self.run(f"{head} AS\n{self.sql(rows)}", scans=True)

    def drop(self, table: exp.Table) -> None:
        """Drop a table."""
        self.run(f"DROP TABLE {self.sql(table)}")

    def alter(
        self, table: exp.Table, old: Mapping[str, str], new: Mapping[str, str], *, is_empty: bool
    ) -> None:
        """Go from the `old` column types to the `new`. Only an empty table loses columns."""
        for column in {**new, **old}:
            quoted, change = self.sql(name(column)), ""
            if column not in old:
                change = f"ADD COLUMN {quoted} {new[column]}"
            elif column not in new:
                change = f"DROP COLUMN {quoted}" if is_empty else ""
            elif new[column] != old[column]:
                using = " USING NULL" if is_empty else ""
                change = f"ALTER COLUMN {quoted} TYPE {new[column]}{using}"
            if change:
                self.run(f"ALTER TABLE {self.sql(table)} {change}")

    def delete(self, table: exp.Table, alias: str, condition: Sql) -> None:
        """Delete rows. TRUNCATE would show an open transaction an empty table."""
        self.run(
            f"DELETE FROM {self.sql(table)} AS {self.sql(name(alias))} WHERE {self.sql(condition)}"
        )

    def insert(self, table: exp.Table, columns: Sequence[str], rows: exp.Select) -> None:
        """Add rows, whose columns have these names."""
        listed = ", ".join(self.sql(name(column)) for column in columns)
        self.run(f"INSERT INTO {self.sql(table)} ({listed}) {self.sql(rows)}")


class StagedDdl(Ddl, ABC):
    """For an engine without transactions, where new scores wait in a table beside the output."""

    @abstractmethod
    def tables_beside(self, table: exp.Table) -> list[str]:
        """Return the names of all tables in its schema."""

    def described(self, comment: str) -> str:
        """Return what stands between a new table's name and its rows."""
        return f"COMMENT {self.engine.quoted(comment)}"

    def create(
        self, table: exp.Table, rows: exp.Select, comment: str, *, scans: bool = False
    ) -> None:
        head = f"CREATE TABLE {self.sql(table)} {self.described(comment)}"
        self.run(f"{head} AS\n{self.sql(rows)}", scans=scans)


class ReplaceDdl(StagedDdl, ABC):
    """For an engine that replaces a table in one statement."""

    schema_word = "SCHEMA"
    keeping = ""
    """Follows the name of a table that is replaced, so that its grants stay."""

    def create_schema(self, table: exp.Table) -> None:
        # The role may lack the right. If the schema is absent too, the next statement says so.
        self.engine.tidy(f"CREATE {self.schema_word} IF NOT EXISTS {self.schema_of(table)}")

    def replace(self, table: exp.Table, rows: exp.Select, comment: str) -> None:
        """Show readers these rows, which may come from the table itself, all at once."""
        head = f"CREATE OR REPLACE TABLE {self.sql(table)}{self.keeping} {self.described(comment)}"
        self.run(f"{head} AS\n{self.sql(rows)}")


class ViewDdl(StagedDdl, ABC):
    """For an engine where a view is pointed at each new table."""

    @abstractmethod
    def definition(self, view: exp.Table) -> str:
        """Return text that names the view's table."""

    @abstractmethod
    def point(self, view: exp.Table, rows: exp.Select, comment: str, *, exists: bool) -> None:
        """Make the view show these rows, with no moment at which it is absent."""
