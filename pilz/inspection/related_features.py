"""Propose the features of a related table, each named in words."""

import math
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from pilz.inspection.evidence import ENOUGH, NEARLY_ALL
from pilz.inspection.personal_data import holds_email, is_personal
from pilz.model.base import Ints, free_name
from pilz.model.columns import Column
from pilz.model.related import Aggregate, Function, Measure, RelatedFeature

WINDOWS = (1 / 24, 1, 3, 7, 14, 30, 90, 365, 1095)
"""In days."""
_MOST_WINDOWS = 5
_ALL_LEVELS, _FEW, _TOP_SHARE = 12, 4, 0.02
_NAME_BYTES = 60
"""PostgreSQL keeps 63, and a repeated name needs a number."""
_WORDS: dict[Function, str] = {"sum": "total", "mean": "mean", "min": "lowest", "max": "highest"}
_SIGNS = {"+": "plus", "-": "minus", "<": "under", ">": "over", "=": "equal", "%": "percent"}
_SIGN = re.compile(r"[+<>=%]|^-|-$")

Proposal = tuple[str, Aggregate, dict[str, Aggregate]]
_LEAST_SHARE = 0.005


@dataclass(frozen=True)
class ColumnFacts:
    """What a survey found of one column."""

    column: Column
    size: float
    """A category's number of values, or the mean logarithm of a number's size."""
    shares: dict[str, float]
    """Of a category's frequent values."""
    lasting: frozenset[str] = frozenset()
    """Those of them that occur over most of the time, as one year's campaign does not."""
    telling: tuple[str, ...] = ()
    """Those of these that go with the label."""

    @property
    def is_personal(self) -> bool:
        """Whether its frequent values name people."""
        levels = pl.Series([*self.shares] * ENOUGH, dtype=pl.String)
        return bool(self.shares) and (holds_email(levels) or is_personal(self.column.name, levels))


@dataclass(frozen=True)
class EventFacts:
    """What a survey found of a table of events."""

    events: int
    entities: int
    within: Ints
    """The events in each of `WINDOWS`."""
    columns: Sequence[ColumnFacts]
    matched: float = 1
    """The share of the entities that have an event."""
    at_cutoff: int = 0
    """The events at the very moment of a cutoff."""
    pairs: float = 0
    """At most so many pairs of a sampled row and an event would a join make."""
    has_occasions: bool = False
    """Whether an entity's events often share their moment, as an invoice's lines do."""


