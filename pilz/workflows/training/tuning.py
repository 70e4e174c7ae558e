"""Move a trained model to other rows, or another base rate, without growing a tree."""

import math

import numpy as np
import polars as pl

from pilz.inspection.profile import likeliest_base_rate
from pilz.inspection.provenance import fingerprints, overlap_with, sketch_of
from pilz.learn.calibration import calibrate, cross_calibrate
from pilz.learn.sampler import Rows
from pilz.model.base import Floats, Mask
from pilz.model.model import StoredModel, Tuning
from pilz.model.predictor import MOST_LOG_ODDS, Calibration
from pilz.model.training.profile import Profile
from pilz.model.training.score_histogram import ScoreHistogram, score_histograms

_FOLDS = 4


def recalibrated(model: StoredModel, rows: Rows, log_odds: Floats) -> StoredModel:
    """`log_odds` are what predictors that never saw these rows gave them."""
    best = calibrate(log_odds, rows.label, rows.weight)
    others, calibrated = cross_calibrate(log_odds, rows, _folds(model, rows))
    histograms = score_histograms(calibrated, rows.label, rows.weight)
    sizes = np.maximum(np.bincount(rows.label, rows.weight, len(model.target.classes)), 0.5)
    tuning = Tuning(
        parent=model.id,
        undo=_undoing(model, best),
        on_rows=True,
        sketch=sketch_of(model.predictor, model.inputs, (), rows, np.zeros_like(rows.label)),
        folds=tuple(_between(best, other) for other in others),
    )
    profile = model.training.profile
    if (rate := likeliest_base_rate(profile, model.predictor, rows)) is not None:
        profile = profile.at_base_rate(rate)
    return _moved(
        model, best, tuple((sizes / sizes.sum()).tolist()), histograms, histograms, tuning, profile
    )


def was_tuned_on(model: StoredModel, rows: Rows) -> bool:
    """Whether these rows include some that chose the model's calibration."""
    sketch = model.tuning and model.tuning.sketch
    anyone = np.zeros_like(rows.label)
    return bool(sketch and overlap_with(sketch, model.predictor, model.inputs, rows, anyone).exists)


def cross_calibrated(model: StoredModel, rows: Rows, log_odds: Floats) -> Floats:
    """A tuned model's log-odds, each under the calibration that never saw its row."""
    log_odds = log_odds.copy()
    for mask, step in zip(
        _folds(model, rows), model.tuning.folds if model.tuning else (), strict=True
    ):
        log_odds[mask] = step.apply(log_odds[mask])
    return log_odds


def _folds(model: StoredModel, rows: Rows) -> list[Mask]:
    """By a row's features, so that they can be found again. Rows that look alike take turns."""
    frame = pl.DataFrame({"print": fingerprints(model.inputs, rows), "label": rows.label})
    fold = frame.select(pl.col("print") + pl.int_range(pl.len()).over("print", "label"))
    return [fold.to_series().to_numpy() % _FOLDS == number for number in range(_FOLDS)]


def shifted(model: StoredModel, base_rate: float) -> StoredModel:
    """For a binary model, where only the share of target rows has changed."""
    old, training = model.target.base_rates[1], model.training
    factors = (1 - base_rate) / (1 - old), base_rate / old
    shift = Calibration(slope=1.0, shifts=(math.log(factors[1] / factors[0]),))
    validation, held_out = (
        (_reweighted(histograms[0], *factors),)
        for histograms in (training.validation, training.held_out)
    )
    rows = model.tuning.model_dump(include={"on_rows", "sketch", "folds"}) if model.tuning else {}
    tuning = Tuning(parent=model.id, undo=_undoing(model, shift), stated_rate=True, **rows)
    profile = training.profile.at_base_rate(base_rate)
    return _moved(model, shift, (1 - base_rate, base_rate), validation, held_out, tuning, profile)


def _moved(
    model: StoredModel,
    step: Calibration,
    base_rates: tuple[float, ...],
    validation: tuple[ScoreHistogram, ...],
    held_out: tuple[ScoreHistogram, ...],
    tuning: Tuning,
    profile: Profile,
) -> StoredModel:
    scores = {
        name: tuple(
            each.model_copy(
                update={"cuts": tuple(_within(step.slope * c + shift) for c in each.cuts)}
            )
            for each, shift in zip(getattr(profile, name), step.shifts, strict=False)
        )
        for name in ("log_odds", "timeless")
    }
    changes = {
        "validation": validation,
        "held_out": held_out,
        "periods": (),
        "entities": (),
        "profile": profile.model_copy(update=scores),
    }
    return StoredModel(
        target=model.target.model_copy(update={"base_rates": base_rates}),
        columns=model.columns,
        predictor=model.predictor.rescaled(step),
        training=model.training.model_copy(update=changes),
        folds=tuple(fold.rescaled(step) for fold in model.folds),
        tuning=tuning,
    )


def _undoing(model: StoredModel, step: Calibration) -> Calibration:
    as_it_is = Calibration(slope=1.0, shifts=(0.0,) * len(step.shifts))
    return _between(step, model.tuning.undo if model.tuning else as_it_is)


def _within(cut: float) -> float:
    # Below the value itself by more than rescaling rounds it, and by less than a point.
    return min(cut, MOST_LOG_ODDS) - 2e-5


def _between(start: Calibration, end: Calibration) -> Calibration:
    slope = end.slope / start.slope
    return Calibration(
        slope=slope,
        shifts=tuple(b - slope * a for a, b in zip(start.shifts, end.shifts, strict=True)),
    )


def _reweighted(histogram: ScoreHistogram, other: float, target: float) -> ScoreHistogram:
    def moved(predicted: tuple[float, ...]) -> tuple[float, ...]:
        return tuple(p * target / (p * target + (1 - p) * other) for p in predicted)

    changes = {
        "probability": moved(histogram.probability),
        "lowest": moved(histogram.lowest),
        "target": tuple(weight * target for weight in histogram.target),
        "other": tuple(weight * other for weight in histogram.other),
    }
    return histogram.model_copy(update=changes)
