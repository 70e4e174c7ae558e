"""The kinds of target. Shared code asks one what it can do, and never which kind it is."""

from abc import abstractmethod
from typing import ClassVar

import polars as pl
from pydantic import Field

from pilz.model.base import Floats, Frozen


class TrainedTarget(Frozen):
    """What a model predicts."""

    column: str
    classes: tuple[str, ...]
    base_rates: tuple[float, ...]

    has_one_score: ClassVar[bool]
    """Whether one number ranks the rows, as a threshold, a cost and a base rate need."""

    def is_like(self, other: "TrainedTarget") -> bool:
        """Tell whether both predict the same classes of the same column."""
        return (self.column, set(self.classes)) == (other.column, set(other.classes))

    @property
    def modelled(self) -> range:
        """The classes that have an ensemble and a score histogram."""
        return range(self.has_one_score, len(self.classes))

    @property
    def probability_columns(self) -> list[str]:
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
        by_column = dict(zip(self.probability_columns, by_class.T, strict=True))
        return {"predicted": pl.Series(self.classes)[by_class.argmax(axis=1)], **by_column}
