"""A tree while it is learned: tables over codes, not yet conditions over values."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from pilz.cores import kernel
from pilz.learn.encoding.grouping import Grouping
from pilz.learn.kernels import Codes, Index
from pilz.learn.tree.binned_data import Router
from pilz.learn.tree.histogram import CODES, LEFT, NEUTRAL, RIGHT
from pilz.learn.tree.monotone import rising_groups
from pilz.learn.tree.splitting import SplitTable
from pilz.model.base import Ints

Places = NDArray[np.uint16]


@dataclass
class TreeNode:
    """A split, and what follows each of its branches."""

    table: SplitTable
    router: Router
    children: list["TreeNode | int"] = field(default_factory=lambda: [0, 0, 0])
    """Left, neutral and right: a subtree, or a leaf's points."""

    @classmethod
    def of(cls, table: SplitTable, groupings: Sequence[Grouping]) -> "TreeNode":
        """Return a node for this table, whose branches have no points yet."""
        offsets = np.empty((len(table.axes), CODES), dtype=np.int32)
        for line, axis, stride in zip(offsets, table.axes, table.branches.strides, strict=True):
            line[:] = axis.groups * np.int32(stride)
            line[groupings[axis.feature].unseen] = table.branches.size
        features = np.array([axis.feature for axis in table.axes])
        return cls(table, Router(features, offsets, np.append(table.branches, np.uint8(NEUTRAL))))

    def nodes(self) -> Iterator["TreeNode"]:
        """Yield this node, and then those below it."""
        yield self
        for child in self.children:
            if isinstance(child, TreeNode):
                yield from child.nodes()


class FlatTree(NamedTuple):
    """A finished tree as arrays. Branch b of the n-th of its `nodes` is place 3 n + b."""

    features: Ints
    offsets: Index
    branches: Codes
    """These three are the nodes' routers, padded to one size."""
    below: Ints
    """For each place, the node that follows; 0 at a leaf."""
    points: Ints

    @classmethod
    def of(cls, root: TreeNode) -> "FlatTree":
        """Flatten the tree from this node down."""
        nodes = list(root.nodes())
        number, cells = (
            {id(n): at for at, n in enumerate(nodes)},
            [n.router.branches for n in nodes],
        )
        features = np.zeros((len(nodes), 3), dtype=np.int64)
        offsets = np.zeros((len(nodes), 3, CODES), dtype=np.int32)
        # An unseen value can push the cell number past the table, once for each axis.
        branches = np.full((len(nodes), 3 * max(map(len, cells))), NEUTRAL, dtype=np.uint8)
        for at, router in enumerate(node.router for node in nodes):
            axes = len(router.features)
            features[at, :axes], offsets[at, :axes] = router.features, router.offsets
            branches[at, : len(router.branches)] = router.branches
        children = [child for node in nodes for child in node.children]
        below = np.array([0 if isinstance(c, int) else number[id(c)] for c in children])
        points = np.array([c if isinstance(c, int) else 0 for c in children])
        return cls(features, offsets, branches, below, points)

    def places(self, by_row: Codes, rows: Index) -> Places:
        """Return the leaf that each of these rows reaches."""
        return _places(by_row, rows, self.features, self.offsets, self.branches, self.below)


@kernel
def _places(
    by_row: Codes, rows: Index, features: Ints, offsets: Index, branches: Codes, below: Ints
) -> Places:
    """Route a level at a time, so that no row waits for its own last step."""
    places, nodes = np.zeros(len(rows), dtype=np.uint16), np.zeros(len(rows), dtype=np.uint16)
    is_root, is_open = True, True
    while is_open:
        is_open = False
        for position in range(len(rows)):
            row, node, cell = np.uint32(rows[position]), nodes[position], 0
            for axis in range(3):
                cell += offsets[node, axis, by_row[row, np.uint64(features[node, axis])]]
            place = np.uint16(3 * node + branches[node, np.uint64(cell)])
            places[position] = place if is_root | (node > 0) else places[position]
            nodes[position] = below[places[position]]
            is_open |= nodes[position] > 0
        is_root = False
    return places


def leaf_order(root: TreeNode, groupings: Sequence[Grouping]) -> Ints:
    """Pair runs of a flat tree's places. No leaf of the first may exceed one of the second."""
    nodes, found = list(root.nodes()), set[tuple[int, ...]]()
    number = {id(node): at for at, node in enumerate(nodes)}

    def run(node: TreeNode, branch: int) -> tuple[int, int]:
        if isinstance(child := node.children[branch], int):
            return 3 * number[id(node)] + branch, 3 * number[id(node)] + branch + 1
        return 3 * number[id(child)], 3 * (number[id(child)] + len(list(child.nodes())))

    for node in nodes:
        axes = [(axis.feature, axis.groups) for axis in node.table.axes]
        for axis, groups in rising_groups(axes, groupings):
            lines = node.table.branches.take(groups, axis=axis).swapaxes(0, axis)
            # Each against neutral, where an unseen value sends a row whose rule tests it.
            for side, (low, high) in ((LEFT, (LEFT, NEUTRAL)), (RIGHT, (NEUTRAL, RIGHT))):
                if ((lines[:-1] == side) != (lines[1:] == side)).any():
                    found.add((*run(node, low), *run(node, high)))
    return np.array(sorted(found), dtype=np.int64).reshape(-1, 4)
