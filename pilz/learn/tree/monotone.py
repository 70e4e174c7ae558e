"""Keep a tree monotone in the features that have a direction.

A sum of monotone terms is monotone, so it is enough that each tree and each effect is. A split's
branches must never fall from right towards left along such a feature, and all leaves under an
earlier branch must lie at or below all those under a later one. Missing is outside the order.
"""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from pilz.cores import kernel
from pilz.learn.encoding.grouping import Grouping
from pilz.learn.kernels import Codes
from pilz.learn.tree.histogram import LEFT, NEUTRAL, RIGHT
from pilz.model.base import Floats, Ints, Mask

if TYPE_CHECKING:
    from pilz.learn.tree.node import TreeNode
    from pilz.learn.tree.splitting import SplitTable


def _rising(table: "SplitTable", groupings: Sequence[Grouping]) -> list[tuple[int, Ints]]:
    """Each axis that has a direction, with its groups from the lowest risk to the highest."""
    pairs = ((axis, groupings[axis.feature]) for axis in table.axes)
    return [
        (at, np.unique(axis.groups[1 : grouping.unseen]).astype(np.int64)[:: grouping.direction])
        for at, (axis, grouping) in enumerate(pairs)
        if grouping.direction
    ]


def in_order(branches: Codes, rising: Sequence[tuple[int, Ints]]) -> Codes:
    """Cells above a right one go right, and below a left one left. Where both hold, to neutral."""
    right, left = branches == RIGHT, branches == LEFT
    for axis, groups in rising:
        for cells, order in ((right, groups), (left, groups[::-1])):
            lines = np.moveaxis(cells, axis, 0)
            lines[order] = np.logical_or.accumulate(lines[order])
    return np.asarray(NEUTRAL + right.astype(np.int8) - left, dtype=np.uint8)


def ordered_branches(table: "SplitTable", groupings: Sequence[Grouping]) -> Codes:
    """The table's branches, changed where they go against a direction."""
    rising = _rising(table, groupings)
    return in_order(table.branches, rising) if rising else table.branches


def leaf_order(root: "TreeNode", groupings: Sequence[Grouping]) -> Ints:
    """Pairs of runs of a flat tree's places. No leaf of the first may exceed one of the second."""
    nodes, found = list(root.nodes()), set[tuple[int, ...]]()
    number = {id(node): at for at, node in enumerate(nodes)}

    def run(node: "TreeNode", branch: int) -> tuple[int, int]:
        if isinstance(child := node.children[branch], int):
            return 3 * number[id(node)] + branch, 3 * number[id(node)] + branch + 1
        return 3 * number[id(child)], 3 * (number[id(child)] + len(list(child.nodes())))

    for node in nodes:
        for axis, groups in _rising(node.table, groupings):
            lines = node.table.branches.take(groups, axis=axis).swapaxes(0, axis)
            # Each against neutral, where an unseen value sends a row whose rule tests it.
            for side, (low, high) in ((LEFT, (LEFT, NEUTRAL)), (RIGHT, (NEUTRAL, RIGHT))):
                if ((lines[:-1] == side) != (lines[1:] == side)).any():
                    found.add((*run(node, low), *run(node, high)))
    return np.array(sorted(found), dtype=np.int64).reshape(-1, 4)


@kernel
def pool_violators(values: Floats, mass: Floats, is_leaf: Mask, order: Ints) -> None:
    """Give leaves that are out of `order` their common mean, until none is. Equal ones stay so."""
    is_sorted = False
    while not is_sorted:
        is_sorted = True
        for pair in range(len(order)):
            high, low = -np.inf, np.inf
            for place in range(order[pair, 0], order[pair, 1]):
                high = max(high, values[place]) if is_leaf[place] else high
            for place in range(order[pair, 2], order[pair, 3]):
                low = min(low, values[place]) if is_leaf[place] else low
            if high > low:
                is_sorted, total, weight = False, 0.0, 0.0
                for place in range(len(values)):
                    if is_leaf[place] and (values[place] == high or values[place] == low):
                        total, weight = total + values[place] * mass[place], weight + mass[place]
                for place in range(len(values)):
                    if is_leaf[place] and (values[place] == high or values[place] == low):
                        values[place] = total / weight
