"""One class's boosters, which advance together. Their summed validation loss decides."""

from collections.abc import Callable, Sequence
from typing import NamedTuple, TypeVar

from pilz.cores import in_parallel
from pilz.learn.booster import Booster
from pilz.learn.derived.search import Finder, derive_features
from pilz.learn.tree.grower import TreeShape
from pilz.model.columns import Column
from pilz.settings.train import Train

LEAST_LOSS = 0.1
"""Gains count against at least this share of the first loss, or one near 0 would never stop."""
_STUMPS_A_CHECK, _STUMP_PATIENCE, _STUMP_GAIN = 10, 3, 5e-5
_TREES_A_STEP = 5
_SPLIT_PRICE = 1.2e-5
"""A split must save this share of the loss to be worth growing."""
_FULL_PRICE_UP_TO = 3000
"""More rows of the scarcer side can show a smaller gain, down to a third of the price."""

Result = TypeVar("Result")


class Checkpoint(NamedTuple):
    """The state after some rounds. Its cost is the loss plus the price of its splits."""

    cost: float
    rounds: int
    splits: float


class Boosting:
    """The steps that the stages of a schedule are made of."""

    def __init__(
        self,
        boosters: Sequence[Booster],
        columns: Sequence[Column],
        settings: Train,
        on_tree: Callable[[int], None],
    ) -> None:
        """The first booster is the model's own, and any others are its folds."""
        self.boosters, self.lead, self.settings = boosters, boosters[0], settings
        self.forward = self.lead.fold.split.forward
        self.half_life: float | None = None
        self.rounds, self.best = 0, Checkpoint(float("inf"), 0, 0)
        self._columns, self._on_tree, self._splits = columns, on_tree, 0.0
        share = _FULL_PRICE_UP_TO / max(self.lead.scarce_rows, _FULL_PRICE_UP_TO)
        self._split_price = _SPLIT_PRICE * max(share, 1 / 3)
        self._first_loss = self.scale = sum(map(_settled_loss, boosters))

    def each(self, step: Callable[[Booster], Result]) -> list[Result]:
        """Take a step in every booster. Folds see a refill only later, so no order matters."""
        sampler = self.lead.sampler
        rows = sampler.rows

        def follow_and_step(booster: Booster) -> Result:
            booster.follow(rows)
            return step(booster)

        if not sampler.pooled:  # then every fold asks the engine
            return list(map(follow_and_step, self.boosters))
        return in_parallel(follow_and_step, self.boosters)

    def derive(self, finders: Sequence[Finder]) -> bool:
        """Add the features that these finders propose, and return whether there were any."""
        return any(self.each(lambda b: derive_features(b, self._columns, self.rounds, finders)))

    def refit_levels(self) -> None:
        """Give each period the level that the trees so far leave unexplained."""

        def refit(booster: Booster) -> None:
            booster.refit_levels()
            for _ in range(3):  # each step comes nearer
                booster.settle_test_level()

        self.each(refit)

    def add_stumps(self, rate: float, until: int) -> None:
        """Add one-split trees while they lower the loss, up to this round."""
        costs: list[float] = []
        while (count := min(until - self.rounds, _STUMPS_A_CHECK)) > 0:

            def step(booster: Booster, count: int = count) -> float:
                booster.boost_stumps(rate, self.rounds, count)
                return _settled_loss(booster)

            costs.append(self._advance(count, self.each(step)))
            earlier = costs[:-_STUMP_PATIENCE]
            if earlier and costs[-1] >= min(earlier) - self.scale * _STUMP_GAIN * _STUMP_PATIENCE:
                return

    def add_trees(self, shape: TreeShape, patience: int, until: int) -> None:
        """Add trees until so many in a row have not lowered the loss, up to this round."""
        start = self.rounds
        while (left := min(until, max(start, self.best.rounds) + patience) - self.rounds) > 0:
            self._grow(shape, range(self.rounds, self.rounds + min(left, _TREES_A_STEP)))

    def checkpoint(self) -> Checkpoint:
        """Measure the trees so far."""
        return self._checkpoint(self.each(_settled_loss))

    @property
    def position(self) -> Checkpoint:
        """The present round, unmeasured, as a place to go back to."""
        return Checkpoint(0, self.rounds, self._splits)

    def back_to(self, checkpoint: Checkpoint) -> None:
        """Drop the trees of all later rounds."""
        self.each(lambda booster: booster.keep(checkpoint.rounds))
        self.rounds, self._splits = checkpoint.rounds, checkpoint.splits

    def _grow(self, shape: TreeShape, rounds: range) -> None:
        grown = self.each(lambda b: [(b.boost(shape, n), _settled_loss(b)) for n in rounds])
        for by_fold in zip(*grown, strict=True):
            self._splits += sum(splits for splits, _ in by_fold) / len(by_fold)
            self._advance(1, [loss for _, loss in by_fold])

    def _advance(self, rounds: int, losses: Sequence[float]) -> float:
        self.rounds += rounds
        self._on_tree(self.rounds)
        checkpoint = self._checkpoint(losses)
        self.best = min(self.best, checkpoint)
        return checkpoint.cost

    def _checkpoint(self, losses: Sequence[float]) -> Checkpoint:
        self.scale = max(sum(losses), LEAST_LOSS * self._first_loss)
        cost = sum(losses) + self.scale * self._split_price * self._splits
        return Checkpoint(cost, self.rounds, self._splits)


def _settled_loss(booster: Booster) -> float:
    booster.settle_test_level()
    return booster.validation_loss()
