"""Move a trained model to other rows, or another base rate, without growing a tree."""

import math

import numpy as np
import polars as pl

from pilz.evaluation.amounts.metrics import Outcomes, amount_figures
from pilz.inspection.profile import likeliest_base_rate
from pilz.inspection.provenance import fingerprints, overlap_with, sketch_of
from pilz.learn.calibration import calibration_of, cross_calibrate, total_shift
from pilz.learn.sampler import Rows
from pilz.model.base import Floats, Ints, Mask
from pilz.model.model import StoredModel, Tuning
from pilz.model.predictor import MOST_LOG_ODDS, Calibration, probabilities
from pilz.model.training.amounts import AmountFigures
from pilz.model.training.profile import Profile
from pilz.model.training.score_histogram import ScoreHistogram, score_histograms

_FOLDS = 4


def recalibrated(model: StoredModel, rows: Rows, log_odds: Floats) -> StoredModel:
    """`log_odds` are what predictors that never saw these rows gave them."""
    best = calibration_of(model.amount, log_odds, rows)
    others, calibrated = cross_calibrate(log_odds, rows, _folds(model, rows), model.amount)
    sizes = np.maximum(np.bincount(rows.label, rows.weight, len(model.target.classes)), 0.5)
    tuning = Tuning(
        parent=model.id,
        undo=_undoing(model, best),
        on_rows=True,
        sketch=sketch_of(model.predictor, model.inputs, (), rows, np.zeros_like(rows.label)),
        folds=tuple(_between(best, other) for other in others),
    )
    profile = model.training.profile
    if model.amount:
        figures = amount_figures(Outcomes.of(model.amount, rows, calibrated), {})
        return _moved(
            model, best, model.target.base_rates, (), (), tuning, profile, amounts=figures
        )
    histograms = score_histograms(calibrated, rows.label, rows.weight)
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
    # Forward folds measured earlier periods, whose rate the model itself may have left behind.
    measured = training.held_out[0].base_rate if training.split.forward else old
    shift, of_folds = _shift(old, base_rate), _shift(measured, base_rate)
    validation, held_out = (
        (histograms[0].reweighted(measured, base_rate),)
        for histograms in (training.validation, training.held_out)
    )
    rows = model.tuning.model_dump(include={"on_rows", "sketch", "folds"}) if model.tuning else {}
    tuning = Tuning(parent=model.id, undo=_undoing(model, shift), stated_rate=True, **rows)
    profile = training.profile.at_base_rate(base_rate)
    rates = (1 - base_rate, base_rate)
    return _moved(model, shift, rates, validation, held_out, tuning, profile, of_folds)


def _shift(old: float, new: float) -> Calibration:
    return Calibration(slope=1.0, shifts=(math.log((new / old) / ((1 - new) / (1 - old))),))


def at_deployed_level(model: StoredModel, rows: Rows, held_out_by: Ints) -> Floats:
    """Out-of-sample log-odds, with each forward fold's moved to the level of the model itself.

    The model has learned of drift that its folds had not, and tuning must not add it again.
    """
    log_odds, forward = (
        model.log_odds_by_fold(rows.values, held_out_by),
        model.training.split.forward,
    )
    for number in np.unique(held_out_by[held_out_by > 0]) if forward else ():
        assert forward
        inside = rows.where(mask := held_out_by == number)
        deployed = model.predictor.for_later_rows(forward.time.name).log_odds(inside.values)
        if model.amount:
            ours, theirs = (
                total_shift(model.amount, raw[:, 0], inside) for raw in (log_odds[mask], deployed)
            )
            log_odds[mask] += ours - theirs
            continue
        wanted = inside.weight @ probabilities(deployed)
        for _ in range(8):
            gap = np.log(wanted / (inside.weight @ probabilities(log_odds[mask])))
            log_odds[mask] += gap[1] - gap[0] if model.target.has_one_score else gap
    return log_odds


def _moved(
    model: StoredModel,
    step: Calibration,
    base_rates: tuple[float, ...],
    validation: tuple[ScoreHistogram, ...],
    held_out: tuple[ScoreHistogram, ...],
    tuning: Tuning,
    profile: Profile,
    of_folds: Calibration | None = None,
    amounts: AmountFigures | None = None,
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
        "amounts": amounts,
        "periods": (),
        "entities": (),
        "baseline": None,
        "profile": profile.model_copy(update=scores),
    }
    return StoredModel(
        target=model.target.model_copy(update={"base_rates": base_rates}),
        columns=model.columns,
        predictor=model.predictor.rescaled(step).on_scale(model.scale),
        training=model.training.model_copy(update=changes),
        folds=tuple(fold.rescaled(of_folds or step) for fold in model.folds),
        related=model.related,
        question=model.question,
        scale=model.scale,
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
