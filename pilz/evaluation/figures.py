"""Everything that `pilz evaluate` shows, from counts."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import Any

from pilz.evaluation.counts import Counts, Ranked
from pilz.evaluation.curves import CurvePoint, Lift, ReliabilityBin, curve, lift, reliability
from pilz.evaluation.metrics import Metrics, log_loss_of, metrics_of
from pilz.evaluation.operating import OperatingPoint, Outcome, operating_point, outcome_of
from pilz.evaluation.ranking import Ranking
from pilz.evaluation.thresholds import check_capacity, threshold_for
from pilz.model.model import Model
from pilz.settings.decision import Decision


@dataclass(frozen=True)
class ClassFigures:
    name: str
    metrics: Metrics
    curve: list[CurvePoint]
    reliability: list[ReliabilityBin]
    lift: list[Lift]


@dataclass(frozen=True)
class Segment:
    value: str | None
    classes: dict[str, Metrics]
    outcome: Outcome | None


@dataclass(frozen=True)
class Evaluation:
    model_id: str
    target: str
    basis: str
    """Which rows these figures come from."""
    log_loss: float
    classes: list[ClassFigures]
    """One for a binary target."""
    operating_point: OperatingPoint | None
    confusion: list[list[int]] | None
    """With several classes: a line for each true class, a column for each predicted."""
    by: str | None
    segments: list[Segment]

    @property
    def is_binary(self) -> bool:
        return len(self.classes) == 1

    def as_dict(self) -> dict[str, Any]:
        """A binary target's figures stand at the top."""
        everything = asdict(self)
        if self.operating_point:
            del everything["operating_point"]["cut"]
        if self.is_binary:
            own = everything.pop("classes")[0]
            return {"positive": own.pop("name"), **own.pop("metrics"), **everything, **own}
        return everything


@dataclass(frozen=True)
class Measured:
    """Counted rows. Without `counts`, those that the model keeps from training."""

    basis: str
    counts: Counts | None = None
    by: str | None = None


def evaluation_of(
    model: Model, measured: Measured, decision: Decision | None, batch_rows: int | None
) -> Evaluation:
    counts, target = measured.counts, model.target
    ranked = _ranked(model, counts, decision)
    names = [target.classes[index] for index in target.modelled]
    point = None
    if decision:
        threshold = threshold_for(decision, model)
        check_capacity(decision, model, batch_rows or 0)
        point = operating_point(
            _deciding(ranked, counts, decision), decision, threshold, batch_rows
        )
    segments = []
    for value, own in (counts.segments() if counts and measured.by else {}).items():
        parts, outcome = _ranked(model, own, decision), None
        if decision and point:
            outcome = outcome_of(_deciding(parts, own, decision), point.cut, bool(decision.cost))
        metrics = {name: metrics_of(part.tally) for name, part in zip(names, parts, strict=True)}
        segments.append(Segment(value, metrics, outcome))
    through = point.threshold if point else None
    return Evaluation(
        model_id=model.id,
        target=target.column,
        basis=measured.basis,
        log_loss=log_loss_of([part.tally for part in ranked]),
        classes=[
            ClassFigures(name, metrics_of(tally), curve(own, through), reliability(own), lift(own))
            for name, (tally, own) in zip(names, ranked, strict=True)
        ],
        operating_point=point,
        confusion=counts.confusion(len(names)) if counts and not target.is_binary else None,
        by=measured.by,
        segments=segments,
    )


def _ranked(model: Model, counts: Counts | None, decision: Decision | None) -> list[Ranked]:
    if counts:
        return [counts.by_probability(view) for view in model.target.modelled]
    costs = decision.cost.fixed if decision and decision.cost else None
    return [Ranked(tally, Ranking.of(tally, costs)) for tally in model.training.held_out]


def _deciding(ranked: Sequence[Ranked], counts: Counts | None, decision: Decision) -> Ranking:
    return counts.by_saving() if counts and decision.costs_by_row else ranked[0].ranking


def training_basis(model: Model) -> str:
    """Which of the training source's rows the model is measured on."""
    roles = model.training.roles
    if roles.time:
        return f"held-out rows, the latest by {roles.time.name}"
    return "held-out rows" if roles.has_holdout else f"out-of-fold rows ({roles.folds} folds)"


def kept_basis(model: Model) -> str:
    """Which rows the model's own counts come from."""
    if model.tuning and model.tuning.on_rows:
        return "tuning rows, each under a calibration that never saw it"
    return training_basis(model) + (", weighted to the tuned base rate" if model.tuning else "")
