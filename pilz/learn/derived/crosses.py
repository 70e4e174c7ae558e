"""Find combinations of categories whose cells differ by more than the trees explain."""

from collections.abc import Sequence
from itertools import combinations

import numpy as np
import polars as pl

from pilz.learn.booster import Booster
from pilz.learn.encoding.grouping import MOST_LEVELS, Grouping
from pilz.learn.encoding.target_encoding import target_encoding
from pilz.learn.kernels import kernel
from pilz.learn.sampler import Rows
from pilz.learn.weighted_draw import draw
from pilz.model.base import Floats, Ints, Values, free_name
from pilz.model.columns import Column, Kind

Cross = tuple[str, ...]

MOST_CROSSES = 4
_MOST_COLUMNS = 32
_MOST_NUMBERS = 64
"""A number with no more values than this, such as a day or an hour, may act as a category."""
_LEAST_GAIN = 50.0
_LEAST_SHARE = 0.002
_SLOTS = 2**18
_PRIOR = 4.0


_CROSS_ROWS = 30_000


def find(
    booster: Booster, columns: Sequence[Column], rows: Rows, taken: set[str], seed: int
) -> list[Grouping]:
    """Target encodings of the promising crosses, learned on the booster's training `rows`."""
    residuals = booster.residuals
    (target, target_weight), (other, other_weight) = (
        draw(side, residuals.gradient, _CROSS_ROWS, seed) for side in residuals.training
    )
    gradient = np.concatenate(
        [target_weight / target_weight.sum(), -other_weight / other_weight.sum()]
    )
    values = residuals.rows.values_at(np.concatenate([target, other]))
    known = {frozenset(g.derived.sources) for g in booster.groupings if g.derived}
    by_name = {column.name: column for column in columns}
    graded = [
        target_encoding(
            free_name("_".join((*cross, "risk")), taken),
            [by_name[c] for c in cross],
            rows,
            rows.label == booster.target,
        )
        for cross in promising_crosses(columns, values, gradient)
        if frozenset(cross) not in known
    ]
    return [grades for grades in graded if grades]


def promising_crosses(columns: Sequence[Column], values: Values, gradient: Floats) -> list[Cross]:
    """The best pairs and triples, for rows whose signed residual weight is `gradient`."""
    hashes = _discrete(columns, values)
    gradient = gradient * np.abs(gradient).sum() / np.square(gradient).sum()
    hessian, guess, scratch = np.abs(gradient), np.empty(len(gradient)), np.zeros((_SLOTS, 2))

    def gain(cross: Cross) -> float:
        slots = sum((hashes[name] for name in cross[1:]), hashes[cross[0]]) & (_SLOTS - 1)
        return _left_out_gain(slots, gradient, hessian, scratch, guess)

    gains: dict[Cross, float] = {pair: gain(pair) for pair in combinations(hashes, 2)}
    for pair in sorted(gains, key=lambda cross: -gains[cross])[:4]:
        for name in hashes.keys() - set(pair):
            triple = tuple(other for other in hashes if other in (*pair, name))
            gains[triple] = gain(triple)
    order = list(hashes)
    ranked = sorted(gains, key=lambda cross: (-gains[cross], [order.index(n) for n in cross]))
    least = max(_LEAST_GAIN, _LEAST_SHARE * hessian.sum())
    shortlist = [cross for cross in ranked[:40] if gains[cross] > least]
    chosen: list[Cross] = []
    while shortlist and len(chosen) < MOST_CROSSES:
        best = max(shortlist, key=gain)
        if gain(best) < least:
            break
        # Take out what this one explains, so that the next adds something new.
        gradient -= (
            hessian * guess * min((gradient * guess).sum() / (hessian * guess**2).sum(), 1.0)
        )
        shortlist.remove(best)
        chosen.append(best)
    return chosen


def _discrete(columns: Sequence[Column], values: Values) -> dict[str, Ints]:
    """A random number for each row's level, in the columns with few levels first."""
    sizes = {
        column.name: size
        for column in columns
        if column.kind in (Kind.NUMBER, Kind.CODE, Kind.TEXT, Kind.BOOLEAN)
        and (column.categorical or values[column.name].head(1000).n_unique() <= _MOST_NUMBERS)
        and (size := values[column.name].n_unique()) > 1
        and (column.categorical or (size <= _MOST_NUMBERS and _finite(values[column.name])))
    }
    hashes = {}
    for index, name in enumerate(sorted(sizes, key=lambda name: sizes[name])[-_MOST_COLUMNS:]):
        level = values[name].rank("dense").fill_null(0).to_numpy()
        hashes[name] = np.random.default_rng(index).integers(_SLOTS, size=sizes[name] + 1)[level]
    return hashes


def _finite(series: pl.Series) -> bool:
    return not series.is_infinite().any()


@kernel
def _left_out_gain(
    slots: Ints, gradient: Floats, hessian: Floats, totals: Floats, guess: Floats
) -> float:
    """How well the other rows of its cell predict each row, as a chi-square."""
    cells = 0
    for row in range(len(slots)):
        cells += totals[slots[row], 1] == 0
        totals[slots[row], 0] += gradient[row]
        totals[slots[row], 1] += hessian[row]
    agreement = spread = 0.0
    for row in range(len(slots)):
        cell = totals[slots[row]]
        guess[row] = (cell[0] - gradient[row]) / (cell[1] - hessian[row] + _PRIOR)
        agreement += gradient[row] * guess[row]
        spread += hessian[row] * guess[row] ** 2
    for row in range(len(slots)):
        totals[slots[row], 0] = totals[slots[row], 1] = 0.0
    # A table with few cells is a split's work.
    return agreement**2 / spread if agreement > 0 and cells > MOST_LEVELS else 0.0
