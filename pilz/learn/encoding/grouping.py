"""Equal-weight grouping in Polars: each feature's values become a few ordered codes.

Target and non-target rows each weigh 0.5 in all, so the bins are fine where the rare
class is. A node later joins these bins into its `n_cat` groups.
"""

from dataclasses import dataclass

import numpy as np

from pilz.learn.kernels import Codes
from pilz.learn.sampler import Rows
from pilz.model.base import Floats, Ints, Level, Mask
from pilz.model.conditions import OneOf, Predicate, Range
from pilz.model.derived import Derived
from pilz.model.flat.coding import padded, write_bins

MISSING = 0
"""The code of a missing value. Codes from 1 are values; the last one is for the unseen."""
MOST_LEVELS = 32
"""A category with more levels is graded by target rate instead; see `target_encoding`."""


@dataclass(frozen=True, kw_only=True)
class Bins:
    """An ordered feature: code k holds the values from `cuts[k - 2]` up to `cuts[k - 1]`."""

    name: str
    cuts: tuple[float, ...]
    has_missing: bool = False
    formula: Derived | None = None
    direction: int = 0
    """As `Column.direction`."""

    ordered = True

    @property
    def derived(self) -> Derived | None:
        """How the feature is made from columns; None if it is a column."""
        return self.formula

    @property
    def unseen(self) -> int:
        """The code for a missing value that training never had. It is the last one."""
        return len(self.cuts) + 2

    @property
    def sources(self) -> tuple[str, ...]:
        """The columns that it reads."""
        return self.formula.sources if self.formula else (self.name,)

    def encode(self, rows: Rows, fold: Ints) -> Codes:
        """Each row's code. Only a target encoding depends on the row's `fold`."""
        series = self.formula.compute(rows.values) if self.formula else rows.values[self.name]
        missing = MISSING if self.has_missing else self.unseen
        return bin_codes(series.to_numpy(), np.array(self.cuts), missing)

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
    formula = derived = None
    direction = 0

    @property
    def unseen(self) -> int:
        """The code for a level that training never had. It is the last one."""
        return len(self.levels) + 1

    @property
    def sources(self) -> tuple[str, ...]:
        """The column that it reads."""
        return (self.name,)

    def encode(self, rows: Rows, fold: Ints) -> Codes:
        """Each row's code."""
        places, distinct = rows.ranked(self.name)
        known: dict[Level | None, int] = {level: at for at, level in enumerate(self.levels, 1)}
        known[None] = MISSING if self.has_missing else self.unseen
        codes = [known.get(level, self.unseen) for level in (None, *distinct.to_list())]
        return np.array(codes, dtype=np.uint8).take(places)

    def predicate(self, codes: list[int]) -> Predicate:
        """The predicate that passes these codes."""
        levels = tuple(self.levels[code - 1] for code in sorted(codes) if code != MISSING)
        return OneOf(feature=self.name, levels=levels, missing=MISSING in codes)


Grouping = Bins | Levels


def equal_weights(weight: Floats, is_target: Mask) -> Floats:
    """Rescale so that each side sums to 0.5."""
    totals: Floats = np.where(is_target, weight[is_target].sum(), weight[~is_target].sum())
    return 0.5 * weight / np.maximum(totals, 1e-300)


def bin_codes(values: Floats, cuts: Floats, missing: int = MISSING) -> Codes:
    """The bin of each value, counted from 1, or `missing` for NaN."""
    codes = np.empty(len(values), dtype=np.uint32)
    write_bins(values, padded(cuts), codes)
    narrow = codes.astype(np.uint8)
    return np.where(narrow, narrow, np.uint8(missing)) if missing else narrow
