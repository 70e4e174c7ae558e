"""The last step to true probabilities: one slope, and an intercept for each class."""

from collections.abc import Sequence

import numpy as np

from pilz.learn.sampler import Rows
from pilz.model.base import Floats, Ints, Mask
from pilz.model.predictor import Calibration, probabilities

_SLOPES = (0.05, 20.0)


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
    log_odds: Floats, rows: Rows, folds: Sequence[Mask]
) -> tuple[list[Calibration], Floats]:
    """For each fold, the calibration from the other folds; and the log-odds so calibrated."""
    found = [calibrate(log_odds[~fold], rows.label[~fold], rows.weight[~fold]) for fold in folds]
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
