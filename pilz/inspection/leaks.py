"""Find columns that give the label away, as one that is filled in after the event does."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from pilz.learn.sampler import Rows
from pilz.model.base import Floats, Mask
from pilz.model.columns import Column

_ROWS = 10_000
_FEWEST_ROWS = 10


def likely_leaks(columns: Sequence[Column], rows: Rows) -> list[str]:
    """The names of the columns that give the label away, each on its own."""
    few = rows.thinned(_ROWS)
    return [
        column.name
        for column in columns
        if _separates(few.values[column.name], few) or _marks_a_class(few.values[column.name], few)
    ]


def _separates(series: pl.Series, rows: Rows) -> bool:
    """Whether each row's neighbour in the column's order nearly always shares its label."""
    # Within one value the split hash decides, so that the order says nothing of the label.
    # Rows of one entity share that hash, and count once.
    frame = pl.DataFrame({"value": series, "hash": rows.split_hash, "label": rows.label})
    ordered = frame.sort("value", "hash", "label").unique("hash", keep="first", maintain_order=True)
    label = ordered["label"].to_numpy()
    share = np.bincount(label) / len(label)
    by_chance = len(label) * (1 - float(np.square(share).sum()))
    changes = int((label[1:] != label[:-1]).sum()) - (np.count_nonzero(share) - 1)
    return bool(by_chance >= _FEWEST_ROWS and changes <= 0.02 * by_chance)


def _marks_a_class(series: pl.Series, rows: Rows) -> bool:
    """Whether much of one class, and no other row, has a value or departs from the usual one."""
    classes = np.unique(rows.label).tolist()
    for label in classes:
        inside = rows.label == label
        filled = series.is_not_null().to_numpy()
        if any(_only(marked, inside, rows.weight, 0.5) for marked in (filled, ~filled)):
            return True
        if len(classes) == 2:  # among more, a measurement may well single out one class
            # If most of a side share one value, the median is that value.
            ours, theirs = (s.sort()[len(s) // 2] for s in map(series.filter, (inside, ~inside)))
            marks = (series.eq_missing(ours), series.ne_missing(theirs))
            if any(_only(marked.to_numpy(), inside, rows.weight, 0.8) for marked in marks):
                return True
    return False


def _only(marked: Mask, inside: Mask, weight: Floats, least: float) -> bool:
    """Whether the mark is on this share of the class, and on next to no other row."""
    found, total = weight[marked & inside].sum(), weight[inside].sum()
    others, wrong = weight[~inside].sum(), weight[marked & ~inside].sum()
    enough = min(np.count_nonzero(marked & inside), np.count_nonzero(~inside)) >= 2 * _FEWEST_ROWS
    # A mark on the common class says little, unless the rows without it are the rare one.
    singles_out = total <= others or total - found <= 0.1 * others
    return bool(
        enough and singles_out and found >= least * total and wrong <= 0.01 * min(found, others)
    )
