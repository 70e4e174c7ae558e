"""Once labels arrive: whether the model still does what it did on its held-out rows."""

import math
from dataclasses import dataclass
from typing import Literal

import numpy as np

from pilz.evaluation.amounts.metrics import Outcomes, amount_metrics
from pilz.evaluation.classes.metrics import auc_error, metrics_of
from pilz.evaluation.classes.ranking import Cut, Ranking
from pilz.evaluation.decision.operating_point import outcome_of
from pilz.evaluation.intervals import share
from pilz.model.training.amounts import AmountFigures
from pilz.model.training.score_histogram import ScoreHistogram

Remedy = Literal["tune", "retrain"]

_BEYOND_CHANCE = 3.5
_AUC_DROP = 0.02
_BEYOND_DOUBT = 2.0
"""Standard errors by which a ranking that holds must keep half its lead over guessing."""


@dataclass(frozen=True)
class Check:
    """One figure as training had it and as it is now."""

    name: str
    expected: float
    found: float
    alert: bool
    remedy: Remedy
    can_tell: bool = True
    """False where there is no alert only because too few rows have labels."""


def ranking_checks(then: ScoreHistogram, now: ScoreHistogram, gap: float) -> list[Check]:
    """The base rate, the calibration and the ranking of one class."""
    before, after = metrics_of(then), metrics_of(now)
    ranking = Ranking.of(now)
    checks = [
        _rate("base rate", before.base_rate, ranking, Cut(-1), gap, before.positives),
        _rate("calibration", after.mean_probability, ranking, Cut(-1), gap, before.positives),
    ]
    # The rows that are expected to hold half of the target rows.
    expected = np.cumsum(ranking.score * ranking.weight)
    top = Cut(float(ranking.score[np.searchsorted(expected, expected[-1] / 2)]))
    promised = float(np.average(ranking.score, weights=ranking.flagged(top) * ranking.weight))
    checks.append(
        _rate("calibration at the top", promised, ranking, top, gap, before.positives / 2)
    )
    if before.roc_auc is not None and after.roc_auc is not None:
        error = math.hypot(*(auc_error(before.roc_auc, histogram) for histogram in (then, now)))
        fell = after.roc_auc < before.roc_auc - _AUC_DROP - _BEYOND_CHANCE * error
        holds = after.roc_auc - _BEYOND_DOUBT * error > (before.roc_auc + 0.5) / 2 - _AUC_DROP
        holds &= after.roc_auc > before.roc_auc - _AUC_DROP - _BEYOND_DOUBT * error
        checks.append(
            Check("ROC AUC", before.roc_auc, after.roc_auc, fell, "retrain", fell or holds)
        )
    return checks


def decision_checks(
    then: Ranking, now: Ranking, cuts: tuple[Cut, Cut], with_costs: bool, gap: float
) -> list[Check]:
    """Only a change for the worse is an alert."""
    before, after = outcome_of(then, cuts[0], with_costs), outcome_of(now, cuts[1], with_costs)
    checks = []
    if before.precision and after.precision:
        was, is_now = before.precision, after.precision
        noise = _BEYOND_CHANCE * math.hypot(was.error, is_now.error)
        fell = is_now.value < was.value * (1 - gap) - noise
        checks.append(Check("precision", was.value, is_now.value, fell, "tune"))
    if with_costs:
        (cost_was, error), (cost_is, error_now) = map(_cost_a_row, (then, now), cuts)
        rose = cost_is > cost_was * (1 + gap) + _BEYOND_CHANCE * math.hypot(error, error_now)
        checks.append(Check("cost a row", cost_was, cost_is, rose, "tune"))
    return checks


def amount_checks(then: AmountFigures, now: Outcomes, gap: float) -> list[Check]:
    """Check the mean amount, in all and at the top, and how much of the deviance is explained."""
    checks, found = [], amount_metrics(now, "now")
    usual = then.metrics.error * math.sqrt(then.metrics.rows / max(found.rows, 1))
    for name, rows in (
        ("mean", now),
        ("mean at the top", now.where(now.top_share(now.expected) > 0)),
    ):
        expected, actual = rows.mean_of(rows.expected), rows.mean_of(rows.amount)
        # A batch without any large amount does not show how much it could have varied.
        error = max(
            rows.error_of(rows.amount - rows.expected),
            usual * math.sqrt(found.rows / rows.weight.sum()),
        )
        size = abs(expected) if now.target.power else now.target.unit
        is_off = abs(actual - expected) > gap * size + _BEYOND_CHANCE * error
        checks.append(Check(name, expected, actual, is_off, "tune"))
    level = now.mean_of(now.amount) / now.mean_of(now.expected) if now.target.power else 1
    moved = (
        now.expected * level
        if now.target.power
        else now.expected + found.mean - found.mean_expected
    )
    constant = now.exposure * found.mean / now.mean_of(now.exposure)
    ours, theirs = now.deviances(moved), now.deviances(constant)
    scale, was = max(now.mean_of(theirs), 1e-300), then.metrics.deviance_explained
    explained = 1 - now.mean_of(ours) / scale
    error = now.error_of(ours - (1 - explained) * theirs) / scale
    fell = explained < was * (1 - gap) - _BEYOND_CHANCE * error
    return [
        *checks,
        Check("deviance explained", was, explained, fell, "retrain", fell or error < was / 4),
    ]


def promise_check(by_saving: Ranking, cut: Cut, promised: float, gap: float) -> Check:
    """Where costs differ by row: the flagged rows' precision, against their probabilities."""
    known_from = float(by_saving.flagged(cut) @ by_saving.target.rows)
    return _rate("precision", promised, by_saving, cut, gap, known_from)


def remedy_for(checks: list[Check]) -> Remedy | None:
    """Tuning cannot mend a ranking, so a need to retrain comes first."""
    needed = {check.remedy for check in checks if check.alert}
    return "retrain" if "retrain" in needed else "tune" if needed else None


def _rate(
    name: str, expected: float, now: Ranking, cut: Cut, gap: float, known_from: float
) -> Check:
    """`known_from` target rows stand behind the expectation, which is so uncertain too."""
    flagged = now.flagged(cut)
    hits, others = float(flagged @ now.target.weight), float(flagged @ now.other.weight)
    slack = 1 + gap + 1 / math.sqrt(max(known_from, 1))
    # Two rows of grace: where under one is expected, Wilson's interval is too narrow.
    weights = now.target.row_weight(flagged), now.other.row_weight(flagged)
    fewest, most = (
        share(max(hits + by * weights[0], 0), others, weights, _BEYOND_CHANCE) for by in (-2, 2)
    )
    off = (fewest and fewest.low > expected * slack) or (most and most.high < expected / slack)
    return Check(
        name, expected, hits / max(hits + others, 1e-300), bool(off and hits + others), "tune"
    )


def _cost_a_row(ranking: Ranking, cut: Cut) -> tuple[float, float]:
    flagged, target, other = ranking.flagged(cut), ranking.target, ranking.other
    cost = flagged @ other.cost + (1 - flagged) @ target.cost
    squares = flagged @ other.cost_squares + (1 - flagged) @ target.cost_squares
    return float(cost / ranking.weight.sum()), float(math.sqrt(squares) / ranking.weight.sum())
