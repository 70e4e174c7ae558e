"""The simplest number between two values of a column, at which to cut it."""

import math

import numpy as np

from pilz.cores import kernel
from pilz.model.base import Floats, Ints

WHOLE = -1
"""As `decimals`, for a column of whole numbers. 0 stands for fractions of any length."""
_ATTEMPTS = 35


@kernel
def _rounded(value: float, decimals: int) -> float:
    """Powers of ten are exact up to 22, so this is the double that the digits would parse to."""
    scale = math.pow(10.0, abs(decimals))
    return float(np.rint(value * scale) / scale if decimals > 0 else np.rint(value / scale) * scale)


@kernel
def _round_number(low: float, high: float, attempt: int) -> float:
    """A number above `low` and at most `high`, or NaN. Earlier attempts give simpler ones."""
    if not attempt:
        return 0.0 if low < 0 <= high else math.nan
    if math.isinf(low):  # which SQL cannot write
        low = high - abs(high) - 1
    if math.isinf(high):
        high = low + abs(low) + 1
    near = cut = low / 2 + high / 2 if attempt % 2 else high
    if near and math.isfinite(near) and attempt < _ATTEMPTS - 2:
        cut = _rounded(near, (attempt - 1) // 2 - math.floor(math.log10(abs(near))))
    return cut if math.isfinite(cut) and low < cut <= high else math.nan


@kernel
def _fraction_cut(values: Floats, decimals: int) -> float:
    """A simple cut among these neighbouring values that keeps its distance from each."""
    low, high = values[0], values[-1]
    span = high / 8 - low / 8 if math.isfinite(high - low) else 0.0
    margin = 0.0 if decimals and len(values) > 2 else 2 * span / (len(values) - 1)
    for attempt in range(_ATTEMPTS):
        cut = _round_number(low, high, attempt)
        if decimals and abs(cut) < 1e9 and cut == _rounded(cut, decimals):  # a value it can hold
            cut = _rounded(cut - 0.5 / math.pow(10.0, decimals), decimals + 1)
        above = 1
        while above < len(values) - 1 and values[above] < cut:
            above += 1
        if cut - values[above - 1] > margin and values[above] - cut > margin:
            return cut
    middle, widest = math.nan, 0.0
    for above in range(1, len(values) if span else 0):
        if values[above] / 2 - values[above - 1] / 2 > widest:
            widest = values[above] / 2 - values[above - 1] / 2
            middle = values[above] / 2 + values[above - 1] / 2
    return middle if low < middle <= high else math.nan


@kernel
def round_cuts(values: Floats, gaps: Ints, decimals: int) -> Floats:
    """A cut for each pair of positions in the sorted values; NaN where there is none."""
    cuts = np.full(len(gaps), math.nan)
    for gap in range(len(gaps)):
        first, last = gaps[gap, 0], gaps[gap, 1]
        if decimals != WHOLE:
            cuts[gap] = _fraction_cut(values[first : last + 1], decimals)
        for attempt in range(_ATTEMPTS if decimals == WHOLE else 0):
            cut = _round_number(values[first], values[last], attempt)
            if cut == np.floor(cut):
                cuts[gap] = cut
                break
    return cuts
