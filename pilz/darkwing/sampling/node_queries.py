"""Sample a node in the engine: one query for its target rows, and one for the others."""

from dataclasses import replace

import numpy as np
from sqlglot import exp

from pilz.codegen import nodes
from pilz.codegen.nodes import name, named, whole
from pilz.darkwing.splits.table import LabelledTable, Query
from pilz.learn.sampler import Region, Rows
from pilz.model.training.split import Role


def fetch_node(
    table: LabelledTable, target: int, node: Region, limit: int, salt: int | None
) -> Rows:
    """Without a `salt` the order is RANDOM(), which no seed can repeat on two threads."""
    first, second = (
        _side(table, target, compare, node, limit, salt) for compare in (exp.EQ, exp.NEQ)
    )
    return first.then(second)


def _side(
    table: LabelledTable,
    target: int,
    compare: type[exp.Binary],
    node: Region,
    limit: int,
    salt: int | None,
) -> Rows:
    query, engine = Query(table), table.engine
    conditions = [
        compare(this=name(query.label), expression=whole(target)),
        query.assignment.has(Role.FIT),
        *query.inside([node]),
    ]
    side = nodes.all_of(conditions)
    # Counted in a second pass, as a window would hold the whole node in memory.
    count = exp.Subquery(this=query.pipeline.select([nodes.count_rows()], side.copy()))
    query.pipeline.read_afresh()
    select = query.pipeline.select(
        [*query.row_columns(), named(count, query.pipeline.alias("rows"))], side
    )
    order = exp.Rand() if salt is None else engine.mix(name(query.draw), salt)
    frame = engine.scan(
        query.pipeline.finish(select.order_by(order, copy=False).limit(limit, copy=False))
    )
    stands_for = frame.to_series(-1).to_numpy() / max(len(frame), 1)
    rows = table.rows_of(frame)
    return replace(rows, weight=rows.weight * stands_for.astype(np.float64))
