"""Keep a tree monotone in the features that have a direction.

A sum of monotone terms is monotone, so it is enough that each tree and each effect is. A split's
branches must never fall from right towards left along such a feature, and all leaves under an
earlier branch must lie at or below all those under a later one. Missing is outside the order.
"""

from collections.abc import Sequence

import numpy as np

from pilz.cores import kernel
from pilz.learn.encoding.grouping import Grouping
from pilz.learn.kernels import Codes
from pilz.learn.tree.histogram import LEFT, NEUTRAL, RIGHT
from pilz.model.base import Floats, Ints, Mask

LEFT_TO_RIGHT = np.array([[0, 1, 1, 2], [1, 2, 2, 3]])
"""The order of a stump's three branches, as `pool_violators` takes it."""


def rising_groups(
    axes: Sequence[tuple[int, Codes]], groupings: Sequence[Grouping]
) -> list[tuple[int, Ints]]:
    """Return each axis that has a direction, with its groups from the lowest risk up."""
    pairs = ((groups, groupings[feature]) for feature, groups in axes)
    return [
        (at, np.unique(groups[1 : grouping.unseen]).astype(np.int64)[:: grouping.direction])
        for at, (groups, grouping) in enumerate(pairs)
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


@kernel
def pool_violators(values: Floats, hessian: Floats, is_leaf: Mask, order: Ints) -> None:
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
                        total, weight = (
                            total + values[place] * hessian[place],
                            weight + hessian[place],
                        )
                for place in range(len(values)):
                    if is_leaf[place] and (values[place] == high or values[place] == low):
                        values[place] = total / weight
