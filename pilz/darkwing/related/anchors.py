"""The join values and cutoffs of the sampled rows, which alone need the many candidate features."""

from sqlglot import exp

from pilz.codegen.nodes import Sql, name
from pilz.codegen.related.events import CUTOFF, key_names, on_clock
from pilz.darkwing.related.tables import OpenTable
from pilz.darkwing.sampling.pool import sampled_values
from pilz.darkwing.splits.table import LabelledTable
from pilz.model.base import Floats
from pilz.model.columns import Column


def sampled_anchors(
    table: LabelledTable, rates: Floats, related: OpenTable, cutoff: Column | None
) -> exp.Select:
    """For the rows that a pool of the table takes at these rates."""
    columns = list(related.pairs.values())
    values: dict[str, Sql] = dict(zip(key_names(len(columns)), map(name, columns), strict=True))
    if cutoff:
        values[CUTOFF] = on_clock(name(cutoff.name), cutoff.kind, table.engine.dialect)
    return sampled_values(table, rates, values)
