"""Cover a branch's cells with few boxes, each as wide as it can be. A box becomes a rule."""

import numpy as np

from pilz.cores import kernel
from pilz.learn.kernels import Codes, as_int
from pilz.model.base import Ints

UNORDERED = -2
"""In place of an ordered axis's group for missing, which is -1 if it has none."""


@kernel
def _count(cells: Codes, box: Ints, value: int, add: int) -> int:
    """How many of the box's cells do not hold `value`. Then adds `add` to each."""
    others = 0
    for a in range(cells.shape[0]):
        for b in range(cells.shape[1] * (box[0] >> a & 1)):
            for c in range(cells.shape[2] * (box[1] >> b & 1)):
                if box[2] >> c & 1:
                    others += cells[a, b, c] != value
                    cells[a, b, c] += add
    return others


@kernel
def _one_run(fitting: int, start: int, missing: int) -> int:
    """Of an ordered feature, only neighbouring groups and missing make one test."""
    if missing == UNORDERED:
        return fitting
    apart = fitting & (1 << missing) if missing >= 0 else 0
    ranged = fitting ^ apart
    run = ranged & (1 << start) or ranged & -ranged
    for _ in range(8):
        run |= (run << 1 | run >> 1) & ranged
    return run | apart


@kernel
def cover(branches: Codes, branch: int, missing: Ints) -> Ints:
    """For a table of three axes. A box has a bit for each group of each axis that it allows."""
    boxes, covers = np.zeros((branches.size + 1, 3), np.int64), np.zeros_like(branches)
    found, (_, second, third) = 0, branches.shape
    for number in range(branches.size):
        cell = number // (second * third), number // third % second, number % third
        if branches[cell] != branch or covers[cell]:
            continue
        box, found = boxes[found], found + 1
        box[0], box[1], box[2] = 1 << cell[0], 1 << cell[1], 1 << cell[2]
        for step in range(6):  # whole axes first, since that drops a test from the rule
            axis, fitting = step % 3, 0
            before = box[axis]
            for group in range(branches.shape[axis]):
                box[axis] = 1 << group
                fitting |= (_count(branches, box, branch, as_int(0)) == 0) << group
            is_whole = fitting == (1 << branches.shape[axis]) - 1
            box[axis] = (
                _one_run(fitting, cell[axis], missing[axis]) if is_whole or step > 2 else before
            )
        _count(covers, box, as_int(0), as_int(1))
    kept = 0
    for at in range(found):
        cells = _count(covers, boxes[at], as_int(-1), as_int(0))
        if _count(covers, boxes[at], as_int(1), as_int(0)) == cells:  # others cover them all
            _count(covers, boxes[at], as_int(0), as_int(-1))
        else:
            boxes[kept, 0], boxes[kept, 1], boxes[kept, 2] = (
                boxes[at, 0],
                boxes[at, 1],
                boxes[at, 2],
            )
            kept += 1
    return boxes[:kept]
