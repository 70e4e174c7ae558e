"""Group a many-level category, or a combination of categories, by its target rate.

A level's grade compares its target weight with its non-target weight, both sides
weighing the same. A fit row gets the grade that the *other* rows give its level: they
are the group set and it is the count set. Otherwise a tree would read a row's own
label back from its grade.
"""

import weakref
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl
from numpy.typing import NDArray

from pilz.learn.encoding.cuts import is_whole, quantile_cuts
from pilz.learn.encoding.grouping import Bins
from pilz.learn.kernels import Codes
from pilz.learn.sampler import Rows
from pilz.model.base import Floats, Ints, Mask
from pilz.model.columns import Column
from pilz.model.derived import Derived
from pilz.model.derived.base import LookupKey
from pilz.model.derived.lookup import Lookup, key_frame

ENCODING_FOLDS = 10
NO_FOLD = ENCODING_FOLDS
"""The part of a row that grading did not see."""
TOP_GRADE = 12
GRADE_ZERO = TOP_GRADE + 1
"""The code of grade 0."""
MOST_KEYS = 20_000
"""Most levels that one lookup lists; the weakest of the rest get grade 0."""
FEWEST_ROWS = 2
"""A level seen once may identify a person, and says little."""
_LEAST_EVIDENCE = 2.5
"""The z-score that grades must reach on rows that did not set them."""
_STEP = 0.3
"""The width of a grade, as a share of the levels' spread."""
_PRIORS = (0.25, 0.5, 1.0, 2.0, 4.0, 8.0, 16.0, 32.0)
Grades = NDArray[np.int8]


@dataclass(frozen=True, kw_only=True)
class TargetEncoding(Bins):
    """A feature whose bins are risk grades, computed out of fold."""

    columns: tuple[str, ...]
    bands: dict[str, tuple[float, ...]]
    keys: pl.DataFrame
    graded_rows: weakref.ref[Rows]
    positions: Ints
    """Of those rows, among the keys."""
    grades: Grades
    """Of each key, for the rows of each fold and, last, for those of none."""

    @cached_property
    def derived(self) -> Derived:
        grades = self.grades[:, NO_FOLD]
        listed: dict[int, list[LookupKey]] = {g: [] for g in np.unique(grades)[::-1].tolist() if g}
        keys = self.keys.filter(grades != 0).iter_rows()
        for key, grade in zip(keys, grades[grades != 0].tolist(), strict=True):
            listed[grade].append(key)
        by_grade = {grade: tuple(each) for grade, each in listed.items()}
        return Lookup(name=self.name, columns=self.columns, grades=by_grade, bands=self.bands)

    @property
    def sources(self) -> tuple[str, ...]:
        return self.columns

    def positions_of(self, rows: Rows) -> Ints:
        """Each row's place among the keys, or their number if its key is none of them."""
        if rows is self.graded_rows():
            return self.positions
        found = key_frame(self.columns, rows.values, self.bands).join(
            self.keys.with_row_index("position"), self.keys.columns, "left", nulls_equal=True,
            maintain_order="left",
        )  # fmt: skip
        return found["position"].fill_null(len(self.keys)).to_numpy().astype(np.int64)

    def encode(self, rows: Rows, fold: Ints) -> Codes:
        grades = np.append(self.grades, np.zeros_like(self.grades[:1]), axis=0)
        return (grades[self.positions_of(rows), fold] + GRADE_ZERO).astype(np.uint8)


