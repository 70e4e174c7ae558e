"""Rows as bin codes, and the routing of a node's rows to its three branches."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from pilz.cores import in_parallel, kernel
from pilz.learn.encoding.grouping import Grouping
from pilz.learn.encoding.target_encoding import encoding_folds
from pilz.learn.kernels import Codes, Index, Sides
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
        return cls(by_feature, _transposed(by_feature))

    def partition(
        self, node: Sides, router: Router, gradient: Floats
    ) -> tuple[list[Sides], list[tuple[float, float]]]:
        """The rows of each branch, and the sum of their gradients on each side."""
        table = router.features, router.offsets, router.branches
        (target, target_sums), (other, other_sums) = (
            _partition(self.by_feature, members, *table, gradient) for members in node
        )
        return [*map(Sides, target, other)], [*zip(target_sums, other_sums, strict=True)]


def encode(
    rows: Rows, training: Mask, groupings: Sequence[Grouping], known: Codes | None
) -> BinnedData:
    """Bin the rows. `known` has their codes in the first features."""
    codes = np.empty((len(groupings), len(rows)), dtype=np.uint8)
    fold, done = encoding_folds(rows, training), 0 if known is None else len(known)
    codes[:done] = 0 if known is None else known

    def write(feature: int) -> None:
        codes[feature] = groupings[feature].encode(rows, fold)

    in_parallel(write, range(done, len(groupings)))
    return BinnedData.of(codes)


@kernel
def _partition(
    by_feature: Codes, members: Index, features: Ints, offsets: Index, branches: Codes,
    gradient: Floats,
) -> tuple[tuple[Index, Index, Index], tuple[float, float, float]]:  # fmt: skip
    cells, out = np.zeros(len(members), dtype=np.int32), np.empty((3, len(members)), dtype=np.int32)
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
    return (out[0, :left], out[1, :neutral], out[2, :right]), (left_sum, neutral_sum, right_sum)


@kernel
def _transposed(by_feature: Codes) -> Codes:
    """In blocks that fit the cache, which is several times faster than NumPy's copy."""
    features, rows = by_feature.shape
    by_row = np.empty((rows, features), dtype=np.uint8)
    for start in range(0, rows, 256):
        for feature in range(features):
            for row in range(np.uint64(start), np.uint64(min(start + 256, rows))):
                by_row[row, feature] = by_feature[feature, row]
    return by_row
