"""The order in which trees are grown, and when to stop.

After a first full tree come one-split trees on single features. However many there are,
they merge into one short lookup a feature. Full trees then learn what is left: the
interactions. Last, if folds go forward in time, come trees for which old rows fade, and which
so learn what has changed lately. All folds advance together, and their summed loss decides.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple, TypeVar

from pilz.cores import in_parallel
from pilz.learn.booster import Booster
from pilz.learn.derived import arithmetic, crosses
from pilz.learn.derived.search import Finder, calendar_parts, derive_features
from pilz.learn.tree.conditions import split_of
from pilz.learn.tree.grower import TreeShape
from pilz.model.columns import Column
from pilz.settings.train import Train

STUMP_RATE = 0.2
TREE_RATE = 0.15
_MANY_ROWS = 20_000
"""Of the scarcer side. With more, a tree holds less noise, and takes a longer step."""
FEWEST_FOR_STUMPS = 200
"""With a smaller `n_trees`, every tree is needed at full size."""
_SEARCHES = 2
"""Rounds of looking for derived features."""
_STUMP_SHARE = 2 / 3
"""Of `n_trees`, the most that may have one split."""
_STUMPS_A_CHECK = 10
_STUMP_PATIENCE = 3
_STUMP_GAIN = 5e-5
_TREE_PATIENCE = 20
_TREES_A_STEP = 5
_TRIAL_GAIN = 5e-4
_HALF_LIVES = (1 / 5, 1 / 24)
"""As shares of the time that the rows span."""
_DRIFT_RATE, _DRIFT_PATIENCE, _DRIFT_GAIN = 0.3, 4, 2e-3
LEAST_LOSS = 0.1
"""Of the first loss. Gains count against at least this, or a loss near 0 would never stop."""
_SPLIT_PRICE = 1.2e-5
"""The share of the loss that a split must save to be worth growing."""
_FULL_PRICE_UP_TO = 3000
"""Rows of the scarcer side. More can show a smaller gain, down to a third of the price."""

Result = TypeVar("Result")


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
        share = _FULL_PRICE_UP_TO / max(boosters[0].scarce_rows, _FULL_PRICE_UP_TO)
        self._split_price = _SPLIT_PRICE * max(share, 1 / 3)
        self._best = _Check(float("inf"), 0, 0)
        self._first_loss = self._scale = self._loss()

    def run(self) -> float | None:
        """Grow the trees, and keep the rounds that paid. Returns how fast old rows faded."""
        settings, lead = self._settings, self._boosters[0]
        usual = TREE_RATE * min(max(lead.scarce_rows / _MANY_ROWS, 1) ** (1 / 3), 2)
        rate = settings.learning_rate or max(usual, min(1.0, 3 / settings.n_trees))
        full, has_stumps = (
            TreeShape(settings.max_depth, settings.n_dims, rate),
            settings.n_trees >= FEWEST_FOR_STUMPS,
        )
        if settings.scorecard:
            self._additive()
            return None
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
        if has_stumps:
            self._each(Booster.correct_codes)
        drift_rate = settings.learning_rate or max(rate, _DRIFT_RATE)
        half_life = self._follow_drift(replace(full, learning_rate=drift_rate))
        self._refit_levels()
        return half_life

    def _additive(self) -> None:
        """For a scorecard: one-split trees alone."""
        if not self._boosters[0].dates.may_be_seasonal:
            self._refit_levels()
        self._main_effects(TreeShape(1, 1, self._settings.learning_rate or STUMP_RATE))
        self._back_to(self._best)
        self._refit_levels()

    def _each(self, step: Callable[[Booster], Result]) -> list[Result]:
        """On threads. Folds see a refill only from the next step on, so no order matters."""
        sampler = self._boosters[0].sampler
        rows = sampler.rows

        def follow_and_step(booster: Booster) -> Result:
            booster.follow(rows)
            return step(booster)

        if not sampler.pooled:  # then every fold asks the engine
            return list(map(follow_and_step, self._boosters))
        return in_parallel(follow_and_step, self._boosters)

    def _main_effects(self, stump: TreeShape) -> None:
        dates = self._boosters[0].dates
        self._stumps(stump, 1 / 2 if dates.on_trial else _STUMP_SHARE)
        if not dates.may_be_seasonal:
            self._refit_levels()
        self._try(stump, [calendar_parts])
        if dates.may_be_seasonal:
            self._refit_levels()
            self._stumps(stump)
        is_joint = self._settings.n_dims > 1 and not self._settings.scorecard
        finders = [crosses.find, arithmetic.find] if is_joint else []
        for _ in range(_SEARCHES):
            if self._boosters[0].fold.split.forward:  # what fits the past may not last
                finders = [find for find in finders if self._try(stump, [find])]
            elif self._derive(finders):
                self._stumps(stump)
            else:
                return

    def _derive(self, finders: Sequence[Finder]) -> bool:
        return any(self._each(lambda b: derive_features(b, self._columns, self._rounds, finders)))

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
        self._best = start = self._check(self._each(Booster.validation_loss))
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
        while (left := min(most, max(start, self._best.rounds) + patience) - self._rounds) > 0:
            self._grow(shape, min(left, _TREES_A_STEP))

    def _back_to(self, check: _Check) -> None:
        self._each(lambda booster: booster.keep(check.rounds))
        self._rounds, self._splits = check.rounds, check.splits

    def _refit_levels(self) -> None:
        def refit(booster: Booster) -> None:
            booster.refit_levels()
            for _ in range(3):  # each step comes nearer
                booster.settle_test_level()

        self._each(refit)

    def _post_stratify(self, full: TreeShape) -> None:
        """A trial tree finds the cells whose exact counts matter most."""
        lead = self._boosters[0]
        if lead.sampler.wants_post_stratifying() and (trial := lead.next_tree(full, 0).root):
            leaves = split_of(trial, lead.groupings).leaves()
            lead.sampler.post_stratify([lead.region(path) for path, _ in leaves])

    def _stumps(self, shape: TreeShape, share: float = _STUMP_SHARE) -> None:
        costs: list[float] = []
        while self._rounds + _STUMPS_A_CHECK <= round(self._settings.n_trees * share, 6):
            costs.append(self._grow_stumps(shape.learning_rate))
            earlier = costs[:-_STUMP_PATIENCE]
            if earlier and costs[-1] >= min(earlier) - self._scale * _STUMP_GAIN * _STUMP_PATIENCE:
                return

    def _grow_stumps(self, rate: float) -> float:
        """Add a few to every booster. Returns the validation loss, with its price."""

        def step(booster: Booster) -> float:
            booster.boost_stumps(rate, self._rounds, _STUMPS_A_CHECK)
            return booster.validation_loss()

        losses = self._each(step)
        return self._advance(_STUMPS_A_CHECK, losses)

    def _grow(self, shape: TreeShape, count: int) -> None:
        """Add `count` trees to every booster."""
        rounds = range(self._rounds, self._rounds + count)
        grown = self._each(lambda b: [(b.boost(shape, n), b.validation_loss()) for n in rounds])
        for by_fold in zip(*grown, strict=True):
            self._splits += sum(splits for splits, _ in by_fold) / len(by_fold)
            self._advance(1, [loss for _, loss in by_fold])

    def _advance(self, rounds: int, losses: Sequence[float]) -> float:
        self._rounds += rounds
        self._on_tree(self._rounds)
        check = self._check(losses)
        self._best = min(self._best, check)
        return check.cost

    def _check(self, losses: Sequence[float]) -> _Check:
        self._scale = max(sum(losses), LEAST_LOSS * self._first_loss)
        cost = sum(losses) + self._scale * self._split_price * self._splits
        return _Check(cost, self._rounds, self._splits, tuple(losses))

    def _loss(self) -> float:
        return sum(booster.validation_loss() for booster in self._boosters)
