"""Number a feature's values so that values with one code pass the same predicates."""

import math
from bisect import bisect_right
from collections.abc import Iterable, Sequence

import numpy as np
import polars as pl
from numpy.typing import NDArray

from pilz.cores import kernel
from pilz.model.base import Floats, Level
from pilz.model.conditions import OneOf, Predicate

ValueCodes = NDArray[np.uint32]
_FEW_ROWS = 20


class Coding:
    """Code 0 is missing. Text has a code for each listed level, and 1 for any other.

    A number has a code for each stretch between the ends of its predicates.
    """

    def __init__(self, ends: Iterable[float], levels: Iterable[Level]) -> None:
        listed = set(levels)
        words = sorted(level for level in listed if isinstance(level, str))
        numbers = [level for level in listed if not isinstance(level, str)]
        self._cuts = sorted({*ends, *numbers, *(math.nextafter(n, math.inf) for n in numbers)})
        self._words: dict[str | None, int] = {None: 0} | {w: c for c, w in enumerate(words, 2)}
        self._enum = pl.Enum(words) if words else None
        self.size = len(words) + len(self._cuts) + 2
        self._padded = padded(self._cuts)

    @classmethod
    def of(cls, predicates: Sequence[Predicate]) -> "Coding":
        """For all the predicates on one feature."""
        ends = (e for p in predicates if not isinstance(p, OneOf) for e in (p.low, p.high))
        levels = (level for p in predicates if isinstance(p, OneOf) for level in p.levels)
        return cls((end for end in ends if end is not None), levels)

    def code(self, value: Level | None) -> int:
        """Of one value."""
        if value is None or isinstance(value, str):
            return self._words.get(value, 1)
        return bisect_right(self._cuts, value) + 1

    def passing(self, predicate: Predicate) -> NDArray[np.bool_]:
        """For each code, whether its values pass."""
        passes = np.zeros(self.size, dtype=np.bool_)
        if isinstance(predicate, OneOf):
            passes[[self.code(level) for level in predicate.levels]] = True
        else:
            low, high = predicate.low, predicate.high
            first = 1 if low is None else self.code(low)
            passes[first : self.size if high is None else self.code(high)] = True
        passes[0] = predicate.missing
        return passes

    def write(self, series: pl.Series, codes: ValueCodes) -> None:
        """Put each value's code into `codes`."""
        if len(series) <= _FEW_ROWS:  # where a call costs more than the work
            codes[:] = [self.code(value) for value in series.to_list()]
        elif series.dtype != pl.String:
            write_bins(series.to_numpy(), self._padded, codes)
        else:
            codes[:] = series.is_not_null().to_numpy()
            if self._enum:
                place = series.cast(self._enum, strict=False).to_physical().cast(pl.UInt32)
                codes += (place + 1).fill_null(0).to_numpy()


def padded(cuts: Sequence[float] | Floats) -> Floats:
    """Sorted cuts, as `write_bins` takes them."""
    result = np.full(2 ** len(cuts).bit_length(), np.nan)
    result[: len(cuts)] = cuts
    return result


def write_bins(values: Floats, cuts: Floats, codes: ValueCodes) -> None:
    """Put each value's bin into `codes`, counted from 1, and 0 for NaN."""
    values = np.ascontiguousarray(values, dtype=np.float64).view()
    values.flags.writeable = False  # one compiled version serves Polars' arrays and NumPy's
    _search(values, cuts, codes)


@kernel
def _search(values: Floats, padded: Floats, codes: ValueCodes) -> None:
    """A binary search without branches, a step at a time over many rows."""
    for start in range(0, len(values), 1024):
        some, places, half = values[start : start + 1024], codes[start : start + 1024], len(padded)
        places[:] = 0
        while half > 1:
            half //= 2
            for row in range(len(some)):
                places[row] += half * (padded[np.uint32(places[row] + half - 1)] <= some[row])
        for row in range(len(some)):
            places[row] = 0 if np.isnan(some[row]) else places[row] + 1
