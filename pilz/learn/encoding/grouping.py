"""Equal-weight grouping in Polars: each feature's values become a few ordered codes.

Target and non-target rows each weigh 0.5 in all, so the bins are fine where the rare
class is. A node later joins these bins into its `n_cat` groups.
"""

from dataclasses import dataclass

import numpy as np
import polars as pl

from pilz.learn.kernels import Codes, kernel
from pilz.model.base import Floats, Ints, Level, Mask, Values
from pilz.model.conditions import OneOf, Predicate, Range
from pilz.model.derived import Derived

MISSING = 0
"""The code of a missing value. Codes from 1 are values; the last one is for the unseen."""
MOST_LEVELS = 32
"""A category with more levels is graded by target rate instead; see `grades`."""


@dataclass(frozen=True, kw_only=True)
class Bins:
    """An ordered feature: code k holds the values from `cuts[k - 2]` up to `cuts[k - 1]`."""

    name: str
    cuts: tuple[float, ...]
    has_missing: bool = False
    formula: Derived | None = None

    ordered = True

    @property
    def derived(self) -> Derived | None:
        """How the feature is made from columns; None if it is a column."""
        return self.formula

    @property
    def unseen(self) -> int:
        """The code for a missing value that training never had. It is the last one."""
        return len(self.cuts) + 2

    def encode(self, values: Values, fold: Ints) -> Codes:
        """Each row's code. Only a target encoding depends on the row's `fold`."""
        series = self.formula.compute(values) if self.formula else values[self.name]
        codes = bin_codes(series.to_numpy(), np.array(self.cuts))
        return codes if self.has_missing else np.where(codes, codes, np.uint8(self.unseen))

    def predicate(self, codes: list[int]) -> Predicate:
        """The test that passes these codes: one run of bins, missing, or both."""
        bins = [code for code in codes if code != MISSING]
        if not bins:
            return OneOf(feature=self.name, levels=(), missing=True)
        edges = (None, *self.cuts, None)
        low, high = edges[min(bins) - 1], edges[max(bins)]
        return Range(feature=self.name, low=low, high=high, missing=MISSING in codes)


@dataclass(frozen=True, kw_only=True)
class Levels:
    """A category with few levels: code k is `levels[k - 1]`."""

    name: str
    levels: tuple[Level, ...]
    has_missing: bool

    ordered = False
    derived = None

    @property
    def unseen(self) -> int:
        """The code for a level that training never had. It is the last one."""
        return len(self.levels) + 1

    def encode(self, values: Values, fold: Ints) -> Codes:
        """Each row's code."""
        series = values[self.name]
        known = pl.Series(self.levels, dtype=series.dtype)
        codes = series.replace_strict(known, range(1, self.unseen), default=self.unseen)
        if self.has_missing:
            codes = codes.set(series.is_null(), MISSING)
        return codes.cast(pl.UInt8).to_numpy()

    def predicate(self, codes: list[int]) -> Predicate:
        """The predicate that passes these codes."""
        levels = tuple(self.levels[code - 1] for code in sorted(codes) if code != MISSING)
        return OneOf(feature=self.name, levels=levels, missing=MISSING in codes)


Grouping = Bins | Levels


def equal_weights(weight: Floats, is_target: Mask) -> Floats:
    """Rescale so that each side sums to 0.5."""
    totals: Floats = np.where(is_target, weight[is_target].sum(), weight[~is_target].sum())
    return 0.5 * weight / totals


@kernel
def _bin_codes(values: Floats, padded_cuts: Floats, codes: Codes) -> None:
    for row in range(len(values)):
        value, position = values[row], 0
        for half in (128, 64, 32, 16, 8, 4, 2, 1):  # a binary search without branches
            position += half * (padded_cuts[position + half - 1] <= value)
        codes[row] = MISSING if np.isnan(value) else position + 1


def bin_codes(values: Floats, cuts: Floats) -> Codes:
    """The bin of each value, counted from 1, or `MISSING` for NaN."""
    codes = np.empty(len(values), dtype=np.uint8)
    padded = np.pad(cuts.astype(np.float64), (0, 256 - len(cuts)), constant_values=np.nan)
    values = np.ascontiguousarray(values).view()
    values.flags.writeable = False  # one compiled version serves Polars' arrays and NumPy's
    _bin_codes(values, padded, codes)
    return codes
