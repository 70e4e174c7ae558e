"""Measured rows in the order of their time: their periods, and the batches that they came in."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Protocol

import numpy as np

from pilz.evaluation.classes.metrics import slice_figures
from pilz.evaluation.classes.ranking import Ranking, Side
from pilz.evaluation.intervals import Estimate, widened
from pilz.model.base import Floats, Ints, Mask, Values
from pilz.model.predictor import probabilities
from pilz.model.training.score_histogram import score_histograms
from pilz.model.training.timeline import SliceFigures, Timeline
from pilz.settings.decision import Decision

_FEWEST_SAMPLED = 5
"""Of the most thinly sampled rows, how many must fit into the capacity of a stretch."""


class Labelled(Protocol):
    """A sample of labelled rows."""

    @property
    def values(self) -> Values:
        """Its columns."""

    @property
    def label(self) -> Ints:
        """Each row's class."""

    @property
    def weight(self) -> Floats:
        """How many rows of the table each stands for."""


@dataclass(frozen=True)
class TimedRows:
    """Scored and labelled rows, earliest first."""

    timeline: Timeline
    times: Floats
    label: Ints
    weight: Floats
    log_odds: Floats
    costs: Floats | None
    """For each row, the costs of a false positive and of a false negative."""
    order: Ints
    """The place that each had in the sample."""
    design_effect: float = 1.0

    @classmethod
    def of(
        cls, timeline: Timeline, rows: Labelled, log_odds: Floats, costs: Sequence[str]
    ) -> "TimedRows":
        """`costs` name two of the rows' values, or none."""
        times = timeline.of(rows.values)
        # A sample comes sorted by class, which must not decide among rows of one time.
        order = np.lexsort((np.random.default_rng(0).random(len(times)), times))
        each = [rows.values[cost].cast(float).to_numpy()[order] for cost in costs]
        label, weight = rows.label[order], rows.weight[order]
        by_row = np.stack(each, axis=1) if each else None
        return cls(timeline, times[order], label, weight, log_odds[order], by_row, order)

    def at_class_weights(self, weights: tuple[float, float]) -> "TimedRows":
        """For a binary target, at another base rate."""
        return replace(self, weight=self.weight * np.array(weights).take(self.label, mode="clip"))

    @cached_property
    def periods(self) -> dict[str, Mask]:
        """The rows of each period, by its start."""
        return self.timeline.periods(self.times, self.weight)

    @property
    def latest_batch(self) -> int | None:
        """The rows of the last cutoff, if each is a batch."""
        latest = self.weight[self.times == self.times[-1]].sum()
        return round(latest) if self.timeline.at_cutoffs else None

    def figures(self, name: str, ensemble: int, among: Mask | slice = slice(None)) -> SliceFigures:
        """The main figures of one ensemble's class."""
        histograms = score_histograms(self.log_odds[among], self.label[among], self.weight[among])
        return slice_figures(name, histograms[ensemble])

    def ranking(self, by_saving: bool = False) -> Ranking:
        """For a binary target, a line for each row. Unlike others, it is in the order of time."""
        score = probabilities(self.log_odds)[:, 1]
        costs = np.zeros((len(score), 2)) if self.costs is None else self.costs

        def side(label: int) -> Side:
            rows = (self.label == label).astype(np.float64)
            cost = rows * self.weight * costs[:, label]
            squares = self.design_effect * np.array([cost**2, rows * self.weight**2])
            return Side(rows * self.weight, rows, cost, *squares)

        saving = score * costs[:, 1] - (1 - score) * costs[:, 0]
        return Ranking(saving if by_saving else score, side(1), side(0))

    def within_capacity(self, score: Floats, capacity: int, batch_rows: int) -> Floats:
        """How much of each row is among the best of its own batch of consecutive rows."""
        # A sample shows only so much of a small batch, so several then share their capacity.
        together = (
            math.ceil(_FEWEST_SAMPLED * self.weight.max() / capacity)
            if (self.weight > 1.5).any()
            else 1
        )
        is_snapshot = together == 1 and self._is_a_snapshot(batch_rows)
        batch = self._batches(0 if is_snapshot else batch_rows * together)
        order = np.lexsort((-score, batch))
        sizes = np.bincount(batch, self.weight)
        ahead = (
            np.cumsum(self.weight[order])
            - self.weight[order]
            - (sizes.cumsum() - sizes)[batch[order]]
        )
        usual = batch_rows if is_snapshot else sizes.sum() / np.count_nonzero(sizes)
        room = capacity * usual / batch_rows
        share = np.empty(len(order))
        share[order] = np.clip((room - ahead) / self.weight[order], 0, 1)
        return share

    def _is_a_snapshot(self, batch_rows: int) -> bool:
        """Whether a batch of this size is one snapshot, and these rows are whole ones."""
        found = self.weight.sum() / len(np.unique(self.timeline.days(self.times)))
        sizes = (batch_rows, self.timeline.snapshot_rows, found)
        return self.timeline.at_cutoffs or bool(max(sizes) < 2 * min(sizes))

    def _batches(self, rows: int) -> Ints:
        """Each row's batch. Batches of about a day or more hold whole days, and of 0 rows one."""
        days, day = np.unique(self.timeline.days(self.times), return_inverse=True)
        count = max(round(self.weight.sum() / rows), 1) if rows else len(days)
        if count <= 1.5 * len(days):
            return np.asarray(day * min(count, len(days)) // len(days))
        middle = (np.cumsum(self.weight) - self.weight / 2) / self.weight.sum()
        return np.asarray(middle * count, dtype=np.int64)

    def across_periods(
        self, estimate: Estimate | None, part: Floats, whole: Floats, scale: float | None = None
    ) -> Estimate | None:
        """An estimate of `part` over `whole`, with an interval that one more period should meet.

        With a `scale`, the estimate is so many times that ratio, and no share.
        """
        sums = [(part[mask].sum(), whole[mask].sum()) for mask in self.periods.values()]
        ratios = [(scale or 1) * above / below for above, below in sums if below > 0]
        wider = estimate and widened(estimate, ratios)
        if wider and scale is None:
            return Estimate(wider.value, max(wider.low, 0.0), min(wider.high, 1.0))
        return wider


def usual_batch(decision: Decision | None, timeline: Timeline | None, rows: float) -> int | None:
    """A capacity must be a share of something: before any run, of the training rows of one time."""
    if not (decision and (decision.capacity or (timeline and timeline.at_cutoffs))):
        return None
    return timeline.usual_batch(rows) if timeline else round(rows)
