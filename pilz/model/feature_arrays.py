"""Rows as NumPy arrays, for testing many conditions on them."""

from typing import NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from pilz.model.base import Ints, Level, Values


class RankedColumn(NamedTuple):
    """A column's distinct values in order, and each row's place among them."""

    codes: Ints
    """Counted from 1. 0 is missing."""
    distinct: pl.Series


def ranked(series: pl.Series) -> RankedColumn:
    """Return a dense rank. Polars' own sorts every row, and is many times slower."""
    if series.dtype == pl.String:
        distinct = series.unique().drop_nulls().sort()
        places = series.cast(pl.Enum(distinct)).to_physical().cast(pl.Float64).to_numpy()
        return RankedColumn(np.nan_to_num(places + 1, copy=False).astype(np.int64), distinct)
    values = series.cast(pl.Float64).to_numpy()
    is_present, codes = ~np.isnan(values), np.zeros(len(values), dtype=np.int64)
    numbers, places = np.unique(values[is_present], return_inverse=True)
    codes[is_present] = places + 1
    return RankedColumn(codes, pl.Series(numbers))


class FeatureArrays:
    """Each feature's values, converted once for all the predicates that read them."""

    def __init__(self, values: Values) -> None:
        self._values = values
        self._numbers: dict[str, NDArray[np.float64]] = {}
        self._levels: dict[str, tuple[dict[Level | None, int], Ints]] = {}
        self.size = len(next(iter(values.values()), ()))

    def numbers(self, feature: str) -> NDArray[np.float64]:
        """Return the feature's values, with NaN for missing."""
        if feature not in self._numbers:
            self._numbers[feature] = self._values[feature].to_numpy()
        return self._numbers[feature]

    def among(self, feature: str, levels: tuple[Level | None, ...]) -> NDArray[np.bool_]:
        """Mark which rows have one of these levels. None stands for missing."""
        if feature not in self._levels:
            codes, distinct = ranked(self._values[feature])
            self._levels[feature] = {v: code for code, v in enumerate([None, *distinct])}, codes
        known, codes = self._levels[feature]
        listed = np.zeros(len(known), dtype=np.bool_)
        listed[[known[level] for level in levels if level in known]] = True
        return listed.take(codes)
