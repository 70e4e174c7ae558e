"""Drop the terms that do not pay for their SQL, and refit the rest to the whole ensemble.

Boosting shrinks every tree, so many trees say nearly the same, and the others can take over
when one goes. The student starts as the teacher, and the price of a byte rises from pass to pass.
"""

from dataclasses import replace

import numpy as np

from pilz.learn.booster import Booster
from pilz.learn.boosting import LEAST_LOSS
from pilz.learn.distil import backfit
from pilz.learn.distil.lookups import PricedKeys, squared_moves
from pilz.learn.distil.sizes import SqlSizes
from pilz.learn.encoding.target_encoding import GRADE_ZERO, NO_FOLD, TargetEncoding
from pilz.learn.tree.binned_ensemble import BinnedEnsemble
from pilz.learn.tree.histogram import CODES, LEFT, NEUTRAL, RIGHT
from pilz.learn.tree.node import TreeNode, leaf_order
from pilz.learn.tree.splitting import SplitTable
from pilz.learn.weighted_draw import draw
from pilz.model.base import Floats
from pilz.model.trees import POINTS_PER_LOG_ODDS

SIZE_PRICE = 0.003
"""The share of the loss that the SQL must save to grow by its own size."""
SCORECARD_BINS = 6
_SMALL = 25_000
"""Bytes. Below this, the price rises no further."""
_LEAST_GAIN, _LEAST_SHARE = 4e-4, 4e-7
"""Of the loss, for each byte. On few rows, a term that gains less is mostly noise."""
_RAMP = (1 / 8, 1 / 4, 1 / 2, 1, 1)
_ROWS_A_SPLIT, _ROWS = 25, (6000, 40_000)
_RIDGE_ROWS = 10
"""Sampled rows that hold each value near the teacher's, where the sample says little of it."""


