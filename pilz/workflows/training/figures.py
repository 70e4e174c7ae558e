"""What training measures, from the rows that its predictors never saw."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from pilz.evaluation.amounts.metrics import Outcomes, amount_figures
from pilz.evaluation.classes.metrics import auc_error, metrics_of, slice_figures
from pilz.evaluation.intervals import design_effect
from pilz.inspection.evidence import is_rare
from pilz.inspection.screening import Screened
from pilz.inspection.single_feature import best_single_feature
from pilz.learn.fit import Fitted
from pilz.learn.folds import Fold
from pilz.learn.sampler import Rows
from pilz.model.base import Floats, Mask
from pilz.model.predictor import probabilities
from pilz.model.target import Amount
from pilz.model.training.amounts import AmountFigures
from pilz.model.training.baseline import Baseline
from pilz.model.training.score_histogram import ScoreHistogram, score_histograms
from pilz.model.training.split import SplitSpec
from pilz.model.training.timeline import SliceFigures

_CLEAR_GAP = 0.05
"""Of ROC AUC. Known entities that do so much better than new ones have been learned by heart."""
_STICKING = 0.5
_FEWEST_TREES = 4
_BASELINE_ROWS = 100_000
_BEYOND_NOISE = 1.5
"""Of the largest standard errors, which are 2.6 of those that pure chance gives."""
_TIE = 0.002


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
    amounts: AmountFigures | None = None


def training_figures(
    split: SplitSpec, rows: Rows, fitted: Fitted, amount: Amount | None
) -> TrainingFigures:
    """Measure on the holdout, or else on the folds' validation rows."""
    tested, log_odds = fitted.validation, fitted.validation_log_odds
    validation = () if amount else _histograms(split, tested, log_odds)
    if split.has_holdout:
        tested = rows.where(rows.held_out_by(split) == 0)
        log_odds = fitted.predictor.log_odds(tested.values)
    if amount:
        ahead = split.forward
        masks = ahead.periods(ahead.of(tested.values), tested.weight) if ahead else {}
        found = amount_figures(Outcomes.of(amount, tested, log_odds), masks)
        return TrainingFigures(split, tested, (), (), amounts=found)
    if split.has_holdout:
        return TrainingFigures(split, tested, validation, _histograms(split, tested, log_odds))
    if not (forward := split.forward):
        return TrainingFigures(split, tested, validation, validation)
    if fitted.trees < _FEWEST_TREES:  # another tree's threshold would fall between other leaves
        later = fitted.predictor.for_later_rows(forward.time.name).log_odds(tested.values)
        validation = _histograms(split, tested, later)
    rarest = int(np.argmin(np.bincount(rows.label, rows.weight)[-log_odds.shape[1] :]))

    def histograms(mask: Mask) -> tuple[ScoreHistogram, ...]:
        return score_histograms(log_odds[mask], tested.label[mask], tested.weight[mask])

    def figures(masks: dict[str, Mask]) -> tuple[SliceFigures, ...]:
        return tuple(slice_figures(n, histograms(m)[rarest]) for n, m in masks.items() if m.any())

    counted, entities = np.ones(len(tested), dtype=np.bool_), tuple[SliceFigures, ...]()
    if split.has_entities and not (split.group or forward.at_cutoffs):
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
    held_out = _histograms(split, tested.where(counted), log_odds[counted])
    return TrainingFigures(split, tested, validation, held_out, periods, entities)


def _histograms(split: SplitSpec, rows: Rows, log_odds: Floats) -> tuple[ScoreHistogram, ...]:
    """Count the rows by probability, allowing for those that come from one entity."""
    histograms = score_histograms(log_odds, rows.label, rows.weight)
    if len(histograms) > 1 or not (split.group or split.together):
        return histograms
    effect = design_effect(rows.split_hash, rows.label, probabilities(log_odds)[:, 1], rows.weight)
    return (histograms[0].clustered(effect),)


def baseline_of(screened: Screened, figures: TrainingFigures, rows: Rows) -> Baseline | None:
    """Set the model against its best single feature, and against chance."""
    split, measured = figures.split, [metrics_of(each) for each in figures.held_out]
    if any(each.roc_auc is None for each in measured):
        return None
    rows = rows.thinned(_BASELINE_ROWS)
    held_out_by, numbers = (
        rows.held_out_by(split),
        [0] if split.has_holdout else range(1, split.n_folds + 1),
    )
    folds = [(Fold(split, number).training(rows), held_out_by == number) for number in numbers]
    hidden = screened.hidden.get(numbers[0], frozenset())
    columns = [c for c in screened.usable if not c.kind.is_time and c.name not in hidden]
    classes = range(len(measured) == 1, max(len(measured), 2))
    if not folds[0][0].any() or not (best := best_single_feature(columns, rows, folds, classes)):
        return None
    feature, auc, precision = best
    ours = float(np.mean([each.roc_auc or 0 for each in measured]))
    our_precision = np.mean([each.average_precision or 0 for each in measured])
    noise = math.hypot(*(auc_error(0.5, each) for each in figures.held_out)) / len(measured)
    verdict: Any = "better"
    if ours - 0.5 < _BEYOND_NOISE * noise:
        verdict = "chance"
    elif ours < auc - _TIE or (ours < auc + _TIE and our_precision < precision * (1 + _TIE * 10)):
        verdict = "no better"
    return Baseline(
        feature=feature,
        roc_auc=round(auc, 4),
        average_precision=round(precision, 4),
        verdict=verdict,
    )


def _differ_clearly(entities: tuple[SliceFigures, ...]) -> bool:
    if len(entities) < 2:
        return False
    known, new = entities
    noise = 0.6 / math.sqrt(max(new.rows * min(new.base_rate, 1 - new.base_rate), 1))
    return (known.roc_auc or 0) - (new.roc_auc or 1) > _CLEAR_GAP + noise


def _labels_stick(rows: Rows) -> bool:
    """Whether an entity's label seldom changes, so that an earlier row gives it away.

    Otherwise known entities may well be easier, as they have a history, and will be so in use.
    """
    entity, rare = np.unique(rows.split_hash, return_inverse=True)[1], is_rare(rows)
    of_rare, of_all = (np.bincount(entity, rows.weight * mask) for mask in (rare, True))
    alone, rate = np.square(rows.weight[rare]).sum(), np.average(rare, weights=rows.weight)
    # The share of a rare row's fellows that are rare too.
    alike = (of_rare @ of_rare - alone) / max(of_rare @ of_all - alone, 1e-300)
    return bool(alike - rate > _STICKING * (1 - rate))
