"""Everything that `pilz evaluate` shows, from counts."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any

import numpy as np

from pilz.evaluation.classes.counts import Counts, Ranked, saving_at
from pilz.evaluation.classes.curves import (
    CurvePoint,
    Lift,
    ReliabilityBin,
    curve,
    lift,
    reliability,
)
from pilz.evaluation.classes.metrics import Metrics, log_loss_of, metrics_of
from pilz.evaluation.classes.ranking import Ranking
from pilz.evaluation.decision.operating_point import (
    WORTH_FLAGGING,
    OperatingPoint,
    Outcome,
    operating_point,
    outcome_of,
)
from pilz.evaluation.decision.thresholds import check_capacity, threshold_for
from pilz.evaluation.timed_rows import TimedRows
from pilz.model.base import Mask
from pilz.model.model import StoredModel
from pilz.model.training.timeline import SliceFigures
from pilz.settings.decision import Decision


@dataclass(frozen=True)
class ClassFigures:
    """The metrics and curves of one class against the rest."""

    name: str
    metrics: Metrics
    curve: list[CurvePoint]
    reliability: list[ReliabilityBin]
    lift: list[Lift]


@dataclass(frozen=True)
class Segment:
    """The figures for one value of `--by`."""

    value: str | None
    classes: dict[str, Metrics]
    outcome: Outcome | None


@dataclass(frozen=True)
class Evaluation:
    """How good a model and its decision are, on rows that it never saw."""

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
    periods: list[SliceFigures]
    """If the rows have a time: the figures period by period, of the rarest class."""
    by_saving: list[CurvePoint]
    """If costs differ by row: the curve of that ranking, whose thresholds are expected savings."""

    @property
    def has_one_score(self) -> bool:
        """Whether one number ranks the rows."""
        return len(self.classes) == 1

    def as_dict(self) -> dict[str, Any]:
        """A binary target's figures stand at the top."""
        everything = asdict(self)
        if self.operating_point:
            point = everything["operating_point"]
            del point["cut"]
            point["decision"] = self.operating_point.decision.model_dump(exclude_none=True)
        for shown, segment in zip(everything["segments"], self.segments, strict=True):
            for rate in ("false_positive_rate", "false_negative_rate") if segment.outcome else ():
                shown["outcome"][rate] = getattr(segment.outcome, rate)
        if self.has_one_score:
            figures = everything.pop("classes")[0]
            return {
                "positive": figures.pop("name"),
                **figures.pop("metrics"),
                **everything,
                **figures,
            }
        return everything


@dataclass(frozen=True)
class Measured:
    """Counted rows. Without `counts`, those that the model keeps from training."""

    basis: str
    counts: Counts | None = None
    by: str | None = None
    timed: TimedRows | None = None
    """The same rows, or a sample of them, if they have a time."""


def evaluation_of(
    model: StoredModel, measured: Measured, decision: Decision | None, batch_rows: int | None
) -> Evaluation:
    """Return all figures from the measured rows.

    A batch has `batch_rows` rows, if that is known.
    """
    counts, timed, target = measured.counts, measured.timed, model.target
    ranked = _ranked(model, counts, decision)
    names = [target.classes[index] for index in target.modelled]
    point = None
    if decision:
        threshold = threshold_for(decision, model)
        check_capacity(decision, model, batch_rows or 0)
        point = operating_point(
            _deciding(ranked, counts, decision), decision, threshold, batch_rows, timed
        )
    segments = []
    for value, inside in (counts.segments() if counts and measured.by else {}).items():
        parts, outcome = _ranked(model, inside, decision), None
        if decision and point:
            outcome = outcome_of(_deciding(parts, inside, decision), point.cut, bool(decision.cost))
        metrics = {
            name: metrics_of(part.histogram) for name, part in zip(names, parts, strict=True)
        }
        segments.append(Segment(value, metrics, outcome))
    through = point.threshold if point else None
    return Evaluation(
        model_id=model.id,
        target=target.column,
        basis=measured.basis,
        log_loss=log_loss_of([part.histogram for part in ranked]),
        classes=[
            ClassFigures(
                name,
                metrics_of(histogram),
                curve(ranking, through),
                reliability(ranking, timed if target.has_one_score else None),
                lift(ranking),
            )
            for name, (histogram, ranking) in zip(names, ranked, strict=True)
        ],
        operating_point=point,
        confusion=counts.confusion(len(names)) if counts and not target.has_one_score else None,
        by=measured.by,
        segments=segments,
        by_saving=[
            replace(each, threshold=saving_at(each.threshold))
            for each in curve(counts.by_saving(), WORTH_FLAGGING)
        ]
        if counts and decision and decision.costs_by_row
        else [],
        periods=[timed.figures(start, model.rarest, mask) for start, mask in timed.periods.items()]
        if timed
        else list(() if counts else model.training.periods),
    )


def _ranked(model: StoredModel, counts: Counts | None, decision: Decision | None) -> list[Ranked]:
    if counts:
        return [counts.by_probability(view) for view in model.target.modelled]
    costs = decision.cost.fixed if decision and decision.cost else None
    return [
        Ranked(histogram, Ranking.of(histogram, costs)) for histogram in model.training.held_out
    ]


def _deciding(ranked: Sequence[Ranked], counts: Counts | None, decision: Decision) -> Ranking:
    return counts.by_saving() if counts and decision.costs_by_row else ranked[0].ranking


def training_basis(model: StoredModel) -> str:
    """Return which of the training source's rows the model is measured on."""
    split = model.training.split
    if forward := split.forward:
        of_new = ", of entities that are new to them" if forward.new_only else ""
        start = forward.shown(forward.days(np.array(forward.starts))[0])
        return f"rows from {start} on, in folds that go forward{of_new}"
    return "held-out rows" if split.has_holdout else f"out-of-fold rows ({split.folds} folds)"


def measured_basis(model: StoredModel, is_new: Mask) -> str:
    """Say which rows were measured, of which these had no part in training."""
    if is_new.all():
        return "rows that the model never saw"
    return f"new rows and {training_basis(model)}" if is_new.any() else training_basis(model)


def kept_basis(model: StoredModel) -> str:
    """Say which rows the model's own counts come from."""
    if model.tuning and model.tuning.on_rows:
        return "tuning rows, each under a calibration that never saw it"
    return training_basis(model) + (", weighted to the tuned base rate" if model.tuning else "")
