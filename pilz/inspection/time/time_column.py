"""Find the column that holds the rows' time, and the columns that only tell the time.

Values decide. A name is read only where they leave a tie, as between a sign-up date and the date
of a last login.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime

import numpy as np
import polars as pl

from pilz.inspection.entities import has_a_row_each
from pilz.inspection.evidence import (
    BEYOND_CHANCE,
    ENOUGH,
    LOOKED_AT,
    NEARLY_ALL,
    bins_of,
    go_together,
    in_own_order,
    is_id_name,
    is_rare,
    rank_correlation,
)
from pilz.inspection.time.forward_plan import FEWEST_PERIODS
from pilz.inspection.time.readings import (
    DAY,
    GENERATION,
    as_dates,
    as_numbers,
    has_weather,
    is_even,
    wanders,
)
from pilz.learn.sampler import Rows
from pilz.model.base import Floats, words_of
from pilz.model.columns import Column, Kind, comparable
from pilz.model.derived.calendar import Moment

_TRAIT = re.compile(
    r"birth|geburt|nacim|naiss|\b(dob|born|bday|last|latest|prev\w*|next)\b|\b(expir|matur|renew)"
)
"""A date that describes a row, and does not place it."""
_AFTERWARDS = re.compile(
    r"\b(ends?|until|due|paid)\b|\b(updat|modif|load|ingest|sync|extract|cancel|clos|ship|deliver)"
)
_THE_TIME = re.compile(
    r"(event |snapshot |report\w* )?(date|time|timestamp|day|month|period|cutoff|as of|snapshot)"
    r"( end| start)?( date)?"
)
_COUNTER = re.compile(
    r"(?<! of )\b(date|day|week|month|period|timestamp|^time|^step)( (no|nr|num\w*|index|id))?$"
)
_CYCLES = {"day": 31, "week": 53, "month": 12}
"""A number that stays within its cycle may be a part of the calendar, and no count."""


@dataclass(frozen=True)
class FoundTime:
    """A column that could be the rows' time."""

    column: Column
    seconds: Floats
    """For a count, these are its own units."""
    evidence: str


@dataclass(frozen=True)
class TimeVerdict:
    """The rows' time, if they have one, and the dates that were passed over."""

    time: Column | None
    evidence: str
    """It is empty if no column came into question."""
    later: tuple[str, ...] = ()
    """The dates that lie after an earliest one, which was taken for the cutoff."""


def find_time(
    key: Sequence[Column],
    columns: Sequence[Column],
    rows: Rows,
    *,
    joins: Sequence[Column] = (),
    is_cutoff: bool = False,
) -> TimeVerdict:
    """Find the rows' time. If it `is_cutoff` for events, the earlier date is the safe one."""
    every, rows = rows, rows.thinned(LOOKED_AT)
    parts = [part for part in key if key[1:] or part.kind.is_time]
    # Rows that all have one date have no order in time, but that date can be their cutoff.
    dates = [d for d in _dates([*parts, *columns], rows) if is_cutoff or np.nanstd(d.seconds)]
    if in_key := [each for each in dates if each.column.name in {part.name for part in parts}]:
        return TimeVerdict(in_key[0].column, f"it is the date in the key{in_key[0].evidence}")
    doubts = {each.column: _doubt(each, columns, rows) for each in dates}
    likely = [d for d in dates if not doubts[d.column] or wanders(d.seconds, rows)]
    likely = [d for d in likely if not _is_fixed_for(joins, d.seconds, rows)] or likely
    if likely:
        return _earliest(likely) if is_cutoff else _latest(likely, rows)
    counts = [] if is_cutoff else _counts(key, columns, rows, every)
    if count := next(iter(counts), None):
        return TimeVerdict(count.column, count.evidence)
    passed_over = [f"{c.name} {why}" for c, why in doubts.items()] or _years(columns, rows)
    return TimeVerdict(None, ", and ".join(passed_over))


def _years(columns: Sequence[Column], rows: Rows) -> list[str]:
    """Point out a few recent years, which are a time only together with a month."""
    last = datetime.now(UTC).year + 1
    return [
        f"{column.name} may be the year of a date, which SQL such as make_date() could put together"
        for column in columns
        if column.kind is Kind.NUMBER
        and rows.values[column.name].is_between(last - ENOUGH, last).all()
        and rows.values[column.name].n_unique() > 1
    ]


def _dates(columns: Sequence[Column], rows: Rows) -> Iterator[FoundTime]:
    """Yield the dates that nearly every row has, however they are stored."""
    for column in columns:
        values = rows.values[column.name]
        if not (dated := column if column.kind.is_time else as_dates(column, values)):
            continue
        if dated.spelling:
            values = comparable(as_numbers(values) if column.kind is Kind.CODE else values, dated)
        seconds = Moment.of(dated).seconds({column.name: values})
        is_dated = ~np.isnan(seconds)
        if np.average(is_dated, weights=rows.weight) > NEARLY_ALL:
            spelt = f", stored as {dated.spelling.form}" if dated.spelling else ""
            yield FoundTime(dated, seconds, spelt.replace(" as year first", " year first"))


