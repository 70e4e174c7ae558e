"""Labelled rows in the order in which a decision flags them."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from pilz.model.base import Floats
from pilz.model.training.score_histogram import ScoreHistogram


class Cut(NamedTuple):
    """Flags every line above `score`, and this share of the line at it."""

    score: float
    share: float = 1.0


@dataclass(frozen=True)
class Side:
    """The target rows of each line, or the others."""

    weight: Floats
    """Rows of the table."""
    rows: Floats
    """Rows that were looked at."""
    cost: Floats
    """What missing them costs, or flagging them."""
    cost_squares: Floats
    squares: Floats
    """Of the weights."""

    @classmethod
    def at_fixed_cost(
        cls, weight: tuple[float, ...], rows: tuple[int, ...], squares: Floats, cost: float
    ) -> "Side":
        """Where every row costs the same."""
        total, looked = np.array(weight), np.array(rows, dtype=np.float64)
        return cls(total, looked, total * cost, squares * cost**2, squares)

    def row_weight(self, among: Floats) -> float:
        """The weight of one independent row among these lines, or among all if those have none."""
        among = among if among @ self.weight else np.ones_like(among)
        return float(among @ self.squares / (among @ self.weight)) if self.rows.any() else 1.0


@dataclass(frozen=True)
class Ranking:
    """Lines of rows that share a ranking score, with the best first."""

    score: Floats
    """Falling: a line's probability, or a number that rises with its expected saving."""
    target: Side
    other: Side

    @classmethod
    def of(cls, histogram: ScoreHistogram, costs: tuple[float, float] | None = None) -> "Ranking":
        """From a score histogram, and the costs of a false positive and a false negative."""
        false_positive, false_negative = costs or (0.0, 0.0)
        target, other = histogram.weight_squares
        return cls(
            np.array(histogram.probability),
            Side.at_fixed_cost(histogram.target, histogram.target_rows, target, false_negative),
            Side.at_fixed_cost(histogram.other, histogram.other_rows, other, false_positive),
        )

    @property
    def weight(self) -> Floats:
        """The table's rows on each line."""
        return self.target.weight + self.other.weight

    @property
    def saving(self) -> Floats:
        """Of flagging each line."""
        return self.target.cost - self.other.cost

    def flagged(self, cut: Cut) -> Floats:
        """The share of each line that the cut flags."""
        return np.where(self.score == cut.score, cut.share, self.score > cut.score)

    def volume(self, cut: Cut) -> float:
        """The share of all rows that the cut flags."""
        return float(self.flagged(cut) @ self.weight / self.weight.sum())

    def top(self, volume: float) -> Cut:
        """The cut that flags this share of all rows."""
        reached = np.cumsum(self.weight)
        wanted = min(volume, 1.0) * reached[-1]
        line = min(int(np.searchsorted(reached, wanted)), len(reached) - 1)
        return Cut(float(self.score[line]), float(1 - (reached[line] - wanted) / self.weight[line]))
