"""One class against the rest, on one set of fit rows: each tree corrects those before."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from pilz.learn.encoding.grouping import MOST_LEVELS, Grouping
from pilz.learn.folds import Fold
from pilz.learn.kernels import Sides, subseed
from pilz.learn.sampler import Region, Rows, Sampler
from pilz.learn.tree.binned_data import BinnedData, encode
from pilz.learn.tree.conditions import merged, split_of
from pilz.learn.tree.node import TreeNode
from pilz.learn.tree.splitting import Splitter
from pilz.model.base import Ints
from pilz.model.conditions import Path
from pilz.model.trees import POINTS_PER_LOG_ODDS, Ensemble, Term
from pilz.settings.train import Train

LEAF_PRIOR = 12.0
"""Rows added to each side of a branch, which hold its value near its parent's."""
_PRIOR_SHARE = 0.05
"""Of a class's rows, at most, or a very small class would hardly move."""


@dataclass(frozen=True)
class Grown:
    round: int
    tree_node: TreeNode
    merges: bool
    """A one-split tree on one feature, which the model stores summed with its like."""


class Booster:
    def __init__(
        self,
        sampler: Sampler,
        target: int,
        fold: Fold,
        groupings: Sequence[Grouping],
        settings: Train,
        seed: int,
    ) -> None:
        self.sampler, self.target, self.fold, self.settings = sampler, target, fold, settings
        self.seed = subseed(seed, target, fold.number)
        self.groupings = list(groupings)
        self.splitter = Splitter(groupings, settings)
        self.trees: list[Grown] = []
        self._corrections: dict[int, Ints] = {}
        rows = sampler.rows
        training, is_target = fold.training(rows), rows.label == target
        sides = [rows.weight[training & side] for side in (is_target, ~is_target)]
        # Half a row on each side keeps the odds finite where a fold has no target row.
        self.log_odds = math.log((sides[0].sum() + 0.5) / (sides[1].sum() + 0.5))
        scarcer = min(sides, key=len)
        prior_rows = min(max(len(scarcer) * _PRIOR_SHARE, 1.0), LEAF_PRIOR)
        self.leaf_prior = prior_rows * (float(scarcer.mean()) if len(scarcer) else 1.0)
        self._data = self.data_of(rows, None)

    @property
    def data(self) -> BinnedData:
        """The sampler's rows as they are now."""
        rows, known = self.sampler.rows, self._data
        if known.rows is not rows or len(known.by_feature) < len(self.groupings):
            self._data = self.data_of(rows, known)
        return self._data

    def data_of(self, rows: Rows, known: BinnedData | None) -> BinnedData:
        training, validation = self.fold.training(rows), self.fold.validation(rows)
        codes = encode(rows, training, self.groupings, known.by_feature if known else None)
        data = BinnedData(
            rows, codes, rows.label == self.target, training, validation, self.log_odds
        )
        start = data.resume(known) if known else 0
        both = map(np.concatenate, zip(data.training, data.validation, strict=True))
        new = Sides(*(side[side >= start] for side in both))
        for tree in self.trees if start < len(rows) else ():
            tree.tree_node.add_to(data, new)
        return data

    def add_features(self, groupings: Sequence[Grouping]) -> None:
        self.groupings += groupings
        self.splitter = Splitter(self.groupings, self.settings)

    def region(self, path: Path) -> Region:
        return Region.of(path, (g.derived for g in self.groupings if g.derived))

    def finish(self, rounds: int) -> None:
        """Keep these rounds, and correct each level that all fit rows show to be off.

        A node's sample is too small to see the error of a level with few target rows.
        """
        data = self.data
        for tree in self.trees:
            if tree.round >= rounds:
                tree.tree_node.add_to(data, data.training, sign=-1)
        used = {a.feature for t in self.trees if t.round < rounds for a in t.tree_node.table.axes}
        few = [f for f in sorted(used) if self.groupings[f].unseen <= MOST_LEVELS + 1]
        few = [f for f in few if not self.groupings[f].derived]
        levels = sum(self.groupings[feature].unseen for feature in few)
        for feature in few:
            points = data.correct_levels(feature, self.leaf_prior, math.sqrt(2 * math.log(levels)))
            self._corrections[feature] = points

    def ensemble(self, rounds: int) -> Ensemble:
        """The trees of the first `rounds` rounds, before calibration."""
        kept = [tree for tree in self.trees if tree.round < rounds]
        stumps = [tree.tree_node for tree in kept if tree.merges]
        effects = tuple(merged(stumps, self.groupings, self._corrections))
        trees = tuple(split_of(tree.tree_node, self.groupings) for tree in kept if not tree.merges)
        terms: tuple[Term, ...] = (*effects, *trees)
        names = {predicate.feature for term in terms for predicate in term.predicates()}
        return Ensemble(
            intercept=self.log_odds,
            slope=1 / POINTS_PER_LOG_ODDS,
            derived=tuple(g.derived for g in self.groupings if g.derived and g.name in names),
            effects=effects,
            trees=trees,
        )
