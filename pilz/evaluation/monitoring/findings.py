"""What `pilz monitor` finds, and what to do about it."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from datetime import date
from typing import Any

import numpy as np

from pilz.evaluation.classes.counts import Counts
from pilz.evaluation.classes.ranking import Ranking
from pilz.evaluation.decision.operating_point import operating_point
from pilz.evaluation.decision.thresholds import threshold_for
from pilz.evaluation.monitoring.drift import Shift, shift_of
from pilz.evaluation.monitoring.performance import (
    Check,
    decision_checks,
    promise_check,
    ranking_checks,
    remedy_for,
)
from pilz.model.model import StoredModel
from pilz.model.training.profile import Distribution
from pilz.settings.job import Job

Binned = Mapping[str, tuple[Distribution, Sequence[int]]]
"""By column: training's histogram, and the batch's rows in its bins."""

_ADVICE = {
    "retrain": "The model ranks worse than it did. Run `pilz train --if-better` on recent rows.",
    "tune": "The ranking holds, but the level is off. Run `pilz tune` on recent rows.",
    "tune_blind": "The level is off. With so few labels, Pilz cannot tell whether the "
    "ranking has decayed too. Wait for more, then run this again.",
    "shift": "Check how these columns are filled. If the change is real and lasts, retrain.",
}


@dataclass(frozen=True)
class Monitoring:
    """A batch's shifts and, if it has labels, the checks on them."""

    model_id: str
    target: str
    as_of: date | None
    rows: int
    features: list[Shift]
    scores: list[Shift]
    labelled_rows: int
    checks: list[Check]

    @property
    def alerts(self) -> list[str]:
        """The alerting columns: features, `probability`, and the target for a label check."""
        shifted = [shift.column for shift in (*self.features, *self.scores) if shift.alert]
        return shifted + [self.target] * any(check.alert for check in self.checks)

    @property
    def advice(self) -> str | None:
        """What to do about the alerts; None without any."""
        remedy = remedy_for(self.checks) or "shift"
        if remedy == "tune" and not self.can_tell_ranking:
            return _ADVICE["tune_blind"]
        return _ADVICE[remedy] if self.alerts else None

    @property
    def can_tell_ranking(self) -> bool:
        """Whether enough rows have labels to say if the model ranks as well as it did."""
        rankings = [check.can_tell for check in self.checks if check.remedy == "retrain"]
        return bool(rankings) and all(rankings)

    def as_dict(self) -> dict[str, Any]:
        """As `--json` prints it."""
        return {"alerts": self.alerts, "advice": self.advice} | asdict(self)


def shifts(model: StoredModel, job: Job, binned: Binned, *, alerting: bool = True) -> list[Shift]:
    """Largest first."""
    ignored, found = {column.lower() for column in job.monitor.ignore}, []
    if (timeline := model.training.split.timeline) and not timeline.time.kind.is_time:
        ignored.add(timeline.time.name.lower())  # which is bound to move on
    features = (feature for table in model.related.tables for feature in table.features)
    ignored |= {feature.name.lower() for feature in features if feature.grows_with_time}
    histories = (table for table in model.related.tables if table.is_history)
    ignored |= {f.name.lower() for table in histories for f in table.features}  # as they fill up
    if timeline and timeline.is_sql:  # as are the columns that it is made of
        ignored |= set(re.findall(r"\w+", str(job.holdout.time).lower()))
    for column, (then, counts) in binned.items():
        rows = model.training.profile.rows
        shift = shift_of(
            column, then, rows, np.array(counts, dtype=np.float64), job.monitor.max_shift
        )
        found.append(
            shift if alerting and column.lower() not in ignored else replace(shift, alert=None)
        )
    return sorted(found, key=lambda shift: -shift.psi)


def label_checks(model: StoredModel, job: Job, counts: Counts, batch_rows: int) -> list[Check]:
    """Compare the labelled rows' figures with those from training."""
    target, gap, checks = model.target, job.monitor.max_gap, []
    held_out, is_forward = model.training.held_out, model.training.split.forward
    if is_forward:  # at the rate that the model expects now, and not at that of its folds' periods
        rates = (target.base_rates[label] for label in target.modelled)
        held_out = tuple(
            h.reweighted(h.base_rate, r) if h.base_rate else h
            for h, r in zip(held_out, rates, strict=True)
        )
    for label, then in zip(target.modelled, held_out, strict=True):
        rate, calibration, *rest = ranking_checks(then, counts.by_probability(label).histogram, gap)
        # A rate that the model foretold, as it may a season's, calls for nothing.
        found = [
            replace(rate, alert=rate.alert and (calibration.alert or not is_forward)),
            calibration,
            *rest,
        ]
        checks += [replace(check, name=check.name + target.suffix(label)) for check in found]
    if not (decision := job.decision):
        return checks
    threshold, rows = threshold_for(decision, model), decision.batch_size or batch_rows
    now = counts.by_saving() if decision.costs_by_row else counts.by_probability(1).ranking
    cut = operating_point(now, decision, threshold, rows).cut
    if decision.costs_by_row:
        return [*checks, promise_check(now, cut, counts.promised(cut), gap)]
    before = Ranking.of(held_out[0], decision.cost.fixed if decision.cost else None)
    cuts = operating_point(before, decision, threshold, rows).cut, cut
    return checks + decision_checks(before, now, cuts, decision.cost is not None, gap)
