"""What a decision does to labelled rows, and what to expect of it in a batch."""

import math
from dataclasses import dataclass, replace

import numpy as np

from pilz.evaluation.classes.ranking import Cut, Ranking, Side
from pilz.evaluation.decision.thresholds import rule_of
from pilz.evaluation.intervals import Estimate, amount, share
from pilz.evaluation.timed_rows import TimedRows
from pilz.model.base import Floats
from pilz.settings.decision import Decision

FEWEST_POSITIVES = 80
"""With fewer, the interval of a recall spans over twenty points."""
WORTH_FLAGGING = 0.5
"""The ranking score above which an expected saving is positive."""
_GAP_ERRORS = 3.0
"""Standard errors. The best of many thresholds always gains a little by luck."""


@dataclass(frozen=True)
class Outcome:
    """What a cut does to the measured rows."""

    true_positives: float
    false_positives: float
    false_negatives: float
    true_negatives: float
    flagged_share: float
    precision: Estimate | None
    recall: Estimate | None
    cost: float | None
    saving_against_nobody: Estimate | None
    saving_against_everybody: Estimate | None

    @property
    def false_positive_rate(self) -> float | None:
        """The share of the other rows that are flagged."""
        others = self.false_positives + self.true_negatives
        return self.false_positives / others if others else None

    @property
    def false_negative_rate(self) -> float | None:
        """The share of the target rows that are missed."""
        return 1 - self.recall.value if self.recall else None


@dataclass(frozen=True)
class BatchOutcome:
    """The outcome, scaled to a batch of the real size."""

    rows: int
    wanted: int | None
    """Rows that the rule would flag without a capacity."""
    flagged: int
    saving_against_nobody: Estimate | None
    saving_against_everybody: Estimate | None


@dataclass(frozen=True)
class CostCheck:
    """How the threshold from the costs compares with the best one in hindsight."""

    best_threshold: float
    """The one that would have cost least on these rows."""
    extra_saving: float
    calibration_problem: bool


@dataclass(frozen=True)
class OperatingPoint:
    """Where a decision cuts, which of its rules binds, and what comes of it."""

    rule: str | None
    rule_threshold: float | None
    capacity: int | None
    binding: str
    """The rule's key, or 'capacity'."""
    threshold: float | None
    """The probability at the cut. None where rows are ranked by expected saving."""
    supported: bool
    """Whether there are enough target rows to trust any of this."""
    outcome: Outcome
    batch: BatchOutcome | None
    cost_check: CostCheck | None
    cut: Cut
    decision: Decision


def operating_point(
    ranking: Ranking,
    decision: Decision,
    threshold: float | None,
    batch_rows: int | None,
    timed: TimedRows | None = None,
) -> OperatingPoint:
    """Apply a decision, with any capacity scaled to a batch of `batch_rows`.

    With the same rows as `timed`, a batch is consecutive rows, and not a random draw of them.
    """
    rule, by_row = rule_of(decision), decision.costs_by_row
    by_rule = Cut(WORTH_FLAGGING if by_row else threshold or 0.0)
    cut, binding = by_rule, rule or "capacity"
    if (
        decision.capacity
        and batch_rows
        and decision.capacity < ranking.volume(by_rule) * batch_rows
    ):
        cut, binding = ranking.top(decision.capacity / batch_rows), "capacity"
    outcome = outcome_of(ranking, cut, decision.cost is not None)
    if timed and decision.capacity and batch_rows:
        outcome = outcome_over_time(timed, decision, threshold, batch_rows)
    elif timed:  # the counts are exact, where the timed rows may be a sample
        lines = timed.ranking(by_row)
        flagged = _flagged_by_batch(timed, lines, decision, threshold, None)
        outcome = _across_periods(outcome, timed, lines, flagged)
    wanted = ranking.volume(by_rule) if rule else None
    return OperatingPoint(
        rule=rule,
        rule_threshold=threshold,
        capacity=decision.capacity,
        binding=binding,
        threshold=None if by_row else cut.score,
        supported=bool(_effective(ranking.target) >= FEWEST_POSITIVES - 1e-6),
        outcome=outcome,
        batch=_batch(outcome, wanted, batch_rows, ranking, decision) if batch_rows else None,
        cost_check=_cost_check(ranking, by_rule) if decision.cost and not by_row else None,
        cut=cut,
        decision=decision,
    )


