"""A length of time, as a job writes it."""

import calendar
import re
from dataclasses import dataclass
from datetime import datetime, timedelta

SECONDS = {
    "minute": 60,
    "hour": 3600,
    "day": 86_400,
    "week": 604_800,
    "month": 2_629_800,
    "year": 31_557_600,
}
_LENGTH = re.compile(rf"\s*(\d{{1,9}}(?:\.\d+)?)\s*(?:({'|'.join(SECONDS)})s?)?\s*", re.IGNORECASE)


def duration_parts(written: object) -> tuple[float, int | None]:
    """The number, and its unit in seconds if it has one."""
    if not (found := _LENGTH.fullmatch(str(written))):
        raise ValueError(f"{written!r} is no length of time. Write one such as 30 days or 6 hours")
    return float(found[1]), SECONDS.get((found[2] or "").lower())


@dataclass(frozen=True)
class Span:
    """A length of time on the calendar, where months differ in length."""

    months: int = 0
    seconds: int = 0

    @classmethod
    def of(cls, written: object) -> "Span":
        """Read a length such as `60 days`. A bare number is days, and None is no time."""
        number, unit = duration_parts(written or 0)
        months = number * (unit or 0) / SECONDS["month"]
        if (unit or 0) >= SECONDS["month"] and months.is_integer():
            return cls(months=int(months))
        return cls(seconds=round(number * (unit or SECONDS["day"])))

    def __str__(self) -> str:
        units = [unit for unit in ("day", "hour") if not self.seconds % SECONDS[unit]]
        shortest = "day" if self.seconds > SECONDS["week"] else "minute"
        unit = "month" if self.months else next(iter(units), shortest)
        count = self.months or self.seconds / SECONDS[unit]
        return f"1 {unit}" if count == 1 else f"{count:g} {unit}s"

    @property
    def days(self) -> float:
        """Its usual length."""
        return (self.months * SECONDS["month"] + self.seconds) / SECONDS["day"]

    def times(self, factor: int) -> "Span":
        """Return a multiple, which goes back in time if the factor is negative."""
        return Span(self.months * factor, self.seconds * factor)

    def after(self, start: datetime) -> datetime:
        """Add it to a moment. A day that the month lacks becomes its last."""
        year, month = divmod(start.year * 12 + start.month - 1 + self.months, 12)
        day = min(start.day, calendar.monthrange(year, month + 1)[1])
        return start.replace(year, month + 1, day) + timedelta(seconds=self.seconds)
