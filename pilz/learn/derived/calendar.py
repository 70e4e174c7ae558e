"""The features that a table's dates give: their calendar parts, and the days between them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import combinations

import numpy as np

from pilz.model.base import Floats, Values, free_name
from pilz.model.columns import Column
from pilz.model.derived import Derived
from pilz.model.derived.calendar import Calendar, CalendarPart, Elapsed, Moment

_MOST_DATES = 12
_MOST_PAIRED = 5


@dataclass(frozen=True)
class DateFeatures:
    """What to make of the dates."""

    sure: tuple[Derived, ...] = ()
    """Features that every booster starts with."""
    on_trial: tuple[Derived, ...] = ()
    """Parts with long cycles, which can just as well memorise single days."""
    unordered: frozenset[str] = frozenset()
    """Dates that are no features themselves, as later rows lie beyond all their cuts."""
    open_ended: frozenset[str] = frozenset()
    """Dates that are features, but that later rows may carry past their last cut."""

    @property
    def may_be_seasonal(self) -> bool:
        """Whether a month is on trial."""
        return any(map(is_season, self.on_trial))


def is_season(feature: Derived) -> bool:
    """Whether this is a date's month."""
    return isinstance(feature, Calendar) and feature.part == "month"


def date_features(
    dates: Sequence[Column], events: Sequence[Column], taken: set[str], values: Values
) -> tuple[tuple[Derived, ...], tuple[Derived, ...]]:
    """The sure features and those on trial. `events` are the dates whose weekday could matter."""
    sure: list[Derived] = []
    on_trial: list[Derived] = []
    for column in events[:_MOST_DATES]:
        for part in _parts(Moment.of(column).seconds(values)):
            feature = Calendar(
                name=free_name(f"{column.name}_{part}", taken), of=Moment.of(column), part=part
            )
            (sure if part in ("hour", "weekday") else on_trial).append(feature)
    # The first date, which is the rows' time if they have one, pairs with all.
    pairs = [*combinations(dates[:_MOST_PAIRED], 2)]
    pairs += [(dates[0], other) for other in dates[_MOST_PAIRED:_MOST_DATES]]
    for pair in pairs:
        start, end = map(Moment.of, pair)
        gaps = np.nan_to_num(end.seconds(values) - start.seconds(values))
        start, end = (end, start) if np.sign(gaps).sum() < 0 else (start, end)
        name = free_name(f"days_{start.column}_to_{end.column}", taken)
        sure.append(Elapsed(name=name, start=start, end=end))
    return tuple(sure), tuple(on_trial)


def _parts(seconds: Floats) -> Iterator[CalendarPart]:
    """Those whose cycle the dates go through often enough, and finely enough, to show a pattern."""
    seconds = seconds[~np.isnan(seconds)]
    days = np.unique(seconds // 86_400)
    if len(days) < 2:
        days = np.zeros(2)
    span, step = days[-1] - days[0], np.median(np.diff(days))
    if (seconds % 86_400).any() and step < 28:
        yield "hour"
    if span >= 13 and step < 7:
        yield "weekday"
    if span >= 3 * 30 and step < 7:
        yield "day"
    if span >= 690 and step < 93:
        yield "month"