def outcome_over_time(
    timed: TimedRows, decision: Decision, threshold: float | None, batch_rows: int | None
) -> Outcome:
    """The outcome batch by batch, with intervals that include the variation between periods."""
    lines = timed.ranking(decision.costs_by_row)
    flagged = _flagged_by_batch(timed, lines, decision, threshold, batch_rows)
    return _across_periods(
        _outcome(lines, flagged, decision.cost is not None), timed, lines, flagged
    )


def _flagged_by_batch(
    timed: TimedRows,
    lines: Ranking,
    decision: Decision,
    threshold: float | None,
    batch_rows: int | None,
) -> Floats:
    wanted = lines.score > 0 if decision.costs_by_row else lines.score >= (threshold or 0)
    if not (decision.capacity and batch_rows):
        return wanted.astype(np.float64)
    return wanted * timed.within_capacity(lines.score, decision.capacity, batch_rows)


def _across_periods(outcome: Outcome, timed: TimedRows, lines: Ranking, flagged: Floats) -> Outcome:
    hits, rows = flagged * lines.target.weight, float(lines.weight.sum())
    nobody, everybody = (
        timed.across_periods(saving, change * lines.saving, lines.weight, rows)
        for saving, change in (
            (outcome.saving_against_nobody, flagged),
            (outcome.saving_against_everybody, flagged - 1),
        )
    )
    return replace(
        outcome,
        precision=timed.across_periods(outcome.precision, hits, flagged * lines.weight),
        recall=timed.across_periods(outcome.recall, hits, lines.target.weight),
        saving_against_nobody=nobody,
        saving_against_everybody=everybody,
    )


def outcome_of(ranking: Ranking, cut: Cut, with_costs: bool) -> Outcome:
    """The hits, misses and savings of a cut, with their intervals."""
    return _outcome(ranking, ranking.flagged(cut), with_costs)


def _outcome(ranking: Ranking, flagged: Floats, with_costs: bool) -> Outcome:
    passed, target, other = 1 - flagged, ranking.target, ranking.other
    hits, alarms = float(flagged @ target.weight), float(flagged @ other.weight)
    misses = float(passed @ target.weight)
    return Outcome(
        true_positives=hits,
        false_positives=alarms,
        false_negatives=misses,
        true_negatives=float(passed @ other.weight),
        flagged_share=(hits + alarms) / float(ranking.weight.sum()),
        precision=share(hits, alarms, (target.row_weight(flagged), other.row_weight(flagged))),
        recall=share(hits, misses, (target.row_weight(flagged), target.row_weight(passed))),
        cost=float(flagged @ other.cost + passed @ target.cost) if with_costs else None,
        saving_against_nobody=_saving(ranking, flagged) if with_costs else None,
        saving_against_everybody=_saving(ranking, -passed) if with_costs else None,
    )


def _saving(ranking: Ranking, change: np.ndarray) -> Estimate:
    """Of flagging (1) or no longer flagging (-1) each line."""
    value = float(change @ ranking.saving)
    squares = float(np.abs(change) @ (ranking.target.cost_squares + ranking.other.cost_squares))
    return amount(value, squares - value**2 / ranking.weight.sum())


def _batch(
    outcome: Outcome, wanted: float | None, rows: int, ranking: Ranking, decision: Decision
) -> BatchOutcome:
    """Where the measured batches were smaller than this one, its capacity is a smaller share."""
    flagged = outcome.flagged_share * rows
    within = min(flagged, decision.capacity or flagged)
    scale = rows / float(ranking.weight.sum()) * (within / flagged if flagged else 1)
    nobody, everybody = (
        saving and saving.times(scale)
        for saving in (outcome.saving_against_nobody, outcome.saving_against_everybody)
    )
    by_rule = None if wanted is None else round(wanted * rows)
    return BatchOutcome(rows, by_rule, round(within), nobody, everybody)


def _cost_check(ranking: Ranking, by_costs: Cut) -> CostCheck:
    saved = np.cumsum(ranking.saving)
    line = int(saved.argmax())
    best = Cut(float(ranking.score[line]) if saved[line] > 0 else math.nextafter(1, 2))
    extra = _saving(ranking, ranking.flagged(best) - ranking.flagged(by_costs))
    if extra.value <= 0:  # the same rows, or as good
        return CostCheck(by_costs.score, 0.0, False)
    return CostCheck(min(best.score, 1.0), extra.value, extra.value > _GAP_ERRORS * extra.error)


def _effective(side: Side) -> float:
    return float(side.weight.sum() ** 2 / max(side.squares.sum(), 1e-300))
