"""SQL for Spark, which the tests execute."""

import re

from sqlglot import exp

from pilz.codegen import nodes
from pilz.codegen.dialects.base import Dialect
from pilz.codegen.nodes import Sql, call, cast, text
from pilz.errors import JobError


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
        is_float = nodes.among(call("TYPEOF", column.copy()), [text("double"), text("float")])
        digits = exp.TryCast(
            this=cast(column.copy(), "TEXT"), to=exp.DataType.build("DECIMAL(38, 9)")
        )
        return nodes.case([(is_float, cast(digits, "TEXT"))], cast(column, "TEXT"))

    def position(self) -> Sql:
        return call("MONOTONICALLY_INCREASING_ID")
