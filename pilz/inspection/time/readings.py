"""Tell whether a column of text or numbers holds dates, or counts time."""

import calendar
import math

import numpy as np
import polars as pl

from pilz.inspection.evidence import (
    BEYOND_CHANCE,
    ENOUGH,
    NEARLY_ALL,
    bins_of,
    is_rare,
    rank_correlation,
)
from pilz.learn.sampler import Rows
from pilz.model.base import Floats
from pilz.model.columns import Column, Kind
from pilz.model.date_spelling import COUNTS, FORMATS, WEEKS, YEAR_FIRST, DateSpelling
from pilz.settings.duration import SECONDS

DAY, YEAR = SECONDS["day"], SECONDS["year"]
GENERATION = 25 * YEAR
"""Birth dates span more than this, and a table's history seldom does."""
_PLAUSIBLE_YEARS = (1990, 2050)
_MOST_UNEVEN = 1 / 3
_STRETCHES, _QUARTERS = ENOUGH**2, 4


def as_dates(column: Column, values: pl.Series) -> Column | None:
    """Read the column as dates, if nearly all of its values spell one in the same way."""
    present, is_text = values.drop_nulls(), values.dtype == pl.String
    few = present.head(ENOUGH)
    if column.kind is Kind.CODE:
        return as_dates(Column(name=column.name, kind=Kind.NUMBER), as_numbers(values))
    if column.kind not in (Kind.TEXT, Kind.NUMBER) or not _may_spell_dates(few):
        return None
    found = {}
    for form in FORMATS if is_text else (YEAR_FIRST, WEEKS, *COUNTS):
        spelling = DateSpelling(form=form, is_text=is_text)
        if _is_plausible(spelling.seconds(few), form).mean() > 1 / 2:
            seconds = spelling.seconds(present)
            if (share := _is_plausible(seconds, form).mean()) > NEARLY_ALL:
                times = seconds.drop_nulls().to_numpy()
                if form not in COUNTS or _count_time(times):
                    # Of 01/02 and 02/01, the reading that is right spreads over more days.
                    found[spelling] = share, -np.diff(np.unique(times)).max(initial=0), times
    if not found:
        return None
    spelling = max(
        found, key=lambda each: (each.form != WEEKS or len(found) == 1, *found[each][:2])
    )
    unit = COUNTS[spelling.form][0] if spelling.form in COUNTS else DAY
    if spelling.form == WEEKS:
        unit = SECONDS["week"]
    elif not is_text and spelling.form not in COUNTS and len(str(int(few[0]))) == len("yyyymm"):
        unit = SECONDS["month"]
    return Column(
        name=column.name,
        kind=Kind.TIMESTAMP if (found[spelling][2] % DAY).any() else Kind.DATE,
        spelling=spelling.model_copy(update={"unit_seconds": unit}),
    )


def as_numbers(values: pl.Series) -> pl.Series:
    """Return the values as numbers, which a key holds as text."""
    return values.cast(pl.Float64, strict=False)


def _may_spell_dates(few: pl.Series) -> bool:
    """Rule out most columns at a glance: every spelling has a year near its start."""
    return (
        bool(len(few))
        and bool(few.cast(pl.String).str.contains(r"^.{0,14}\d{4}|^\w{3}-\d\d$").any())
        and (few.dtype == pl.String or bool((few.abs() > _PLAUSIBLE_YEARS[0]).any()))
    )


def _is_plausible(seconds: pl.Series, form: str) -> np.ndarray:
    years = 1970 + seconds.to_numpy() / YEAR
    first, last = _PLAUSIBLE_YEARS
    if form not in COUNTS:  # whose every digit is evidence, so it may well be a birth date
        first -= ENOUGH * 5
    return np.asarray((first <= years) & (years < last))


