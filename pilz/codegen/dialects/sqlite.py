"""SQL for SQLite, which the tests execute."""

from sqlglot import exp

from pilz.codegen.dialects.base import Dialect, Limits, collated, trimmed_fraction
from pilz.codegen.nodes import Sql, call, cast, text
from pilz.model.columns import Kind


class SQLite(Dialect):
    """It holds dates as ISO text, and has no NaN."""

    name = "sqlite"
    limits = Limits(case_depth=18, columns=2000)
    fence = "{} LIMIT -1 OFFSET 0"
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

    def clock(self, value: Sql, kind: Kind) -> Sql:
        return value

    def date_part(self, part: str, clock: Sql) -> Sql:
        codes = {"MONTH": "m", "DAY": "d", "HOUR": "H", "MINUTE": "M", "SECOND": "S", "EPOCH": "s"}
        return cast(call("STRFTIME", text(f"%{codes[part]}"), clock), "DOUBLE")

    def shifted(self, clock: Sql, count: int, unit: str) -> Sql:
        moved = call("DATETIME", clock.copy(), text(f"{count:+} {unit.lower()}s"))
        if unit != "MONTH":
            return moved
        # Left alone, it would carry the 31st over into the next month.
        steps = ("start of month", f"{count + 1:+} months", "-1 day")
        last = call("DATE", clock.copy(), *map(text, steps))
        return call("MIN", moved, call("DATETIME", last, call("TIME", clock)))

    def duration(self, column: Sql) -> Sql:
        return self.number(column)
