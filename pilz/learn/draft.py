"""A tree while it is learned: tables over codes, not yet conditions over values."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from pilz.learn.arrays import Sides
from pilz.learn.grouping import Grouping
from pilz.learn.search import Table
from pilz.learn.sheet import Router, Sheet
from pilz.learn.tables import CODES, NEUTRAL


@dataclass
class Draft:
    table: Table
    router: Router
    children: list["Draft | int"] = field(default_factory=lambda: [0, 0, 0])
    """Left, neutral and right: a subtree, or a leaf's points."""

    @classmethod
    def of(cls, table: Table, groupings: Sequence[Grouping]) -> "Draft":
        offsets = np.empty((len(table.axes), CODES), dtype=np.int32)
        for line, axis, stride in zip(offsets, table.axes, table.branches.strides, strict=True):
            line[:] = axis.groups * np.int32(stride)
            line[groupings[axis.feature].unseen] = table.branches.size
        features = np.array([axis.feature for axis in table.axes])
        return cls(table, Router(features, offsets, np.append(table.branches, np.uint8(NEUTRAL))))

    @property
    def splits(self) -> int:
        return 1 + sum(child.splits for child in self.children if isinstance(child, Draft))

    @property
    def leaves(self) -> int:
        reached = [self.children[branch] for branch in set(self.router.branches.tolist())]
        return sum(child.leaves if isinstance(child, Draft) else 1 for child in reached)

    def add_to(self, sheet: Sheet, node: Sides, sign: int = 1) -> None:
        for rows, child in zip(sheet.partition(node, self.router)[0], self.children, strict=True):
            if isinstance(child, Draft):
                child.add_to(sheet, rows, sign)
            else:
                sheet.add(rows, sign * child)
