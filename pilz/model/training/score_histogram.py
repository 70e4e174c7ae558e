"""Labelled rows counted by predicted probability. Every metric comes from these counts."""

from typing import Self

import numpy as np
from numpy.typing import NDArray
from pydantic import model_validator

from pilz.model.base import Floats, Frozen
from pilz.model.predictor import probabilities

BUCKETS_PER_LOG_ODDS = 100


class ScoreHistogram(Frozen):
    """One class against the rest. A line for each bucket of probabilities, highest first."""

    probability: tuple[float, ...]
    """The mean in the bucket."""
    lowest: tuple[float, ...]
    """A threshold that flags this bucket and those above, and no other."""
    target: tuple[float, ...]
    """Rows of the table that the bucket's target rows stand for."""
    other: tuple[float, ...]
    target_rows: tuple[int, ...]
    """Rows that were looked at, which is what an interval depends on."""
    other_rows: tuple[int, ...]

    @model_validator(mode="after")
    def _rectangular(self) -> Self:
        if len({len(column) for _, column in self}) > 1:
            raise ValueError("its lists differ in length")
        return self

    @classmethod
    def of(
        cls, probability: Floats, is_target: NDArray[np.bool_], weight: Floats
    ) -> "ScoreHistogram":
        """Count these rows, in buckets of 0.01 log-odds."""
        probability = np.clip(probability, 1e-16, 1 - 1e-16)
        bucket = np.floor(np.log(probability / (1 - probability)) * BUCKETS_PER_LOG_ODDS)
        negated, line = np.unique(-bucket, return_inverse=True)

        def total(amount: Floats | NDArray[np.bool_]) -> Floats:
            return np.bincount(line, amount, len(negated)).astype(np.float64)

        return cls(
            probability=_short(total(weight * probability) / total(weight)),
            lowest=_short(1 / (1 + np.exp(negated / BUCKETS_PER_LOG_ODDS))),
            target=_short(total(weight * is_target)),
            other=_short(total(weight * ~is_target)),
            target_rows=tuple(total(is_target).astype(int).tolist()),
            other_rows=tuple(total(~is_target).astype(int).tolist()),
        )

    @property
    def base_rate(self) -> float:
        """The share of target rows."""
        return sum(self.target) / (sum(self.target) + sum(self.other))

    def reweighted(self, old_rate: float, new_rate: float) -> "ScoreHistogram":
        """The same rows, with their weights and probabilities moved between two base rates."""
        other, target = (1 - new_rate) / (1 - old_rate), new_rate / old_rate

        def moved(predicted: tuple[float, ...]) -> tuple[float, ...]:
            return tuple(p * target / (p * target + (1 - p) * other) for p in predicted)

        changes = {
            "probability": moved(self.probability),
            "lowest": moved(self.lowest),
            "target": tuple(weight * target for weight in self.target),
            "other": tuple(weight * other for weight in self.other),
        }
        return self.model_copy(update=changes)


def score_histograms(
    log_odds: Floats, label: NDArray[np.int64], weight: Floats
) -> tuple[ScoreHistogram, ...]:
    """One for each ensemble."""
    predicted = probabilities(log_odds)
    classes = range(predicted.shape[1] - log_odds.shape[1], predicted.shape[1])
    return tuple(
        ScoreHistogram.of(predicted[:, index], label == index, weight) for index in classes
    )


def _short(values: Floats) -> tuple[float, ...]:
    return tuple(float(f"{value:.9g}") for value in values.tolist())
