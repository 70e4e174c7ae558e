"""The last step to true probabilities: one slope, and an intercept for each class."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from pilz.learn.sampler import Rows
from pilz.model.base import Floats, Ints, Mask
from pilz.model.predictor import Calibration, probabilities
from pilz.model.target import Amount

_SLOPES = (0.05, 20.0)
_SLOPE_PRIOR = 25.0
"""An amount's slope is taken to lie within a fifth of 1, which is one over the root of this."""


def calibrate(
    log_odds: Floats, label: Ints, weight: Floats, *, cautious: bool = False
) -> Calibration:
    """Fit on rows that the trees did not see; `log_odds` has a column an ensemble.

    A penalty on any change keeps a handful of validation positives from spoiling
    probabilities that were right. Be `cautious` where the trees saw many more rows than
    these: then only the part of a correction that stands above its own noise is kept.
    """
    width = log_odds.shape[1]
    start = np.array([1.0, *[0.0] * width])
    if len(np.unique(label)) < 2:
        return Calibration(slope=1.0, shifts=(0.0,) * width)
    problem = _CalibrationLoss(log_odds, label, weight, start)
    best = start
    for _ in range(50):
        best, moved = problem.newton_step(best)
        if not moved:
            break
    if cautious:
        evidence = 2 * (problem.loss(start) - problem.loss(best))
        best = start + (best - start) * max(0.0, 1 - max(width, 2) / max(evidence, 1e-12))
    # Rounded, so that the last bits of a sum cannot change the model's id.
    slope, *shifts = np.round(best, 5).tolist()
    return Calibration(slope=slope, shifts=tuple(shifts))


def cross_calibrate(
    log_odds: Floats, rows: Rows, folds: Sequence[Mask], amount: Amount | None = None
) -> tuple[list[Calibration], Floats]:
    """For each fold, the calibration from the other folds; and the log-odds so calibrated."""
    bare = replace(rows, values={})
    found = [calibration_of(amount, log_odds[~fold], bare.where(~fold)) for fold in folds]
    calibrated = np.empty_like(log_odds)
    for fold, calibration in zip(folds, found, strict=True):
        calibrated[fold] = calibration.apply(log_odds[fold])
    return found, calibrated


class _CalibrationLoss:
    """Weighted multinomial log loss in (slope, shifts), with a weak penalty on any change."""

    _PENALTY = 1.0

    def __init__(self, log_odds: Floats, label: Ints, weight: Floats, start: Floats) -> None:
        self._log_odds, self._label, self._start = log_odds, label, start
        self._binary = log_odds.shape[1] == 1
        self._truth = np.eye(max(log_odds.shape[1], 2))[label]
        # Scaled so that the loss counts independent rows, not the rows they stand for.
        miss = 1 - self._probabilities(start)[np.arange(len(label)), label] + 1e-9
        self._weight = weight * (weight * miss**2).sum() / np.square(weight * miss).sum()

    def _probabilities(self, at: Floats) -> Floats:
        return probabilities(at[0] * self._log_odds + at[1:])

    def loss(self, at: Floats) -> float:
        given = self._probabilities(at)[np.arange(len(self._label)), self._label]
        penalty = self._PENALTY * np.square(at - self._start).sum()
        return float(penalty - (self._weight * np.log(np.maximum(given, 1e-300))).sum())

    def newton_step(self, at: Floats) -> tuple[Floats, bool]:
        predicted, scores = self._probabilities(at), self._log_odds
        error = predicted - self._truth
        if self._binary:
            predicted, error = predicted[:, 1:], error[:, 1:]
        weight = self._weight[:, None]
        mean = (predicted * scores).sum(axis=1, keepdims=True)
        gradient = np.array([(weight * error * scores).sum(), *(weight * error).sum(axis=0)])
        hessian = np.empty((len(at), len(at)))
        hessian[0, 0] = (weight * predicted * scores * (scores - mean)).sum()
        hessian[0, 1:] = hessian[1:, 0] = (weight * predicted * (scores - mean)).sum(axis=0)
        hessian[1:, 1:] = np.diag((weight * predicted).sum(axis=0))
        hessian[1:, 1:] -= np.einsum("ri,rj->ij", weight * predicted, predicted)
        step = np.linalg.solve(
            hessian + 2 * self._PENALTY * np.eye(len(at)),
            gradient + 2 * self._PENALTY * (at - self._start),
        )
        before = self.loss(at)
        for halvings in range(12):
            moved = at - step / 2**halvings
            if _SLOPES[0] <= moved[0] <= _SLOPES[1] and (after := self.loss(moved)) < before:
                return moved, before - after > 1e-3
        return at, False


def calibrate_amount(target: Amount, raw: Floats, rows: Rows) -> Calibration:
    """Fit a slope by the deviance, and then the shift that makes the total true.

    Only Poisson's deviance keeps the total by itself. A penalty, as much as the amounts' own
    dispersion, keeps a few large ones from spoiling a slope that was right.
    """
    (amount, exposure), raw = rows.outcome, raw[:, 0]
    rate = (np.maximum(amount, 0) if target.power else amount) / exposure
    centred, weight = raw - np.average(raw, weights=rows.weight), rows.weight * exposure
    design, change = np.stack([centred, np.ones(len(raw))]), np.zeros(2)
    for _ in range(12):
        mean = target.rate(raw + change @ design)
        bend = weight * ((mean / target.unit) ** (2 - target.power) if target.power else 1)
        gradient = bend * (rate - mean) / (mean if target.power else target.unit)
        noise = np.square(gradient).sum() / bend.sum()
        penalty = np.diag([_SLOPE_PRIOR * noise + 1e-9, 1e-9])
        hessian = (design * bend) @ design.T + penalty
        change += np.clip(np.linalg.solve(hessian, design @ gradient - penalty @ change), -0.5, 0.5)
    slope = round(float(np.clip(1 + change[0], *_SLOPES)), 5)
    return Calibration(slope=slope, shifts=(total_shift(target, slope * raw, rows),))


def total_shift(target: Amount, raw: Floats, rows: Rows) -> float:
    """Return the shift under which these rows' expected amounts add up to their true total."""
    amount, exposure = rows.outcome
    actual, expected = rows.weight @ amount, rows.weight @ (exposure * target.rate(raw))
    if target.power:
        return round(math.log(actual / expected), 5) if actual > 0 else 0.0
    return round(float((actual - expected) / (target.unit * (rows.weight @ exposure))), 5)


def calibration_of(amount: Amount | None, raw: Floats, rows: Rows) -> Calibration:
    """Calibrate on these rows, whichever kind of target they have."""
    return (
        calibrate_amount(amount, raw, rows) if amount else calibrate(raw, rows.label, rows.weight)
    )
