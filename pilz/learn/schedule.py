"""The order in which trees are grown, and when to stop.

After a first full tree come one-split trees on single features. However many there are,
they merge into one short lookup a feature. Full trees then learn what is left: the
interactions. All folds advance together, and their summed loss decides each stop.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from pilz.learn.booster import Booster
from pilz.learn.derived.search import derive_features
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
_STUMPS_A_CHECK = 10
_STUMP_PATIENCE = 3
_STUMP_GAIN = 5e-5
_TREE_PATIENCE = 20
_LEAST_LOSS = 0.1
"""Of the first loss. Gains count against at least this, or a loss near 0 would never stop."""
_SPLIT_PRICE = 1.2e-5
"""The share of the loss that a split must save to earn its place in the SQL."""


class _Check(NamedTuple):
    cost: float
    rounds: int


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
        self._rounds = self._splits = 0
        self._best = _Check(float("inf"), 0)
        self._first_loss = self._scale = self._loss()

    def run(self) -> None:
        """Grow the boosters' trees, and keep the rounds that paid."""
        settings = self._settings
        rate = settings.learning_rate or max(TREE_RATE, min(1.0, 3 / settings.n_trees))
        full = TreeShape(settings.max_depth, settings.n_dims, rate)
        self._post_stratify(full)
        self._grow(full, 1)
        if settings.n_trees >= _FEWEST_FOR_STUMPS:
            stump = TreeShape(1, 1, settings.learning_rate or STUMP_RATE)
            self._stumps(stump)
            for _ in range(_SEARCHES if settings.n_dims > 1 else 0):
                found = [derive_features(b, self._columns, self._rounds) for b in self._boosters]
                if not any(found):
                    break
                self._stumps(stump)
        start = self._rounds
        while self._rounds < min(settings.n_trees, max(start, self._best.rounds) + _TREE_PATIENCE):
            self._grow(full, 1)
        for booster in self._boosters:
            booster.keep(self._best.rounds)
            if settings.n_trees >= _FEWEST_FOR_STUMPS:
                booster.correct_levels()

    def _post_stratify(self, full: TreeShape) -> None:
        """A trial tree finds the cells whose exact counts matter most."""
        lead = self._boosters[0]
        if lead.sampler.wants_post_stratifying() and (trial := lead.next_tree(full, 0).root):
            leaves = split_of(trial, lead.groupings).leaves()
            lead.sampler.post_stratify([lead.region(path) for path, _ in leaves])

    def _stumps(self, shape: TreeShape) -> None:
        costs: list[float] = []
        while self._rounds + _STUMPS_A_CHECK <= self._settings.n_trees * 2 // 3:
            costs.append(self._grow(shape, _STUMPS_A_CHECK))
            earlier = costs[:-_STUMP_PATIENCE]
            if earlier and costs[-1] >= min(earlier) - self._scale * _STUMP_GAIN * _STUMP_PATIENCE:
                return

    def _grow(self, shape: TreeShape, count: int) -> float:
        """Add `count` trees to every booster. Returns the validation loss, with its price."""
        merges = shape.depth == shape.n_dims == 1 and count > 1
        for booster in self._boosters:
            for number in range(self._rounds, self._rounds + count):
                self._splits += booster.boost(shape, number, merges) * (not merges)
        self._rounds += count
        self._on_tree(self._rounds)
        loss = self._loss()
        self._scale = max(loss, _LEAST_LOSS * self._first_loss)
        cost = loss + self._scale * _SPLIT_PRICE * self._splits / len(self._boosters)
        self._best = min(self._best, _Check(cost, self._rounds))
        return cost

    def _loss(self) -> float:
        return sum(booster.validation_loss() for booster in self._boosters)
