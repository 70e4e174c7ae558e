"""SQL for SQL Server, written from its documentation and not executed by the tests."""

import re

from sqlglot import exp

from pilz.codegen import nodes
from pilz.codegen.dialects.base import (
    END_OF_TEXT,
    EPOCH,
    Dialect,
    Limits,
    collated,
    trimmed_fraction,
)
from pilz.codegen.nodes import Sql, call, cast, text
from pilz.model.columns import Kind


class TSql(Dialect):
    """Its comparisons ignore trailing spaces, and it nests CASE only ten deep."""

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
        wide = self.code_text(column)
        ended = exp.Paren(this=exp.Add(this=wide, expression=self.string(END_OF_TEXT)))
        return collated(ended, "Latin1_General_100_BIN2")

    def level(self, value: str) -> Sql:
        return self.string(value + END_OF_TEXT)

    def code_text(self, column: Sql) -> Sql:
        return exp.Cast(this=column, to=exp.var("NVARCHAR(4000)"))

    def without_zero_fraction(self, value: Sql) -> Sql:
        return trimmed_fraction(value)

    def position(self) -> Sql:
        return exp.var("ROW_NUMBER() OVER (ORDER BY (SELECT NULL))")

    def clock(self, value: Sql, kind: Kind) -> Sql:
        at_utc = self.time(call("SWITCHOFFSET", value, text("+00:00")), Kind.TIMESTAMP)
        return at_utc if kind is Kind.INSTANT else value

    def date_part(self, part: str, clock: Sql) -> Sql:
        return call("DATEPART", exp.var(part), clock)

    def seconds(self, value: Sql, kind: Kind) -> Sql:
        epoch = self.moment(EPOCH, Kind.TIMESTAMP)
        return call("DATEDIFF_BIG", exp.var("SECOND"), epoch, self.clock(value, kind))

    def duration(self, column: Sql) -> Sql:
        return self.number(column)
