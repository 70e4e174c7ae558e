"""Count the labelled rows in some regions, which may overlap."""

from collections.abc import Sequence

import numpy as np

from pilz.codegen import nodes
from pilz.darkwing.table import LabelledTable, Query
from pilz.learn.arrays import Ints
from pilz.learn.protocol import Region
from pilz.model.roles import Role

_A_SCAN = 500


def count_regions(table: LabelledTable, regions: Sequence[Region], role: Role | None) -> Ints:
    """A line for each region and a column for each class. Without a `role`, all rows count."""
    counts = np.zeros((len(regions), len(table.classes.labels)), dtype=np.int64)
    for start in range(0, len(regions), _A_SCAN):
        query = Query(table)
        wanted = [
            nodes.not_null(nodes.name(query.label)),
            *([query.dealing.has(role)] if role else []),
        ]
        query.steps.keep("counted", nodes.all_of(wanted))
        inside = query.inside(regions[start : start + _A_SCAN])
        select = query.steps.grouped([nodes.name(query.label)], [*map(nodes.count_where, inside)])
        for label, *found in table.engine.scan(select).iter_rows():
            counts[start : start + _A_SCAN, label] = found
    return counts
