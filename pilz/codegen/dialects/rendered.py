"""The dialects that are written from their engines' documentation, and not run by the tests."""

import re

from sqlglot import exp

from pilz.codegen import nodes
from pilz.codegen.dialects.base import Dialect, Limits, collated, trimmed_fraction
from pilz.codegen.dialects.executed import Spark
from pilz.codegen.nodes import Sql, call, case, cast, text

_END = "|"
"""Put after text on engines whose `=` ignores trailing spaces under every collation."""


class _WithIsNan(Dialect):
    def number(self, column: Sql) -> Sql:
        value = cast(column, "DOUBLE")
        return case([(call("IS_NAN", value.copy()), exp.Null())], value)


class Snowflake(Dialect):
    name = "snowflake"
    limits = Limits(bytes=1_000_000)
    time_types = ("DATE", "TIMESTAMP_NTZ", "TIMESTAMP_TZ")

    def unquoted(self, name: str) -> str:
        return name.upper()

    def column_name(self, name: str) -> str:
        return name.upper() if re.fullmatch(r"[a-z_][a-z0-9_]*", name) else name

    def double(self, value: float) -> Sql:
        return cast(nodes.double(value), "DOUBLE")

    def exact_text(self, column: Sql) -> Sql:
        return call("COLLATE", cast(column, "TEXT"), text("utf8"))


class BigQuery(_WithIsNan):
    name = "bigquery"
    limits = Limits(bytes=1_024_000, columns=10_000)
    time_types = ("DATE", "DATETIME", "TIMESTAMP")

    def exact_text(self, column: Sql) -> Sql:
        return call("COLLATE", cast(column, "TEXT"), text(""))


class Redshift(Dialect):
    name = "redshift"
    limits = Limits(bytes=16_000_000, columns=1600, name_bytes=127)

    def double(self, value: float) -> Sql:
        return cast(nodes.double(value), "DOUBLE")

    def exact_text(self, column: Sql) -> Sql:
        ended = exp.DPipe(this=cast(column, "TEXT"), expression=text(_END))
        return call("COLLATE", ended, text("case_sensitive"))

    def level(self, value: str) -> Sql:
        return self.string(value + _END)


class Databricks(Spark):
    name = "databricks"

    def exact_text(self, column: Sql) -> Sql:
        return collated(cast(column, "TEXT"), "UTF8_BINARY")


class Trino(_WithIsNan):
    name = "trino"
    limits = Limits(bytes=1_000_000)
    time_types = ("DATE", "TIMESTAMP(6)", "TIMESTAMP(6) WITH TIME ZONE")


class TSql(Dialect):
    name = "tsql"
    limits = Limits(case_depth=10, columns=4096, name_bytes=128)
    create_view = "CREATE OR ALTER VIEW"
    time_types = ("DATE", "DATETIME2", "DATETIMEOFFSET")

    def string(self, value: str) -> Sql:
        # A backslash before a line break would join the lines, so breaks are spelt as codes.
        pieces = [
            call("NCHAR", nodes.whole(ord(piece))) if index % 2 else exp.National(this=piece)
            for index, piece in enumerate(re.split(r"([\0\r\n])", value))
        ]
        return call("CONCAT", *pieces) if pieces[1:] else pieces[0]

    def number(self, column: Sql) -> Sql:
        return cast(column, "DOUBLE")

    def exact_text(self, column: Sql) -> Sql:
        wide = exp.Cast(this=column, to=exp.var("NVARCHAR(4000)"))
        ended = exp.Paren(this=exp.Add(this=wide, expression=self.string(_END)))
        return collated(ended, "Latin1_General_100_BIN2")

    def level(self, value: str) -> Sql:
        return self.string(value + _END)

    def code_text(self, column: Sql) -> Sql:
        return exp.Cast(this=column, to=exp.var("NVARCHAR(4000)"))

    def without_zero_fraction(self, value: Sql) -> Sql:
        return trimmed_fraction(value)

    def position(self) -> Sql:
        return exp.var("ROW_NUMBER() OVER (ORDER BY (SELECT NULL))")
