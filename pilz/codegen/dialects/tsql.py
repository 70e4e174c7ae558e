"""SQL for SQL Server, which the tests check with Microsoft's parser."""

import re

from sqlglot import exp
from sqlglot.errors import UnsupportedError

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
    limits = Limits(case_depth=10, columns=4096, name_bytes=128, inlined=65_535)
    create_view = "CREATE OR ALTER VIEW"
    time_types = ("DATE", "DATETIME2", "DATETIMEOFFSET")

    def translated(self, written: Sql, *, is_condition: bool) -> str:
        if is_condition:  # only in a WHERE does sqlglot turn a boolean column into a comparison
            select = nodes.select_from(exp.table_("t")).where(written)
            return self.translated(select, is_condition=False).partition(" WHERE ")[2]
        for each in written.find_all(exp.Identifier):  # since it reserves words such as `open`
            each.set("quoted", True)
        return super().translated(_without_steps(written), is_condition=False)

    def view_head(self, view: exp.Table) -> str:
        """A view is made in the current database, so its name cannot give another."""
        here = super().view_head(exp.Table(this=view.this, db=view.args.get("db")))
        return f"USE {view.args['catalog'].sql(self.name)};\nGO\n{here}" if view.catalog else here

    def truth(self, value: bool) -> Sql:
        return exp.Cast(this=nodes.whole(int(value)), to=exp.var("BIT"))

    def shown(self, column: Sql) -> Sql:
        return self.code_text(column)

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

    def shifted(self, clock: Sql, count: int, unit: str) -> Sql:
        return call("DATEADD", exp.var(unit), nodes.whole(count), clock)

    def duration(self, column: Sql) -> Sql:
        return self.number(column)


def _without_steps(query: Sql) -> Sql:
    """With each CTE as a derived table, since a WITH cannot stand inside another query."""
    while steps := query.find(exp.With):
        if steps.recursive:
            raise UnsupportedError("A recursive WITH cannot stand inside another query.")
        owner, step = steps.parent, steps.expressions[0].pop()
        assert owner is not None
        if not steps.expressions:
            steps.pop()
        for table in list(owner.find_all(exp.Table)):
            if not table.db and table.name.lower() == step.alias.lower():
                alias = step.args["alias"].copy()
                alias.set("this", exp.to_identifier(table.alias_or_name))
                table.replace(exp.Subquery(this=step.this.copy(), alias=alias))
    return query
