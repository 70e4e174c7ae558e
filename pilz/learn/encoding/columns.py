"""The features that a booster starts with: one grouping for each column."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from pilz.learn.derived.calendar import DateFeatures
from pilz.learn.encoding.cuts import quantile_cuts
from pilz.learn.encoding.grouping import MOST_LEVELS, Bins, Grouping, Levels, equal_weights
from pilz.learn.encoding.target_encoding import target_encoding
from pilz.learn.sampler import Rows, spread
from pilz.model.base import Floats, Values, free_name
from pilz.model.columns import Column
from pilz.model.derived import Derived

_ROWS_FOR_CUTS = 16_000
_LAST_BIN = 0.1
"""The share of the rows beyond a date's last cut, so that no single day speaks for the future."""


def column_groupings(
    columns: Sequence[Column], dates: DateFeatures, rows: Rows, target: int
) -> list[Grouping]:
    """Group each feature on these training rows. One that offers no split is left out."""
    is_target = rows.label == target
    if is_target.all() or not is_target.any():
        return []
    few, weight = rows_for_cuts(rows, target)
    taken = {each.name.lower() for each in (*columns, *dates.sure, *dates.on_trial)}
    groupings: list[Grouping | None] = []
    for column in (column for column in columns if column.name not in dates.unordered):
        series = rows.values[column.name]
        if not column.categorical:
            cuts = quantile_cuts(few[column.name], weight, column.kind)
            if column.name in dates.open_ended:
                last = few[column.name].quantile(1 - _LAST_BIN, "higher") or 0
                cuts = tuple(cut for cut in cuts if cut <= last)
            groupings.append(Bins(name=column.name, cuts=cuts, has_missing=series.has_nulls()))
        elif len(column.levels) <= MOST_LEVELS and series.n_unique() <= 2 * MOST_LEVELS:
            groupings.append(_levels(column, series))
        else:
            name = free_name(f"{column.name}_risk", taken)
            groupings.append(target_encoding(name, [column], rows, is_target))
    groupings += derived_bins(dates.sure, rows, target)
    return [g for g in groupings if g is not None and g.unseen + g.has_missing > 2]


def derived_bins(features: Sequence[Derived], rows: Rows, target: int) -> list[Grouping]:
    """Bins of computed features, placed on these training rows."""
    if not features:
        return []
    few, weight = rows_for_cuts(rows, target)
    bins = (
        Bins(
            name=feature.name,
            cuts=quantile_cuts(feature.compute(few), weight),
            has_missing=feature.compute(rows.values).has_nulls(),
            formula=feature,
        )
        for feature in features
    )
    return [each for each in bins if each.cuts]


def rows_for_cuts(rows: Rows, target: int) -> tuple[Values, Floats]:
    """Enough rows to place cuts by, with each side at equal weight."""
    few = rows.where(spread((rows.label == target).astype(np.int64), _ROWS_FOR_CUTS))
    return few.values, equal_weights(few.weight, few.label == target)


def _levels(column: Column, series: pl.Series) -> Levels:
    present = set(series.unique().to_list())
    levels = tuple(level for level in column.levels if level in present)
    return Levels(name=column.name, levels=levels, has_missing=None in present)
