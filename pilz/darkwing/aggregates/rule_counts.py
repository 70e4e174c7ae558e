"""Count the labelled rows in some regions, which may overlap."""

from collections.abc import Sequence

import numpy as np

from pilz.codegen import nodes
from pilz.darkwing.splits.table import LabelledTable, Query
from pilz.learn.sampler import Region
from pilz.model.base import Floats
from pilz.model.training.split import Role

_A_SCAN = 400


def count_regions(table: LabelledTable, regions: Sequence[Region], role: Role | None) -> Floats:
    """For each region: by class, its rows, their weight, and the weights' sum of squares.

    Without a `role`, all rows count.
    """
    counts = np.zeros((len(regions), 3, len(table.classes.labels)))
    for start in range(0, len(regions), _A_SCAN):
        query, some = Query(table), regions[start : start + _A_SCAN]
        wanted = [
            query.labelled(),
            *([query.assignment.has(role)] if role else []),
        ]
        query.pipeline.keep("counted", nodes.all_of(wanted))
        totals = [total for inside in query.inside(some) for total in query.totals(inside)]
        select = query.pipeline.grouped([nodes.name(query.label)], totals)
        for label, *found in table.engine.scan(select).iter_rows():
            counts[start : start + _A_SCAN, :, label] = np.reshape(found, (len(some), -1))
    return counts
