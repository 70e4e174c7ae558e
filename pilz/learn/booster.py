"""One class against the rest, on one fold's training rows: each tree corrects those before."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from pilz.cores import in_parallel
from pilz.learn.derived.calendar import DateFeatures
from pilz.learn.encoding.columns import column_groupings
from pilz.learn.encoding.grouping import Grouping
from pilz.learn.folds import Fold
from pilz.learn.kernels import subseed
from pilz.learn.levels import PeriodLevels
from pilz.learn.losses.base import LossOf
from pilz.learn.residuals import Residuals
from pilz.learn.sampler import Region, Rows, Sampler
from pilz.learn.tree.binned_data import encode
from pilz.learn.tree.binned_ensemble import BinnedEnsemble
from pilz.learn.tree.conditions import step_into
from pilz.learn.tree.grower import GrownTree, Trail, TreeShape, grow_tree
from pilz.learn.tree.histogram import CODES
from pilz.learn.tree.node import FlatTree, TreeNode
from pilz.learn.tree.node_sample import NodeRows, node_sample
from pilz.learn.tree.splitting import Splitter
from pilz.learn.tree.stumps import Stumps, merged
from pilz.model.base import Floats
from pilz.model.columns import Column
from pilz.model.conditions import NodePath
from pilz.model.trees import POINTS_PER_LOG_ODDS
from pilz.settings.train import MOST_SAMPLE_ROWS, Train

_LOW_STUMP_GAIN, _LOW_GAIN, _LOW_GAIN_TREES = 20.0, 100.0, 4
"""Once so many trees in a row start with a weaker split, the nodes' samples double."""


@dataclass(frozen=True)
class BoostedTree:
    """A tree, and the round in which it was grown."""

    round: int
    root: TreeNode
    flat: FlatTree


