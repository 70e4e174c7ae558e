"""Some binned rows, and how wrong a booster's trees are on each."""

from collections.abc import Iterable

import numpy as np

from pilz.learn.kernels import Codes, Sides
from pilz.learn.losses.base import Loss
from pilz.learn.sampler import Rows
from pilz.learn.tree.binned_data import BinnedData
from pilz.learn.tree.node import FlatTree
from pilz.learn.tree.node_sample import NodeRows
from pilz.learn.tree.stumps import Stumps, merged
from pilz.model.base import Floats, Ints, Mask
from pilz.model.trees import POINTS_PER_LOG_ODDS


class Residuals:
    """The state of a loss over some rows, and the ways in which trees change it."""

    def __init__(
        self, rows: Rows, data: BinnedData, loss: Loss, masks: tuple[Mask, Mask], state: Floats
    ) -> None:
        """`masks` mark the rows that train, and those that validate."""
        self.rows, self.data, self.loss, self._is_training = rows, data, loss, masks[0]
        self.state, self.gradient = state, loss.gradient(state)
        self.validation = loss.sides(masks[1], state)
        self._training: Sides | None = None

    @property
    def training(self) -> Sides:
        """The training rows, on the sides that they are on now."""
        if self._training is None:
            self._training = self.loss.sides(self._is_training, self.state)
        return self._training

    def _moved(self) -> None:
        if not self.loss.has_fixed_sides:
            self._training = None

    @property
    def root(self) -> NodeRows:
        """The training rows, as a tree starts from them."""
        sums = None if self.loss.has_fixed_sides else self.sums
        return NodeRows(self.data, self.gradient, self.training, sums)

    def sums(self, rows: Sides) -> tuple[float, float]:
        """Return the two sums over these rows that a leaf's value balances."""
        return self.loss.sums(self.state, self.gradient, rows)

    def add(self, rows: Sides, points: int) -> None:
        """Add points to these rows' scores."""
        self.loss.move(self.state, self.gradient, rows, points / POINTS_PER_LOG_ODDS)
        self._moved()

    def add_tree(self, tree: FlatTree, rows: Sides, sign: int = 1) -> None:
        """Add a tree to these rows' scores or, with a `sign` of -1, take it out."""
        if len(rows.target) or len(rows.other):
            leaves = [tree.places(self.data.by_row, side) for side in rows]
            steps = sign * tree.points / POINTS_PER_LOG_ODDS
            self.loss.move_by_leaf(self.state, self.gradient, rows, leaves, steps)
            self._moved()

    def fit_stumps(
        self, features: Ints, branches: Codes, is_monotone: Mask, prior: float, rate: float
    ) -> Stumps:
        """Add stumps with these branches to every row's score, each after the one before."""
        rows = self.state, self.gradient, self._is_training, self.data.by_feature
        points = self.loss.fit_stumps(*rows, features, branches, is_monotone, prior, rate)
        self._moved()
        return Stumps(features, points)

    def add_stumps(self, stumps: Iterable[Stumps], factor: int | Mask = 1) -> None:
        """Add finished stumps to the rows' scores. A `factor` of -1 takes them out."""
        by_feature, points = self.data.by_feature, np.zeros(len(self.rows), dtype=np.int64)
        for codes, table in zip(by_feature, merged(stumps, len(by_feature)), strict=True):
            points += table.take(codes) if table.any() else 0
        if points.any():
            self.add_each(factor * points)

    def add_each(self, points: Ints) -> None:
        """Add to every row's score points of its own."""
        self.state = self.loss.moved(self.state, points / POINTS_PER_LOG_ODDS)
        self.gradient = self.loss.gradient(self.state)
        self._moved()

    def sums_by(self, codes: Ints | Codes, size: int) -> Floats:
        """Apply `Loss.sums_by` to the training rows."""
        return self.loss.sums_by(self.state, self.gradient, self.training, codes, size)

    def clustered(self, among: Mask) -> float:
        """Return the variance of these training rows' gradient sum, if each entity is one draw."""
        above, below = self.loss.sides(among & self._is_training, self.state)
        rows, signed = (
            np.append(above, below),
            np.append(self.gradient[above], -self.gradient[below]),
        )
        entity = np.unique(self.rows.split_hash[rows], return_inverse=True)[1]
        return float(np.square(np.bincount(entity, signed)).sum())
