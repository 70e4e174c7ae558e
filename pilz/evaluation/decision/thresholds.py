"""Turn a job's decision into a threshold, from the model's validation rows."""

from collections.abc import Sequence

import numpy as np

from pilz.errors import JobError
from pilz.evaluation.classes.ranking import Ranking
from pilz.model.base import Floats
from pilz.model.model import StoredModel
from pilz.model.training.score_histogram import ScoreHistogram
from pilz.model.training.timeline import SliceFigures
from pilz.settings.decision import Decision

_MARGIN = 1.8
"""Standard errors. A floor then holds nine times in ten on as many new rows as chose it."""
_NINE_IN_TEN = 1.28
_FEWEST_FLAGGED = 10
"""Rows. The precision of fewer is luck."""


def threshold_for(decision: Decision, model: StoredModel) -> float | None:
    """None where capacity alone decides, or where costs differ by row."""
    if not model.target.has_one_score:
        raise JobError(
            f"A `decision` needs two classes, but {model.target.column!r} has "
            f"{len(model.target.classes)}. Set target.positive and train again, or remove it."
        )
    if model.amount and (rule := rule_of(decision)) not in (None, "threshold"):
        raise JobError(
            f"decision.{rule} is for classes, but {model.target.column!r} is an amount. Flag rows "
            "by `capacity` or `threshold`."
        )
    if not (model.amount or 0 <= (decision.threshold or 0) <= 1):
        raise JobError(f"decision.threshold is {decision.threshold:g}, but must lie from 0 to 1.")
    if decision.cost:
        fixed = decision.cost.fixed
        return fixed[0] / sum(fixed) if fixed else None
    if decision.min_precision or decision.min_recall:
        floors, swing = (
            (decision.min_precision, decision.min_recall),
            _swing(model.training.periods),
        )
        return _meeting(model.training.validation[0], *floors, swing)
    return decision.threshold


def _swing(periods: Sequence[SliceFigures]) -> float:
    """By how many log-odds a period's rate strays from its probabilities, beyond chance."""
    found = np.array([period.base_rate * period.rows for period in periods]) + 0.5
    promised = np.array([period.mean_probability * period.rows for period in periods]) + 0.5
    if len(periods) < 2:
        return 0.0
    return float(np.sqrt(max(np.log(found / promised).var(ddof=1) - (1 / found).mean(), 0)))


def _meeting(
    histogram: ScoreHistogram,
    least_precision: float | None,
    least_recall: float | None,
    swing: float,
) -> float:
    hits, misses = np.cumsum(histogram.target), np.cumsum(histogram.other)
    if not hits[-1]:
        raise JobError("No validation row is a target row, so no threshold can be chosen.")
    # What one independent row of each kind stands for.
    rows = np.cumsum(histogram.target_rows), np.cumsum(histogram.other_rows)
    hit, miss = (
        np.where(
            total > 0,
            np.cumsum(squares) / np.maximum(total, 1e-300),
            squares.sum() / max(total[-1], 1e-300),
        )
        for total, squares in zip((hits, misses), histogram.weight_squares, strict=True)
    )
    seen = hits / (hits + misses)
    precision = _at_least(
        seen, (hits + misses) / np.maximum((1 - seen) * hit + seen * miss, 1e-300)
    )
    precision /= precision + (1 - precision) * np.exp(_NINE_IN_TEN * swing)
    recall = _at_least(hits / hits[-1], np.full(len(hits), histogram.effective_rows[0]))
    catches = recall >= (least_recall or 0)
    if not least_precision:  # with few target rows, only flagging every row is sure enough
        return histogram.lowest[int(np.argmax(catches))] if catches.any() else 0.0
    looked = rows[0] + rows[1]
    eligible = (looked >= min(_FEWEST_FLAGGED, looked[-1])) & catches
    meeting = np.flatnonzero(eligible & (precision >= least_precision))
    if not len(meeting):
        best = int(np.argmax(precision * eligible))
        given = f" with min_recall {least_recall:g}" if least_recall else ""
        raise JobError(
            f"decision.min_precision {least_precision:g} cannot be met{given}. The best that "
            f"validation rows can promise is {precision[best]:.3f}, at recall {recall[best]:.3f} "
            f"and threshold {histogram.lowest[best]:.4g}. Lower it."
        )
    return histogram.lowest[int(meeting[np.argmax(recall[meeting])])]


def _at_least(share: Floats, rows: Floats) -> Floats:
    """The lower end of Wilson's interval, for shares that were seen among so many rows."""
    reach = _MARGIN * np.sqrt(share * (1 - share) / rows + _MARGIN**2 / 4 / rows**2)
    low: Floats = np.maximum(share + _MARGIN**2 / 2 / rows - reach, 0) / (1 + _MARGIN**2 / rows)
    return low


def check_capacity(decision: Decision, model: StoredModel, batch: int) -> None:
    """Refuse a recall that the capacity cannot deliver in a batch of this size."""
    if not (decision.capacity and decision.min_recall and batch):
        return
    ranking = Ranking.of(model.training.validation[0])
    caught = ranking.flagged(ranking.top(decision.capacity / batch)) @ ranking.target.weight
    if (best := caught / ranking.target.weight.sum()) < decision.min_recall - 1e-9:
        raise JobError(
            f"decision.min_recall {decision.min_recall:g} cannot be met with a capacity of "
            f"{decision.capacity:,} in {batch:,} rows. The best is {best:.3f}. Lower it, or "
            "raise the capacity."
        )


def rule_of(decision: Decision) -> str | None:
    """The key that sets the threshold."""
    keys = ("cost", "min_precision", "min_recall", "threshold")
    return next((key for key in keys if getattr(decision, key) is not None), None)
