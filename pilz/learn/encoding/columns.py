"""The features that boosters start with: one grouping for each column."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from pilz.cores import in_parallel
from pilz.learn.derived.calendar import DateFeatures
from pilz.learn.encoding.cuts import cuts_of, grouped_weights
from pilz.learn.encoding.grouping import MOST_LEVELS, Bins, Grouping, Levels, equal_weights
from pilz.learn.encoding.target_encoding import target_encoding
from pilz.learn.sampler import Rows, spread
from pilz.model.base import Floats, Ints, Mask, Values, free_name
from pilz.model.columns import Column, Kind
from pilz.model.derived import Derived

_ROWS_FOR_CUTS = 20_000
_LAST_BIN = 0.1
"""The share of the rows beyond a date's last cut, so that no single day speaks for the future."""


def column_groupings(
    columns: Sequence[Column],
    dates: DateFeatures,
    rows: Rows,
    trainings: Sequence[Mask],
    target: int,
    labels: tuple[Floats, Floats],
) -> list[list[Grouping]]:
    """For each fold's training rows, a grouping of each feature that offers a split."""
    is_target = rows.label == target
    columns = [column for column in columns if column.name not in dates.unordered]
    numbers = [column.name for column in columns if not column.categorical]
    few, weights = _rows_for_cuts(rows, trainings, target, numbers)
    totals = dict(zip(numbers, grouped_weights([few[n] for n in numbers], weights), strict=True))
    in_parallel(rows.ranked, (column.name for column in columns if column.categorical))

    def of_fold(fold: int) -> list[Grouping]:
        training, groupings = trainings[fold], list[Grouping | None]()
        if is_target[training].all() or not is_target[training].any():
            return []
        taken = {each.name.lower() for each in (*columns, *dates.sure, *dates.on_trial)}
        for column in columns:
            name = column.name
            if not column.categorical:
                cuts = cuts_of(*totals[name][fold], column.kind)
                if name in dates.open_ended:
                    last = few[name].filter(weights[fold] > 0).quantile(1 - _LAST_BIN, "higher")
                    cuts = tuple(cut for cut in cuts if cut <= (last or 0))
                has_missing = _has_missing(rows.values[name], training)
                groupings.append(
                    Bins(name=name, cuts=cuts, has_missing=has_missing, direction=column.direction)
                )
                continue
            present = np.flatnonzero(np.bincount(rows.ranked(name).codes, training))
            if len(column.levels) <= MOST_LEVELS and len(present) <= 2 * MOST_LEVELS:
                groupings.append(_levels(column, rows.ranked(name).distinct, present))
            else:
                risk = free_name(f"{name}_risk", taken)
                groupings.append(target_encoding(risk, [column], rows, training, labels))
        groupings += derived_bins(dates.sure, rows, training, target)
        return [g for g in groupings if g is not None and g.unseen + g.has_missing > 2]

    return in_parallel(of_fold, range(len(trainings)))


def derived_bins(
    features: Sequence[Derived], rows: Rows, training: Mask, target: int
) -> list[Grouping]:
    """Bins of computed features, placed on the training rows."""
    if not features:
        return []
    sources = [name for feature in features for name in feature.sources]
    few, weights = _rows_for_cuts(rows, [training], target, sources)
    totals = grouped_weights([feature.compute(few) for feature in features], weights)
    bins = (
        Bins(
            name=feature.name,
            cuts=cuts_of(*total, Kind.NUMBER),
            has_missing=_has_missing(feature.compute(rows.values), training),
            formula=feature,
        )
        for feature, [total] in zip(features, totals, strict=True)
    )
    return [each for each in bins if each.cuts]


def _rows_for_cuts(
    rows: Rows, trainings: Sequence[Mask], target: int, names: Sequence[str]
) -> tuple[Values, list[Floats]]:
    """Enough rows to place cuts by, and for each fold weights that make its two sides equal."""
    at = np.flatnonzero(np.any(trainings, axis=0))
    at = at[spread((rows.label[at] == target).astype(np.int64), _ROWS_FOR_CUTS)]
    weight, is_target = rows.weight[at], rows.label[at] == target
    weights = [equal_weights(weight * training[at], is_target) for training in trainings]
    return {name: rows.values[name].gather(at) for name in names}, weights


def _has_missing(series: pl.Series, training: Mask) -> bool:
    return series.has_nulls() and bool(series.is_null().to_numpy()[training].any())


def _levels(column: Column, distinct: pl.Series, present: Ints) -> Levels:
    seen = set(distinct.gather(present[present > 0] - 1).to_list())
    levels = tuple(level for level in column.levels if level in seen)
    return Levels(name=column.name, levels=levels, has_missing=bool(present[0] == 0))
