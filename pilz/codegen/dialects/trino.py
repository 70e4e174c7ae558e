"""SQL for Trino, written from its documentation and not executed by the tests."""

from pilz.codegen import nodes
from pilz.codegen.dialects.base import EPOCH, Limits, WithIsNan
from pilz.codegen.nodes import Sql, call, text
from pilz.model.columns import Kind


class Trino(WithIsNan):
    """It needs a precision for each timestamp."""

    name = "trino"
    limits = Limits(bytes=1_000_000)
    time_types = ("DATE", "TIMESTAMP(6)", "TIMESTAMP(6) WITH TIME ZONE")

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