def _doubt(date: FoundTime, columns: Sequence[Column], rows: Rows) -> str:
    """Say why a date seems to be a trait of its row, or return nothing if it does not."""
    for column in (column for column in columns if column.kind is Kind.NUMBER):
        if _is_age_of(rows.values[column.name].to_numpy(), date.seconds):
            return f"has its age in {column.name}, so all rows were taken at one later time"
    words = words_of(date.column.name)
    if _spans_lifetimes(date.seconds) and not _THE_TIME.fullmatch(words):
        return "spans decades, as birth dates do"
    if _TRAIT.search(words):
        return "is named as a trait, and the rate does not wander along it"
    return ""


def _is_age_of(values: Floats, seconds: Floats) -> bool:
    step = len(values) // (LOOKED_AT // ENOUGH) + 1
    return rank_correlation(values[::step], seconds[::step]) < -0.98


def _spans_lifetimes(seconds: Floats) -> bool:
    ordered = np.sort(seconds[~np.isnan(seconds)])
    stray = len(ordered) // ENOUGH**2
    return bool(len(ordered) and ordered[-stray - 1] - ordered[stray] > GENERATION)


def is_birth_date(column: Column, rows: Rows) -> bool:
    """Whether a date spans so many years that its weekday and month are not worth a look."""
    return _spans_lifetimes(Moment.of(column).seconds(rows.values))


def _is_fixed_for(joins: Sequence[Column], seconds: Floats, rows: Rows) -> bool:
    """Whether all rows of an entity have the same date, as they have the same sign-up date."""
    for join in joins:
        frame = pl.DataFrame({"entity": rows.values[join.name], "date": seconds})
        if frame.n_unique() == frame["entity"].n_unique() < len(frame) * NEARLY_ALL:
            return True
    return False


def _is_named_so(date: FoundTime) -> bool:
    return bool(_THE_TIME.fullmatch(words_of(date.column.name)))


def _earliest(dates: Sequence[FoundTime]) -> TimeVerdict:
    """Events between two dates may follow from the outcome, so the earlier cannot flatter."""
    best = min(dates, key=lambda date: (not _is_named_so(date), np.nanmean(date.seconds)))
    later = [d.column.name for d in dates if np.nanmean(d.seconds) > np.nanmean(best.seconds)]
    if _is_named_so(best) or not dates[1:]:
        return TimeVerdict(best.column, _among(best, dates, "earliest"))
    evidence = f"{_among(best, dates, 'earliest')}, and events after it could give the label away"
    return TimeVerdict(best.column, evidence, tuple(later))


