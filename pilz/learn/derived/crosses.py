"""Find combinations of categories whose cells differ by more than the trees explain."""

from collections.abc import Mapping, Sequence
from itertools import combinations

import numpy as np
from numpy.typing import NDArray

from pilz.cores import kernel
from pilz.learn.booster import Booster
from pilz.learn.encoding.grouping import MOST_LEVELS, Grouping
from pilz.learn.encoding.target_encoding import target_encoding
from pilz.learn.sampler import Rows
from pilz.learn.weighted_draw import draw
from pilz.model.base import Floats, Ints, Mask, free_name
from pilz.model.columns import Column, Kind

Cross = tuple[str, ...]

MOST_CROSSES = 4
_MOST_COLUMNS = 32
_MOST_NUMBERS = 64
"""A number with no more values than this, such as a day or an hour, may act as a category."""
_LEAST_GAIN = 50.0
_LEAST_SHARE = 0.002
_SLOT_BITS = 18
_SLOTS = 2**_SLOT_BITS
_PRIOR = 4.0
_CROSS_ROWS = 30_000
_SCREENED_CELLS = 4_000_000
_SHORTLIST = 24


def find(
    booster: Booster, columns: Sequence[Column], training: Mask, taken: set[str], seed: int
) -> list[Grouping]:
    """Target encodings of the promising crosses, learned on the booster's training rows."""
    residuals, by_name = booster.residuals, {column.name: column for column in columns}
    rows = residuals.rows
    if len(discrete := _discrete(columns, rows)) < 2:
        return []
    (target, target_weight), (other, other_weight) = (
        draw(side, residuals.gradient, _CROSS_ROWS, seed) for side in residuals.training
    )
    gradient = np.concatenate(
        [target_weight / target_weight.sum(), -other_weight / other_weight.sum()]
    )
    drawn, known = (
        np.concatenate([target, other]),
        {frozenset(g.sources) for g in booster.groupings},
    )
    levels = {name: rows.ranked(name).codes.take(drawn) for name in discrete}
    graded = [
        target_encoding(
            free_name("_".join((*cross, "risk")), taken),
            [by_name[c] for c in cross],
            rows,
            training,
            residuals.loss.label_weights,
        )
        for cross in promising_crosses(levels, gradient)
        if frozenset(cross) not in known
    ]
    return [grades for grades in graded if grades]


def promising_crosses(levels: Mapping[str, Ints], gradient: Floats) -> list[Cross]:
    """The best pairs and triples, for rows with these level numbers and signed residuals."""
    order, sizes = list(levels), np.array([codes.max() + 1 for codes in levels.values()])
    pairs = [(a, b) for a, b in combinations(range(len(order)), 2) if sizes[a] * sizes[b] > 16]
    gradient = gradient * np.abs(gradient).sum() / np.square(gradient).sum()
    hessian, guess, scratch = np.abs(gradient), np.empty(len(gradient)), np.zeros((_SLOTS, 2))
    codes = np.array(list(levels.values()), dtype=np.uint32)
    # With many pairs, some of the rows do for a first look at those with few cells.
    step = len(pairs) * len(gradient) // _SCREENED_CELLS + 1
    some = np.ascontiguousarray(codes[:, ::step]), gradient[::step].copy(), hessian[::step].copy()

    def gain(cross: tuple[int, ...], *, is_first_look: bool = False) -> float:
        is_rough = is_first_look and sizes[list(cross)].prod() * step * 20 < len(gradient)
        rows = some if is_rough else (codes, gradient, hessian)
        found = _left_out_gain(np.array(cross), sizes, *rows, scratch, guess)
        return found * step if is_rough else found

    gains: dict[tuple[int, ...], float] = {pair: gain(pair, is_first_look=True) for pair in pairs}
    for pair in sorted(gains, key=lambda cross: -gains[cross])[:4]:
        for triple in (tuple(sorted({*pair, third})) for third in range(len(order))):
            gains[triple] = gain(triple, is_first_look=True)
    ranked = sorted(gains, key=lambda cross: (-gains[cross], cross))
    least = max(_LEAST_GAIN, _LEAST_SHARE * hessian.sum())
    shortlist, chosen = ranked[:_SHORTLIST], list[Cross]()
    while len(chosen) < MOST_CROSSES:
        gains = {cross: gain(cross) for cross in shortlist}
        if not (shortlist := [cross for cross in shortlist if gains[cross] > least]):
            break
        gain(best := max(shortlist, key=lambda cross: gains[cross]))
        # Take out what this one explains, so that the next adds something new.
        gradient -= (
            hessian * guess * min((gradient * guess).sum() / (hessian * guess**2).sum(), 1.0)
        )
        shortlist.remove(best)
        chosen.append(tuple(order[at] for at in best))
    return chosen


def _discrete(columns: Sequence[Column], rows: Rows) -> list[str]:
    """The columns that can act as categories, those with few levels first."""
    sizes = {}
    for column in columns:
        series = rows.values[column.name]
        is_number = column.kind in (Kind.NUMBER, Kind.BOOLEAN) and not column.categorical
        if column.categorical or (is_number and series.head(300).n_unique() <= _MOST_NUMBERS):
            distinct = rows.ranked(column.name).distinct
            if not is_number or (len(distinct) <= _MOST_NUMBERS and distinct.is_finite().all()):
                sizes[column.name] = len(distinct) + series.has_nulls()
    return sorted((n for n in sizes if sizes[n] > 1), key=lambda n: sizes[n])[-_MOST_COLUMNS:]


@kernel
def _left_out_gain(
    cross: Ints, sizes: Ints, codes: NDArray[np.uint32], gradient: Floats, hessian: Floats,
    totals: Floats, guess: Floats,
) -> float:  # fmt: skip
    """How well the other rows of its cell predict each row, as a chi-square."""
    slots, size = np.zeros(len(gradient), dtype=np.uint32), 1
    for column in cross:
        line, stride = codes[column], np.uint32(sizes[column])
        for row in range(len(slots)):
            slots[row] = slots[row] * stride + line[row]
        size *= sizes[column]
    for row in range(len(slots) if size > _SLOTS else 0):
        slots[row] = np.uint32(slots[row] * np.uint32(0x9E3779B1)) >> np.uint32(32 - _SLOT_BITS)
    cells = 0
    for row in range(len(slots)):
        cells += totals[slots[row], 1] == 0
        totals[slots[row], 0] += gradient[row]
        totals[slots[row], 1] += hessian[row]
    agreement = spread = 0.0
    for row in range(len(slots)):
        rest = totals[slots[row], 1] - hessian[row]
        guess[row] = (totals[slots[row], 0] - gradient[row]) / (rest + _PRIOR)
        agreement += gradient[row] * guess[row]
        spread += hessian[row] * guess[row] ** 2
    for row in range(min(size, len(slots))):
        slot = slots[row] if size > len(slots) else np.uint32(row)
        totals[slot, 0] = totals[slot, 1] = 0.0
    # A table with few cells is a split's work.
    return agreement**2 / spread if agreement > 0 and cells > MOST_LEVELS else 0.0
