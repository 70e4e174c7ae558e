"""Group a many-level category, or a combination of categories, by its target rate.

A level's grade compares its target weight with its non-target weight, both sides
weighing the same. A fit row gets the grade that the *other* rows give its level: they
are the group set and it is the count set. Otherwise a tree would read a row's own
label back from its grade.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from pilz.learn.encoding.cuts import is_whole, quantile_cuts
from pilz.learn.encoding.grouping import Bins
from pilz.learn.kernels import Codes
from pilz.learn.sampler import Rows
from pilz.model.base import Floats, Ints, Mask, Values
from pilz.model.columns import Column
from pilz.model.derived import Derived
from pilz.model.derived.lookup import Lookup, LookupKey, key_frame

ENCODING_FOLDS = 10
NO_FOLD = ENCODING_FOLDS
"""The part of a row that grading did not see."""
TOP_GRADE = 12
MOST_KEYS = 20_000
"""Most levels that one lookup lists; the weakest of the rest get grade 0."""
FEWEST_ROWS = 2
"""A level seen once may identify a person, and says little."""
_LEAST_EVIDENCE = 2.5
"""The z-score that grades must reach on rows that did not set them."""
_STEP = 0.3
"""The width of a grade, as a share of the levels' spread."""
_PRIORS = (0.25, 0.5, 1.0, 2.0, 4.0, 8.0, 16.0, 32.0)


@dataclass(frozen=True, kw_only=True)
class TargetEncoding(Bins):
    """A feature whose bins are risk grades, computed out of fold."""

    lookup: Lookup
    keys: pl.DataFrame
    by_fold: Codes
    """The code of each key (and, last, of any other) for the rows of each part."""

    @property
    def derived(self) -> Derived:
        return self.lookup

    def encode(self, values: Values, fold: Ints) -> Codes:
        keyed = key_frame(self.lookup.columns, values, self.lookup.bands)
        codes: Codes = self.by_fold[_positions(keyed, self.keys), fold]
        return codes


def encoding_folds(rows: Rows, training: Mask) -> Ints:
    """The fold whose grades each row gets. A row that sets no grade has `NO_FOLD`."""
    # The high digits, since the low ones choose the fold.
    return np.where(training, rows.split_hash // 1009 % ENCODING_FOLDS, NO_FOLD)


def target_encoding(
    name: str, graded: Sequence[Column], rows: Rows, is_target: Mask
) -> TargetEncoding | None:
    """Grade these fit rows' levels; None if the grades predict nothing on unseen rows."""
    columns = tuple(column.name for column in graded)
    # A fraction may come back a little changed, so it is keyed by its range, not its value.
    bands = {
        column.name: quantile_cuts(rows.values[column.name], rows.weight)
        for column in graded
        if not (column.categorical or is_whole(rows.values[column.name].drop_nulls().to_numpy()))
    }
    keyed = key_frame(columns, rows.values, bands)
    keys = keyed.unique().sort(pl.all())
    position = _positions(keyed, keys)
    fold = encoding_folds(rows, np.ones(len(rows), dtype=np.bool_))
    inside, others = _weights(position, fold, len(keys), rows.weight, is_target)
    prior, evidence = _best_prior(inside, others[:, :ENCODING_FOLDS])
    if evidence < _LEAST_EVIDENCE:
        return None
    effect = _effect(others, prior)
    step = _step(effect[:, NO_FOLD], others[:, NO_FOLD, :2].sum(axis=1))
    grades = np.clip(np.rint(effect / step), -TOP_GRADE, TOP_GRADE).astype(np.int64)
    for column in keys.select(pl.selectors.float()):  # SQL cannot list an infinite key
        grades[column.is_infinite().fill_null(False).to_numpy()] = 0
    if len(keys) > MOST_KEYS:
        # For each fold apart, or whether a level is listed would tell of a row's own label.
        strength = np.abs(grades) * others[..., :2].sum(axis=-1)
        weakest = np.argsort(-strength, axis=0, kind="stable")[MOST_KEYS:]
        np.put_along_axis(grades, weakest, 0, axis=0)
    return TargetEncoding(
        name=name,
        cuts=tuple(float(cut) for cut in range(1 - TOP_GRADE, TOP_GRADE + 1)),
        lookup=Lookup(
            name=name, columns=columns, grades=_listed(keys, grades[:, NO_FOLD]), bands=bands
        ),
        keys=keys,
        by_fold=(np.pad(grades, ((0, 1), (0, 0))) + TOP_GRADE + 1).astype(np.uint8),
    )


def _positions(keyed: pl.DataFrame, keys: pl.DataFrame) -> Ints:
    found = keyed.join(
        keys.with_row_index("position"), keys.columns, "left", nulls_equal=True,
        maintain_order="left",
    )  # fmt: skip
    return found["position"].fill_null(len(keys)).to_numpy().astype(np.int64)


def _weights(
    position: Ints, fold: Ints, n_keys: int, weight: Floats, is_target: Mask
) -> tuple[Floats, Floats]:
    """Target weight, non-target weight and rows of each key: in each part, and outside it."""
    sides = []
    for side in (is_target, ~is_target):
        sides.append(np.where(side, weight / weight[side].sum(), 0.0))
    # In units of independent rows, so that a prior means the same on every table.
    unit = 1 / sum(float(np.square(side).sum()) for side in sides)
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


def _listed(keys: pl.DataFrame, grades: Ints) -> dict[int, tuple[LookupKey, ...]]:
    return {
        int(grade): tuple(keys.filter(pl.Series(grades == grade)).iter_rows())
        for grade in np.unique(grades)[::-1]
        if grade
    }
