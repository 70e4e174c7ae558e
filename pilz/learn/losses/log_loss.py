"""The log loss of one class against the rest."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np
from numpy.typing import NDArray

from pilz.learn.kernels import Codes, Index, Sides
from pilz.learn.losses import log_loss_kernels as kernels
from pilz.learn.losses.base import LossOf
from pilz.learn.sampler import Rows
from pilz.model.base import Floats, Ints, Mask

LEAF_PRIOR = 8.0
"""Rows added to each side of a branch, which hold its value near its parent's."""
PRIOR_SHARE = 0.05
"""Of a class's rows, at most, or a very small class would hardly move."""
_FLOOR = 0.1
"""Every Hessian gets this share of their mean, since even a sure row must not move far."""


@dataclass(frozen=True)
class LogLoss:
    """A `Loss` of log-odds. Its state is the odds against each label."""

    is_target: Mask
    sampling_weight: Floats
    """How many rows of the table each sampled row stands for."""
    row_weight: Floats | float = 1.0
    """How much each of the table's rows counts."""

    @classmethod
    def of_class(cls, label: int, rows: Rows, row_weight: Floats | float = 1.0) -> "LogLoss":
        """Set this class against the rest."""
        return cls(rows.label == label, rows.weight, row_weight)

    @cached_property
    def weight(self) -> Floats:
        """Both weights together."""
        return self.sampling_weight * self.row_weight

    has_fixed_sides = True

    @property
    def label_weights(self) -> tuple[Floats, Floats]:
        return self.sampling_weight * self.is_target, self.sampling_weight * ~self.is_target

    def sides(self, among: Mask, state: Floats | None = None) -> Sides:
        masks = (among & self.is_target, among & ~self.is_target)
        return Sides(*(np.flatnonzero(mask).astype(np.int32) for mask in masks))

    def start(self, training: Mask) -> tuple[float, float]:
        """Half a row a side keeps the log-odds finite without a target row."""
        rows = self.sides(training)
        half = min(float(self.weight.mean()), 1) / 2  # stated weights may well sum to 1
        target, other = (self.weight[side].sum() + half for side in rows)
        scarcer = self.weight[min(rows, key=len)]
        prior_rows = min(max(len(scarcer) * PRIOR_SHARE, 1.0), LEAF_PRIOR)
        return math.log(target / other), prior_rows * (float(scarcer.mean()) if len(scarcer) else 1)

    def sums(self, state: Floats, gradient: Floats, rows: Sides) -> tuple[float, float]:
        return gradient.take(rows.target).sum(), gradient.take(rows.other).sum()

    def sums_by(
        self, state: Floats, gradient: Floats, rows: Sides, codes: Ints | Codes, size: int
    ) -> Floats:
        sides = [(codes.take(side), gradient.take(side)) for side in rows]
        target, other = (np.bincount(each, sizes, size) for each, sizes in sides)
        variance = sum(np.bincount(each, np.square(sizes), size) for each, sizes in sides)
        return np.stack([target, other, variance]).astype(np.float64)

    def state_at(self, raw: float) -> Floats:
        return np.where(self.is_target, math.exp(-raw), math.exp(raw))

    def gradient(self, state: Floats) -> Floats:
        return self.weight * state / (1 + state)

    def move(self, state: Floats, gradient: Floats, rows: Sides, step: float) -> None:
        kernels.scale_odds(*rows, math.exp(step), self.weight, state, gradient)

    def move_by_leaf(
        self,
        state: Floats,
        gradient: Floats,
        rows: Sides,
        leaves: Sequence[NDArray[np.uint16]],
        steps: Floats,
    ) -> None:
        for members, reached, sign in zip(rows, leaves, (-1, 1), strict=True):
            factors = np.exp(sign * steps)
            kernels.scale_by_leaf(members, reached, factors, self.weight, state, gradient)

    def raw(self, state: Floats) -> Floats:
        return np.log(state) * np.where(self.is_target, -1, 1)

    def moved(self, state: Floats, steps: Floats) -> Floats:
        return state * np.exp(np.where(self.is_target, -steps, steps))

    def loss(self, state: Floats, rows: Sides) -> float:
        return sum(float((self.weight.take(s) * np.log1p(state.take(s))).sum()) for s in rows)

    def leaf_value(self, parent: float, target: float, other: float, prior: float) -> float:
        return kernels.leaf_value(parent, target, other, prior)

    def fit_stumps(
        self, state: Floats, gradient: Floats, training: Mask, by_feature: Codes, features: Ints,
        branches: Codes, is_monotone: Mask, prior: float, rate: float,
    ) -> Ints:  # fmt: skip
        sides = (~training).view(np.uint8) * np.uint8(kernels.NOT_TRAINING) + ~self.is_target
        stumps = by_feature, features, branches, is_monotone
        return kernels.fit_stumps(*stumps, sides, self.weight, state, gradient, prior, rate)

    def curvature(self, raw: Floats, training: Index) -> tuple[Floats, float, float]:
        hessian, log_odds, weight = np.zeros(len(raw)), raw[training], self.weight[training]
        if not len(training):
            return hessian, 0.0, 0.0
        size = np.minimum(np.abs(log_odds), 50)
        rarer = 1 / (1 + np.exp(size))
        bend, loss = rarer * (1 - rarer), float((weight * (rarer * size - np.log1p(-rarer))).sum())
        hessian[training] = weight * (bend + _FLOOR * np.average(bend, weights=weight))
        rate = float(np.average(np.where(log_odds > 0, 1 - rarer, rarer), weights=weight))
        rate = min(max(rate, 1e-12), 1 - 1e-12)
        entropy = -rate * math.log(rate) - (1 - rate) * math.log(1 - rate)
        return hessian, loss, float(weight.sum()) * entropy


def class_losses(n_classes: int) -> dict[int, LossOf]:
    """Return a loss for each class that needs an ensemble. Of two, only the second does."""
    labels = range(n_classes) if n_classes > 2 else [1]
    return {label: partial(LogLoss.of_class, label) for label in labels}