def encoding_folds(rows: Rows, training: Mask) -> Ints:
    """The fold whose grades each row gets. A row that sets no grade has `NO_FOLD`."""
    # The high digits, since the low ones choose the fold.
    return np.where(training, rows.split_hash // 1009 % ENCODING_FOLDS, NO_FOLD)


def target_encoding(
    name: str, graded: Sequence[Column], rows: Rows, training: Mask, labels: tuple[Floats, Floats]
) -> TargetEncoding | None:
    """Grade the training rows' levels; None if the grades predict nothing on unseen rows."""
    columns = tuple(column.name for column in graded)
    # A fraction may come back a little changed, so it is keyed by its range, not its value.
    bands = {
        column.name: quantile_cuts(rows.values[column.name], rows.weight * training)
        for column in graded
        if not (column.categorical or is_whole(rows.ranked(column.name).distinct.to_numpy()))
    }
    examples, position = _distinct_keys(columns, rows, bands)
    fold = encoding_folds(rows, training)[training]
    sides = [side[training] / max(side[training].sum(), 1e-300) for side in labels]
    inside, others = _weights(position[training], fold, len(examples), sides)
    prior, evidence = _best_prior(inside, others[:, :ENCODING_FOLDS])
    if evidence < _LEAST_EVIDENCE:
        return None
    effect = _effect(others, prior)
    step = _step(effect[:, NO_FOLD], others[:, NO_FOLD, :2].sum(axis=1))
    grades = np.clip(np.rint(effect / step), -TOP_GRADE, TOP_GRADE).astype(np.int8)
    keys = key_frame(columns, {c: rows.values[c].gather(examples) for c in columns}, bands)
    for column in keys.get_columns():
        if column.dtype.is_float():  # SQL cannot list an infinite key
            grades[np.isinf(column.to_numpy())] = 0
    if np.count_nonzero(grades[:, NO_FOLD]) > MOST_KEYS:
        # For each fold apart, or whether a level is listed would tell of a row's own label.
        strength = np.abs(grades) * others[..., :2].sum(axis=-1)
        weakest = np.argsort(-strength, axis=0, kind="stable")[MOST_KEYS:]
        np.put_along_axis(grades, weakest, 0, axis=0)
    return TargetEncoding(
        name=name,
        cuts=tuple(float(cut) for cut in range(1 - TOP_GRADE, TOP_GRADE + 1)),
        columns=columns,
        bands=bands,
        keys=keys,
        graded_rows=weakref.ref(rows),
        positions=position,
        grades=grades,
    )


def _distinct_keys(
    columns: Sequence[str], rows: Rows, bands: Mapping[str, tuple[float, ...]]
) -> tuple[Ints, Ints]:
    """A row with each key, in the keys' order; and each row's place in that order."""
    number, size = np.zeros(len(rows), dtype=np.int64), 1
    for name in columns:
        codes, distinct = rows.ranked(name)
        if name in bands:
            codes = np.append(0, np.searchsorted(bands[name], distinct, side="right") + 1)[codes]
        number, size = number * (len(distinct) + 2) + codes, size * (len(distinct) + 2)
    if size > 8 * len(rows):
        _, examples, position = np.unique(number, return_index=True, return_inverse=True)
        return examples, position
    example = np.full(size, -1)
    example[number] = np.arange(len(rows))
    return example[example >= 0], (np.cumsum(example >= 0) - 1)[number]


def _weights(
    position: Ints, fold: Ints, n_keys: int, sides: Sequence[Floats]
) -> tuple[Floats, Floats]:
    """Target weight, non-target weight and rows of each key: in each part, and outside it."""
    # In units of independent rows, so that a prior means the same on every table.
    unit = 1 / max(float(np.square(sides[0] - sides[1]).sum()), 1e-300)
    slot, shape = position * (ENCODING_FOLDS + 1) + fold, (n_keys, ENCODING_FOLDS + 1)
    inside: Floats = np.stack(
        [
            np.bincount(slot, amount, n_keys * (ENCODING_FOLDS + 1)).reshape(shape)
            for amount in (sides[0] * unit, sides[1] * unit, np.ones(len(slot)))
        ],
        axis=-1,
    )
    return inside[:, :ENCODING_FOLDS], np.maximum(inside.sum(axis=1, keepdims=True) - inside, 0)


def _effect(weights: Floats, prior: float) -> Floats:
    effect = np.log((weights[..., 0] + prior) / (weights[..., 1] + prior))
    return np.where(weights[..., 2] >= FEWEST_ROWS, effect, 0.0)


def _best_prior(inside: Floats, others: Floats) -> tuple[float, float]:
    """The prior under which the other parts best predict each part, and that fit's z-score."""
    present = inside[..., 2] > 0
    inside, others = inside[present], others[present]
    target, other = inside[:, 0], inside[:, 1]
    scores = []
    for prior in _PRIORS:
        effect = _effect(others, prior)
        effect -= np.average(effect, weights=target + other)
        spread = float(((target + other) * effect**2).sum())
        scores.append(float(((target - other) * effect).sum()) / max(spread, 1e-12) ** 0.5)
    best = int(np.argmax(scores))
    return _PRIORS[best], scores[best]


def _step(effect: Floats, weight: Floats) -> float:
    """The width of one grade, in log-odds."""
    spread = float(np.sqrt(np.average(effect**2, weights=weight)))
    return max(spread * _STEP, 1e-6)
