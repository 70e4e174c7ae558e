"""Rows as one booster sees them: codes, and how wrong the trees so far are on each."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from pilz.learn.encoding.grouping import Grouping
from pilz.learn.encoding.target_encoding import encoding_folds
from pilz.learn.kernels import Codes, Index, Sides, kernel
from pilz.learn.sampler import Rows
from pilz.learn.tree.histogram import CODES
from pilz.model.base import Floats, Ints, Mask
from pilz.model.trees import POINTS_PER_LOG_ODDS


@dataclass(frozen=True)
class Router:
    """A table flattened for `_partition`."""

    features: Ints
    offsets: Index
    """What each axis's code adds to the cell number."""
    branches: Codes
    """The branch of each cell and, last, of a row with an unseen value."""


class BinnedData:
    def __init__(
        self,
        rows: Rows,
        by_feature: Codes,
        is_target: Mask,
        training: Mask,
        validation: Mask,
        log_odds: float,
    ) -> None:
        self.rows = rows
        self.by_feature = by_feature
        self.by_row: Codes = np.ascontiguousarray(by_feature.T)
        self.training = _sides(is_target, training)
        self.validation = _sides(is_target, validation)
        self._against = np.where(is_target, math.exp(-log_odds), math.exp(log_odds))
        """The odds that the model gives against each row's own label."""
        self.gradient: Floats = rows.weight * self._against / (1 + self._against)
        """Weight times residual: how hard a row pulls the next tree."""

    def resume(self, known: "BinnedData") -> int:
        """Take over the scores of its rows, which are the first here. Returns how many."""
        self._against[: len(known.rows)] = known._against
        self.gradient = self.rows.weight * self._against / (1 + self._against)
        return len(known.rows)

    def partition(self, node: Sides, router: Router) -> tuple[list[Sides], Floats]:
        """The rows of each branch, and its total pull on each side."""
        totals, pieces = np.zeros((2, 3)), []
        for side, members in enumerate(node):
            out, sizes = np.empty((3, len(members)), dtype=np.int32), np.zeros(3, dtype=np.int64)
            _partition(
                self.by_feature, members, router.features, router.offsets, router.branches,
                self.gradient, out, sizes, totals[side],
            )  # fmt: skip
            pieces.append([out[branch, :size] for branch, size in enumerate(sizes.tolist())])
        return [Sides(*both) for both in zip(*pieces, strict=True)], totals.T

    def add(self, leaf: Sides, points: int) -> None:
        factor = math.exp(points / POINTS_PER_LOG_ODDS)
        _scale_odds(leaf.target, 1 / factor, self.rows.weight, self._against, self.gradient)
        _scale_odds(leaf.other, factor, self.rows.weight, self._against, self.gradient)

    def correct_levels(self, feature: int, prior: float, least_z: float) -> Ints:
        """Move each code whose two sides' pulls differ beyond chance. Returns the points."""
        codes = [self.by_feature[feature].take(side) for side in self.training]
        (target, other), squares = (
            [
                np.bincount(c, self.gradient.take(side) ** power, CODES)
                for c, side in zip(codes, self.training, strict=True)
            ]
            for power in (1, 2)
        )
        is_off = np.square(target - other) > least_z**2 * sum(squares)
        moves = np.log((target + prior) / (other + prior)) * is_off
        points: Ints = np.rint(moves * POINTS_PER_LOG_ODDS).astype(np.int64)
        for code in np.flatnonzero(points).tolist():
            rows = (side[c == code] for side, c in zip(self.training, codes, strict=True))
            self.add(Sides(*rows), int(points[code]))
        return points

    def validation_loss(self) -> float:
        return sum(
            float((self.rows.weight.take(side) * np.log1p(self._against.take(side))).sum())
            for side in self.validation
        )


def encode(rows: Rows, training: Mask, groupings: Sequence[Grouping], known: Codes | None) -> Codes:
    """A line of codes a feature. `known` has those of the first features and rows."""
    codes = np.empty((len(groupings), len(rows)), dtype=np.uint8)
    fold = encoding_folds(rows, training)
    for feature, grouping in enumerate(groupings):
        done = 0
        if known is not None and feature < len(known):
            done = known.shape[1]
            codes[feature, :done] = known[feature]
        if done < len(rows):
            needed = grouping.derived.columns if grouping.derived else (grouping.name,)
            rest = {name: rows.values[name][done:] for name in needed}
            codes[feature, done:] = grouping.encode(rest, fold[done:])
    return codes


def _sides(is_target: Mask, among: Mask) -> Sides:
    return Sides(
        *(np.flatnonzero(among & side).astype(np.int32) for side in (is_target, ~is_target))
    )


@kernel
def _partition(
    by_feature: Codes, members: Index, features: Ints, offsets: Index, branches: Codes,
    gradient: Floats, out: Index, sizes: Ints, totals: Floats,
) -> None:  # fmt: skip
    cells = np.zeros(len(members), dtype=np.int32)
    for axis in range(len(features)):
        codes, offset = by_feature[features[axis]], offsets[axis]
        for position in range(len(members)):
            cells[position] += offset[codes[np.uint32(members[position])]]
    # Each branch has its own counters and every row is written thrice: no jump to mispredict.
    left = neutral = right = 0
    left_sum = neutral_sum = right_sum = 0.0
    for position in range(len(members)):
        row = np.uint32(members[position])
        branch = branches[np.uint32(min(cells[position], len(branches) - 1))]
        out[0, np.uint32(left)] = out[1, np.uint32(neutral)] = out[2, np.uint32(right)] = row
        left, left_sum = left + (branch == 0), left_sum + gradient[row] * (branch == 0)
        neutral, neutral_sum = neutral + (branch == 1), neutral_sum + gradient[row] * (branch == 1)
        right, right_sum = right + (branch == 2), right_sum + gradient[row] * (branch == 2)
    sizes[0], sizes[1], sizes[2] = left, neutral, right
    totals[0], totals[1], totals[2] = left_sum, neutral_sum, right_sum


@kernel
def _scale_odds(
    members: Index, factor: float, weight: Floats, against: Floats, gradient: Floats
) -> None:
    for position in range(len(members)):
        row = np.uint32(members[position])
        against[row] *= factor
        gradient[row] = weight[row] * against[row] / (1 + against[row])
