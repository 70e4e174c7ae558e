"""SQL for MySQL and MariaDB, which the tests execute."""

from datetime import UTC, datetime

from sqlglot import exp

from pilz.codegen import nodes
from pilz.codegen.dialects.base import EPOCH, PADDED_ENDS, Dialect, Limits
from pilz.codegen.nodes import Sql, call, cast, text, whole
from pilz.model.columns import Kind


class MySQL(Dialect):
    """Its text compares without case by default, and it has no type for an instant."""

    name = "mysql"
    limits = Limits(bytes=16 * 2**20, columns=4096, name_bytes=64)
    fence = f"{{}} LIMIT {2**63 - 1}"
    time_types = ("DATE", "DATETIME(6)", "DATETIME(6)")

    def string(self, value: str) -> Sql:
        if value.isascii() and value.isprintable() and "\\" not in value:
            return text(value)
        # The same under any connection's character set, and with NO_BACKSLASH_ESCAPES.
        return exp.var(f"_utf8mb4 X'{value.encode().hex()}'")

    def number(self, column: Sql) -> Sql:
        return cast(column, "DOUBLE")

    def exact_text(self, column: Sql) -> Sql:
        return exp.Cast(this=self.code_text(column), to=exp.var("BINARY"))

    def trimmed(self, text: Sql) -> Sql:
        # Its TRIM removes one string, and not any of several characters.
        return call("REGEXP_REPLACE", text, self.string(PADDED_ENDS), self.string(""))

    def code_text(self, column: Sql) -> Sql:
        return exp.Cast(this=column, to=exp.var("CHAR CHARACTER SET utf8mb4"))

    def time(self, column: Sql, kind: Kind) -> Sql:
        if kind is Kind.INSTANT:
            return call("UNIX_TIMESTAMP", column)
        return super().time(column, kind)

    def moment(self, iso: str, kind: Kind) -> Sql:
        if kind is Kind.INSTANT:
            return whole(int(datetime.fromisoformat(iso).replace(tzinfo=UTC).timestamp()))
        return super().moment(iso, kind)

    def clock(self, value: Sql, kind: Kind) -> Sql:
        if kind is not Kind.INSTANT:
            return value
        epoch = self.moment(EPOCH, Kind.TIMESTAMP)
        return call("TIMESTAMPADD", exp.var("SECOND"), exp.Floor(this=value), epoch)

    def seconds(self, value: Sql, kind: Kind) -> Sql:
        if kind is Kind.INSTANT:
            return exp.Floor(this=value)
        return nodes.apply(exp.Sub, call("TO_SECONDS", value), call("TO_SECONDS", text(EPOCH)))

    def duration(self, column: Sql) -> Sql:
        return cast(call("TIME_TO_SEC", column), "DOUBLE")
