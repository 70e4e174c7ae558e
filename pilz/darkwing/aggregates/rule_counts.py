"""Count the labelled rows in some regions, which may overlap."""

from collections.abc import Sequence

import numpy as np

from pilz.codegen import nodes
from pilz.darkwing.splits.table import LabelledTable, Query
from pilz.learn.sampler import Region
from pilz.model.base import Ints
from pilz.model.training.split import Role

_A_SCAN = 500


def count_regions(table: LabelledTable, regions: Sequence[Region], role: Role | None) -> Ints:
    """A line for each region and a column for each class. Without a `role`, all rows count."""
    counts = np.zeros((len(regions), len(table.classes.labels)), dtype=np.int64)
    for start in range(0, len(regions), _A_SCAN):
        query = Query(table)
        wanted = [
            nodes.not_null(nodes.name(query.label)),
            *([query.assignment.has(role)] if role else []),
        ]
        query.pipeline.keep("counted", nodes.all_of(wanted))
        inside = query.inside(regions[start : start + _A_SCAN])
        select = query.pipeline.grouped(
            [nodes.name(query.label)], [*map(nodes.count_where, inside)]
        )
        for label, *found in table.engine.scan(select).iter_rows():
            counts[start : start + _A_SCAN, label] = found
    return counts
