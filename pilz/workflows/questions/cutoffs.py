"""Lay out a question's cutoffs: how far the events are known, and which labels are final."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, date, datetime, time, timedelta

import numpy as np

from pilz.errors import DataError
from pilz.evaluation.monitoring.audit import stop_of
from pilz.inspection.evidence import ENOUGH
from pilz.settings.duration import SECONDS, Span
from pilz.settings.question import WEEKDAYS, Question

EPOCH_DAY = date(1970, 1, 1)
_MOST_TRAINED = 100
_LONGEST_PAUSE = 14
"""Days. A business may well close for that long."""
_SPACING = 0.45
"""The least share of a window between two cutoffs that train. Closer ones add only time."""


@dataclass(frozen=True)
class EventHistory:
    """The time that a table of events covers."""

    first: date
    until: datetime
    origin: date
    """The cutoffs lie in steps from this day."""
    starts_abruptly: bool
    """Whether its first days are so full that earlier events must be missing."""
    is_dated: bool
    gaps: tuple[tuple[date, date], ...]
    """The first and the last day of each long stretch without an event, where many were due."""


def history_of(
    by_day: Mapping[int, tuple[int, int]], as_of: date | None, question: Question
) -> EventHistory:
    """`by_day` has each day's events, and the second of its last one."""
    today = datetime.now(UTC).date()
    day = as_of or today
    number, latest = (day - EPOCH_DAY).days, (max(day, today) - EPOCH_DAY).days
    known = {each: count for each, (count, _) in by_day.items() if each <= number}
    # A date that stands for "unknown", such as 1900-01-01, would stretch the history by a century.
    if not any(count for each, count in known.items() if each > 0):
        raise DataError(
            f"No row qualifies, since target.events has no event up to {day}. Check its `where`, "
            "and source.as_of."
        )
    known = {each: count for each, count in known.items() if each > 0}
    second = max(last for each, (_, last) in by_day.items() if each <= latest)
    until, last = datetime.combine(day, time()), datetime(1970, 1, 1) + timedelta(seconds=second)
    # No table has a row at the very end of yesterday.
    until = until if last > until - timedelta(days=1) else last
    if stop := stop_of(known, number - 1):
        until = min(until, datetime(1970, 1, 1) + timedelta(days=stop.day))
    first, is_stale = min(known), (day - until.date()).days > _step(question).days
    return EventHistory(
        first=EPOCH_DAY + timedelta(days=first),
        until=until,
        origin=until.date() if is_stale and not as_of else day,
        starts_abruptly=sum(known.get(first + each, 0) for each in range(7)) >= ENOUGH,
        is_dated=all(not by_day[each][1] % SECONDS["day"] for each in known),
        gaps=_gaps(known),
    )


def _gaps(by_day: Mapping[int, int]) -> tuple[tuple[date, date], ...]:
    days = np.array(sorted(day for day, count in by_day.items() if count))
    totals = np.append(0, np.cumsum([by_day[day] for day in days]))
    found = []
    for at in np.flatnonzero(np.diff(days) > _LONGEST_PAUSE).tolist():
        first, last = int(days[at]) + 1, int(days[at + 1]) - 1
        length = last - first + 1
        start, end = np.searchsorted(days, [first - length, last + length + 1])
        if min(totals[at + 1] - totals[start], totals[end] - totals[at + 1]) >= 5 * ENOUGH:
            found.append((EPOCH_DAY + timedelta(first), EPOCH_DAY + timedelta(last)))
    return tuple(found)


def has_gap(cutoff: date, question: Question, history: EventHistory) -> bool:
    """Tell whether gaps in the events take so much of this window that its labels are false."""
    days = Span.of(question.within).days
    lost = (
        min((last - cutoff).days, days) - max((first - cutoff).days - 1, 0)
        for first, last in history.gaps
    )
    return sum(max(each, 0) for each in lost) > days / 3


def final_cutoffs(question: Question, history: EventHistory) -> list[date]:
    """Return every cutoff since the first event whose label is final, earliest first."""
    origin, step = datetime.combine(history.origin, time()), _step(question)
    if question.every in WEEKDAYS:
        origin -= timedelta(days=(origin.weekday() - WEEKDAYS.index(question.every)) % 7)
    elif question.every == "month":
        origin = origin.replace(day=1)
    ends = (history.first, history.until.date())
    low, high = (math.floor((end - origin.date()).days / step.days) for end in ends)
    days = (step.times(number).after(origin).date() for number in range(low - 1, high + 2))
    return [day for day in days if day >= history.first and question.is_final(day, history.until)]


def _step(question: Question) -> Span:
    if question.every in (*WEEKDAYS, "month"):
        return Span(months=1) if question.every == "month" else Span.of("1 week")
    step = Span.of(question.every or question.within)
    return step if step.months else Span.of(math.ceil(step.days))


def spaced(cutoffs: Sequence[date], question: Question, sparser: int = 1) -> tuple[date, ...]:
    """Thin the cutoffs from the latest back, since near ones would only repeat each outcome."""

    step = _step(question).days
    stride = math.ceil(_SPACING * Span.of(question.within).days / step)
    stride = max(stride, math.ceil(len(cutoffs) / _MOST_TRAINED), 1) * sparser
    if step % 7 and not stride * step % 7:  # or they would all fall on one weekday
        stride += 1
    return tuple(cutoffs[::-stride][::-1])


def refuse_short_history(
    cutoffs: Sequence[date], question: Question, history: EventHistory
) -> None:
    """A model must be tested on a cutoff that lies after the window of one that it learned from."""
    if cutoffs and question.is_final(cutoffs[0], datetime.combine(cutoffs[-1], time())):
        return
    days = (history.until.date() - history.first).days
    remedy = "Shorten target.within, or give it a longer history."
    if days > 2 * question.waiting_days + 7:
        remedy = "Ask more often, as with `every: 7 days`, or shorten target.within."
    delay = f", with target.delay {Span.of(question.delay)}," if question.delay else ""
    raise DataError(
        f"target.within is {Span.of(question.within)}{delay} but the events cover only {days:,} "
        f"days, from {history.first} to {history.until.date()}. To be validated, a question needs "
        f"one whole window to learn from and a later one to test on. {remedy}"
    )
