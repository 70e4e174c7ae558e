"""SQL for SQL Server, written from its documentation and not executed by the tests."""

import re

from sqlglot import exp

from pilz.codegen import nodes
from pilz.codegen.dialects.base import END_OF_TEXT, Dialect, Limits, collated, trimmed_fraction
from pilz.codegen.nodes import Sql, call, cast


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