class Booster:
    """The trees of one class and one fold. Only fold 0, the model itself, asks for refills."""

    def __init__(
        self,
        sampler: Sampler,
        target: int,
        loss_of: LossOf,
        fold: Fold,
        groupings: Sequence[Grouping],
        dates: DateFeatures,
        settings: Train,
    ) -> None:
        self.sampler, self.target, self.fold, self.settings = sampler, target, fold, settings
        self.seed, self.dates = subseed(fold.split.seed, target, fold.number), dates
        rows, training, timeline = sampler.rows, fold.training(sampler.rows), fold.split.timeline
        self.splitter = Splitter(groupings, settings)
        self.levels = PeriodLevels(timeline, rows.where(training)) if timeline else None
        self.half_life: float | None = None
        self.trees: list[BoostedTree] = []
        self._stumps: list[tuple[int, Stumps]] = []
        self.sample_rows, self._low_gains = settings.sample_rows, 0
        self._loss_of = loss_of
        self.start, self.leaf_prior = loss_of(rows, 1.0).start(training)
        self.residuals = self._residuals(rows)

    def _residuals(self, rows: Rows, known: Residuals | None = None) -> Residuals:
        """Bin the rows and apply the trees so far. `known` has done so for the first of them."""
        masks, done = (self.fold.training(rows), self.fold.validation(rows)), 0
        loss, codes = self._loss_of(rows, self._row_weight(rows)), None
        state = loss.state_at(self.start)
        if self.levels:
            state = loss.moved(state, self.levels.points_of(rows.values) / POINTS_PER_LOG_ODDS)
        if known:
            done = len(known.rows)
            state[:done] = known.state
            if known.rows.values is rows.values:
                codes = known.data.by_feature[: len(self.groupings)]
        found = Residuals(rows, encode(rows, masks[0], self.groupings, codes), loss, masks, state)
        if done < len(rows):
            is_new = np.arange(len(rows)) >= done
            found.add_stumps(self.stumps(), is_new)
            for tree in self.trees:
                found.add_tree(tree.flat, loss.sides(is_new, found.state))
        return found

    @property
    def groupings(self) -> tuple[Grouping, ...]:
        """The features, in the order of their codes."""
        return self.splitter.groupings

    @property
    def scarce_rows(self) -> int:
        """The training rows of the side that has fewer."""
        return min(map(len, self.residuals.training))

    def follow(self, rows: Rows) -> None:
        """Take up the sampler's rows, if a refill or new weights have changed them."""
        if self.residuals.rows is not rows:
            self.residuals = self._residuals(rows, self.residuals)

    def stumps(self) -> list[Stumps]:
        """Return all one-split trees so far."""
        return [stumps for _, stumps in self._stumps]

    def feature_uses(self) -> Counter[int]:
        """Return how many trees start by cutting each feature."""
        uses = Counter(axis.feature for tree in self.trees for axis in tree.root.table.axes)
        return uses + Counter(f for stumps in self.stumps() for f in stumps.features.tolist())

    def use_features(self, groupings: Sequence[Grouping]) -> None:
        """Add features after the present ones, or drop the last of them, which no tree uses."""
        if len(groupings) != len(self.groupings):
            known, self.splitter = self.residuals, Splitter(groupings, self.settings)
            self.residuals = self._residuals(known.rows, known)

    def fade(self, half_life: float | None) -> None:
        """From now on, let a row count half for each such time that it lies back."""
        known, self.half_life = self.residuals, half_life
        self.residuals = self._residuals(known.rows, known)

    def _row_weight(self, rows: Rows) -> Floats | float:
        """Return how much each row counts. One without a time is taken to be old."""
        timeline = self.fold.split.timeline
        if not (timeline and self.levels and self.half_life):
            return 1.0
        age = np.nan_to_num(self.levels.last - timeline.of(rows.values), nan=np.inf)
        weight: Floats = 0.5 ** np.clip(age / self.half_life, 0, 30)
        return weight

    def refit_levels(self) -> None:
        """Give each stretch of the past the level that the trees so far leave unexplained."""
        if levels := self.levels:
            period = levels.codes(self.residuals.rows.values)
            for _ in range(2):  # one step falls short of a large change
                sums = self.residuals.sums_by(period, len(levels.points))
                self.residuals.add_each(levels.refit(sums, self.leaf_prior)[period])

    @property
    def test_period_offset(self) -> float:
        """The log-odds by which a forward fold's level missed that of its test period."""
        if not (self.levels and self.fold.split.forward):
            return 0.0
        return (
            float(self.levels.points[-1] - self.levels.recent(self.leaf_prior))
            / POINTS_PER_LOG_ODDS
        )

    def next_tree(self, shape: TreeShape, number: int) -> GrownTree:
        """Return the tree that the round with this number would add."""
        fetch, seed = None if self.sampler.pooled else self._fetch, subseed(self.seed, number)
        shape = replace(shape, sample_rows=self.sample_rows)
        return grow_tree(self.residuals.root, self.splitter, shape, self._leaf_value, seed, fetch)

    def _leaf_value(self, parent: float, target: float, other: float) -> float:
        return self.residuals.loss.leaf_value(parent, target, other, self.leaf_prior)

    def boost(self, shape: TreeShape, number: int) -> int:
        """Add one tree, grown again after a refill if a node ran thin. Returns its splits."""
        tree, sampler = self.next_tree(shape, number), self.sampler
        # A refill brings more rows of a stratum, and so helps only a side that is one.
        may_refill = sampler.pooled and not self.fold.number and self.residuals.loss.has_fixed_sides
        for _ in range(shape.depth - 1 if may_refill else 0):
            if thin := [p.trail for p in tree.searched[1:] if sampler.is_thin(p.rows.members)]:
                sampler.refill(self.target, [self._region_at(trail) for trail in thin])
                self.follow(sampler.rows)
                tree = self.next_tree(shape, number)
        self._adapt_sample_size(tree.root.table.gain if tree.root else 0, _LOW_GAIN)
        if tree.root is None:
            return 0
        residuals, flat = self.residuals, FlatTree.of(tree.root)
        residuals.add_tree(flat, residuals.validation)
        if sampler.pooled:
            for leaf in tree.leaves:
                residuals.add(leaf.rows.members, leaf.points)
        else:
            residuals.add_tree(flat, residuals.training)
        self.trees.append(BoostedTree(number, tree.root, flat))
        return len(flat.features)

    def _adapt_sample_size(self, gain: float, low: float) -> None:
        """A weaker signal needs a larger sample, as far as the scarcer side can fill one."""
        self._low_gains = self._low_gains + 1 if gain < low else 0
        if (
            self._low_gains >= _LOW_GAIN_TREES
            and self.sampler.pooled
            and not self.settings.max_eval_fit
        ):
            most = min(self.scarce_rows, MOST_SAMPLE_ROWS)
            self.sample_rows, self._low_gains = (
                max(min(2 * self.sample_rows, most), self.sample_rows),
                0,
            )

    def boost_stumps(self, rate: float, number: int, count: int) -> None:
        """Add up to `count` one-split trees, in the rounds from `number` on."""
        stop = number + count
        while number < stop and self.groupings:
            seed, residuals = subseed(self.seed, number), self.residuals
            node = residuals if self.sampler.pooled else self._fetched((), seed)
            if min(map(len, node.training)) < self.settings.min_eval_fit:
                return
            sample = node_sample(node.root, self.settings, self.sample_rows, seed)
            features, branches, gain = self.splitter.best_stumps(sample, stop - number)
            self._adapt_sample_size(gain, _LOW_STUMP_GAIN)
            if len(features):
                is_monotone = np.array([bool(g.direction) for g in self.groupings], dtype=np.bool_)
                stumps = node.fit_stumps(features, branches, is_monotone, self.leaf_prior, rate)
                self._stumps.append((number, stumps))
                if node is not residuals:
                    residuals.add_stumps([stumps])
            number += max(len(features), 1)

    def settle_test_level(self) -> None:
        """Move a forward fold's test period a step towards its true level, which no tree knows."""
        residuals = self.residuals
        if self.levels and self.fold.split.forward:
            target, other = residuals.sums(residuals.validation)
            points = round(self._leaf_value(0.0, target, other) * POINTS_PER_LOG_ODDS)
            self.levels.points[-1] += points
            residuals.add(residuals.validation, points)

    def validation_loss(self) -> float:
        """Return the loss of the trees so far, on the rows that they never saw."""
        residuals = self.residuals
        return residuals.loss.loss(residuals.state, residuals.validation)

    def region(self, path: NodePath) -> Region:
        """Return the rows on a path, as the sampler can find them."""
        return Region.of(path, (g.derived for g in self.groupings if g.derived))

    def _region_at(self, trail: Trail) -> Region:
        return self.region(tuple(step_into(n.table, branch, self.groupings) for n, branch in trail))

    def _fetched(self, trail: Trail, seed: int) -> Residuals:
        return self._residuals(self.sampler.fetch(self.target, self._region_at(trail), seed))

    def _fetch(self, trail: Trail, seed: int) -> NodeRows:
        return self._fetched(trail, seed).root

    def keep(self, rounds: int) -> None:
        """Drop the trees of all later rounds."""
        residuals = self.residuals
        for tree in (tree for tree in self.trees if tree.round >= rounds):
            for rows in (residuals.training, residuals.validation):
                residuals.add_tree(tree.flat, rows, sign=-1)
        self.trees = [tree for tree in self.trees if tree.round < rounds]
        residuals.add_stumps((stumps for at, stumps in self._stumps if at >= rounds), -1)
        self._stumps = [(at, stumps) for at, stumps in self._stumps if at < rounds]

    def correct_codes(self) -> None:
        """Move each code whose two gradient sums differ beyond chance, among all training rows.

        A node's sample is too small to see the error of one with few target rows. No validation
        row checks this step, so the rows of one entity must not count as independent evidence.
        """
        used = {feature: self.groupings[feature] for feature in sorted(self.feature_uses())}
        plain = {f: g for f, g in used.items() if g.sources == (g.name,) and not g.direction}
        for feature in plain:
            least_z_squared = 2 * math.log(sum(grouping.unseen for grouping in plain.values()))
            codes = self.residuals.data.by_feature[feature]
            target, other, variance = self.residuals.sums_by(codes, CODES)
            points = np.zeros(CODES, dtype=np.int64)
            excess = np.square(target - other)
            for code in np.flatnonzero(excess > least_z_squared * variance):
                if excess[code] <= least_z_squared * self.residuals.clustered(codes == code):
                    continue
                step = math.log((target[code] + self.leaf_prior) / (other[code] + self.leaf_prior))
                points[code] = round(step * POINTS_PER_LOG_ODDS)
            if points.any():
                self.residuals.add_each(points[codes])
                self._stumps.append((-1, Stumps(np.array([feature]), points[None])))

    def raw_predictions(self) -> Floats:
        """Return those of each row that trains or validates, without the level of its period."""
        residuals = self.residuals
        level = self.levels.points_of(residuals.rows.values) if self.levels else 0
        return residuals.loss.raw(residuals.state) - level / POINTS_PER_LOG_ODDS

    def grown(self) -> BinnedEnsemble:
        """Return the trees so far, with nothing of the rows."""
        recent = self.levels.recent(self.leaf_prior) if self.levels else 0
        keeps_past = not (self.settings.is_readable or self.settings.scorecard)
        past = self.levels.effect(recent) if self.levels and keeps_past else None
        return BinnedEnsemble(
            groupings=self.groupings,
            start=self.start,
            recent=recent / POINTS_PER_LOG_ODDS,
            past=past,
            effects=merged(self.stumps(), len(self.groupings)),
            trees=tuple(tree.root for tree in self.trees),
        )


def boosters_of(
    sampler: Sampler,
    target: int,
    loss_of: LossOf,
    folds: Sequence[Fold],
    columns: Sequence[Column],
    dates: DateFeatures,
    settings: Train,
) -> list[Booster]:
    """Make one for each fold. `target` is the stratum that is sampled against the others."""
    trainings = [fold.training(sampler.rows) for fold in folds]
    labels = loss_of(sampler.rows, 1.0).label_weights
    features = column_groupings(columns, dates, sampler.rows, trainings, target, labels)
    features = [
        [grouping for grouping in offered if fold.hidden.isdisjoint(grouping.sources)]
        for fold, offered in zip(folds, features, strict=True)
    ]
    return in_parallel(
        lambda at: Booster(sampler, target, loss_of, folds[at], features[at], dates, settings),
        range(len(folds)),
    )