def _latest(dates: Sequence[FoundTime], rows: Rows) -> TimeVerdict:
    """A row is scored once all that it holds is known, unless the rate follows another date."""

    def periods(date: FoundTime) -> int:
        return len(np.unique(date.seconds // DAY))

    def merit(date: FoundTime) -> tuple[bool, bool, bool, float]:
        is_afterwards = _AFTERWARDS.search(words_of(date.column.name))
        has_periods = periods(date) >= FEWEST_PERIODS
        return _is_named_so(date), has_periods, not is_afterwards, float(np.nanmean(date.seconds))

    ranked = sorted(dates, key=merit, reverse=True)
    # A date with few values could not show that the rate wanders along it.
    rivals = ranked if ranked[1:] and periods(ranked[0]) > 2 * ENOUGH else []
    best = next((date for date in rivals if wanders(date.seconds, rows)), ranked[0])
    if best is ranked[0]:
        return TimeVerdict(best.column, _among(best, dates, "latest"))
    return TimeVerdict(
        best.column, f"the rate wanders along it, and not along {ranked[0].column.name}"
    )


def _among(best: FoundTime, dates: Sequence[FoundTime], end: str) -> str:
    others = [date for date in dates if date is not best]
    if not others:
        return f"it is the only date that places the rows{best.evidence}"
    means = [np.nanmean(date.seconds) for date in dates]
    is_at_end = np.nanmean(best.seconds) == (max(means) if end == "latest" else min(means))
    names = ", ".join(date.column.name for date in others)
    if is_at_end:
        return f"it is {'later' if end == 'latest' else 'earlier'} than {names}{best.evidence}"
    return f"the values leave a tie with {names}, which its name breaks{best.evidence}"


def _counts(
    key: Sequence[Column], columns: Sequence[Column], rows: Rows, every: Rows
) -> Iterator[FoundTime]:
    """Yield the whole numbers that count time, the best-founded first. `rows` are of `every`."""
    parts = [part for part in key if key[1:]]
    numbers = {
        column: as_numbers(rows.values[column.name]).to_numpy()
        for column in (*key, *columns)
        if column.kind is Kind.NUMBER or (column.kind is Kind.CODE and column in key)
    }
    counts = {
        column: values
        for column, values in numbers.items()
        if (column in parts or column in columns) and _may_count(values, column in parts)
    }
    rare, others = is_rare(rows), [*key, *columns]

    def is_period(column: Column) -> bool:
        widest = max((rows.values[part.name].n_unique() for part in parts), default=0)
        is_in_key = column in parts and rows.values[column.name].n_unique() < widest
        return is_in_key or any(has_a_row_each(entity, column, rows) for entity in others)

    def matters(column: Column) -> bool:
        """Whether shuffled folds and forward ones could differ at all."""
        moving = (numbers[c] for c in numbers if c in columns and c != column and column in parts)
        values = counts[column]
        return _rate_differs(values, rows) or any(go_together(values, v) for v in (rare, *moving))

    def is_named(column: Column) -> bool:
        found = _COUNTER.search(words_of(column.name))
        cycle = _CYCLES.get(found[1], 0) if found else np.inf
        return bool(found) and (np.nanmax(counts[column]) > cycle or is_period(column))

    def follows_id(column: Column) -> bool:
        ids = (c for c in others if c != column and rows.values[c.name].is_unique().all())
        return not is_id_name(column.name) and any(
            rank_correlation(in_own_order(c, rows), counts[column]) > NEARLY_ALL
            for c in ids
            if c in key or (c in numbers and not (numbers[c] % 1).any())
        )

    def repeats(column: Column) -> bool:
        return bool(rows.values[column.name].n_unique() < len(rows) * NEARLY_ALL)

    tests = {
        "the rate wanders up and down along it": lambda c: (
            not is_id_name(c.name) and wanders(counts[c], rows)
        ),
        "it has a weekly rhythm, and single days have rates of their own": lambda c: has_weather(
            as_numbers(every.values[c.name]).to_numpy(), every
        ),
        "each entity has a row for each of its values, and they differ": lambda c: (
            is_period(c) and matters(c)
        ),
        "it counts evenly, and its name says that it counts time": is_named,
        "the rows' id rises with it, and the rate moves along it": lambda c: (
            repeats(c) and matters(c) and follows_id(c)
        ),
    }
    for evidence, holds in tests.items():
        for column in filter(holds, counts):
            yield FoundTime(Column(name=column.name, kind=Kind.NUMBER), counts[column], evidence)


def _may_count(values: Floats, is_in_key: bool) -> bool:
    """Whether these are whole numbers, spread evenly, that nearly every row has."""
    present = values[np.isfinite(values)]
    if len(present) <= NEARLY_ALL * len(values) or (present[:ENOUGH] % 1).any():
        return False
    return len(np.unique(present)) >= FEWEST_PERIODS and (is_in_key or is_even(present))


def _rate_differs(values: Floats, rows: Rows) -> bool:
    """Pearson's test of whether some stretches of the values have a rate of their own."""
    stretch, rare = bins_of(values, ENOUGH), is_rare(rows)
    sizes, hits = np.bincount(stretch), np.bincount(stretch, rare)
    excess = np.square(hits - rare.mean() * sizes) / np.maximum(rare.var() * sizes, 1)
    freedom = np.count_nonzero(sizes)
    return bool(excess.sum() > freedom + 2 * BEYOND_CHANCE * np.sqrt(freedom))


def positions_in_time(columns: Sequence[Column], times: Floats, rows: Rows) -> list[str]:
    """Name the columns that run on with time, as a year does, and that tell nothing more."""
    order = np.argsort(times, kind="stable")[: np.count_nonzero(~np.isnan(times))]
    order = order[:: len(order) // LOOKED_AT + 1]
    values, rare = rows.values_at(order.astype(np.int32)), is_rare(rows)[order]
    period = bins_of(times[order], ENOUGH**2)

    def tells_more(column: Column) -> bool:
        """Whether it ranks the rows of one period, as a machine's wear does."""
        frame = pl.DataFrame({"value": values[column.name], "period": period})
        centred = pl.col("value").rank() - (pl.col("value").count() + 1) / 2
        return go_together(frame.select(centred.over("period")).to_series().to_numpy(), rare)

    running = (c for c in columns if not c.kind.is_time and _runs_on(c, values[c.name]))
    return [column.name for column in running if column.categorical or not tells_more(column)]


def moves_with(column: Column, times: Floats, rows: Rows) -> bool:
    """Whether a date is later in later rows, so that the future will lie beyond its last cut."""
    step = len(rows) // LOOKED_AT + 1
    return rank_correlation(Moment.of(column).seconds(rows.values)[::step], times[::step]) > 1 / 2


def _runs_on(column: Column, in_order: pl.Series) -> bool:
    """Whether the latest values lie beyond all that the earlier half of the rows had."""
    early, late = in_order[: len(in_order) // 2], in_order[int(len(in_order) * NEARLY_ALL) :]
    if column.categorical:
        is_one_at_a_time = len(in_order.rle()) <= 2 * in_order.n_unique() < len(late) * 2
        return is_one_at_a_time and not late.is_in(early.implode(), nulls_equal=True).any()
    if early.null_count() > len(early) / 2:
        return False
    return bool((late > early.quantile(0.99)).sum() > NEARLY_ALL * len(late))
