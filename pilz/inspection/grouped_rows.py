"""Recognise the result of a GROUP BY, and turn it back into the rows that it counts."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from pilz.inspection.evidence import is_rare
from pilz.learn.sampler import Rows
from pilz.model.columns import Column

_MOST_COPIES = 50_000
"""For each class. Beyond that, each copy stands for several rows."""


def look_grouped(columns: Sequence[Column], rows: Rows) -> bool:
    """Whether the weights are whole, and each kind of row stands once for each of its labels.

    Weights from sampling leave like rows apart, and must not be taken for independent rows.
    """
    weight = rows.row_weight
    if weight is None or not columns or (weight % 1).any() or weight.max() == 1:
        return False
    kind = pl.DataFrame({str(at): rows.values[c.name] for at, c in enumerate(columns)}).hash_rows()
    if pl.DataFrame({"kind": kind, "label": rows.label}).is_duplicated().any():
        return False
    rare = is_rare(rows)
    return bool(np.average(kind.is_duplicated().to_numpy()[rare], weights=weight[rare]) > 1 / 2)


def ungrouped(rows: Rows, seed: int) -> Rows:
    """Copy each row by its weight, and let each copy find a fold of its own."""
    counts = rows.weight / rows.sampling_weight
    share = np.minimum(_MOST_COPIES / np.bincount(rows.label, counts).clip(1), 1)
    copies = np.ceil(counts * share[rows.label] - 1e-9).astype(np.int64).clip(1)
    source = np.repeat(np.arange(len(rows), dtype=np.int32), copies)
    # Counting on, where a random draw would give each fold other rates than the table's.
    turn = np.arange(len(source)) + seed
    return Rows(
        rows.values_at(source),
        rows.label[source],
        (rows.weight / copies)[source],
        rows.role[source],
        turn,
        (counts / copies)[source],
    )
