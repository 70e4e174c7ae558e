"""The dialects whose SQL the tests run on the engine itself."""

import re
from datetime import UTC, datetime

from sqlglot import exp

from pilz.codegen import nodes
from pilz.codegen.dialects.base import Dialect, Limits, collated, trimmed_fraction
from pilz.codegen.nodes import Sql, call, cast, text, whole
from pilz.errors import JobError
from pilz.model.columns import Kind


class DuckDB(Dialect):
    name = "duckdb"
    not_stored = "NOT MATERIALIZED "

    def number(self, column: Sql) -> Sql:
        # Parquet's statistics leave NaN out, and DuckDB folds away a test that they seem to
        # settle. It carries no statistics through TRY.
        value = cast(column, "DOUBLE")
        return nodes.case([(call("ISNAN", call("TRY", value.copy())), exp.Null())], value)

    def exact_text(self, column: Sql) -> Sql:
        return collated(cast(column, "TEXT"), '"binary"')

    def yes_or_no(self, column: Sql) -> Sql:
        # Uncast, 'yes' also matches a column that the CSV reader has made boolean.
        return column


class Postgres(Dialect):
    name = "postgres"
    not_stored = "NOT MATERIALIZED "
    limits = Limits(columns=1664, name_bytes=63)
    fence = "OFFSET 0"
    advice = "On a large table, run SET jit = off first: compiling takes longer than scoring."

    def unquoted(self, name: str) -> str:
        return re.sub("[A-Z]+", lambda letters: letters[0].lower(), name)

    def string(self, value: str) -> Sql:
        if "\0" in value:  # which its text cannot hold, so no row can match
            return exp.Null()
        if "\\" in value:  # the same with standard_conforming_strings on or off
            return exp.var("E'" + value.replace("\\", "\\\\").replace("'", "''") + "'")
        return text(value)

    def double(self, value: float) -> Sql:
        return cast(nodes.double(value), "DOUBLE")

    def exact_text(self, column: Sql) -> Sql:
        return collated(cast(column, "TEXT"), '"C"')


class Spark(Dialect):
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


class SQLite(Dialect):
    name = "sqlite"
    limits = Limits(case_depth=18, columns=2000)
    fence = "LIMIT -1 OFFSET 0"
    create_view = "CREATE VIEW"

    def string(self, value: str) -> Sql:
        return cast(exp.var(f"X'{value.encode().hex()}'"), "TEXT") if "\0" in value else text(value)

    def number(self, column: Sql) -> Sql:
        return cast(column, "DOUBLE")

    def exact_text(self, column: Sql) -> Sql:
        return collated(cast(column, "TEXT"), "BINARY")

    def without_zero_fraction(self, value: Sql) -> Sql:
        return trimmed_fraction(value)

    def time(self, column: Sql, kind: Kind) -> Sql:
        return call("DATE" if kind is Kind.DATE else "DATETIME", column)

    def moment(self, iso: str, kind: Kind) -> Sql:
        return text(iso)


class MySQL(Dialect):
    name = "mysql"
    limits = Limits(bytes=16 * 2**20, columns=4096, name_bytes=64)
    fence = f"LIMIT {2**63 - 1}"
    time_types = ("DATE", "DATETIME(6)", "DATETIME(6)")

    def string(self, value: str) -> Sql:
        if value.isascii() and value.isprintable() and "\\" not in value:
            return text(value)
        # The same under any connection's character set, and with NO_BACKSLASH_ESCAPES.
        return exp.var(f"_utf8mb4 X'{value.encode().hex()}'")

    def number(self, column: Sql) -> Sql:
        return cast(column, "DOUBLE")

    def exact_text(self, column: Sql) -> Sql:
        in_utf8 = exp.Cast(this=column, to=exp.var("CHAR CHARACTER SET utf8mb4"))
        return exp.Cast(this=in_utf8, to=exp.var("BINARY"))

    def time(self, column: Sql, kind: Kind) -> Sql:
        if kind is Kind.INSTANT:
            return call("UNIX_TIMESTAMP", column)
        return super().time(column, kind)

    def moment(self, iso: str, kind: Kind) -> Sql:
        if kind is Kind.INSTANT:
            return whole(int(datetime.fromisoformat(iso).replace(tzinfo=UTC).timestamp()))
        return super().moment(iso, kind)


class ClickHouse(Dialect):
    name = "clickhouse"
    limits = Limits(bytes=262_144)
    aliases_shadow = True
    suffix = "SETTINGS max_ast_elements = 1000000, max_expanded_ast_elements = 10000000"

    def string(self, value: str) -> Sql:
        escaped = re.sub(r"[\\'\x00-\x1f]", lambda c: f"\\x{ord(c[0]):02x}", value)
        return exp.var(f"'{escaped}'")

    def number(self, column: Sql) -> Sql:
        # By way of text, as a direct cast of a decimal can be off in its last bit.
        is_decimal = call("match", call("toTypeName", column.copy()), text("Decimal"))
        parsed = call("JSONExtractFloat", call("toString", column.copy()))
        value = call("if", is_decimal, parsed, call("toFloat64", column.copy()))
        return call("if", call("isNaN", call("toFloat64", column)), exp.Null(), value)

    def exact_text(self, column: Sql) -> Sql:
        return call("toString", column)

    def code_text(self, column: Sql) -> Sql:
        return call("toString", column)

    def time(self, column: Sql, kind: Kind) -> Sql:
        if kind is Kind.DATE:
            return call("toDate32", column)
        on_the_clock = call("toString", column) if kind is Kind.TIMESTAMP else column
        return call("toDateTime64", on_the_clock, whole(6), text("UTC"))

    def moment(self, iso: str, kind: Kind) -> Sql:
        return self.time(text(iso), kind if kind is Kind.DATE else Kind.INSTANT)
