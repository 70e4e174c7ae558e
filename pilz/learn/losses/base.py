"""What a loss gives the learner: a start, two sides with their gradients, and leaf values."""

from collections.abc import Callable, Sequence
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from pilz.learn.kernels import Codes, Index, Sides
from pilz.learn.sampler import Rows
from pilz.model.base import Floats, Ints, Mask


class Loss(Protocol):
    """A loss over some rows. Their `state` is its own form of their raw predictions."""

    @property
    def has_fixed_sides(self) -> bool:
        """Whether a row stays on its side, so that its gradient is all that a leaf needs."""

    @property
    def label_weights(self) -> tuple[Floats, Floats]:
        """What each row adds above and below the line of a rate, before any tree."""

    def sides(self, among: Mask, state: Floats) -> Sides:
        """Divide these rows into those whose gradients raise a prediction, and the others."""

    def start(self, training: Mask) -> tuple[float, float]:
        """Return the best constant prediction, and the weight that holds a leaf near its parent."""

    def sums(self, state: Floats, gradient: Floats, rows: Sides) -> tuple[float, float]:
        """Return the two sums over these rows that a leaf's value balances."""

    def sums_by(
        self, state: Floats, gradient: Floats, rows: Sides, codes: Ints | Codes, size: int
    ) -> Floats:
        """Return for each code two sums whose ratio is e to its error, and their gap's variance."""

    def leaf_value(self, parent: float, target: float, other: float, prior: float) -> float:
        """Return the step that would balance a branch's two gradient sums."""

    def state_at(self, raw: float) -> Floats:
        """Return the state in which every row has this prediction."""

    def raw(self, state: Floats) -> Floats:
        """Return each row's prediction in this state."""

    def gradient(self, state: Floats) -> Floats:
        """Return the size of each row's weighted gradient."""

    def curvature(self, raw: Floats, training: Index) -> tuple[Floats, float, float]:
        """Return each row's Hessian, the loss that `raw` expects, and that of a constant."""

    def loss(self, state: Floats, rows: Sides) -> float:
        """Sum the loss over these rows."""

    def moved(self, state: Floats, steps: Floats) -> Floats:
        """Return the state after each row has taken a step of its own."""

    def move(self, state: Floats, gradient: Floats, rows: Sides, step: float) -> None:
        """Let these rows take one step, in place."""

    def move_by_leaf(
        self, state: Floats, gradient: Floats, rows: Sides, leaves: Sequence[NDArray[np.uint16]],
        steps: Floats,
    ) -> None:  # fmt: skip
        """Let each side's rows take the steps of the leaves that they reached, in place."""

    def fit_stumps(
        self, state: Floats, gradient: Floats, training: Mask, by_feature: Codes, features: Ints,
        branches: Codes, is_monotone: Mask, prior: float, rate: float,
    ) -> Ints:  # fmt: skip
        """Add stumps one after the other, in place, and return each one's points by code."""


LossOf = Callable[[Rows, Floats | float], Loss]
"""It makes the loss of some rows, given how much each counts besides its own weight."""
