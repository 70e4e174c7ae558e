"""One class against the rest, on one fold's training rows: each tree corrects those before."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from pilz.learn.encoding.columns import column_groupings
from pilz.learn.encoding.grouping import MOST_LEVELS, Grouping
from pilz.learn.folds import Fold
from pilz.learn.kernels import Sides, subseed
from pilz.learn.objective import LogLoss
from pilz.learn.sampler import Region, Rows, Sampler
from pilz.learn.tree.binned_data import BinnedData, encode
from pilz.learn.tree.conditions import merged, split_of, step_into
from pilz.learn.tree.grower import GrownTree, Trail, TreeShape, grow_tree
from pilz.learn.tree.histogram import CODES
from pilz.learn.tree.node import TreeNode
from pilz.learn.tree.node_sample import NodeRows
from pilz.learn.tree.splitting import Splitter
from pilz.model.base import Ints
from pilz.model.columns import Column
from pilz.model.conditions import NodePath
from pilz.model.trees import POINTS_PER_LOG_ODDS, Ensemble, Term
from pilz.settings.train import Train


@dataclass(frozen=True)
class BoostedTree:
    """A tree, and the round in which it was grown."""

    round: int
    root: TreeNode
    merges: bool
    """A one-split tree on one feature, which the model stores summed with its like."""


class Residuals:
    """Some rows, binned, and how wrong a booster's trees are on each."""

    def __init__(self, booster: "Booster", rows: Rows, known: "Residuals | None" = None) -> None:
        """`known` are the same booster's residuals on the first of these rows."""
        training = booster.fold.training(rows)
        self.data: BinnedData
        self.rows, self.objective = rows, LogLoss(rows.label == booster.target, rows.weight)
        self.data = encode(
            rows, training, booster.groupings, known.data.by_feature if known else None
        )
        self.training = self.objective.sides(training)
        self.validation = self.objective.sides(booster.fold.validation(rows))
        self.against = self.objective.odds_against(booster.start)
        done = len(known.rows) if known else 0
        self.against[:done] = known.against if known else 0
        self.gradient = self.objective.gradient(self.against)
        new = self.objective.sides(np.arange(len(rows)) >= done)
        for tree in booster.trees if done < len(rows) else ():
            self.add_tree(tree.root, new)

    @property
    def root(self) -> NodeRows:
        """The training rows, as a tree starts from them."""
        return NodeRows(self.data, self.gradient, self.training)

    def add(self, rows: Sides, points: int) -> None:
        """Add points to these rows' scores."""
        self.objective.move(self.against, self.gradient, rows, points / POINTS_PER_LOG_ODDS)

    def add_tree(self, root: TreeNode, rows: Sides, sign: int = 1) -> None:
        """Add a tree to these rows' scores or, with a `sign` of -1, take it out."""
        for reached, points in root.route(self.data, rows, self.gradient):
            self.add(reached, sign * points)

    def correct_levels(self, feature: int, prior: float, least_z: float) -> Ints:
        """Move each code whose two gradient sums differ beyond chance. Returns the points."""
        sides = [(side, self.data.by_feature[feature].take(side)) for side in self.training]
        (target, other), squares = (
            [np.bincount(codes, self.gradient.take(side) ** power, CODES) for side, codes in sides]
            for power in (1, 2)
        )
        is_off = np.square(target - other) > least_z**2 * sum(squares)
        moves = np.log((target + prior) / (other + prior)) * is_off
        points: Ints = np.rint(moves * POINTS_PER_LOG_ODDS).astype(np.int64)
        for code in np.flatnonzero(points).tolist():
            self.add(Sides(*(side[codes == code] for side, codes in sides)), int(points[code]))
        return points


