"""Find columns that give the label away, as one that is filled in after the event does."""

from collections.abc import Sequence

import numpy as np

from pilz.cores import in_parallel
from pilz.learn.sampler import Rows
from pilz.model.base import Floats, Ints, Mask
from pilz.model.columns import Column

_ROWS = 10_000
_FEWEST_ROWS = 10


def likely_leaks(columns: Sequence[Column], rows: Rows) -> list[str]:
    """The names of the columns that give the label away, each on its own."""
    few = rows.thinned(_ROWS)
    # Within one value the split hash decides, so that the order says nothing of the label.
    # Rows of one entity share that hash, and count once.
    order = np.lexsort((few.label, few.split_hash))
    entity = np.unique(few.split_hash[order], return_inverse=True)[1]
    label, weight = few.label[order], few.weight[order]

    def is_leak(column: Column) -> bool:
        codes = few.ranked(column.name).codes[order]
        return _separates(codes, entity, label) or _marks_a_class(codes, label, weight)

    return [
        c.name for c, found in zip(columns, in_parallel(is_leak, columns), strict=True) if found
    ]


def _separates(codes: Ints, entity: Ints, label: Ints) -> bool:
    """Whether each row's neighbour in the column's order nearly always shares its label."""
    order = np.argsort(codes.astype(np.uint16), kind="stable")
    if entity[-1] + 1 < len(entity):
        order = order[np.sort(np.unique(entity[order], return_index=True)[1])]
    label = label[order]
    share = np.bincount(label) / len(label)
    by_chance = len(label) * (1 - float(np.square(share).sum()))
    changes = int((label[1:] != label[:-1]).sum()) - (np.count_nonzero(share) - 1)
    return bool(by_chance >= _FEWEST_ROWS and changes <= 0.02 * by_chance)


def _marks_a_class(codes: Ints, label: Ints, weight: Floats) -> bool:
    """Whether much of one class, and no other row, has a value or departs from the usual one."""
    classes, filled = np.flatnonzero(np.bincount(label)).tolist(), codes > 0
    for inside in (label == each for each in classes):
        if not filled.all() and any(_only(m, inside, weight, 0.5) for m in (filled, ~filled)):
            return True
        if len(classes) == 2:  # among more, a measurement may well single out one class
            ours, theirs = (np.bincount(codes, side).argmax() for side in (inside, ~inside))
            if any(_only(m, inside, weight, 0.8) for m in (codes == ours, codes != theirs)):
                return True
    return False


def _only(marked: Mask, inside: Mask, weight: Floats, least: float) -> bool:
    """Whether the mark is on this share of the class, and on next to no other row."""
    others, total, wrong, found = np.bincount(2 * marked + inside, weight, 4).tolist()
    total, others = total + found, others + wrong
    enough = min(np.count_nonzero(marked & inside), np.count_nonzero(~inside)) >= 2 * _FEWEST_ROWS
    # A mark on the common class says little, unless the rows without it are the rare one.
    singles_out = total <= others or total - found <= 0.1 * others
    return bool(
        enough and singles_out and found >= least * total and wrong <= 0.01 * min(found, others)
    )
