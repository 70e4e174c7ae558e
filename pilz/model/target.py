"""The kinds of target. Shared code asks one what it can do, and never which kind it is."""

import math
from abc import abstractmethod
from typing import ClassVar

import numpy as np
import polars as pl
from pydantic import Field

from pilz.model.base import Floats, Frozen
from pilz.model.predictor import MOST_LOG_ODDS, probabilities


class TrainedTarget(Frozen):
    """What a model predicts."""

    column: str
    classes: tuple[str, ...]
    base_rates: tuple[float, ...]

    has_one_score: ClassVar[bool]
    """Whether one number ranks the rows, as a threshold, a cost and a base rate need."""

    @property
    def usual(self) -> tuple[float, ...]:
        """The mean of each column of `predicted`."""
        return self.base_rates

    def predicted(self, raw: Floats) -> Floats:
        """Turn the ensembles' sums into a column of probabilities for each class."""
        return probabilities(raw)

    def is_like(self, other: "TrainedTarget") -> bool:
        """Tell whether both predict the same classes of the same column."""
        return (self.column, set(self.classes)) == (other.column, set(other.classes))

    @property
    def modelled(self) -> range:
        """The classes that have an ensemble and a score histogram."""
        return range(self.has_one_score, len(self.classes))

    @property
    def score_columns(self) -> list[str]:
        """The output's column for each of those."""
        return [f"probability{self.suffix(label, '_')}" for label in self.modelled]

    def suffix(self, label: int, link: str = " of ") -> str:
        """Return what tells a figure of this class from those of the others, if there are any."""
        return "" if self.has_one_score else f"{link}{self.classes[label]}"

    @abstractmethod
    def outputs(self, by_class: Floats) -> dict[str, Floats | pl.Series]:
        """Return the output's columns, from a column of probabilities for each class."""


class TwoClasses(TrainedTarget):
    """The classes are the rest, and then the positive value."""

    classes: tuple[str, ...] = Field(min_length=2, max_length=2)
    has_one_score = True

    def outputs(self, by_class: Floats) -> dict[str, Floats | pl.Series]:
        other, target = (by_class / self.base_rates).T
        return {"probability": by_class[:, 1], "score": (target - other) / (target + other)}


class SeveralClasses(TrainedTarget):
    """Each class has an ensemble, and a softmax joins them."""

    classes: tuple[str, ...] = Field(min_length=3)
    has_one_score = False

    def outputs(self, by_class: Floats) -> dict[str, Floats | pl.Series]:
        by_column = dict(zip(self.score_columns, by_class.T, strict=True))
        return {"predicted": pl.Series(self.classes)[by_class.argmax(axis=1)], **by_column}


class Amount(TrainedTarget):
    """A count or a quantity, of which the one ensemble gives the mean.

    Its `classes` are only the two strata that its rows are sampled from, parted at `threshold`.
    """

    power: float = Field(ge=0, le=2)
    """Of the Tweedie deviance, with a log link. 0 is squared error, with none."""
    threshold: float
    mean: float
    """For one unit of exposure."""
    unit: float = Field(gt=0)
    """What a sum of 0 stands for under the log link, and what a sum of 1 adds without it."""
    refunds: int = 0
    """The negative amounts that the trees took for 0."""
    exposure: str | None = None
    """A column of the source or, if `is_exposure_sql`, what the job computes from them."""
    is_exposure_sql: bool = False
    largest: float | None = Field(default=None, gt=0)
    """For a question, the largest past amount in training. A row beyond it grows in proportion."""

    has_one_score = True

    @property
    def usual(self) -> tuple[float, ...]:
        return 1.0, self.mean

    @property
    def score_columns(self) -> list[str]:
        return ["expected"]

    def is_like(self, other: TrainedTarget) -> bool:
        return isinstance(other, Amount) and (self.column, self.exposure) == (
            other.column,
            other.exposure,
        )

    @property
    def loss_name(self) -> str:
        """The name under which the field knows its loss."""
        usual: dict[float, str] = {0: "squared error", 1: "Poisson deviance", 2: "gamma deviance"}
        return usual.get(self.power, f"Tweedie deviance of power {self.power:g}")

    @property
    def link_scale(self) -> tuple[float, float]:
        """The zero and the unit that turn a sum into the rate's logarithm, or the rate itself."""
        return (math.log(self.unit), 1) if self.power else (self.mean, self.unit)

    def rate(self, raw: Floats) -> Floats:
        """Return the mean amount for one unit of exposure, from the ensemble's sums."""
        raw = np.clip(raw, -MOST_LOG_ODDS, MOST_LOG_ODDS)
        return self.unit * np.exp(raw) if self.power else self.mean + self.unit * raw

    def predicted(self, raw: Floats) -> Floats:
        """The second column holds the `rate`, where two classes have their probability."""
        return np.hstack([np.ones_like(raw), self.rate(raw)])

    def outputs(self, by_class: Floats) -> dict[str, Floats | pl.Series]:
        return {"expected": by_class[:, 1]}