class Booster:
    """The trees of one class and one fold. Only fold 0, the model itself, asks for refills."""

    def __init__(
        self, sampler: Sampler, target: int, fold: Fold, columns: Sequence[Column], settings: Train
    ) -> None:
        self.sampler, self.target, self.fold, self.settings = sampler, target, fold, settings
        self.seed = subseed(fold.split.seed, target, fold.number)
        rows, training = sampler.rows, fold.training(sampler.rows)
        self.splitter = Splitter(column_groupings(columns, rows.where(training), target), settings)
        self.trees: list[BoostedTree] = []
        self._corrections: dict[int, Ints] = {}
        objective = LogLoss(rows.label == target, rows.weight)
        sides = objective.sides(training)
        self.start, self.leaf_prior = objective.start(sides), objective.leaf_prior(sides)
        self._residuals = Residuals(self, rows)

    @property
    def groupings(self) -> tuple[Grouping, ...]:
        """The features, in the order of their codes."""
        return self.splitter.groupings

    @property
    def residuals(self) -> Residuals:
        """Of the sampler's rows as they are now."""
        rows, known = self.sampler.rows, self._residuals
        if known.rows is not rows or len(known.data.by_feature) < len(self.groupings):
            self._residuals = Residuals(self, rows, known)
        return self._residuals

    def add_features(self, groupings: Sequence[Grouping]) -> None:
        """Let later trees split on these too."""
        self.splitter = Splitter((*self.groupings, *groupings), self.settings)

    def next_tree(self, shape: TreeShape, number: int) -> GrownTree:
        """The tree that the round with this number would add."""
        fetch, seed = None if self.sampler.pooled else self._fetch, subseed(self.seed, number)
        return grow_tree(self.residuals.root, self.splitter, shape, self.leaf_prior, seed, fetch)

    def boost(self, shape: TreeShape, number: int, merges: bool) -> int:
        """Add one tree, grown again after a refill if a node ran thin. Returns its splits."""
        tree, sampler = self.next_tree(shape, number), self.sampler
        for _ in range(shape.depth - 1 if sampler.pooled and not self.fold.number else 0):
            if thin := [p.trail for p in tree.searched[1:] if sampler.is_thin(p.rows.members)]:
                sampler.refill(self.target, [self._region_at(trail) for trail in thin])
                tree = self.next_tree(shape, number)
        if tree.root is None:
            return 0
        residuals = self.residuals
        residuals.add_tree(tree.root, residuals.validation)
        if sampler.pooled:
            for leaf in tree.leaves:
                residuals.add(leaf.rows.members, leaf.points)
        else:
            residuals.add_tree(tree.root, residuals.training)
        self.trees.append(BoostedTree(number, tree.root, merges))
        return tree.root.splits

    def validation_loss(self) -> float:
        """Of the trees so far."""
        residuals = self.residuals
        return residuals.objective.loss(residuals.against, residuals.validation)

    def region(self, path: NodePath) -> Region:
        """The rows on a path, as the sampler can find them."""
        return Region.of(path, (g.derived for g in self.groupings if g.derived))

    def _region_at(self, trail: Trail) -> Region:
        return self.region(tuple(step_into(n.table, branch, self.groupings) for n, branch in trail))

    def _fetch(self, trail: Trail, seed: int) -> NodeRows:
        return Residuals(self, self.sampler.fetch(self.target, self._region_at(trail), seed)).root

    def keep(self, rounds: int) -> None:
        """Drop the trees of all later rounds."""
        residuals = self.residuals
        for tree in (tree for tree in self.trees if tree.round >= rounds):
            for rows in (residuals.training, residuals.validation):
                residuals.add_tree(tree.root, rows, sign=-1)
        self.trees = [tree for tree in self.trees if tree.round < rounds]

    def correct_levels(self) -> None:
        """Correct each level that all training rows show to be off.

        A node's sample is too small to see the error of a level with few target rows.
        """
        used = sorted({axis.feature for tree in self.trees for axis in tree.root.table.axes})
        sizes = {f: self.groupings[f].unseen for f in used if not self.groupings[f].derived}
        sizes = {feature: size for feature, size in sizes.items() if size <= MOST_LEVELS + 1}
        for feature in sizes:
            least_z = math.sqrt(2 * math.log(sum(sizes.values())))
            points = self.residuals.correct_levels(feature, self.leaf_prior, least_z)
            self._corrections[feature] = points

    def ensemble(self) -> Ensemble:
        """The trees as the model stores them, before calibration."""
        stumps = [tree.root for tree in self.trees if tree.merges]
        effects = tuple(merged(stumps, self.groupings, self._corrections))
        trees = tuple(split_of(tree.root, self.groupings) for tree in self.trees if not tree.merges)
        terms: tuple[Term, ...] = (*effects, *trees)
        names = {predicate.feature for term in terms for predicate in term.predicates()}
        return Ensemble(
            intercept=self.start,
            slope=1 / POINTS_PER_LOG_ODDS,
            derived=tuple(g.derived for g in self.groupings if g.derived and g.name in names),
            effects=effects,
            trees=trees,
        )
