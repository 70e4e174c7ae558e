"""Choose a node's split: the table over one to three features that gains most."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from pilz.cores import kernel
from pilz.learn.encoding.grouping import Grouping
from pilz.learn.kernels import Codes, Index, as_int
from pilz.learn.tree import histogram
from pilz.learn.tree.monotone import in_order, rising_groups
from pilz.learn.tree.node_sample import NodeSample
from pilz.learn.tree.pair_screen import interactions
from pilz.model.base import Floats, Ints
from pilz.settings.train import Train

CUT_PRICE = 3.0
"""Chi-square that a feature's second and later cuts must gain."""
JOINT_CUT_PRICE = 15.0
"""The same in a table over several features, for each of its cells."""
_ROUGH_BINS = 24
"""The candidates for a further axis are compared on at most so many bins."""
_NEARLY_AS_MUCH = 0.4
_SIZE, _ORDERED, _MISSING, _DIRECTION = 0, 1, 2, 3
"""The lines of a splitter's traits."""
_FEATURE, _N_GROUPS, _GROUPS = 0, 1, 2
"""The columns of an axis, as the kernels hold it."""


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
    gain: float = 0.0


class Splitter:
    """Searches these features for splits. It keeps nothing from one search to the next."""

    def __init__(self, groupings: Sequence[Grouping], settings: Train) -> None:
        self.groupings, self.settings = tuple(groupings), settings
        traits = [(g.unseen + 1, g.ordered, g.has_missing, g.direction) for g in groupings]
        self._traits = np.array(traits, dtype=np.int64).reshape(-1, 4).T.copy()

    def _arguments(self, sample: NodeSample) -> "_Search":
        settings = self.settings
        rows = sample.block, sample.weight, sample.part
        return *rows, self._traits, settings.n_cat, float(settings.neutral_z)

    def gains(self, sample: NodeSample) -> Floats:
        """What each feature gains alone."""
        return _singles(self._arguments(sample), CUT_PRICE)[0]

    def best_stumps(self, sample: NodeSample, most: int) -> tuple[Ints, Codes, float]:
        """Those features that gain nearly the most alone, their codes' branches, and that most."""
        features, branches, gain = _best_stumps(self._arguments(sample), most)
        for feature, line in zip(features.tolist(), branches, strict=True):
            if direction := (grouping := self.groupings[feature]).direction:
                line[:] = in_order(line, [(0, np.arange(1, grouping.unseen)[::direction])])
        return features, branches, gain

    def best_table(self, sample: NodeSample, n_dims: int) -> SplitTable | None:
        """The table over up to `n_dims` features that gains most, if any gains."""
        search, tries = self._arguments(sample), self.settings.calcs_per_dim
        gain, packed, branches = _best_table(search, n_dims, tries)
        if gain <= 0:
            return None
        groups, heads = packed[:, _GROUPS:].astype(np.uint8), packed[:, :_GROUPS].tolist()
        axes = tuple(Axis(head[0], each, head[1]) for head, each in zip(heads, groups, strict=True))
        table = SplitTable(axes, branches.reshape([axis.size for axis in axes]))
        rising = rising_groups([(axis.feature, axis.groups) for axis in axes], self.groupings)
        branches = in_order(table.branches, rising) if rising else table.branches
        return SplitTable(axes, branches, gain) if branches.min() < branches.max() else None


_Search = tuple[Codes, Floats, Codes, Ints, int, float]
"""A sample's block, weights and parts; the features' traits; `n_cat` and `neutral_z`."""


@kernel
def _slots(search: _Search, axes: Index) -> tuple[Index, int]:
    """Each row's place in a table over `axes`, and the table's size."""
    block, slots, stride = search[0], search[2].astype(np.int32), histogram.PARTS
    for axis in range(len(axes) - 1, -1, -1):
        feature = np.uint64(axes[axis, _FEATURE])
        for row in range(len(slots)):
            slots[row] += stride * axes[axis, np.uint64(_GROUPS + block[row, feature])]
        stride *= axes[axis, _N_GROUPS]
    return slots, stride


@kernel
def _tried(
    search: _Search, slots: Index, width: int, features: Ints, most_bins: int, cut_price: float
) -> tuple[Floats, Ints, Codes, Codes]:
    """`histogram.extend` for these features, as one more axis beside those of `slots`."""
    block, weight, _, traits, n_cat, neutral_z = search
    shifts, starts = np.zeros_like(features), np.zeros(len(features) + 1, dtype=np.int64)
    ordered, has_missing, directions = features.copy(), features.copy(), features.copy()
    for at in range(len(features)):
        ordered[at], has_missing[at] = (
            traits[_ORDERED, features[at]],
            traits[_MISSING, features[at]],
        )
        bins, directions[at] = traits[_SIZE, features[at]] - 2, traits[_DIRECTION, features[at]]
        while ordered[at] and bins > most_bins:
            shifts[at], bins = shifts[at] + 1, (bins + 1) // 2
        starts[at + 1] = starts[at] + bins + 2
    counts = np.zeros((starts[-1], width), dtype=np.float32)
    histogram.fill(block, weight, slots, features, shifts, starts, counts)
    return histogram.extend(
        counts, starts, ordered, has_missing, directions, n_cat, neutral_z, cut_price
    )