def _count_time(seconds: Floats) -> bool:
    """Tell times from salaries and ids, which may lie in the same range."""
    span, distinct = np.ptp(seconds), np.unique(seconds)
    is_daily = not (seconds % DAY).any()
    if is_daily and not (len(distinct) < len(seconds) * NEARLY_ALL):
        return False
    is_steady = np.diff(distinct).max(initial=0) < 2 * SECONDS["month"]
    return bool(ENOUGH * DAY < span < GENERATION / 2 and is_steady and is_even(seconds))


def is_even(values: Floats) -> bool:
    """Whether the values spread over their range as rows do over time, with no long tail."""
    ordered = np.sort(values[np.isfinite(values)])
    if len(ordered) < ENOUGH or ordered[0] == ordered[-1]:
        return False
    reached = (ordered - ordered[0]) / (ordered[-1] - ordered[0])
    return bool(np.abs(reached - np.linspace(0, 1, len(ordered))).max() < _MOST_UNEVEN)


def wanders(values: Floats, rows: Rows) -> bool:
    """Whether the label's rate rises and falls along the values again and again, as over time.

    A running median follows any trend or step. What it leaves of a quantity is noise, and what it
    leaves of a code is each value's own. Only in time are neighbours alike, all along the range.
    """
    bumps, _ = _bumps(values, rows)
    if not len(bumps):
        return False
    alike = sorted(_alike_at(1, part) for part in np.array_split(bumps, _QUARTERS))
    is_large = np.mean(bumps[1:] * bumps[:-1]) > 1 / ENOUGH / 2
    return bool(
        is_large and 2 * alike[1] > BEYOND_CHANCE - 1 and sum(alike[:-1]) > BEYOND_CHANCE + 1
    )


def has_weather(days: Floats, rows: Rows) -> bool:
    """Whether single values have rates of their own, and the rows come in a weekly rhythm.

    The first alone is true of a code, and the second alone of a customer's age in days.
    """
    is_present = ~np.isnan(days)
    since = days[is_present] - np.nanmin(days)
    if not 2 * ENOUGH < since.max() < len(days):
        return False
    sizes = np.bincount(since.astype(int), rows.weight[is_present])
    if _alike_at(len(calendar.day_name), np.diff(sizes)) <= BEYOND_CHANCE:
        return False
    bumps, noise = _bumps(days, rows)
    return bool(len(bumps) and np.median(np.square(bumps) / noise) > 1)


def _alike_at(lag: int, series: Floats) -> float:
    """Return how alike the values at this distance are, in standard errors."""
    return rank_correlation(series[lag:], series[:-lag]) * math.sqrt(len(series))


def _bumps(values: Floats, rows: Rows) -> tuple[Floats, Floats]:
    """Return each stretch's log-odds less their running median, and its variance by chance."""
    is_present = ~np.isnan(values)
    rare, weight = is_rare(rows)[is_present], rows.weight[is_present]
    count = min(_STRETCHES, int(min(rare.sum(), (~rare).sum())) // _QUARTERS)
    stretch = np.unique(bins_of(values[is_present], max(count, 1)), return_inverse=True)[1]
    if not len(stretch) or stretch.max() < 2 * ENOUGH:
        return np.zeros(0), np.zeros(0)
    hits, misses = (np.bincount(stretch, weight * s) / weight[s].mean() + 1 for s in (rare, ~rare))
    log_odds, reach = np.log(hits / misses), len(hits) // _QUARTERS // 2
    # Mirrored through its ends, so that a trend runs on beyond them.
    ends = (np.median(log_odds[:_QUARTERS]), np.median(log_odds[-_QUARTERS:]))
    padded = np.r_[
        2 * ends[0] - log_odds[reach:0:-1], log_odds, 2 * ends[1] - log_odds[-2 : -reach - 2 : -1]
    ]
    trend = np.median(np.lib.stride_tricks.sliding_window_view(padded, 2 * reach + 1), axis=1)
    return log_odds - trend, 1 / hits + 1 / misses
