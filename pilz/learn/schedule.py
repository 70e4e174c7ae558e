"""The order in which trees are grown, and when to stop.

After a first full tree come one-split trees on single features. However many there are,
they merge into one short lookup a feature. Full trees then learn what is left: the
interactions. Last, if folds go forward in time, come trees for which old rows fade, and which
so learn what has changed lately. All folds advance together, and their summed loss decides.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple

from pilz.learn.booster import Booster
from pilz.learn.derived import arithmetic, crosses
from pilz.learn.derived.search import Finder, calendar_parts, derive_features
from pilz.learn.tree.conditions import split_of
from pilz.learn.tree.grower import TreeShape
from pilz.model.columns import Column
from pilz.settings.train import Train

STUMP_RATE = 0.2
TREE_RATE = 0.15
_FEWEST_FOR_STUMPS = 200
"""With a smaller `n_trees`, every tree is needed at full size."""
_SEARCHES = 2
"""Rounds of looking for derived features."""
_STUMP_SHARE = 2 / 3
"""Of `n_trees`, the most that may have one split."""
_STUMPS_A_CHECK = 10
_STUMP_PATIENCE = 3
_STUMP_GAIN = 5e-5
_TREE_PATIENCE = 20
_TRIAL_GAIN = 5e-4
_HALF_LIVES = (1 / 5, 1 / 24)
"""As shares of the time that the rows span."""
_DRIFT_RATE, _DRIFT_PATIENCE, _DRIFT_GAIN = 0.3, 4, 2e-3
_LEAST_LOSS = 0.1
"""Of the first loss. Gains count against at least this, or a loss near 0 would never stop."""
_SPLIT_PRICE = 1.2e-5
"""The share of the loss that a split must save to earn its place in the SQL."""


class _Check(NamedTuple):
    cost: float
    rounds: int
    splits: float
    losses: tuple[float, ...] = ()
    """Of each fold."""


class Schedule:
    """Advances one class's boosters together, through the stages above."""

    def __init__(
        self,
        boosters: Sequence[Booster],
        columns: Sequence[Column],
        settings: Train,
        on_tree: Callable[[int], None],
    ) -> None:
        """The first booster is the model's own; any others are its folds."""
        self._boosters, self._columns, self._settings = boosters, columns, settings
        self._on_tree = on_tree
        self._rounds, self._splits = 0, 0.0
        self._best = _Check(float("inf"), 0, 0)
        self._first_loss = self._scale = self._loss()

    def run(self) -> float | None:
        """Grow the trees, and keep the rounds that paid. Returns how fast old rows faded."""
        settings, lead = self._settings, self._boosters[0]
        rate = settings.learning_rate or max(TREE_RATE, min(1.0, 3 / settings.n_trees))
        full, has_stumps = (
            TreeShape(settings.max_depth, settings.n_dims, rate),
            settings.n_trees >= _FEWEST_FOR_STUMPS,
        )
        if not has_stumps:
            self._derive([calendar_parts])
        self._post_stratify(full)
        if not lead.dates.may_be_seasonal:  # or the levels would take the months' part
            self._refit_levels()
        self._grow(full, 1)
        if has_stumps:
            self._main_effects(TreeShape(1, 1, settings.learning_rate or STUMP_RATE))
        # Drift may want a share of the trees.
        most = settings.n_trees - settings.n_trees // 4 * bool(lead.fold.split.forward)
        self._trees(full, _TREE_PATIENCE, most)
        self._back_to(self._best)
        self._refit_levels()
        for booster in self._boosters if has_stumps else ():
            booster.correct_codes()
        half_life = self._follow_drift(replace(full, learning_rate=max(rate, _DRIFT_RATE)))
        self._refit_levels()
        return half_life

    def _main_effects(self, stump: TreeShape) -> None:
        dates = self._boosters[0].dates
        self._stumps(stump, 1 / 2 if dates.on_trial else _STUMP_SHARE)
        if not dates.may_be_seasonal:
            self._refit_levels()
        self._try(stump, [calendar_parts])
        if dates.may_be_seasonal:
            self._refit_levels()
            self._stumps(stump)
        finders = [crosses.find, arithmetic.find] if self._settings.n_dims > 1 else []
        for _ in range(_SEARCHES):
            if self._boosters[0].fold.split.forward:  # what fits the past may not last
                finders = [find for find in finders if self._try(stump, [find])]
            elif self._derive(finders):
                self._stumps(stump)
            else:
                return

    def _derive(self, finders: Sequence[Finder]) -> bool:
        found = [derive_features(b, self._columns, self._rounds, finders) for b in self._boosters]
        return any(found)

    def _try(self, stump: TreeShape, finders: Sequence[Finder]) -> bool:
        """Add some features, and take them back unless they lower the validation loss."""
        features, best = [booster.groupings for booster in self._boosters], self._best
        before = _Check(0, self._rounds, self._splits)
        if not self._derive(finders):
            return False
        self._stumps(stump)
        if self._best.cost < best.cost - _TRIAL_GAIN * self._scale and self._lasts(
            best, self._best
        ):
            return True
        self._back_to(before)
        self._best = best
        for booster, groupings in zip(self._boosters, features, strict=True):
            booster.use_features(groupings)
        return False

    def _lasts(self, before: _Check, after: _Check) -> bool:
        """Whether a gain is still there in the latest fold, and so no accident of the past."""
        return not self._boosters[0].fold.split.forward or after.losses[-1] < before.losses[-1]

    def _follow_drift(self, shape: TreeShape) -> float | None:
        """Add trees for which old rows fade, at the pace that serves the forward folds best."""
        forward, lead = self._boosters[0].fold.split.forward, self._boosters[0]
        if not forward or self._rounds >= self._settings.n_trees or self._settings.n_trees <= 3:
            return None
        self._best = start = self._check()
        tried: dict[float, _Check] = {}
        every, self._boosters = self._boosters, self._boosters[1:]
        for share in _HALF_LIVES:
            half_life = share * (forward.final - forward.first)
            self._faded_trees(shape, half_life, self._settings.n_trees)
            tried[half_life] = self._best
            self._back_to(start)
            self._best = start
        self._boosters = every
        half_life, best = min(tried.items(), key=lambda each: each[1])
        is_worth_it = start.cost - best.cost >= max(_DRIFT_GAIN * self._scale, lead.leaf_prior)
        if not (is_worth_it and self._lasts(start, best)):
            return None
        self._faded_trees(shape, half_life, best.rounds)
        self._back_to(self._best)
        return half_life

    def _faded_trees(self, shape: TreeShape, half_life: float, most: int) -> None:
        for booster in self._boosters:
            booster.fade(half_life)
        self._trees(shape, _DRIFT_PATIENCE, most)
        for booster in self._boosters:
            booster.fade(None)

    def _trees(self, shape: TreeShape, patience: int, most: int) -> None:
        start = self._rounds
        while self._rounds < min(most, max(start, self._best.rounds) + patience):
            self._grow(shape, 1)

    def _back_to(self, check: _Check) -> None:
        for booster in self._boosters:
            booster.keep(check.rounds)
        self._rounds, self._splits = check.rounds, check.splits

    def _refit_levels(self) -> None:
        for booster in self._boosters:
            booster.refit_levels()
            for _ in range(3):  # each step comes nearer
                booster.settle_test_level()

    def _post_stratify(self, full: TreeShape) -> None:
        """A trial tree finds the cells whose exact counts matter most."""
        lead = self._boosters[0]
        if lead.sampler.wants_post_stratifying() and (trial := lead.next_tree(full, 0).root):
            leaves = split_of(trial, lead.groupings).leaves()
            lead.sampler.post_stratify([lead.region(path) for path, _ in leaves])

    def _stumps(self, shape: TreeShape, share: float = _STUMP_SHARE) -> None:
        costs: list[float] = []
        while self._rounds + _STUMPS_A_CHECK <= round(self._settings.n_trees * share, 6):
            costs.append(self._grow(shape, _STUMPS_A_CHECK))
            earlier = costs[:-_STUMP_PATIENCE]
            if earlier and costs[-1] >= min(earlier) - self._scale * _STUMP_GAIN * _STUMP_PATIENCE:
                return

    def _grow(self, shape: TreeShape, count: int) -> float:
        """Add `count` trees to every booster. Returns the validation loss, with its price."""
        merges = shape.depth == shape.n_dims == 1 and count > 1
        for booster in self._boosters:
            for number in range(self._rounds, self._rounds + count):
                splits = booster.boost(shape, number, merges)
                self._splits += 0 if merges else splits / len(self._boosters)
        self._rounds += count
        self._on_tree(self._rounds)
        check = self._check()
        self._best = min(self._best, check)
        return check.cost

    def _check(self) -> _Check:
        losses = tuple(booster.validation_loss() for booster in self._boosters)
        self._scale = max(sum(losses), _LEAST_LOSS * self._first_loss)
        cost = sum(losses) + self._scale * _SPLIT_PRICE * self._splits
        return _Check(cost, self._rounds, self._splits, losses)

    def _loss(self) -> float:
        return sum(booster.validation_loss() for booster in self._boosters)