@kernel
def _singles(search: _Search, cut_price: float) -> tuple[Floats, Ints, Codes, Codes]:
    slots, width = _slots(search, np.empty((0, 0), dtype=np.int32))
    features = np.arange(search[3].shape[1])
    return _tried(search, slots, width, features, as_int(histogram.CODES), cut_price)


@kernel
def _with_axis(axes: Index, feature: int, size: int, groups: Codes) -> Index:
    more = np.empty((len(axes) + 1, _GROUPS + histogram.CODES), dtype=np.int32)
    for axis in range(len(axes)):
        for place in range(more.shape[1]):
            more[axis, place] = axes[axis, place]
    more[-1, _FEATURE], more[-1, _N_GROUPS] = feature, size
    for code in range(histogram.CODES):
        more[-1, _GROUPS + code] = groups[code]
    return more


@kernel
def _extended(search: _Search, axes: Index, features: Ints) -> tuple[float, Index]:
    """The best table with one of these features as one more axis, and its gain."""
    slots, width = _slots(search, axes)
    if len(features) > 1:
        rough = _tried(search, slots, width, features, as_int(_ROUGH_BINS), JOINT_CUT_PRICE)[0]
        features = np.full(1, features[np.argmax(rough)])
    fine = as_int(histogram.CODES)
    gains, sizes, groups, _ = _tried(search, slots, width, features, fine, JOINT_CUT_PRICE)
    return gains[0], _with_axis(axes, features[0], sizes[0], groups[0])


@kernel
def _likeliest(alone: Floats, together: Floats, axes: Index, tries: int) -> Ints:
    """The features that promise most beside these axes."""
    promise = np.empty(len(alone))
    for feature in range(len(alone)):
        promise[feature] = max(alone[feature], 0.0)
        for axis in range(len(axes)):
            taken = axes[axis, _FEATURE]
            promise[feature] += -np.inf if taken == feature else together[taken, feature]
    chosen = np.empty(min(tries, len(alone) - len(axes)), dtype=np.int64)
    for place in range(len(chosen)):
        chosen[place] = np.argmax(promise)
        promise[chosen[place]] = -np.inf
    return chosen


@kernel
def _branches(search: _Search, axes: Index) -> Codes:
    """Each cell's branch, now from both sets."""
    (slots, size), weight = _slots(search, axes), search[1]
    table, branches = np.zeros(size), np.empty(size // histogram.PARTS, dtype=np.uint8)
    for row in range(len(slots)):
        table[np.uint32(slots[row])] += weight[row]
    histogram.judge(table.reshape(-1, histogram.PARTS), search[5], 1.0, branches)
    return branches


@kernel
def _best_table(search: _Search, n_dims: int, tries: int) -> tuple[float, Index, Codes]:
    """Pairs come from the best feature and from the best-screened pair; then a third feature."""
    alone, sizes, groups, halves = _singles(search, JOINT_CUT_PRICE if n_dims > 1 else CUT_PRICE)
    none, top = np.empty((0, 0), dtype=np.int32), int(np.argmax(alone))
    gain, axes = alone[top], _with_axis(none, top, sizes[top], groups[top])
    if n_dims > 1 and len(alone) > 1:
        together = interactions(search[0], search[1], search[2], halves)
        first = int(np.argmax(together.reshape(-1))) // len(alone)
        half = _with_axis(none, first, as_int(2), halves[first])
        pair = _extended(search, half, _likeliest(alone, together, half, (tries + 1) // 2))
        # The median was only a way in: cut the first feature again, given its partner.
        other = _extended(search, pair[1][1:].copy(), np.full(1, first))
        pair = other if other[0] > pair[0] else pair
        if tries > 1:
            other = _extended(search, axes, _likeliest(alone, together, axes, tries // 2))
            pair = other if other[0] > pair[0] else pair
        if n_dims > 2 and len(alone) > 2:
            other = _extended(search, pair[1], _likeliest(alone, together, pair[1], tries))
            pair = other if other[0] > pair[0] else pair
        if pair[0] > gain:
            gain, axes = pair
    return gain, axes, _branches(search, axes)


@kernel
def _best_stumps(search: _Search, most: int) -> tuple[Ints, Codes, float]:
    gains, sizes, groups, _ = _singles(search, CUT_PRICE)
    features, found, best = np.empty(most, dtype=np.int64), 0, gains.max()
    branches = np.empty((most, histogram.CODES), dtype=np.uint8)
    while found < most and gains.max() > max(best * _NEARLY_AS_MUCH, 0.0):
        top = int(np.argmax(gains))
        axis = _with_axis(np.empty((0, 0), dtype=np.int32), top, sizes[top], groups[top])
        of_group, gains[top] = _branches(search, axis), -np.inf
        for code in range(histogram.CODES):
            branches[found, code] = of_group[groups[top, code]]
        branches[found, search[3][_SIZE, top] - 1] = histogram.NEUTRAL
        features[found], found = top, found + (of_group.min() < of_group.max())
    return features[:found], branches[:found], best
