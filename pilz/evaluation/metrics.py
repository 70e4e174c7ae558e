"""How good the probabilities are, from rows counted by probability."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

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
    total, hits, false_alarms = float((target + other).sum()), np.cumsum(target), np.cumsum(other)
    precision = auc = None
    if hits[-1] and false_alarms[-1]:
        precision = float((target * hits / (hits + false_alarms)).sum() / hits[-1])
        auc = float((other * (hits - target / 2)).sum() / hits[-1] / false_alarms[-1])
    return Metrics(
        rows=round(total),
        positives=sum(histogram.target_rows),
        base_rate=float(hits[-1] / total),
        mean_probability=float((probability * (target + other)).sum() / total),
        average_precision=precision,
        roc_auc=auc,
        log_loss=(
            _surprise(histogram.target, probability) + _surprise(histogram.other, 1 - probability)
        )
        / total,
        brier=float((target * (1 - probability) ** 2 + other * probability**2).sum() / total),
    )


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
