"""A source's rows and columns, as an engine sees them."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, date, datetime

from sqlglot import exp

from pilz.codegen.dialects import Dialect
from pilz.codegen.nodes import Sql, select_from
from pilz.codegen.user_sql import UserSql, as_of_places, table_named
from pilz.errors import DataError, JobError, did_you_mean
from pilz.model.columns import Column, Kind, Written
from pilz.model.training.question import AskedColumns
from pilz.settings.load import read_text
from pilz.settings.source import Source

_UNKNOWN = Written()


@dataclass(frozen=True)
class Field:
    """A column of a source, as its engine describes it."""

    name: str
    type: str
    """The engine's name for the type, for messages."""
    kind: Kind | None
    """CODE for any integer type; None for a type that cannot be a feature."""
    doubt: str = ""
    """Why a file's column cannot be read safely. It matters only if the column is used."""
    written: Written = _UNKNOWN

    def column(self) -> Column:
        """As an ordered value or as text."""
        kind = Kind.NUMBER if self.kind is Kind.CODE else self.kind
        padded = bool(re.match(r"(char|character|bpchar)(\(|$)", self.type))
        return Column(name=self.name, kind=kind or Kind.TEXT, padded=padded, written=self.written)

    def exact_column(self) -> Column:
        """So that different values stay different, as a key's must."""
        kind = self.kind or Kind.TEXT
        return Column(name=self.name, kind=kind)


@dataclass(frozen=True)
class Relation:
    """A SELECT of a source's rows, and its columns."""

    select: exp.Select
    fields: tuple[Field, ...]
    row_id: Sequence[Sql] = ()
    """Values that tell the rows apart, where the engine has such; valid inside `select`."""
    asked: AskedColumns | None = None
    """The dates that a question read, if these are the rows that it asks about."""
    asked_on: date | None = None

    def find(self, name: str) -> Field | None:
        """By its exact name or, as engines do, in any case."""
        exact = [field for field in self.fields if field.name == name]
        found = exact or [field for field in self.fields if field.name.lower() == name.lower()]
        return found[0] if len(found) == 1 else None

    def field(self, name: str, key: str) -> Field:
        """The column that the setting `key` names, or an error that suggests one."""
        if field := self.find(name):
            return field
        hint = did_you_mean(name, [field.name for field in self.fields], "columns")
        raise JobError(f"{key} names {name!r}, but the source has no such column. {hint}")


def readable(field: Field) -> Field:
    """Refuse a column that cannot be read safely."""
    if field.doubt:
        raise DataError(f"Column {field.name!r} {field.doubt}.")
    return field


def user_sql_of(source: Source, dialect: Dialect) -> UserSql:
    """The reader of a source's SQL, with its date for `:as_of`."""
    return UserSql(dialect, source.as_of or datetime.now(UTC).date())


def database_rows(source: Source, section: str, sql: UserSql) -> Sql:
    """What follows FROM, for a table or a query."""
    if source.table is not None:
        return table_named(source.table, f"{section}.table", sql.into or sql.dialect)
    if source.query_file is not None:
        return sql.query(read_text(source.query_file, "query file"), f"{section}.query_file")
    return sql.query(source.query or "", f"{section}.query")


def filtered(rows: Sql, source: Source, section: str, sql: UserSql) -> exp.Select:
    """A SELECT of these rows under the source's `where`."""
    select = select_from(rows)
    if source.where is not None:
        condition = sql.expression(source.where, f"{section}.where", is_condition=True)
        select.where(condition, copy=False)
    return select


def mentions_as_of(source: Source, dialect: Dialect) -> bool:
    """Whether the source's rows depend on `:as_of`. A comment or a string does not count."""
    in_file = read_text(source.query_file, "query file") if source.query_file else None
    return bool(source.asking) or any(
        as_of_places(text, dialect) for text in (in_file, source.query, source.where) if text
    )
