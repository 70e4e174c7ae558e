"""A tree while it is learned: tables over codes, not yet conditions over values."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np

from pilz.learn.encoding.grouping import Grouping
from pilz.learn.kernels import Sides
from pilz.learn.tree.binned_data import BinnedData, Router
from pilz.learn.tree.histogram import CODES, NEUTRAL
from pilz.learn.tree.splitting import SplitTable
from pilz.model.base import Floats


@dataclass
class TreeNode:
    """A split, and what follows each of its branches."""

    table: SplitTable
    router: Router
    children: list["TreeNode | int"] = field(default_factory=lambda: [0, 0, 0])
    """Left, neutral and right: a subtree, or a leaf's points."""

    @classmethod
    def of(cls, table: SplitTable, groupings: Sequence[Grouping]) -> "TreeNode":
        """A node for this table, whose branches have no points yet."""
        offsets = np.empty((len(table.axes), CODES), dtype=np.int32)
        for line, axis, stride in zip(offsets, table.axes, table.branches.strides, strict=True):
            line[:] = axis.groups * np.int32(stride)
            line[groupings[axis.feature].unseen] = table.branches.size
        features = np.array([axis.feature for axis in table.axes])
        return cls(table, Router(features, offsets, np.append(table.branches, np.uint8(NEUTRAL))))

    @property
    def splits(self) -> int:
        """The number of splits from here down."""
        return 1 + sum(child.splits for child in self.children if isinstance(child, TreeNode))

    @property
    def leaves(self) -> int:
        """The number of leaves that a row can reach."""
        reached = [self.children[branch] for branch in set(self.router.branches.tolist())]
        return sum(child.leaves if isinstance(child, TreeNode) else 1 for child in reached)

    def route(self, data: BinnedData, rows: Sides, gradient: Floats) -> Iterator[tuple[Sides, int]]:
        """The rows that reach each leaf, and its points."""
        branches, _ = data.partition(rows, self.router, gradient)
        for reached, child in zip(branches, self.children, strict=True):
            if isinstance(child, TreeNode):
                yield from child.route(data, reached, gradient)
            else:
                yield reached, child
