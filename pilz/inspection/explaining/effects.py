"""Effect curves: for each group of a column's values, its rows, its rate and the model's view."""

import numpy as np
import polars as pl

from pilz.evaluation.explanation import EffectBin, EffectCurve
from pilz.inspection.explaining.column_groups import groups_of
from pilz.inspection.explaining.rates import predicted_name, rate_among
from pilz.learn.sampler import Rows
from pilz.model.base import Floats
from pilz.model.columns import Column
from pilz.model.feature_arrays import FeatureArrays
from pilz.model.predictor import Predictor
from pilz.model.target import TrainedTarget
from pilz.model.words import FEWEST_ROWS_SHOWN, Words

_RANGES, _BACKGROUND = 10, 600


def effect_curve(
    column: Column, predictor: Predictor, target: TrainedTarget, rows: Rows, words: Words
) -> EffectCurve | None:
    """The partial dependence of the class that the column moves most. None without any group."""
    series, arrays = rows.values[column.name], FeatureArrays(rows.values)
    groups = [(p, p.holds(arrays)) for p in groups_of(column, series, rows.weight, _RANGES)]
    groups = [(p, inside) for p, inside in groups if np.count_nonzero(inside) >= FEWEST_ROWS_SHOWN]
    if not groups:
        return None
    medians = [(part := series.filter(inside).sort())[len(part) // 2] for _, inside in groups]
    means = _dependence(
        predictor, target, rows, column.name, pl.Series(medians, dtype=series.dtype)
    )
    label = max(target.modelled, key=lambda each: np.ptp(means[:, each]))
    bins = [
        EffectBin(
            words.values(predicate),
            float(rows.weight[inside].sum()),
            rate_among(rows, inside, target, label),
            float(mean[label]),
        )
        for (predicate, inside), mean in zip(groups, means, strict=True)
    ]
    return EffectCurve(column.name, predicted_name(target, label), not column.categorical, bins)


def _dependence(
    predictor: Predictor, target: TrainedTarget, rows: Rows, name: str, tried: pl.Series
) -> Floats:
    """For each tried value, each class's mean probability over the same rows."""
    few = rows.thinned(_BACKGROUND)
    values = few.values_at(np.tile(np.arange(len(few), dtype=np.int32), len(tried)))
    values[name] = tried.gather(np.repeat(np.arange(len(tried)), len(few)))
    by_value = target.predicted(predictor.log_odds(values)).reshape(len(tried), len(few), -1)
    means: Floats = np.average(by_value, axis=1, weights=few.weight)
    return means
