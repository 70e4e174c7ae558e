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
    squares: tuple[tuple[float, ...], ...] = ()
    """Of the target and the other rows' weights. Empty where a bucket's rows weigh the same."""

    @model_validator(mode="after")
    def _rectangular(self) -> Self:
        if len({*(len(c) for name, c in self if name != "squares"), *map(len, self.squares)}) > 1:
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

        sides = (is_target, ~is_target)
        is_uneven = any(side.any() and np.ptp(weight[side]) for side in sides)
        return cls(
            squares=tuple(_short(total(weight**2 * side)) for side in sides if is_uneven),
            probability=_short(total(weight * probability) / total(weight)),
            lowest=_short(1 / (1 + np.exp(negated / BUCKETS_PER_LOG_ODDS))),
            target=_short(total(weight * is_target)),
            other=_short(total(weight * ~is_target)),
            target_rows=tuple(total(is_target).astype(int).tolist()),
            other_rows=tuple(total(~is_target).astype(int).tolist()),
        )

    @property
    def weight_squares(self) -> tuple[Floats, ...]:
        """For the target rows and for the others, each line's sum of squared weights."""
        sides = (self.target, self.target_rows), (self.other, self.other_rows)
        even = (np.square(weight) / np.maximum(rows, 1) for weight, rows in sides)
        return tuple(map(np.array, self.squares or even))

    @property
    def effective_rows(self) -> list[float]:
        """How many rows of equal weight the target rows are worth, and the others."""
        pairs = zip((self.target, self.other), self.weight_squares, strict=True)
        return [sum(weight) ** 2 / max(squares.sum(), 1e-300) for weight, squares in pairs]

    @property
    def base_rate(self) -> float:
        """The share of target rows."""
        return sum(self.target) / (sum(self.target) + sum(self.other))

    def clustered(self, design_effect: float) -> "ScoreHistogram":
        """The same rows, worth so many times fewer, as they come from the same entities."""
        if design_effect == 1:
            return self
        squares = tuple(_short(each * design_effect) for each in self.weight_squares)
        return self.model_copy(update={"squares": squares})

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
            "squares": tuple(
                tuple(each * by**2 for each in squares)
                for squares, by in zip(self.squares, (target, other), strict=False)
            ),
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
