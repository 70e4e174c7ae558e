"""What training measures, from the rows that its predictors never saw."""

import math
from dataclasses import dataclass

import numpy as np
import polars as pl

from pilz.evaluation.metrics import slice_figures
from pilz.learn.fit import Fitted
from pilz.learn.sampler import Rows
from pilz.model.base import Mask
from pilz.model.training.score_histogram import ScoreHistogram, score_histograms
from pilz.model.training.split import SplitSpec
from pilz.model.training.timeline import SliceFigures

_CLEAR_GAP = 0.05
"""Of ROC AUC. Known entities that do so much better than new ones have been learned by heart."""
_STICKING = 0.7
_FEWEST_TREES = 4


@dataclass(frozen=True)
class TrainingFigures:
    """The score histograms that a model keeps and, with forward folds, their parts."""

    split: SplitSpec
    """As given, unless the figures turn out to hold only for new entities."""
    tested: Rows
    validation: tuple[ScoreHistogram, ...]
    held_out: tuple[ScoreHistogram, ...]
    periods: tuple[SliceFigures, ...] = ()
    entities: tuple[SliceFigures, ...] = ()


def training_figures(split: SplitSpec, rows: Rows, fitted: Fitted) -> TrainingFigures:
    """Measure on the holdout, or else on the folds' validation rows."""
    tested, log_odds = fitted.validation, fitted.validation_log_odds
    validation = score_histograms(log_odds, tested.label, tested.weight)
    if split.has_holdout:
        tested = rows.where(rows.held_out_by(split) == 0)
        log_odds = fitted.predictor.log_odds(tested.values)
        return TrainingFigures(
            split, tested, validation, score_histograms(log_odds, tested.label, tested.weight)
        )
    if not (forward := split.forward):
        return TrainingFigures(split, tested, validation, validation)
    if fitted.trees < _FEWEST_TREES:  # another tree's threshold would fall between other leaves
        later = fitted.predictor.for_later_rows(forward.time.name).log_odds(tested.values)
        validation = score_histograms(later, tested.label, tested.weight)
    rarest = int(np.argmin(np.bincount(rows.label, rows.weight)[-log_odds.shape[1] :]))

    def histograms(mask: Mask) -> tuple[ScoreHistogram, ...]:
        return score_histograms(log_odds[mask], tested.label[mask], tested.weight[mask])

    def figures(masks: dict[str, Mask]) -> tuple[SliceFigures, ...]:
        return tuple(slice_figures(n, histograms(m)[rarest]) for n, m in masks.items() if m.any())

    counted, entities = np.ones(len(tested), dtype=np.bool_), tuple[SliceFigures, ...]()
    if split.has_entities and not split.group:
        times = forward.of(rows.values)
        is_new = forward.is_new_entity(times, rows.split_hash)[forward.fold_of(times) > 0]
        entities = figures({"known": ~is_new, "new": is_new})
        if _differ_clearly(entities) and _labels_stick(rows):
            split = split.model_copy(
                update={"timeline": forward.model_copy(update={"new_only": True})}
            )
            counted = is_new
    masks = forward.periods(forward.of(tested.values), tested.weight)
    periods = figures({start: counted & mask for start, mask in masks.items()})
    return TrainingFigures(split, tested, validation, histograms(counted), periods, entities)


def _differ_clearly(entities: tuple[SliceFigures, ...]) -> bool:
    if len(entities) < 2:
        return False
    known, new = entities
    noise = 0.6 / math.sqrt(max(new.rows * min(new.base_rate, 1 - new.base_rate), 1))
    return (known.roc_auc or 0) - (new.roc_auc or 1) > _CLEAR_GAP + noise


def _labels_stick(rows: Rows) -> bool:
    """Whether an entity's label hardly ever changes, so that an earlier row gives it away.

    Otherwise known entities may well be easier, as they have a history, and will be so in use.
    """
    frame = pl.DataFrame({"entity": rows.split_hash, "label": rows.label})
    is_rare = pl.col("label") != int(np.bincount(rows.label, rows.weight).argmax())
    repeated = frame.filter(pl.len().over("entity") > 1)
    sticks = repeated.select(
        (pl.col("label").n_unique().over("entity") == 1).filter(is_rare).mean()
    )
    return bool((sticks.item() or 0) > _STICKING)
