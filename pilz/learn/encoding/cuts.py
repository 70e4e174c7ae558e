"""Where to cut a number or a date: by weighted quantile, at round values.

A fraction changes a little when it is stored as float32 or rounded for export. No cut of a
fractional column therefore lies on or next to a value that the column can hold.
"""

import math
from collections.abc import Sequence

import numpy as np
import polars as pl

from pilz.learn.encoding.rounding import WHOLE, round_cuts
from pilz.model.base import Floats, Ints
from pilz.model.columns import Kind

MOST_BINS = 128
_DAYS = (-719_162, 2_932_896)  # the years 1 to 9999, which every engine can write
_FLOAT32 = 2.0**-22
"""A little more than the share by which float32 moves a value."""
_MOST_DECIMALS = 6


def quantile_cuts(
    series: pl.Series, weight: Floats, kind: Kind = Kind.NUMBER, bins: int = MOST_BINS
) -> tuple[float, ...]:
    """Round numbers that part the values into bins of about equal weight."""
    return cuts_of(*grouped_weights([series], [weight])[0][0], kind, bins)


def grouped_weights(
    columns: Sequence[pl.Series], weights: Sequence[Floats]
) -> list[list[tuple[Floats, Ints]]]:
    """Return the distinct values and their weights, for each column and each weighting."""
    frame = pl.DataFrame({str(at): _exact(weight) for at, weight in enumerate(weights)})
    queries = (
        frame.hstack([series.alias("value")]).lazy().group_by("value").sum().drop_nulls()
        for series in columns
    )
    found = []
    for totals in pl.collect_all(queries):
        values, *masses = (each.to_numpy() for each in totals.get_columns())
        order = np.argsort(values)
        kept = (order[weight_sums[order] > 0] for weight_sums in masses)
        found.append(
            [(values[at], weight_sums[at]) for at, weight_sums in zip(kept, masses, strict=True)]
        )
    return found


def cuts_of(
    values: Floats, weight_sums: Ints, kind: Kind, bins: int = MOST_BINS
) -> tuple[float, ...]:
    """Place the cuts by one result of `grouped_weights`."""
    if kind.is_time or (kind in (Kind.DURATION, Kind.CLOCK) and is_whole(values)):
        gaps = _gaps(weight_sums, bins).tolist()
        cuts = np.array([_roundest_time(values[a], values[b], kind.ticks_a_day) for a, b in gaps])
    elif is_whole(values):
        cuts = round_cuts(values, _gaps(weight_sums, bins), WHOLE)
    else:
        values, weight_sums = _without_rounding_noise(values, weight_sums)
        cuts = round_cuts(values, _gaps(weight_sums, bins), _decimals(values) or 0)
    return tuple(sorted(set(cuts[~np.isnan(cuts)].tolist())))


def is_whole(values: Floats) -> bool:
    """Tell whether no value has a fraction."""
    return bool((values == np.floor(values)).all())


def code_decimals(values: Floats) -> int:
    """Return the digits to which fractions that name categories can be rounded and still differ."""
    distinct = np.unique(values[np.isfinite(values)])
    if decimals := _decimals(distinct):
        return decimals
    return next((d for d in range(4, 15) if len(np.unique(distinct.round(d))) == len(distinct)), 15)


def _exact(weight: Floats) -> Ints:
    # Whole numbers, because a sum of floats depends on how threads share the rows.
    return np.ceil(weight / max(float(weight.sum()), 1e-300) * 2.0**50).astype(np.int64)


def _gaps(weight_sums: Ints, bins: int) -> Ints:
    """Return for each cut the positions of two distinct values that it must lie between."""
    if len(weight_sums) <= bins:
        return np.arange(max(len(weight_sums) - 1, 0))[:, None] + np.arange(2)
    capped = weight_sums.astype(np.float64)
    for _ in range(8):  # one frequent value must not swallow the other bins
        if (most := capped.sum() / bins) >= capped.max():
            break
        capped = np.minimum(capped, most)
    reached = np.cumsum(capped) / capped.sum() * bins
    marks = np.arange(1, bins)
    frequent = np.flatnonzero(weight_sums > 2 * capped.max()).tolist()
    beside = [(p, p + 1) for f in frequent for p in (f - 1, f) if 0 <= p < len(weight_sums) - 1]
    # A quarter bin of slack either way leaves room for a round number.
    low = np.minimum(np.searchsorted(reached, marks - 0.25), len(weight_sums) - 2)
    high = np.maximum(np.searchsorted(reached, marks + 0.25), low + 1)
    more = np.array(beside[: 250 - bins], dtype=np.int64).reshape(-1, 2)
    return np.concatenate([np.stack([low, high], axis=1), more])


def _without_rounding_noise(values: Floats, weight_sums: Ints) -> tuple[Floats, Ints]:
    """Take 0.3 and 0.1 + 0.2 for one value, and 1e-17 for 0 in a column of larger ones."""
    finite = np.abs(values[np.isfinite(values)])
    typical = np.partition(finite, len(finite) // 2)[len(finite) // 2]
    with np.errstate(over="ignore", invalid="ignore"):
        sizes = np.minimum(np.abs(values[1:]), np.abs(values[:-1]))
        apart = np.diff(values) > np.maximum(1e-13 * sizes, 1e-15 * typical)
    starts = np.flatnonzero(np.append(True, apart))
    return values[starts], np.add.reduceat(weight_sums, starts)


def _decimals(values: Floats) -> int | None:
    """Return how many digits after the point the values have, if they have only a few."""
    values = values[np.abs(values) < 1e15]
    for decimals in range(1, _MOST_DECIMALS + 1):
        error = np.abs(values - values.round(decimals))
        if (error <= np.minimum(np.abs(values) * _FLOAT32, 0.05 / 10**decimals)).all():
            return decimals
    return None


def _roundest_time(low: float, high: float, ticks_a_day: int) -> float:
    first, last = (day * ticks_a_day for day in _DAYS)
    low, high = max(low, first), min(high, last)
    for unit in (ticks_a_day, 3600, 60, 1):
        cut = (low // unit + 1) * unit
        if unit <= ticks_a_day and cut <= high:
            return float(cut)
    return math.nan
