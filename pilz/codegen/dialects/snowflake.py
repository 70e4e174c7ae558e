"""SQL for Snowflake, which the tests execute on a stand-in."""

import re

from sqlglot import exp

from pilz.codegen import nodes
from pilz.codegen.dialects.base import Dialect, Limits
from pilz.codegen.nodes import Sql, call, cast, text
from pilz.model.columns import Kind


class Snowflake(Dialect):
    """It stores unquoted names in upper case."""

    name = "snowflake"
    limits = Limits(bytes=1_000_000)
    bare_offset = False
    time_types = ("DATE", "TIMESTAMP_NTZ", "TIMESTAMP_TZ")

    def unquoted(self, name: str) -> str:
        return name.upper()

    def column_name(self, name: str) -> str:
        return self.output_name(name)

    def output_name(self, name: str) -> str:
        return name.upper() if re.fullmatch(r"[A-Za-z_][A-Za-z0-9_$]*", name) else name

    def with_exact_names(self) -> Dialect:
        return _ExactSnowflake()

    def double(self, value: float) -> Sql:
        return cast(nodes.double(value), "DOUBLE")

    def exact_text(self, column: Sql) -> Sql:
        return call("COLLATE", cast(column, "TEXT"), text(""))

    def clock(self, value: Sql, kind: Kind) -> Sql:
        in_utc = self.time(call("CONVERT_TIMEZONE", text("UTC"), value), Kind.TIMESTAMP)
        return in_utc if kind is Kind.INSTANT else value

    def seconds(self, value: Sql, kind: Kind) -> Sql:
        clock = self.time(self.clock(value, kind), Kind.TIMESTAMP)
        return call("DATE_PART", exp.var("EPOCH_SECOND"), call("DATE_TRUNC", text("second"), clock))

    def shifted(self, clock: Sql, count: int, unit: str) -> Sql:
        return call("DATEADD", exp.var(unit), nodes.whole(count), clock)

    def duration(self, column: Sql) -> Sql:
        return self.number(column)


class _ExactSnowflake(Snowflake):
    def column_name(self, name: str) -> str:
        return name
