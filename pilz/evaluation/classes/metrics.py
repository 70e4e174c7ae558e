"""How good the probabilities are, from rows counted by probability."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pilz.model.training.score_histogram import ScoreHistogram
from pilz.model.training.timeline import SliceFigures


@dataclass(frozen=True)
class Metrics:
    """A ranking figure is None if the rows hold only one side."""

    rows: int
    positives: int
    """Target rows that were looked at."""
    base_rate: float
    mean_probability: float
    average_precision: float | None
    roc_auc: float | None
    log_loss: float
    brier: float


def metrics_of(histogram: ScoreHistogram) -> Metrics:
    """The metrics of one class against the rest."""
    probability, target, other = map(
        np.array, (histogram.probability, histogram.target, histogram.other)
    )
    total, precision, auc = float((target + other).sum()), None, None
    if target.any() and other.any():
        auc, precision = ranking_figures(target[::-1], other[::-1])
    return Metrics(
        rows=round(total),
        positives=sum(histogram.target_rows),
        base_rate=float(target.sum() / total),
        mean_probability=float((probability * (target + other)).sum() / total),
        average_precision=precision,
        roc_auc=auc,
        log_loss=(
            _surprise(histogram.target, probability) + _surprise(histogram.other, 1 - probability)
        )
        / total,
        brier=float((target * (1 - probability) ** 2 + other * probability**2).sum() / total),
    )


def ranking_figures(target: NDArray[Any], other: NDArray[Any]) -> tuple[float, float]:
    """Return the ROC AUC and the average precision of two sides' weights, by rising score."""
    target, other = target[::-1], other[::-1]
    hits, false_alarms = np.cumsum(target), np.cumsum(other)
    if not (hits[-1] and false_alarms[-1]):
        return 0.5, 0.0
    auc = (other * (hits - target / 2)).sum() / hits[-1] / false_alarms[-1]
    precision = (target * hits / np.maximum(hits + false_alarms, 1e-300)).sum() / hits[-1]
    return float(auc), float(precision)


def auc_error(auc: float, histogram: ScoreHistogram) -> float:
    """Return the largest standard error that a ROC AUC of these rows can have."""
    return math.sqrt(max(auc * (1 - auc), 0.01) / max(min(histogram.effective_rows), 1))


def log_loss_of(histograms: Sequence[ScoreHistogram]) -> float:
    """The log loss over all classes."""
    if len(histograms) == 1:
        return metrics_of(histograms[0]).log_loss
    surprise = sum(
        _surprise(histogram.target, np.array(histogram.probability)) for histogram in histograms
    )
    return surprise / sum(sum(histogram.target) for histogram in histograms)


def _surprise(rows: Sequence[float], probability: np.typing.NDArray[np.float64]) -> float:
    return float(-(np.array(rows) * np.log(np.maximum(probability, 1e-16))).sum())


def slice_figures(name: str, histogram: ScoreHistogram) -> SliceFigures:
    """The main metrics of a part of the rows, rounded so that they are the same on any machine."""
    found = metrics_of(histogram)
    rate, mean = round(found.base_rate, 9), round(found.mean_probability, 9)
    precision, auc = (each and round(each, 6) for each in (found.average_precision, found.roc_auc))
    return SliceFigures(name, found.rows, rate, mean, precision, auc)
