"""Where to cut a number or a date: by weighted quantile, at round values.

A fraction changes a little when it is stored as float32 or rounded for export. No cut of a
fractional column therefore lies on or next to a value that the column can hold.
"""

import math
from collections.abc import Iterator

import numpy as np
import polars as pl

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
    totals = (
        pl.DataFrame({"value": series, "weight": _exact(weight)})
        .drop_nulls()
        .group_by("value")
        .agg(pl.col("weight").sum())
        .sort("value")
    )
    values, mass = totals["value"].to_numpy(), totals["weight"].to_numpy()
    if kind.is_time or (kind in (Kind.DURATION, Kind.CLOCK) and is_whole(values)):
        cuts = {
            _roundest_time(values[a], values[b], kind.ticks_a_day) for a, b in _gaps(mass, bins)
        }
    elif is_whole(values):
        cuts = {_whole_cut(float(values[a]), float(values[b])) for a, b in _gaps(mass, bins)}
    else:
        values, mass = _without_rounding_noise(values, mass)
        decimals = _decimals(values)
        cuts = {_fraction_cut(values[a : b + 1], decimals) for a, b in _gaps(mass, bins)}
    return tuple(sorted(cut for cut in cuts if cut is not None))


def is_whole(values: Floats) -> bool:
    """Whether no value has a fraction."""
    return bool((values == np.floor(values)).all())


def code_decimals(values: Floats) -> int:
    """The digits to which fractions that name categories can be rounded and still differ."""
    distinct = np.unique(values[np.isfinite(values)])
    if decimals := _decimals(distinct):
        return decimals
    return next((d for d in range(4, 15) if len(np.unique(distinct.round(d))) == len(distinct)), 15)


def _exact(weight: Floats) -> Ints:
    # Whole numbers, because a sum of floats depends on how threads share the rows.
    return np.maximum(weight / float(weight.sum()) * 2.0**50, 1).astype(np.int64)


def _gaps(mass: Ints, bins: int) -> list[tuple[int, int]]:
    """For each cut, the positions of two distinct values that it must lie between."""
    if len(mass) <= bins:
        return [(position, position + 1) for position in range(len(mass) - 1)]
    capped = mass.astype(np.float64)
    for _ in range(8):  # one frequent value must not swallow the other bins
        capped = np.minimum(capped, capped.sum() / bins)
    reached = np.cumsum(capped) / capped.sum() * bins
    marks = np.arange(1, bins)
    frequent = np.flatnonzero(mass > 2 * capped.max()).tolist()
    beside = [(p, p + 1) for f in frequent for p in (f - 1, f) if 0 <= p < len(mass) - 1]
    # A quarter bin of slack either way leaves room for a round number.
    low = np.minimum(np.searchsorted(reached, marks - 0.25), len(mass) - 2)
    high = np.maximum(np.searchsorted(reached, marks + 0.25), low + 1)
    return [*zip(low.tolist(), high.tolist(), strict=True), *beside[: 250 - bins]]


def _without_rounding_noise(values: Floats, mass: Ints) -> tuple[Floats, Ints]:
    """Take 0.3 and 0.1 + 0.2 for one value, and 1e-17 for 0 in a column of larger ones."""
    finite = np.abs(values[np.isfinite(values)])
    with np.errstate(over="ignore", invalid="ignore"):
        sizes = np.minimum(np.abs(values[1:]), np.abs(values[:-1]))
        apart = np.diff(values) > np.maximum(1e-13 * sizes, 1e-15 * np.quantile(finite, 0.5))
    starts = np.flatnonzero(np.append(True, apart))
    return values[starts], np.add.reduceat(mass, starts)


def _decimals(values: Floats) -> int | None:
    """How many digits after the point the values have, if they have only a few."""
    values = values[np.abs(values) < 1e15]
    for decimals in range(1, _MOST_DECIMALS + 1):
        error = np.abs(values - values.round(decimals))
        if (error <= np.minimum(np.abs(values) * _FLOAT32, 0.05 / 10**decimals)).all():
            return decimals
    return None


def _round_numbers(low: float, high: float) -> Iterator[float]:
    """Numbers above `low` and at most `high`, the simplest first. SQL has no infinite one."""
    if low < 0 <= high:
        yield 0.0
    if math.isinf(low):
        low = high - abs(high) - 1
    if math.isinf(high):
        high = low + abs(low) + 1
    for digits in range(17):
        for near in (low / 2 + high / 2, high):
            if math.isfinite(cut := float(f"{near:.{digits}e}")) and low < cut <= high:
                yield cut


def _whole_cut(low: float, high: float) -> float | None:
    return next((cut for cut in _round_numbers(low, high) if cut.is_integer()), None)


def _fraction_cut(values: Floats, decimals: int | None) -> float | None:
    """A simple cut among these neighbouring values that keeps its distance from each."""
    low, high = float(values[0]), float(values[-1])
    span = high / 8 - low / 8 if math.isfinite(high - low) else 0.0
    margin = 0.0 if decimals and len(values) > 2 else 2 * span / (len(values) - 1)
    for cut in _round_numbers(low, high):
        if decimals and abs(cut) < 1e9 and cut == round(cut, decimals):  # a value that it can hold
            cut = round(cut - 0.5 / 10**decimals, decimals + 1)
        above = min(max(int(np.searchsorted(values, cut)), 1), len(values) - 1)
        if min(cut - float(values[above - 1]), float(values[above]) - cut) > margin:
            return cut
    widest = int(np.diff(values / 2).argmax())
    middle = float(values[widest] / 2 + values[widest + 1] / 2) if span else math.nan
    return middle if low < middle <= high else None


def _roundest_time(low: float, high: float, ticks_a_day: int) -> float | None:
    first, last = (day * ticks_a_day for day in _DAYS)
    low, high = max(low, first), min(high, last)
    for unit in (ticks_a_day, 3600, 60, 1):
        cut = (low // unit + 1) * unit
        if unit <= ticks_a_day and cut <= high:
            return float(cut)
    return None