class Student:
    """A booster's ensemble as it shrinks. It holds a sample of the training rows, and no more."""

    def __init__(self, booster: Booster) -> None:
        self._whole, residuals, teacher = (
            booster.grown(),
            booster.residuals,
            booster.raw_predictions(),
        )
        self._trees = trees = [tree.flat for tree in booster.trees]
        self._nodes = [node for root in self._whole.trees for node in root.nodes()]
        training = np.concatenate(residuals.training)
        curvature, loss, first_loss = residuals.loss.curvature(teacher, training)
        self._loss = max(loss, LEAST_LOSS * first_loss)
        wanted = int(np.clip(_ROWS_A_SPLIT * len(self._nodes), *_ROWS))
        rows, weight = draw(training, curvature, wanted, booster.seed)
        self._weight, self._codes, self._teacher = (
            weight,
            residuals.data.by_row[rows],
            teacher[rows],
        )
        self._sizes = sizes = SqlSizes(booster.groupings)
        sides = [sizes.side(node.table, side) for node in self._nodes for side in (LEFT, RIGHT)]
        self._side_sizes = np.array(sides, dtype=np.float64).reshape(-1, 2)
        self._starts = np.cumsum([0, *(len(tree.features) for tree in trees)])
        self._below = np.concatenate([self._starts[:0], *(tree.below for tree in trees)])
        orders = [leaf_order(root, booster.groupings) for root in self._whole.trees]
        every = np.concatenate([np.empty((0, 4), dtype=np.int64), *orders])
        self._order = every, np.cumsum([0, *map(len, orders)])
        self._most_runs = SCORECARD_BINS if booster.settings.scorecard else CODES
        self._places = np.empty((len(trees), len(rows)), dtype=np.uint16)
        self._route(None)
        self._lookups, routed = list[PricedKeys](), list(zip(trees, self._places, strict=True))
        for at, grouping in enumerate(booster.groupings):
            if isinstance(grouping, TargetEncoding):
                keys = grouping.positions_of(residuals.rows)
                hessian = np.bincount(keys, curvature, len(grouping.keys)).astype(float)
                moves = squared_moves(at, self._codes, weight, self._whole.effects[at], routed)
                self._lookups.append(PricedKeys.of(at, grouping, keys[rows], hessian, moves))
        self._listed = [each.encoding.grades[:, NO_FOLD] != 0 for each in self._lookups]
        effects = self._whole.effects / POINTS_PER_LOG_ODDS
        points = np.concatenate([self._starts[:0], *(tree.points for tree in trees)])
        means = (effects * self._code_hessian).sum(axis=1, keepdims=True) / max(
            weight.sum(), 1e-300
        )
        self._anchors = effects - means, points / POINTS_PER_LOG_ODDS
        self._effects, self._values = (anchor.copy() for anchor in self._anchors)
        self._kept = np.full(len(self._nodes), backfit.KEEPS_BOTH, dtype=np.uint8)
        self._start, self._price, self._listed_at = 0.0, 0.0, 0.0
        self._error = self._errors()
        cases = np.count_nonzero(np.diff(self._whole.effects), axis=1) @ sizes.cases
        self.size = float(self._side_sizes.sum() + cases) + self._lookup_size()
        """In bytes of SQL, roughly."""

    def _route(self, changed: set[int] | None) -> None:
        """Find each row's leaf in the trees that test a `changed` feature, or in all."""
        every = np.arange(len(self._codes), dtype=np.int32)
        for tree, places in zip(self._trees, self._places, strict=True):
            if changed is None or not changed.isdisjoint(tree.features.ravel().tolist()):
                places[:] = tree.places(self._codes, every)
        self._lines = self._codes.T.astype(np.uint16, order="C")
        self._ridge = _RIDGE_ROWS * float(np.median(self._weight)) if len(every) else 1.0
        self._hessian = backfit.hessians(
            self._places, self._starts, self._below, self._weight, self._ridge
        )
        by_code = [np.bincount(line, self._weight, CODES) for line in self._lines]
        self._code_hessian = np.array(by_code, dtype=np.float64).reshape(-1, CODES)

    def _errors(self) -> Floats:
        error = self._teacher - self._start
        for line, effect in zip(self._lines, self._effects, strict=True):
            error -= effect.take(line)
        for places, first in zip(self._places, self._starts, strict=False):
            error -= self._values[3 * first :].take(places)
        return error

    def _lookup_size(self) -> float:
        used = {
            a.feature
            for n, k in zip(self._nodes, self._kept, strict=True)
            if k
            for a in n.table.axes
        }
        return sum(
            float(each.sizes[is_listed].sum())
            for each, is_listed in zip(self._lookups, self._listed, strict=True)
            if each.feature in used or self._effects[each.feature].any()
        )

    def settle(self) -> None:
        """Drop what is not worth `SIZE_PRICE`."""
        for share in _RAMP if self.size else ():
            self._pass(share * self._usual_price())

    def _usual_price(self) -> float:
        least = min(_LEAST_GAIN, _LEAST_SHARE * self._loss)
        return 2 * max(self._loss * SIZE_PRICE / max(self.size, _SMALL), least)

    def shrink(self, most_bytes: float) -> None:
        """Raise the price until the ensemble is no larger than this."""
        while self.size > max(most_bytes, 0):
            excess = self.size / max(most_bytes, 1)
            rise = min(max(excess, 1.1), 1.6) if excess < 20 else 4
            self._pass(max(self._price, self._usual_price() / 8) * rise)

    def _pass(self, price: float) -> None:
        """Refit each term once, and prune it at this price."""
        if price > 1.3 * self._listed_at:
            self._prune_keys(price)
        self._price, weight, sizes = price, self._weight, self._sizes
        self._centre()
        traits = [
            (g.unseen, g.ordered, g.direction, self._most_runs) for g in self._whole.groupings
        ]
        self.size = backfit.refit_effects(
            self._lines, np.array(traits, dtype=np.int64).reshape(-1, 4),
            self._code_hessian + self._ridge, sizes.levels, sizes.cases, sizes.effects, weight,
            self._anchors[0], self._ridge, price, self._effects, self._error,
        ) + backfit.refit_trees(
            self._places, self._starts, self._below, self._side_sizes, self._hessian, weight,
            *self._order, self._anchors[1], self._ridge, price, self._kept, self._values,
            self._error,
        )  # fmt: skip
        self.size += self._lookup_size()
        self._centre()

    def _centre(self) -> None:
        mean = float(np.average(self._error, weights=self._weight))
        self._start, self._error = self._start + mean, self._error - mean

    def _prune_keys(self, price: float) -> None:
        self._listed_at, changed = price, set[int]()
        for each, is_listed in zip(self._lookups, self._listed, strict=True):
            if (goes := is_listed & (each.worth <= price)).any():
                is_listed &= ~goes
                self._codes[np.append(goes, False)[each.positions], each.feature] = GRADE_ZERO
                changed.add(each.feature)
        if changed:
            self._route(changed)
            self._error = self._errors()

    def ensemble(self) -> BinnedEnsemble:
        """Return the ensemble as it is now."""
        if not self._price:
            return self._whole
        points = np.rint(self._values * POINTS_PER_LOG_ODDS).astype(np.int64).tolist()
        number, kept = {id(node): at for at, node in enumerate(self._nodes)}, self._kept.tolist()

        def pruned(node: TreeNode, branch: int) -> TreeNode | int:
            if isinstance(child := node.children[branch], int):
                return int(points[3 * number[id(node)] + branch])
            # All leaves under a split that is not kept have one value.
            return kept_of(child) if kept[number[id(child)]] else pruned(child, NEUTRAL)

        def kept_of(node: TreeNode) -> TreeNode:
            branches = node.table.branches
            for bit, side in ((backfit.KEEPS_LEFT, LEFT), (backfit.KEEPS_RIGHT, RIGHT)):
                if not kept[number[id(node)]] & bit:
                    branches = np.where(branches == side, np.uint8(NEUTRAL), branches)
            children = [pruned(node, branch) for branch in (LEFT, NEUTRAL, RIGHT)]
            return TreeNode(SplitTable(node.table.axes, branches), node.router, children)

        groupings = list(self._whole.groupings)
        for each, is_listed in zip(self._lookups, self._listed, strict=True):
            groupings[each.feature] = each.only(is_listed)
        return replace(
            self._whole,
            groupings=tuple(groupings),
            start=round(self._start, 6),
            # In two steps, or the last bits of two equal means could part them.
            effects=np.rint((self._effects * POINTS_PER_LOG_ODDS).round(6)).astype(np.int64),
            trees=tuple(kept_of(root) for root in self._whole.trees if kept[number[id(root)]]),
        )
