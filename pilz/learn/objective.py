"""What boosting minimises: the start value, the gradients, the leaf values and the loss."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from pilz.cores import kernel
from pilz.learn.kernels import Index, Sides
from pilz.model.base import Floats, Mask

LEAF_PRIOR = 8.0
"""Rows added to each side of a branch, which hold its value near its parent's."""
_PRIOR_SHARE = 0.05
"""Of a class's rows, at most, or a very small class would hardly move."""


@dataclass(frozen=True)
class LogLoss:
    """The log loss of one class against the rest. Its state is the odds against each label."""

    is_target: Mask
    sampling_weight: Floats
    """How many rows of the table each sampled row stands for."""
    row_weight: Floats | float = 1.0
    """How much each of the table's rows counts."""

    @cached_property
    def weight(self) -> Floats:
        """Both weights together."""
        return self.sampling_weight * self.row_weight

    def sides(self, among: Mask) -> Sides:
        """The target rows and the others, among these."""
        masks = (among & self.is_target, among & ~self.is_target)
        return Sides(*(np.flatnonzero(mask).astype(np.int32) for mask in masks))

    def start(self, rows: Sides) -> float:
        """The best constant log-odds. Half a row a side keeps them finite without a target row."""
        half = min(float(self.weight.mean()), 1) / 2  # stated weights may well sum to 1
        target, other = (self.weight[side].sum() + half for side in rows)
        return math.log(target / other)

    def leaf_prior(self, rows: Sides) -> float:
        """The weight that `leaf_value` adds to each side."""
        scarcer = self.weight[min(rows, key=len)]
        prior_rows = min(max(len(scarcer) * _PRIOR_SHARE, 1.0), LEAF_PRIOR)
        return prior_rows * (float(scarcer.mean()) if len(scarcer) else 1.0)

    def odds_against(self, log_odds: float) -> Floats:
        """The state in which every row has these log-odds."""
        return np.where(self.is_target, math.exp(-log_odds), math.exp(log_odds))

    def gradient(self, against: Floats) -> Floats:
        """Each row's weight times its residual. The sign is that of the row's side."""
        return self.weight * against / (1 + against)

    def move(self, against: Floats, gradient: Floats, rows: Sides, log_odds: float) -> None:
        """Add to these rows' log-odds, updating the state and the gradient in place."""
        _scale_odds(*rows, math.exp(log_odds), self.weight, against, gradient)

    def move_by_leaf(
        self,
        against: Floats,
        gradient: Floats,
        rows: Sides,
        leaves: Sequence[NDArray[np.uint16]],
        log_odds: Floats,
    ) -> None:
        """The same, where each side's rows have reached `leaves` with these log-odds."""
        for members, reached, sign in zip(rows, leaves, (-1, 1), strict=True):
            factors = np.exp(sign * log_odds)
            _scale_by_leaf(members, reached, factors, self.weight, against, gradient)

    def log_odds(self, against: Floats) -> Floats:
        """Each row's, in this state."""
        return np.log(against) * np.where(self.is_target, -1, 1)

    def moved(self, against: Floats, log_odds: Floats) -> Floats:
        """The state after each row's log-odds have grown by an amount of its own."""
        return against * np.exp(np.where(self.is_target, -log_odds, log_odds))

    def loss(self, against: Floats, rows: Sides) -> float:
        """Summed over these rows."""
        return sum(float((self.weight.take(s) * np.log1p(against.take(s))).sum()) for s in rows)


@kernel
def leaf_value(parent: float, target: float, other: float, prior: float) -> float:
    """The log-odds that would balance a branch's two gradient sums, weighted to the table.

    For small errors this is Newton's step, sum(w g) / sum(w h). For large ones, such
    as the first tree's on a rare event, it stays exact where Newton's overshoots.
    """
    half = math.exp(parent / 2)
    return parent + math.log((target / half + prior) / (other * half + prior))


@kernel
def _scale_odds(
    target: Index, other: Index, factor: float, weight: Floats, against: Floats, gradient: Floats
) -> None:
    for members, by in ((target, 1 / factor), (other, factor)):
        for position in range(len(members)):
            row = np.uint32(members[position])
            against[row] *= by
            gradient[row] = weight[row] * against[row] / (1 + against[row])


@kernel
def _scale_by_leaf(
    members: Index, leaves: NDArray[np.uint16], factors: Floats, weight: Floats, against: Floats,
    gradient: Floats,
) -> None:  # fmt: skip
    for position in range(len(members)):
        row = np.uint32(members[position])
        against[row] *= factors[leaves[position]]
        gradient[row] = weight[row] * against[row] / (1 + against[row])
