"""The join values and cutoffs of the sampled rows, which alone need the many candidate features."""

import numpy as np
from sqlglot import exp

from pilz.codegen import nodes
from pilz.codegen.nodes import Sql, name
from pilz.codegen.related.events import CUTOFF, grouped, key_names, on_clock
from pilz.codegen.values import literal, read
from pilz.darkwing.related.tables import OpenTable
from pilz.darkwing.sampling.pool import sampled_values
from pilz.darkwing.splits.table import LabelledTable
from pilz.model.base import Floats
from pilz.model.columns import Column
from pilz.model.training.split import Role

LABEL, ROWS = "pilz_label", "pilz_anchor_rows"


def sampled_anchors(
    table: LabelledTable, rates: Floats, related: OpenTable, cutoff: Column | None
) -> exp.Select:
    """For the rows that a pool of the table takes at these rates."""
    return sampled_values(table, rates, _anchor(table, related, cutoff))


def training_anchors(
    table: LabelledTable, rates: Floats, related: OpenTable, cutoff: Column | None, until: float
) -> exp.Select:
    """The same with their labels, for the rows that are fitted and whose time is up to `until`."""
    dialect, timeline = table.engine.dialect, table.split.timeline
    label = table.classes.index(dialect)
    if timeline and not timeline.time.spelling:
        time = timeline.time
        is_known = nodes.at_least(literal(until, time.kind, dialect), read(time, dialect))
        label = nodes.case([(is_known, label)])
    fitted = rates * (np.arange(len(Role)) == Role.FIT)
    rows = sampled_values(table, fitted, _anchor(table, related, cutoff) | {LABEL: label})
    return nodes.select_from(rows.subquery("pilz_fitted")).where(nodes.not_null(name(LABEL)))


def latest_anchors(anchors: exp.Select, keys: int, *by: str) -> exp.Select:
    """Keep each entity's last anchor, with the number of rows that it stands for."""
    totals = {
        CUTOFF: exp.Max(this=nodes.of_table("pilz_sampled", CUTOFF)),
        ROWS: nodes.count_rows(),
    }
    return grouped(anchors.subquery("pilz_sampled"), [*key_names(keys), *by], totals)


def _anchor(table: LabelledTable, related: OpenTable, cutoff: Column | None) -> dict[str, Sql]:
    columns = list(related.pairs.values())
    values: dict[str, Sql] = dict(zip(key_names(len(columns)), map(name, columns), strict=True))
    if cutoff:
        values[CUTOFF] = on_clock(name(cutoff.name), cutoff.kind, table.engine.dialect)
    return values
