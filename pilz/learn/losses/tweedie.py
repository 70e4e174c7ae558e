"""The loss of an amount: a Tweedie deviance under a log link, or else squared error.

A row's side is the sign of its residual. So a node draws, at equal weight, the rows that lie above
their prediction and those below it. Where most amounts are 0, those are the two strata.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
from numpy.typing import NDArray

import pilz.learn.losses.tweedie_kernels as kernels
from pilz.evaluation.amounts.metrics import unit_deviance
from pilz.learn.kernels import Codes, Index, Sides
from pilz.learn.losses.base import LossOf
from pilz.learn.losses.log_loss import LEAF_PRIOR, PRIOR_SHARE, class_losses
from pilz.learn.sampler import Rows
from pilz.model.base import Floats, Ints, Mask
from pilz.model.target import Amount

_MOST_MEANS = 100


@dataclass(frozen=True)
class TweedieLoss:
    """A `Loss` whose state is each row's mean for one unit of exposure, in the target's units."""

    amount: Floats
    exposure: Floats
    """Both are multiplied by the row's weight."""
    weight: Floats
    power: float

    has_fixed_sides = False

    @classmethod
    def of(cls, target: Amount, rows: Rows, row_weight: Floats | float = 1.0) -> "TweedieLoss":
        """Under the log link, a refund counts as 0. Calibration then restores the true total."""
        (amount, exposure), weight = rows.outcome, rows.weight * row_weight
        amount = np.maximum(amount, 0) if target.power else amount - target.mean * exposure
        if target.power and amount.any():  # or one giant would be all that the trees learn
            amount = np.minimum(
                amount, _MOST_MEANS * np.average(amount, weights=weight * (amount > 0))
            )
        return cls(weight * amount / target.unit, weight * exposure, weight, target.power)

    def _arrays(self, state: Floats) -> tuple[Floats, Floats, Floats]:
        return self.amount, self.exposure, state

    @property
    def label_weights(self) -> tuple[Floats, Floats]:
        shifted = self.amount if self.power else np.maximum(self.amount + 3 * self.exposure, 0)
        return shifted, self.exposure

    def sides(self, among: Mask, state: Floats) -> Sides:
        return Sides(*kernels.divided(among, *self._arrays(state)))

    def start(self, training: Mask) -> tuple[float, float]:
        """The prior grows with the dispersion, so that it is as much evidence on any table."""
        amount, exposure = self.amount[training], self.exposure[training]
        mean = float(amount.sum() / max(exposure.sum(), 1e-300))
        raw = math.log(max(mean, 1e-6)) if self.power else mean
        rows = Sides(np.flatnonzero(training).astype(np.int32), np.empty(0, dtype=np.int32))
        _, down, variance = self._sums_by(
            self.state_at(raw), rows, np.zeros(len(training), np.int64), 1
        )[:, 0]
        prior = min(LEAF_PRIOR / 2 * variance / max(down, 1e-300), PRIOR_SHARE * down)
        return raw, max(float(prior), 1e-9)

    def sums(self, state: Floats, gradient: Floats, rows: Sides) -> tuple[float, float]:
        first, second = (kernels.sums_of(side, *self._arrays(state), self.power) for side in rows)
        return first[0] + second[0], first[1] + second[1]

    def _sums_by(self, state: Floats, rows: Sides, codes: Ints, size: int) -> Floats:
        sums = np.zeros((3, size))
        for side in rows:
            kernels.sums_by(side, codes, *self._arrays(state), self.power, sums)
        return sums

    def sums_by(
        self, state: Floats, gradient: Floats, rows: Sides, codes: Ints | Codes, size: int
    ) -> Floats:
        sums = self._sums_by(state, rows, codes.astype(np.int64), size)
        if not self.power:
            sums[0] = sums[1] * np.exp(np.clip(sums[0] / np.maximum(sums[1], 1e-300), -9, 9) - 1)
        return sums

    def leaf_value(self, parent: float, target: float, other: float, prior: float) -> float:
        return kernels.leaf_value(parent, target, other, prior, self.power)

    def state_at(self, raw: float) -> Floats:
        return np.full(len(self.amount), math.exp(raw) if self.power else raw)

    def raw(self, state: Floats) -> Floats:
        return np.log(state) if self.power else state

    def moved(self, state: Floats, steps: Floats) -> Floats:
        return state * np.exp(steps) if self.power else state + steps

    def gradient(self, state: Floats) -> Floats:
        gap = np.abs(self.amount - self.exposure * state)
        return gap * state ** (1 - self.power) if self.power > 1 else gap

    def move(self, state: Floats, gradient: Floats, rows: Sides, step: float) -> None:
        leaves = [np.zeros(len(side), dtype=np.uint16) for side in rows]
        self.move_by_leaf(state, gradient, rows, leaves, np.array([step]))

    def move_by_leaf(
        self, state: Floats, gradient: Floats, rows: Sides, leaves: Sequence[NDArray[np.uint16]],
        steps: Floats,
    ) -> None:  # fmt: skip
        moves = np.exp(steps) if self.power else steps
        for members, reached in zip(rows, leaves, strict=True):
            kernels.move_by_leaf(
                members, reached, moves, *self._arrays(state), gradient, self.power
            )

    def fit_stumps(
        self, state: Floats, gradient: Floats, training: Mask, by_feature: Codes, features: Ints,
        branches: Codes, is_monotone: Mask, prior: float, rate: float,
    ) -> Ints:  # fmt: skip
        stumps = by_feature, features, branches, is_monotone, training
        return kernels.fit_stumps(*stumps, *self._arrays(state), gradient, self.power, prior, rate)

    def loss(self, state: Floats, rows: Sides) -> float:
        return sum(self._half_deviance(state, side) for side in rows)

    def _half_deviance(self, state: Floats, rows: Index) -> float:
        amount, exposure, mean = (each.take(rows) for each in self._arrays(state))
        return float(exposure @ unit_deviance(amount / exposure, mean, self.power)) / 2

    def curvature(self, raw: Floats, training: Index) -> tuple[Floats, float, float]:
        """All three are divided by the dispersion, and so count evidence as the log loss does."""
        hessian, state = np.zeros(len(raw)), np.exp(raw) if self.power else raw
        if not len(training):
            return hessian, 0.0, 0.0
        down = (self.exposure * state ** (2 - self.power) if self.power else self.exposure)[
            training
        ]
        squares = np.square(self.gradient(state)[training]) / self.weight[training]
        dispersion = max(float(squares.sum() / down.sum()), 1e-9)
        hessian[training] = down / dispersion
        mean = self.amount[training].sum() / self.exposure[training].sum()
        constant = np.full(len(raw), max(mean, 1e-6) if self.power else mean)
        loss, first_loss = (self._half_deviance(each, training) for each in (state, constant))
        return hessian, loss / dispersion, first_loss / dispersion


def losses_for(n_classes: int, amount: Amount | None) -> dict[int, LossOf]:
    """Return the loss of each ensemble, by the stratum that is sampled against the others."""
    return {1: partial(TweedieLoss.of, amount)} if amount else class_losses(n_classes)
