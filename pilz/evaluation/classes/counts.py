"""Labelled rows as an engine counts them: by view, segment, bucket and class."""

import math
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import polars as pl

from pilz.evaluation.classes.ranking import Cut, Ranking, Side
from pilz.model.base import Floats
from pilz.model.training.score_histogram import ScoreHistogram
from pilz.model.words import FEWEST_ROWS_SHOWN, in_natural_order

DECISION_VIEW = -1
"""Buckets of expected saving or, with several classes, the predicted class.
Any other view is a class, in buckets of its probability."""
COLUMNS = {
    "view": pl.Int64,
    "segment": pl.String,
    "bucket": pl.Int64,
    "label": pl.Int64,  # in a class's view, 1 for that class
    "rows": pl.Int64,
    "weight": pl.Float64,  # the rows of the table that they stand for
    "probability": pl.Float64,  # this and the next two are weighted sums
    "cost": pl.Float64,
    "cost_squares": pl.Float64,
    "squares": pl.Float64,  # of the weights
}
SAVING_UNITS, SAVING_BUCKETS = 10_000, 1000
"""A saving's bucket is 1000 ln(1 + 10,000 x its size), plus 1 if it is above 0 and else negated."""


def saving_at(bucket: float) -> float:
    """The expected saving at which a bucket starts."""
    size = math.expm1((bucket - 1 if bucket > 0 else -bucket) / SAVING_BUCKETS) / SAVING_UNITS
    return size if bucket > 0 else -size


class Ranked(NamedTuple):
    """The same rows for computing metrics, and for applying a decision."""

    histogram: ScoreHistogram
    ranking: Ranking


@dataclass(frozen=True)
class Counts:
    """The lines that an engine counted, with the columns in `COLUMNS`."""

    lines: pl.DataFrame
    class_weights: tuple[float, float] = (1.0, 1.0)
    """Of non-target and target rows, to show a binary model at another base rate."""
    bands: tuple[str, ...] = ()
    """The segments in order, if they are bands of a number."""

    @classmethod
    def of(cls, frame: pl.DataFrame) -> "Counts":
        """From a query's result, whose columns come in that order."""
        return cls(pl.DataFrame(frame.get_columns(), schema=COLUMNS))

    def segments(self) -> dict[str | None, "Counts"]:
        """The counts of each value of `--by`, with missing last."""
        parts = {part["segment"][0]: part for part in self.lines.partition_by("segment")}
        order = (*self.bands, *in_natural_order(parts.keys() - {None}), None)
        return {value: replace(self, lines=parts[value]) for value in order if value in parts}

    def clustered(self, design_effect: float) -> "Counts":
        """The same rows, worth so many times fewer, as they come from the same entities."""
        squares = pl.col("squares", "cost_squares") * design_effect
        return replace(self, lines=self.lines.with_columns(squares))

    def without_rare_segments(self) -> "Counts":
        """With the values that few rows hold taken together, as one may name a person."""
        rows = pl.col("rows").filter(pl.col("view") == pl.col("view").max()).sum().over("segment")
        is_rare = (rows < FEWEST_ROWS_SHOWN) & pl.col("segment").is_not_null()
        segment = pl.when(is_rare).then(pl.lit("(rare values)")).otherwise("segment")
        return replace(self, lines=self.lines.with_columns(segment=segment))

    def by_probability(self, view: int) -> Ranked:
        """The rows in falling order of one class's probability."""
        lines = self.lines.filter(view=view)
        # Rounded, so that rows which tie stay together whatever order they were summed in.
        ranking = self._ranking(lines, (lines["probability"] / lines["weight"]).round_sig_figs(10))
        score, target, other = tuple(ranking.score.tolist()), ranking.target, ranking.other
        histogram = ScoreHistogram(
            probability=score,
            lowest=score,
            target=tuple(target.weight.tolist()),
            other=tuple(other.weight.tolist()),
            target_rows=tuple(target.rows.astype(int).tolist()),
            other_rows=tuple(other.rows.astype(int).tolist()),
            squares=(tuple(target.squares.tolist()), tuple(other.squares.tolist())),
        )
        return Ranked(histogram, ranking)

    def by_saving(self) -> Ranking:
        """The rows in falling order of their expected saving."""
        lines = self.lines.filter(view=DECISION_VIEW)
        return self._ranking(lines, lines["bucket"].cast(pl.Float64))

    def promised(self, cut: Cut) -> float:
        """The mean probability of the rows that a cut by expected saving reaches."""
        lines = self.lines.filter(pl.col("bucket") >= cut.score, view=DECISION_VIEW)
        return float(lines["probability"].sum()) / max(float(lines["weight"].sum()), 1)

    def confusion(self, classes: int) -> list[list[int]]:
        """A line for each true class, and a column for each predicted one."""
        lines = self.lines.filter(view=DECISION_VIEW)
        table = np.zeros((classes, classes))
        np.add.at(
            table,
            (lines["label"].to_numpy(), lines["bucket"].to_numpy()),
            lines["weight"].to_numpy(),
        )
        return [list(map(round, line)) for line in table.tolist()]

    def _ranking(self, lines: pl.DataFrame, score: pl.Series) -> Ranking:
        negated, place = np.unique(-score.to_numpy(), return_inverse=True)

        def side(label: int) -> Side:
            def total(column: str) -> Floats:
                amounts = (lines[column] * (lines["label"] == label)).to_numpy()
                return np.bincount(place, amounts, len(negated)).astype(np.float64)

            weight, rows = self.class_weights[label], total("rows")
            return Side(
                total("weight") * weight,
                rows,
                total("cost") * weight,
                total("cost_squares") * weight**2,
                total("squares") * weight**2,
            )

        return Ranking(-negated, side(1), side(0))
