"""SQL for Spark, which the tests execute."""

import re

from sqlglot import exp

from pilz.codegen import nodes
from pilz.codegen.dialects.base import EPOCH, Dialect, float_in_full
from pilz.codegen.nodes import Sql, call, cast, whole
from pilz.errors import JobError
from pilz.model.columns import Kind


class Spark(Dialect):
    """It expands variables inside quotes, and parses nested CASE slowly."""

    name = "spark"
    prefers_if = True
    time_types = ("DATE", "TIMESTAMP_NTZ", "TIMESTAMP_LTZ")

    def column_name(self, name: str) -> str:
        if "${" in name:
            raise JobError(f"Spark reads part of the name {name!r} as a variable. Rename it.")
        return name

    def string(self, value: str) -> Sql:
        # Spark expands ${...} even inside quotes, but before it reads escapes.
        escaped = re.sub(r"[\\'\x00-\x1f]|\$(?={)", lambda c: f"\\u{ord(c[0]):04x}", value)
        return exp.var(f"'{escaped}'")

    def code_text(self, column: Sql) -> Sql:
        # From ten million on, Spark prints a double with an exponent.
        return float_in_full(column, ("double", "float"))

    def position(self) -> Sql:
        return call("MONOTONICALLY_INCREASING_ID")

    def clock(self, value: Sql, kind: Kind) -> Sql:
        if kind is not Kind.INSTANT:
            return value
        # Not by way of the session's zone, in which an hour of each autumn occurs twice.
        since = call("MAKE_DT_INTERVAL", whole(0), whole(0), whole(0), self.seconds(value, kind))
        return exp.Paren(this=exp.Add(this=self.moment(EPOCH, Kind.TIMESTAMP), expression=since))

    def seconds(self, value: Sql, kind: Kind) -> Sql:
        if kind is Kind.INSTANT:
            return call("UNIX_SECONDS", value)
        days = cast(call("UNIX_DATE", cast(value.copy(), "DATE")), "BIGINT")
        within = [self.time_of_day(value)] if kind is Kind.TIMESTAMP else []
        return nodes.total([nodes.times(days, 86_400), *within])

    def duration(self, column: Sql) -> Sql:
        seconds = exp.Cast(this=column, to=exp.var("INTERVAL SECOND"))
        return cast(exp.Cast(this=seconds, to=exp.var("DECIMAL(24, 6)")), "DOUBLE")
