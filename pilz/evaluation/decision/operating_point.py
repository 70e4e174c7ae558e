"""What a decision does to labelled rows, and what to expect of it in a batch."""

import math
from dataclasses import dataclass

import numpy as np

from pilz.evaluation.decision.thresholds import rule_of
from pilz.evaluation.intervals import Estimate, amount, share
from pilz.evaluation.ranking import Cut, Ranking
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


def operating_point(
    ranking: Ranking, decision: Decision, threshold: float | None, batch_rows: int | None
) -> OperatingPoint:
    """Apply a decision, with any capacity scaled to a batch of `batch_rows`."""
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
    wanted = ranking.volume(by_rule) if rule else None
    return OperatingPoint(
        rule=rule,
        rule_threshold=threshold,
        capacity=decision.capacity,
        binding=binding,
        threshold=None if by_row else cut.score,
        supported=bool(ranking.target.rows.sum() >= FEWEST_POSITIVES),
        outcome=outcome,
        batch=_batch(outcome, wanted, batch_rows, ranking.weight.sum()) if batch_rows else None,
        cost_check=_cost_check(ranking, by_rule) if decision.cost and not by_row else None,
        cut=cut,
    )


def outcome_of(ranking: Ranking, cut: Cut, with_costs: bool) -> Outcome:
    """The hits, misses and savings of a cut, with their intervals."""
    flagged, target, other = ranking.flagged(cut), ranking.target, ranking.other
    passed = 1 - flagged
    hits, alarms = float(flagged @ target.weight), float(flagged @ other.weight)
    misses = float(passed @ target.weight)
    return Outcome(
        true_positives=hits,
        false_positives=alarms,
        false_negatives=misses,
        true_negatives=float(passed @ other.weight),
        flagged_share=ranking.volume(cut),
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


def _batch(outcome: Outcome, wanted: float | None, rows: int, measured: float) -> BatchOutcome:
    nobody, everybody = (
        saving and saving.times(rows / float(measured))
        for saving in (outcome.saving_against_nobody, outcome.saving_against_everybody)
    )
    by_rule = None if wanted is None else round(wanted * rows)
    return BatchOutcome(rows, by_rule, round(outcome.flagged_share * rows), nobody, everybody)


def _cost_check(ranking: Ranking, by_costs: Cut) -> CostCheck:
    saved = np.cumsum(ranking.saving)
    line = int(saved.argmax())
    best = Cut(float(ranking.score[line]) if saved[line] > 0 else math.nextafter(1, 2))
    extra = _saving(ranking, ranking.flagged(best) - ranking.flagged(by_costs))
    if extra.value <= 0:  # the same rows, or as good
        return CostCheck(by_costs.score, 0.0, False)
    return CostCheck(min(best.score, 1.0), extra.value, extra.value > _GAP_ERRORS * extra.error)
