"""Some rows as one booster sees them: binned, and with how wrong its trees are on each."""

from collections.abc import Iterable
from typing import TYPE_CHECKING

import numpy as np

from pilz.learn.kernels import Codes, Sides
from pilz.learn.objective import LogLoss
from pilz.learn.sampler import Rows
from pilz.learn.tree.binned_data import BinnedData, encode
from pilz.learn.tree.histogram import CODES
from pilz.learn.tree.node import FlatTree
from pilz.learn.tree.node_sample import NodeRows
from pilz.learn.tree.stumps import NOT_TRAINING, Stumps, fit_stumps, merged
from pilz.model.base import Floats, Ints
from pilz.model.trees import POINTS_PER_LOG_ODDS

if TYPE_CHECKING:
    from pilz.learn.booster import Booster


class Residuals:
    """Some rows, binned, and how wrong a booster's trees are on each."""

    def __init__(self, booster: "Booster", rows: Rows, known: "Residuals | None" = None) -> None:
        """`known` are the same booster's residuals on the first of these rows."""
        training, levels = booster.fold.training(rows), booster.levels
        is_same = known is not None and known.rows.values is rows.values
        codes = known.data.by_feature[: len(booster.groupings)] if known and is_same else None
        self.rows: Rows = rows
        self.data: BinnedData = encode(rows, training, booster.groupings, codes)
        self.objective = LogLoss(
            rows.label == booster.target, rows.weight, booster.row_weight(rows)
        )
        self.training = self.objective.sides(training)
        self.validation = self.objective.sides(booster.fold.validation(rows))
        self.against: Floats = self.objective.odds_against(booster.start)
        if levels:
            self.period = levels.codes(rows.values)
            self.add_each(levels.points[self.period])
        done = len(known.rows) if known else 0
        self.against[:done] = known.against if known else 0
        self.gradient = self.objective.gradient(self.against)
        self._is_monotone = np.array([bool(g.direction) for g in booster.groupings], dtype=np.bool_)
        self._sides = (~self.objective.is_target + NOT_TRAINING * ~training).astype(np.uint8)
        if done < len(rows):
            is_new = np.arange(len(rows)) >= done
            self.add_each(self._effects(booster.stumps()) * is_new)
            for tree in booster.trees:
                self.add_tree(tree.flat, self.objective.sides(is_new))

    @property
    def root(self) -> NodeRows:
        """The training rows, as a tree starts from them."""
        return NodeRows(self.data, self.gradient, self.training)

    def add(self, rows: Sides, points: int) -> None:
        """Add points to these rows' scores."""
        self.objective.move(self.against, self.gradient, rows, points / POINTS_PER_LOG_ODDS)

    def add_tree(self, tree: FlatTree, rows: Sides, sign: int = 1) -> None:
        """Add a tree to these rows' scores or, with a `sign` of -1, take it out."""
        if len(rows.target) or len(rows.other):
            leaves = [tree.places(self.data.by_row, side) for side in rows]
            log_odds = sign * tree.points / POINTS_PER_LOG_ODDS
            self.objective.move_by_leaf(self.against, self.gradient, rows, leaves, log_odds)

    def fit_stumps(self, features: Ints, branches: Codes, prior: float, rate: float) -> Stumps:
        """Add stumps with these branches to every row's score, each after the one before."""
        state = self.objective.weight, self.against, self.gradient
        points = fit_stumps(
            self.data.by_feature,
            features,
            branches,
            self._is_monotone,
            self._sides,
            *state,
            prior,
            rate,
        )
        return Stumps(features, points)

    def add_stumps(self, stumps: Iterable[Stumps], sign: int = 1) -> None:
        """Add finished stumps to every row's score, or take them out."""
        if (points := self._effects(stumps)).any():
            self.add_each(sign * points)

    def _effects(self, stumps: Iterable[Stumps]) -> Ints:
        total = np.zeros(len(self.rows), dtype=np.int64)
        for codes, table in zip(
            self.data.by_feature, merged(stumps, len(self.data.by_feature)), strict=True
        ):
            total += table.take(codes) if table.any() else 0
        return total

    def add_each(self, points: Ints) -> None:
        """Add to every row's score points of its own."""
        self.against = self.objective.moved(self.against, points / POINTS_PER_LOG_ODDS)
        self.gradient = self.objective.gradient(self.against)

    def sums_by(self, codes: Ints | Codes, size: int) -> Floats:
        """For each code: the training rows' gradient sum on each side, and its variance."""
        sides = [(codes.take(side), self.gradient.take(side)) for side in self.training]
        target, other = (np.bincount(each, gradient, size) for each, gradient in sides)
        variance = sum(np.bincount(each, np.square(gradient), size) for each, gradient in sides)
        return np.stack([target, other, variance]).astype(np.float64)

    def correct_codes(self, feature: int, prior: float, least_z: float) -> Ints:
        """Move each code whose two gradient sums differ beyond chance. Returns the points."""
        target, other, variance = self.sums_by(self.data.by_feature[feature], CODES)
        is_off = np.square(target - other) > least_z**2 * variance
        moves = np.log((target + prior) / (other + prior)) * is_off
        points: Ints = np.rint(moves * POINTS_PER_LOG_ODDS).astype(np.int64)
        if points.any():
            self.add_each(points[self.data.by_feature[feature]])
        return points
