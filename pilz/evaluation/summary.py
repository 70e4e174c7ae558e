"""A model in a few figures, from the counts that it keeps."""

from collections.abc import Collection, Iterable
from dataclasses import asdict, dataclass
from typing import Any

from pilz.evaluation.classes.metrics import Metrics, log_loss_of, metrics_of
from pilz.evaluation.figures import kept_basis
from pilz.model.model import StoredModel, Training
from pilz.model.training.amounts import AmountFigures
from pilz.model.training.baseline import Baseline
from pilz.model.training.choice import Choice
from pilz.model.training.size_cut import SizeCut
from pilz.model.training.timeline import SliceFigures


@dataclass(frozen=True)
class TimeSummary:
    """What training made of the rows' time. Times and lengths of time are in words."""

    column: str
    first: str
    final: str
    """The last time that the model learned from."""
    forward_folds: int
    """0 if there were too few periods or target rows, so that the folds are shuffled."""
    delay: str | None
    """How long labels take. The latest rows were left out for it, if they are that recent."""
    is_delay_guessed: bool
    half_life: str | None
    periods: tuple[SliceFigures, ...]
    entities: tuple[SliceFigures, ...]


@dataclass(frozen=True)
class Summary:
    """What `train` prints, and a notebook shows."""

    model_id: str
    question: str | None
    target: str
    rows: int
    unlabelled: int
    trees: int
    leaves: int
    basis: str
    log_loss: float | None
    classes: dict[str, Metrics]
    """One for a binary target."""
    amounts: AmountFigures | None
    """An amount has these in place of `classes` and `log_loss`."""
    loss: str
    importances: dict[str, float]
    choices: tuple[Choice, ...]
    """All that Pilz chose where the job was silent."""
    left_out: dict[str, str]
    likely_leaks: tuple[str, ...]
    together: tuple[str, ...]
    """Rows that agree in these columns were kept on one side of every split."""
    time: TimeSummary | None
    size_cut: SizeCut | None
    baseline: Baseline | None

    @property
    def cautions(self) -> list[str]:
        """The reasons not to trust the model."""
        lines = leak_cautions(self.likely_leaks, self.left_out)
        if self.amounts and (found := self.amounts.metrics).deviance_explained <= 0:
            lines.append("The model is no better than a constant, as far as these rows can tell.")
        elif self.amounts and found.last_period and found.last_period.deviance <= found.deviance:
            lines.append("The model is no better than taking each row's amount of the last period.")
        elif self.baseline and self.baseline.verdict == "chance":
            lines.append("The model is no better than chance, as far as these rows can tell.")
        elif self.baseline and self.baseline.verdict == "no better":
            lines.append(f"The model is no better than ranking by {self.baseline.feature} alone.")
        return lines

    def as_dict(self) -> dict[str, Any]:
        """As `--json` prints it. A binary target's figures stand under `metrics`."""
        everything = asdict(self)
        everything["size_cut"] = self.size_cut and self.size_cut.model_dump()
        everything["choices"] = [choice.model_dump() for choice in self.choices]
        everything["baseline"] = self.baseline and self.baseline.model_dump()
        if amounts := everything.pop("amounts"):
            del everything["classes"]
            everything |= amounts.model_dump(include={"metrics", "periods"})
        elif len(self.classes) == 1:
            everything["positive"], everything["metrics"] = everything.pop("classes").popitem()
        return everything


def leak_cautions(leaks: Iterable[str], left_out: Collection[str]) -> list[str]:
    """Return a line for each leak that is a feature all the same."""
    return [
        f"Likely leak: {name} gives the label away. Unless it is known in time, add it to "
        "features.exclude."
        for name in leaks
        if name not in left_out
    ]


def summary_of(model: StoredModel) -> Summary:
    """The summary of a stored model."""
    training, target = model.training, model.target
    names = [target.classes[index] for index in target.modelled]
    return Summary(
        model_id=model.id,
        question=model.question.sentence if model.question else None,
        target=target.column,
        rows=training.rows,
        unlabelled=training.unlabelled,
        trees=training.trees,
        leaves=training.leaves,
        basis=kept_basis(model),
        log_loss=None if model.amount else log_loss_of(training.held_out),
        amounts=training.amounts,
        loss=model.amount.loss_name if model.amount else "log loss",
        classes=dict(zip(names, map(metrics_of, training.held_out), strict=False)),
        importances=training.importances,
        choices=training.choices,
        left_out=training.left_out,
        likely_leaks=training.likely_leaks,
        together=tuple(column.name for column in training.split.together),
        time=_time_summary(training),
        size_cut=training.size_cut,
        baseline=training.baseline,
    )


def _time_summary(training: Training) -> TimeSummary | None:
    if not (timeline := training.split.timeline):
        return None
    return TimeSummary(
        column="the job's SQL" if timeline.is_sql else timeline.time.name,
        first=timeline.shown(timeline.first),
        final=timeline.shown(timeline.final),
        forward_folds=len(timeline.starts),
        delay=timeline.span_shown(timeline.delay) if timeline.delay else None,
        is_delay_guessed=timeline.is_delay_guessed,
        half_life=timeline.span_shown(training.half_life) if training.half_life else None,
        periods=training.periods,
        entities=training.entities,
    )
