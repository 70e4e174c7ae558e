"""SQL for ClickHouse, which the tests execute."""

import re

from sqlglot import exp

from pilz.codegen import nodes
from pilz.codegen.dialects.base import PADDED_ENDS, Dialect, Limits
from pilz.codegen.nodes import Sql, call, text, whole
from pilz.model.columns import Kind

SETTINGS: dict[str, object] = {
    "max_ast_elements": 1_000_000,
    "max_expanded_ast_elements": 10_000_000,
    "join_use_nulls": 1,
}


class ClickHouse(Dialect):
    """Its aliases hide columns, and its casts refuse NULL, so it reads through functions."""

    name = "clickhouse"
    limits = Limits(bytes=262_144)
    aliases_shadow = True
    suffix = "SETTINGS " + ", ".join(f"{key} = {value}" for key, value in SETTINGS.items())

    def string(self, value: str) -> Sql:
        escaped = re.sub(r"[\\'\x00-\x1f]", lambda c: f"\\x{ord(c[0]):02x}", value)
        return exp.var(f"'{escaped}'")

    def common_bits(self, left: Sql, right: Sql) -> Sql:
        return call("bitAnd", left, right)

    def number(self, column: Sql) -> Sql:
        # By way of text, as a direct cast of a decimal can be off in its last bit.
        is_decimal = call("match", call("toTypeName", column.copy()), text("Decimal"))
        parsed = call("JSONExtractFloat", call("toString", column.copy()))
        value = call("if", is_decimal, parsed, call("toFloat64", column.copy()))
        return call("if", call("isNaN", call("toFloat64", column)), exp.Null(), value)

    def exact_text(self, column: Sql) -> Sql:
        return call("toString", column)

    def trimmed(self, text: Sql) -> Sql:
        # Its TRIM goes by bytes, and would cut a letter that shares one with a no-break space.
        return call("replaceRegexpAll", text, self.string(PADDED_ENDS), self.string(""))

    def code_text(self, column: Sql) -> Sql:
        return call("toString", column)

    def time(self, column: Sql, kind: Kind) -> Sql:
        if kind is Kind.DATE:
            return call("toDate32", column)
        on_the_clock = call("toString", column) if kind is Kind.TIMESTAMP else column
        return call("toDateTime64", on_the_clock, whole(6), text("UTC"))

    def moment(self, iso: str, kind: Kind) -> Sql:
        return self.time(text(iso), kind if kind is Kind.DATE else Kind.INSTANT)

    def clock(self, value: Sql, kind: Kind) -> Sql:
        return value

    def seconds(self, value: Sql, kind: Kind) -> Sql:
        if kind is Kind.DATE:
            return nodes.times(call("toInt32", value), 86_400)
        micros = call("toUnixTimestamp64Micro", value)
        return exp.Floor(this=nodes.divided(micros, nodes.double(1e6)))

    def time_of_day(self, column: Sql) -> Sql:
        return exp.Floor(this=call("toFloat64", column))

    def shifted(self, clock: Sql, count: int, unit: str) -> Sql:
        return call(f"add{unit.title()}s", clock, whole(count))

    def duration(self, column: Sql) -> Sql:
        return self.number(column)
