"""One class against the rest, on one fold's training rows: each tree corrects those before."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from pilz.learn.derived.calendar import DateFeatures
from pilz.learn.encoding.columns import column_groupings
from pilz.learn.encoding.grouping import MOST_LEVELS, Grouping
from pilz.learn.folds import Fold
from pilz.learn.kernels import subseed
from pilz.learn.levels import PeriodLevels
from pilz.learn.objective import LogLoss
from pilz.learn.residuals import Residuals
from pilz.learn.sampler import Region, Rows, Sampler
from pilz.learn.tree.conditions import merged, split_of, step_into
from pilz.learn.tree.grower import GrownTree, Trail, TreeShape, grow_tree
from pilz.learn.tree.node import TreeNode
from pilz.learn.tree.node_sample import NodeRows
from pilz.learn.tree.splitting import Splitter
from pilz.model.base import Floats, Ints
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


class Booster:
    """The trees of one class and one fold. Only fold 0, the model itself, asks for refills."""

    def __init__(
        self,
        sampler: Sampler,
        target: int,
        fold: Fold,
        columns: Sequence[Column],
        dates: DateFeatures,
        settings: Train,
    ) -> None:
        self.sampler, self.target, self.fold, self.settings = sampler, target, fold, settings
        self.seed, self.dates = subseed(fold.split.seed, target, fold.number), dates
        rows, training, timeline = sampler.rows, fold.training(sampler.rows), fold.split.timeline
        self.splitter = Splitter(
            column_groupings(columns, dates, rows.where(training), target), settings
        )
        self.levels = PeriodLevels(timeline, rows.where(training)) if timeline else None
        self.half_life: float | None = None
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
        if known.rows is not rows:
            self._residuals = Residuals(self, rows, known)
        return self._residuals

    def use_features(self, groupings: Sequence[Grouping]) -> None:
        """Add features after the present ones, or drop the last of them, which no tree uses."""
        if len(groupings) != len(self.groupings):
            known, self.splitter = self.residuals, Splitter(groupings, self.settings)
            self._residuals = Residuals(self, known.rows, known)

    def fade(self, half_life: float | None) -> None:
        """From now on, let a row count half for each such time that it lies back."""
        known, self.half_life = self.residuals, half_life
        self._residuals = Residuals(self, known.rows, known)

    def row_weight(self, rows: Rows) -> Floats | float:
        """How much each row counts. One without a time is taken to be old."""
        timeline = self.fold.split.timeline
        if not (timeline and self.levels and self.half_life):
            return 1.0
        age = np.nan_to_num(self.levels.last - timeline.of(rows.values), nan=np.inf)
        weight: Floats = 0.5 ** np.clip(age / self.half_life, 0, 30)
        return weight

    def refit_levels(self) -> None:
        """Give each stretch of the past the level that the trees so far leave unexplained."""
        residuals = self.residuals
        for _ in range(2 if self.levels else 0):  # one step falls short of a large change
            assert self.levels
            sums = residuals.sums_by(residuals.period, len(self.levels.points))
            residuals.add_each(self.levels.refit(sums, self.leaf_prior)[residuals.period])

    @property
    def hindsight(self) -> float:
        """The log-odds by which a forward fold's level missed that of its test period."""
        if not (self.levels and self.fold.split.forward):
            return 0.0
        return (
            float(self.levels.points[-1] - self.levels.recent(self.leaf_prior))
            / POINTS_PER_LOG_ODDS
        )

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

    def settle_test_level(self) -> None:
        """Move a forward fold's test period a step towards its true level, which no tree knows."""
        residuals = self.residuals
        if self.levels and self.fold.split.forward:
            target, other = (residuals.gradient.take(side).sum() for side in residuals.validation)
            points = round(
                LogLoss.leaf_value(0, target, other, self.leaf_prior) * POINTS_PER_LOG_ODDS
            )
            self.levels.points[-1] += points
            residuals.add(residuals.validation, points)

    def validation_loss(self) -> float:
        """Of the trees so far, after one more step of `settle_test_level`."""
        self.settle_test_level()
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

    def correct_codes(self) -> None:
        """Correct each category or bin that all training rows show to be off.

        A node's sample is too small to see the error of one with few target rows.
        """
        used = sorted({axis.feature for tree in self.trees for axis in tree.root.table.axes})
        sizes = {f: self.groupings[f].unseen for f in used if not self.groupings[f].derived}
        sizes = {feature: size for feature, size in sizes.items() if size <= MOST_LEVELS + 1}
        for feature in sizes:
            least_z = math.sqrt(2 * math.log(sum(sizes.values())))
            points = self.residuals.correct_codes(feature, self.leaf_prior, least_z)
            self._corrections[feature] = points

    def ensemble(self) -> Ensemble:
        """The trees as the model stores them, before calibration."""
        stumps = [tree.root for tree in self.trees if tree.merges]
        effects = tuple(merged(stumps, self.groupings, self._corrections))
        trees = tuple(split_of(tree.root, self.groupings) for tree in self.trees if not tree.merges)
        recent = self.levels.recent(self.leaf_prior) if self.levels else 0
        if self.levels and self.settings.n_trees > 3 and (past := self.levels.effect(recent)):
            effects += (past,)
        terms: tuple[Term, ...] = (*effects, *trees)
        names = {predicate.feature for term in terms for predicate in term.predicates()}
        return Ensemble(
            intercept=self.start + recent / POINTS_PER_LOG_ODDS,
            slope=1 / POINTS_PER_LOG_ODDS,
            derived=tuple(g.derived for g in self.groupings if g.derived and g.name in names),
            effects=effects,
            trees=trees,
        )
