"""Rows as bin codes, and the routing of a node's rows to its three branches."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from pilz.learn.encoding.grouping import Grouping
from pilz.learn.encoding.target_encoding import encoding_folds
from pilz.learn.kernels import Codes, Index, Sides, kernel
from pilz.learn.sampler import Rows
from pilz.model.base import Floats, Ints, Mask


@dataclass(frozen=True)
class Router:
    """A table flattened for `_partition`."""

    features: Ints
    offsets: Index
    """What each axis's code adds to the cell number."""
    branches: Codes
    """The branch of each cell and, last, of a row with an unseen value."""


@dataclass(frozen=True)
class BinnedData:
    """Each row's code in each feature. Nothing changes it, so threads can share it."""

    by_feature: Codes
    by_row: Codes

    @classmethod
    def of(cls, by_feature: Codes) -> "BinnedData":
        """From a line of codes for each feature."""
        return cls(by_feature, np.ascontiguousarray(by_feature.T))

    def partition(
        self, node: Sides, router: Router, gradient: Floats
    ) -> tuple[list[Sides], Floats]:
        """The rows of each branch, and the sum of their gradients on each side."""
        totals, pieces = np.zeros((2, 3)), []
        for side, members in enumerate(node):
            out, sizes = np.empty((3, len(members)), dtype=np.int32), np.zeros(3, dtype=np.int64)
            _partition(
                self.by_feature, members, router.features, router.offsets, router.branches,
                gradient, out, sizes, totals[side],
            )  # fmt: skip
            pieces.append([out[branch, :size] for branch, size in enumerate(sizes.tolist())])
        return [Sides(*both) for both in zip(*pieces, strict=True)], totals.T


def encode(
    rows: Rows, training: Mask, groupings: Sequence[Grouping], known: Codes | None
) -> BinnedData:
    """Bin the rows. `known` has the codes of the first features and rows."""
    codes = np.empty((len(groupings), len(rows)), dtype=np.uint8)
    fold = encoding_folds(rows, training)
    for feature, grouping in enumerate(groupings):
        done = 0
        if known is not None and feature < len(known):
            done = known.shape[1]
            codes[feature, :done] = known[feature]
        if done < len(rows):
            needed = grouping.derived.sources if grouping.derived else (grouping.name,)
            rest = {name: rows.values[name][done:] for name in needed}
            codes[feature, done:] = grouping.encode(rest, fold[done:])
    return BinnedData.of(codes)


@kernel
def _partition(
    by_feature: Codes, members: Index, features: Ints, offsets: Index, branches: Codes,
    gradient: Floats, out: Index, sizes: Ints, totals: Floats,
) -> None:  # fmt: skip
    cells = np.zeros(len(members), dtype=np.int32)
    for axis in range(len(features)):
        codes, offset = by_feature[features[axis]], offsets[axis]
        for position in range(len(members)):
            cells[position] += offset[codes[np.uint32(members[position])]]
    # Each branch has its own counters and every row is written thrice: no jump to mispredict.
    left = neutral = right = 0
    left_sum = neutral_sum = right_sum = 0.0
    for position in range(len(members)):
        row = np.uint32(members[position])
        branch = branches[np.uint32(min(cells[position], len(branches) - 1))]
        out[0, np.uint32(left)] = out[1, np.uint32(neutral)] = out[2, np.uint32(right)] = row
        left, left_sum = left + (branch == 0), left_sum + gradient[row] * (branch == 0)
        neutral, neutral_sum = neutral + (branch == 1), neutral_sum + gradient[row] * (branch == 1)
        right, right_sum = right + (branch == 2), right_sum + gradient[row] * (branch == 2)
    sizes[0], sizes[1], sizes[2] = left, neutral, right
    totals[0], totals[1], totals[2] = left_sum, neutral_sum, right_sum
