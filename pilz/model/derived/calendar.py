"""Dates as a person uses them: the hour, weekday, day or month, and the days between two."""

from typing import Literal

import numpy as np
import polars as pl

from pilz.model.base import Floats, Frozen, Values
from pilz.model.columns import Column, Kind
from pilz.model.conditions import OneOf, Predicate, Range
from pilz.model.derived.base import DerivedFeature, Expression, SqlWriter, Wording

CalendarPart = Literal["hour", "weekday", "day", "month"]

_CYCLE_DAYS: dict[CalendarPart, int] = {"hour": 1, "weekday": 7, "day": 31, "month": 366}
"""How long each part takes to go through all its values."""
_DAY = 86_400
_DAYS = (-25_566, 120_165)
"""From 1900 to 2298, which every engine holds. Any other date, as 9999-12-31, counts as missing."""
_NAMES: dict[CalendarPart, list[str]] = {
    "weekday": "Monday Tuesday Wednesday Thursday Friday Saturday Sunday".split(),  # noqa: SIM905
    "month": "Jan Feb Mar Apr May Jun Jul Aug Sep Oct Nov Dec".split(),  # noqa: SIM905
}


class Moment(Frozen):
    """A column of dates or timestamps."""

    column: str
    is_date: bool = False

    @classmethod
    def of(cls, column: Column) -> "Moment":
        """Make one of a column whose kind is a time."""
        return cls(column=column.name, is_date=column.kind is Kind.DATE)

    @property
    def usable(self) -> Range:
        """The predicate for the values that take part in any calculation."""
        low, high = (days * (1 if self.is_date else _DAY) for days in _DAYS)
        return Range(feature=self.column, low=low, high=high)

    def seconds(self, values: Values) -> Floats:
        """Since 1970, with NaN for missing."""
        seconds = values[self.column].to_numpy() * (_DAY if self.is_date else 1)
        return np.where((seconds >= _DAYS[0] * _DAY) & (seconds < _DAYS[1] * _DAY), seconds, np.nan)


class Calendar(DerivedFeature):
    """One part of a date. Monday is 1, and a timestamp with a zone is taken in UTC."""

    of: Moment
    part: CalendarPart

    @property
    def sources(self) -> tuple[str, ...]:
        return (self.of.column,)

    @property
    def cycle_days(self) -> int:
        return _CYCLE_DAYS[self.part]

    def compute(self, values: Values) -> pl.Series:
        seconds = pl.Series(self.of.seconds(values), nan_to_null=True).cast(pl.Int64)
        part: pl.Series = getattr((seconds * 1000).cast(pl.Datetime("ms")).dt, self.part)()
        return part.cast(pl.Float64)

    def sql(self, writer: SqlWriter[Expression]) -> Expression:
        def whole(length: int) -> Expression:
            """Count the days or weeks since a Monday."""
            since = writer.apply("+", writer.seconds(self.of.column), writer.number(3 * _DAY))
            return writer.call("FLOOR", writer.apply("/", since, writer.number(length)))

        if self.part == "weekday":  # which engines number in different ways
            before = writer.apply("*", whole(7 * _DAY), writer.number(7))
            part = writer.apply("+", writer.apply("-", whole(_DAY), before), writer.number(1))
        else:
            part = writer.date_part(self.part.upper(), self.of.column)
        return writer.case([(writer.condition(((self.of.usable,),)), part)])

    def describe(self, predicate: Predicate, words: Wording) -> str:
        date = words.name(self.of.column)
        if self.part not in _NAMES or isinstance(predicate, OneOf):
            noun = "day of the month" if self.part == "day" else self.part
            return f"the {noun} of {date} is {words.values(predicate)}"
        low, high = int(predicate.low or 1), int(predicate.high or 13)
        first, *rest = _NAMES[self.part][low - 1 : high - 1]
        span = f"{first} {'to' if rest[1:] else 'or'} {rest[-1]}" if rest else first
        return f"the {self.part} of {date} is {span}" + (" or missing" if predicate.missing else "")


class Elapsed(DerivedFeature):
    """The days, with their fraction, from one date to another."""

    start: Moment
    end: Moment

    @property
    def sources(self) -> tuple[str, ...]:
        return self.start.column, self.end.column

    def compute(self, values: Values) -> pl.Series:
        days = (self.end.seconds(values) - self.start.seconds(values)) / _DAY
        return pl.Series(days, nan_to_null=True)

    def sql(self, writer: SqlWriter[Expression]) -> Expression:
        seconds = writer.apply("-", *map(writer.seconds, reversed(self.sources)))
        usable = writer.condition(((self.start.usable, self.end.usable),))
        return writer.case([(usable, writer.apply("/", seconds, writer.number(_DAY)))])

    def describe(self, predicate: Predicate, words: Wording) -> str:
        start, end = map(words.name, self.sources)
        return f"days from {start} to {end} is {words.values(predicate)}"