def event_features(
    title: str, facts: EventFacts, lengths: Sequence[float], taken: set[str]
) -> tuple[RelatedFeature, ...]:
    """Propose the candidates, over windows of these lengths in days, and over all time."""
    windows = [*lengths, None]
    proposals = [*_of_events(title, windows, facts.has_occasions)]
    codes = {each.column.name: each for each in facts.columns if each.column.categorical}
    varied = [each for each in codes.values() if 2 < each.size < NEARLY_ALL * facts.events]
    for each in facts.columns:
        column = each.column
        if not column.categorical:
            proposals += _of_number(title, each, windows, may_be_code=column.name in codes)
            continue
        proposals += _of_levels(title, each, windows)
        for days in dict.fromkeys((windows[len(windows) // 3], None) * (each in varied[:_FEW])):
            distinct = Aggregate(function="distinct", measure=Measure(column=column), days=days)
            proposals.append((f"distinct {column.name} of {title}{during(days)}", distinct, {}))
    return named_features(proposals, taken)


def named_features(proposals: Sequence[Proposal], taken: set[str]) -> tuple[RelatedFeature, ...]:
    """Make features of proposals. Their names join `taken`."""
    return tuple(
        RelatedFeature(name=feature_name(words, taken), of=of, **other)
        for words, of, other in proposals
    )


def joined_features(
    title: str, columns: Sequence[Column], taken: set[str]
) -> tuple[RelatedFeature, ...]:
    """Of a table without a time: its columns as they are, and its dates as ages."""
    return tuple(
        RelatedFeature(
            name=feature_name(f"{'days since ' * c.kind.is_time}{c.name} of {title}", taken),
            of=Aggregate(function="age" if c.kind.is_time else "value", measure=Measure(column=c)),
        )
        for c in columns
    )


def suitable_windows(facts: EventFacts) -> list[float]:
    """Return the windows that hold some events, and clearly fewer than the next longer one."""
    kept, longer = list[float](), facts.events
    for days, within in zip(WINDOWS[::-1], facts.within[::-1].tolist(), strict=True):
        if 0.03 * min(facts.entities, facts.events) <= within <= 0.75 * longer:
            kept, longer = [days, *kept], within
    spread = np.linspace(0, len(kept) - 1, min(len(kept), _MOST_WINDOWS)).round().astype(int)
    return [kept[at] for at in spread]


def _of_events(
    title: str, windows: Sequence[float | None], has_occasions: bool
) -> Iterator[Proposal]:
    recency = Aggregate(function="recency")
    gap = Aggregate(function="occasion_gap" if has_occasions else "gap")
    yield f"days since the last of {title}", recency, {}
    yield f"days since the first of {title}", Aggregate(function="tenure"), {}
    yield f"mean days between {'occasions of ' * has_occasions}{title}", gap, {}
    yield f"usual gaps since the last of {title}", recency, {"divided_by": gap}
    counts = [Aggregate(function="count", days=days) for days in windows]
    for count, longer in zip(counts, [*counts[1:], None], strict=True):
        when = during(count.days)
        yield f"{title}{when or ' so far'}", count, {}
        if has_occasions:
            visits = Aggregate(function="occasions", days=count.days)
            yield f"occasions of {title}{when or ' so far'}", visits, {}
        else:
            yield f"days with {title}{when}", Aggregate(function="active_days", days=count.days), {}
        if longer:
            yield (
                f"{title}{when} over those{during(longer.days) or ' so far'}",
                count,
                {"divided_by": longer},
            )


def measure_of(facts: ColumnFacts) -> Measure:
    """Take a number to a fixed count of digits of its typical size."""
    return Measure.of_size(facts.column, math.exp(facts.size))


def _of_number(
    title: str, facts: ColumnFacts, windows: Sequence[float | None], *, may_be_code: bool
) -> Iterator[Proposal]:
    measure, what = measure_of(facts), f"{facts.column.name} of {title}"
    yield f"last {what}", Aggregate(function="last", measure=measure), {}
    for days in windows:
        for function, word in _WORDS.items():
            if may_be_code and function != "mean":
                continue
            yield (
                f"{word} {what}{during(days)}",
                Aggregate(function=function, measure=measure, days=days),
                {},
            )
    means = [Aggregate(function="mean", measure=measure, days=days) for days in windows]
    for mean in [] if may_be_code else means[:-1][:2]:
        yield f"rise of mean {what}{during(mean.days)}", mean, {"minus": means[-1]}


def frequent_levels(facts: ColumnFacts) -> list[str]:
    """Return the values that are common enough to be tried whatever the labels say."""
    levels = sorted(facts.shares, key=lambda level: (-facts.shares[level], level))
    levels = [level for level in levels if facts.shares[level] >= _LEAST_SHARE]
    if facts.size > _ALL_LEVELS:
        return [level for level in levels[:_FEW] if facts.shares[level] >= _TOP_SHARE]
    return levels


def _of_levels(
    title: str, facts: ColumnFacts, windows: Sequence[float | None]
) -> Iterator[Proposal]:
    for level in dict.fromkeys((*frequent_levels(facts), *facts.telling)):
        measure = Measure(column=facts.column, level=level)
        spoken = _SIGN.sub(lambda sign: f" {_SIGNS[sign[0]]} ", level) or "blank"
        what = f"{title} with {facts.column.name} {spoken}"
        yield f"share of the last {what}", Aggregate(function="last", measure=measure), {}
        for days in windows:
            yield (
                f"{what}{during(days) or ' so far'}",
                Aggregate(function="sum", measure=measure, days=days),
                {},
            )
            yield (
                f"share of {what}{during(days)}",
                Aggregate(function="mean", measure=measure, days=days),
                {},
            )


def during(days: float | None) -> str:
    """Word a window, to follow what is counted in it."""
    if days is None:
        return ""
    number, unit = (days, "day") if days >= 1 else (days * 24, "hour")
    return (
        f" in the last {unit}" if math.isclose(number, 1) else f" in the last {number:.0f} {unit}s"
    )


def feature_name(words: str, taken: set[str]) -> str:
    """Make the words short and plain enough to be a column's name on any engine."""
    name = re.sub(r"\W+", " ", words).strip()
    if len(name.encode()) > _NAME_BYTES:
        name = name.replace(" in the last ", " in ")
    if len(spelt := name.encode()) > _NAME_BYTES:
        name = (spelt[:34] + b"__" + spelt[-24:]).decode(errors="ignore")
    return free_name(name, taken)
