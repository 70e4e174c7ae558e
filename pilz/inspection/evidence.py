"""The few measures, and the one standard of proof, that all of Pilz's choices share."""

import math
import re

import numpy as np
import polars as pl

from pilz.evaluation.classes.metrics import ranking_figures
from pilz.learn.sampler import Rows
from pilz.model.base import Floats, Ints, Mask, words_of
from pilz.model.columns import Column, Kind
from pilz.model.feature_arrays import ranked

BEYOND_CHANCE = 4.0
"""Standard errors. Chance alone goes so far in one test of 16,000."""
ENOUGH = 20
"""The fewest rows, values or entities from which anything is concluded."""
NEARLY_ALL = 0.9
"""The share, or the correlation, at which a rule is taken to hold."""
LOOKED_AT = 20_000
"""The rows that a choice is made on."""
_ID_NAME = re.compile(r"(\b(id|key|uuid|no|nr|ref|sku|zip)|code)$|^id ")


def is_id_name(name: str) -> bool:
    """Whether a name ends as an id's does. That breaks a tie, and decides nothing else."""
    return bool(_ID_NAME.search(words_of(name.replace("#", " no"))))


def is_rare(rows: Rows) -> Mask:
    """Mark the rows that are not of the commonest class."""
    rare: Mask = rows.label != np.bincount(rows.label, rows.weight).argmax()
    return rare


def rarer_class_rows(label: Ints) -> int:
    """Count the rows of the second largest class, which is what limits a fit or a figure."""
    return int(np.sort(np.bincount(label, minlength=2))[-2])


def rank_correlation(first: Floats | Ints, second: Floats | Ints | Mask) -> float:
    """Spearman's correlation over the rows that have both values, or 0 if it is undefined."""
    both = pl.DataFrame({"a": first, "b": second}).cast(pl.Float64).drop_nans()
    return float(np.nan_to_num(both.select(pl.corr("a", "b", method="spearman")).item() or 0))


def go_together(first: Floats | Ints, second: Floats | Ints | Mask) -> bool:
    """Whether one rises or falls with the other, beyond chance."""
    rows = np.count_nonzero(~np.isnan(first) & ~np.isnan(second))
    return abs(rank_correlation(first, second)) * math.sqrt(rows) > BEYOND_CHANCE


def falls_short(found: float, expected: float) -> bool:
    """Whether a count lies below its expectation, beyond chance."""
    return expected - found > BEYOND_CHANCE * math.sqrt(expected)


def bins_of(values: Floats, count: int) -> Ints:
    """Number each value's bin, of up to `count` with like numbers of rows. NaN has the last."""
    present = np.sort(values[~np.isnan(values)])
    cuts = np.unique(
        present[np.arange(1, count) * len(present) // count] if len(present) else present
    )
    return np.where(np.isnan(values), len(cuts) + 1, np.searchsorted(cuts, values, side="right"))


def roc_auc(score: Floats, is_target: Mask, weight: Floats) -> float:
    """The chance that a target row outranks another row. NaN ranks lowest."""
    place = np.unique(np.nan_to_num(score, nan=-np.inf), return_inverse=True)[1]
    target, other = (np.bincount(place, weight * side) for side in (is_target, ~is_target))
    return ranking_figures(target, other)[0]


def in_own_order(column: Column, rows: Rows) -> Ints:
    """Rank a column's values. A key's whole numbers are held as text, and rank as numbers."""
    values = rows.values[column.name]
    if column.kind is Kind.CODE:
        return ranked(values.cast(pl.Float64, strict=False)).codes
    return rows.ranked(column.name).codes
