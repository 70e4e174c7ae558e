"""SQL for Trino, which the tests execute."""

from sqlglot import exp

from pilz.codegen import nodes
from pilz.codegen.dialects.base import EPOCH, Limits, WithIsNan, float_in_full
from pilz.codegen.nodes import Sql, call, text
from pilz.model.columns import Kind

_FLOATS = ("double", "real")


class Trino(WithIsNan):
    """It compiles each column to Java, and prints every double with an exponent."""

    name = "trino"
    limits = Limits(bytes=1_000_000)
    time_types = ("DATE", "TIMESTAMP(6)", "TIMESTAMP(6) WITH TIME ZONE")
    compiles_columns = True
    bare_offset = False  # it would gather all rows on one worker
    fence = "SELECT pilz_step.* FROM ({}) AS pilz_step CROSS JOIN UNNEST(ARRAY[1])"

    def prepared(self, statement: Sql) -> Sql:
        # To ignore a NULL that never occurs, sqlglot would repeat every argument.
        for node in statement.find_all(exp.Greatest, exp.Least):
            node.set("ignore_nulls", False)
        return statement

    def code_text(self, column: Sql) -> Sql:
        return float_in_full(column, _FLOATS)

    def shown(self, column: Sql) -> Sql:
        is_float = nodes.among(call("TYPEOF", column.copy()), [*map(text, _FLOATS)])
        plain = nodes.all_of([is_float, nodes.not_null(column.copy())])
        return nodes.case(
            [(plain, call("FORMAT", text("%s"), column.copy()))], super().shown(column)
        )

    def clock(self, value: Sql, kind: Kind) -> Sql:
        at_utc = super().clock(value, kind)
        return self.time(at_utc, Kind.TIMESTAMP) if kind is Kind.INSTANT else value

    def seconds(self, value: Sql, kind: Kind) -> Sql:
        clock = call(
            "DATE_TRUNC", text("second"), self.time(self.clock(value, kind), Kind.TIMESTAMP)
        )
        return call("DATE_DIFF", text("second"), self.moment(EPOCH, Kind.TIMESTAMP), clock)

    def duration(self, column: Sql) -> Sql:
        return nodes.divided(call("TO_MILLISECONDS", column), nodes.double(1000))
