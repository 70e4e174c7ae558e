"""Choose a node's split: the table over one to three features that gains most."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from pilz.learn.encoding.grouping import Grouping
from pilz.learn.kernels import Codes, Index
from pilz.learn.tree import histogram
from pilz.learn.tree.node_sample import NodeSample
from pilz.learn.tree.pair_screen import interactions
from pilz.model.base import Floats, Ints
from pilz.settings.train import Train

PRIOR = 4.0
"""Weight added to every denominator, so that a cell of a few rows cannot win."""
CELL_PRICE = 1.0
"""Chi-square that a table pays for each cell; unpriced, the finest always wins."""
CUT_PRICE = 3.0
"""Chi-square that a feature's second and later cuts must gain."""
JOINT_CUT_PRICE = 15.0
"""The same in a table over several features, for each of its cells."""


class Axis(NamedTuple):
    """One feature of a table."""

    feature: int
    groups: Codes
    """The group of each code."""
    size: int


@dataclass(frozen=True)
class SplitTable:
    """A split as the learner sees it: a branch for each combination of groups."""

    axes: tuple[Axis, ...]
    branches: Codes


class _Candidate(NamedTuple):
    gain: float
    axes: tuple[Axis, ...]


class _Extensions(NamedTuple):
    gains: Floats
    best: _Candidate
    halves: Codes


class Splitter:
    """Searches these features for splits. It keeps nothing from one search to the next."""

    def __init__(self, groupings: Sequence[Grouping], settings: Train) -> None:
        self.groupings, self.settings = tuple(groupings), settings
        self._codes = np.array([grouping.unseen + 1 for grouping in groupings])
        self._ordered = np.array([grouping.ordered for grouping in groupings], dtype=np.uint8)
        self._missing = np.array([grouping.has_missing for grouping in groupings], dtype=np.uint8)

    def gains(self, sample: NodeSample) -> Floats:
        """What each feature gains alone."""
        return self._extend(sample, (), np.arange(len(self._codes))).gains

    def best_table(self, sample: NodeSample, n_dims: int) -> SplitTable | None:
        """The table over up to `n_dims` features that gains most, if any gains."""
        everything = np.arange(len(self._codes))
        singles = self._extend(sample, (), everything, n_dims > 1)
        candidates = [singles.best]
        if n_dims > 1 and len(everything) > 1:
            candidates += self._combinations(sample, singles, n_dims)
        best = max(candidates, key=lambda candidate: candidate.gain)
        return self._table(sample, best.axes) if best.gain > 0 else None

    def _combinations(
        self, sample: NodeSample, singles: _Extensions, n_dims: int
    ) -> list[_Candidate]:
        """Pairs from the best feature and from the best-screened pair; then a third feature."""
        together = interactions(sample.block, sample.weight, sample.part, singles.halves)
        alone = np.maximum(singles.gains, 0)
        budget = self.settings.calcs_per_dim

        def add_to(axes: tuple[Axis, ...], tries: int) -> _Candidate:
            taken = [axis.feature for axis in axes]
            promise = alone + together[taken].sum(axis=0)
            promise[taken] = -1
            likeliest = np.argsort(-promise, kind="stable")[: min(tries, len(alone) - len(taken))]
            return self._extend(sample, axes, likeliest).best

        first = int(together.argmax()) // len(together)
        halved = add_to((Axis(first, singles.halves[first], 2),), (budget + 1) // 2)
        # The median was only a way in: cut the first feature again, given its partner.
        pairs = [halved, self._extend(sample, halved.axes[1:], np.array([first])).best]
        if budget > 1:
            pairs.append(add_to(singles.best.axes, budget // 2))
        best = max(pairs, key=lambda candidate: candidate.gain)
        return [best, add_to(best.axes, budget)] if n_dims > 2 and len(alone) > 2 else [best]

    def _extend(
        self, sample: NodeSample, axes: tuple[Axis, ...], features: Ints, joint: bool = False
    ) -> _Extensions:
        """Try each of `features` as one more axis."""
        slots, n_cells = _slots(sample, axes)
        starts = np.zeros(len(features) + 1, dtype=np.int64)
        np.cumsum(self._codes[features], out=starts[1:])
        counts = np.zeros((starts[-1], n_cells * histogram.PARTS))
        histogram.fill(sample.block, sample.weight, slots, features, starts, counts)
        gains, sizes = np.empty(len(features)), np.empty(len(features), dtype=np.int64)
        groups, halves = np.zeros((2, len(features), histogram.CODES), dtype=np.uint8)
        cut_price = JOINT_CUT_PRICE if axes or joint else CUT_PRICE
        histogram.extend(
            counts, starts, self._ordered[features], self._missing[features],
            self.settings.n_cat, self.settings.neutral_z, PRIOR, CELL_PRICE, cut_price,
            gains, sizes, groups, halves,
        )  # fmt: skip
        best = int(gains.argmax())
        axis = Axis(int(features[best]), groups[best].copy(), int(sizes[best]))
        return _Extensions(gains, _Candidate(float(gains[best]), (*axes, axis)), halves)

    def _table(self, sample: NodeSample, axes: tuple[Axis, ...]) -> SplitTable | None:
        """The winner's branches, now from both sets."""
        slots, n_cells = _slots(sample, axes)
        table = np.bincount(slots, sample.weight, n_cells * histogram.PARTS).reshape(n_cells, -1)
        branches = np.empty(n_cells, dtype=np.uint8)
        histogram.judge(
            table.astype(np.float64), self.settings.neutral_z, PRIOR, CELL_PRICE, 1.0, branches
        )
        if branches.min() == branches.max():
            return None
        return SplitTable(axes, branches.reshape([axis.size for axis in axes]))


def _slots(sample: NodeSample, axes: tuple[Axis, ...]) -> tuple[Index, int]:
    """Each row's place in a table over `axes`, and the number of cells."""
    slots, stride = sample.part.astype(np.int32), histogram.PARTS
    for axis in reversed(axes):
        slots += (axis.groups * np.int32(stride)).take(sample.block[:, axis.feature])
        stride *= axis.size
    return slots, stride // histogram.PARTS
