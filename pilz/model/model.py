"""The finished model: all that scoring needs, and what training measured."""

import hashlib
from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import Self

import numpy as np
import polars as pl
from numpy.typing import NDArray
from pydantic import Field, model_validator

from pilz.errors import DataError, JobError, listing
from pilz.model.base import Floats, Frozen, Ints, Level, Values
from pilz.model.columns import Column, Kind, comparable
from pilz.model.conditions import OneOf
from pilz.model.ensemble import Ensemble
from pilz.model.predictor import Calibration, Predictor, log_odds_by_fold
from pilz.model.related import RelatedTables
from pilz.model.target import Amount, SeveralClasses, TwoClasses
from pilz.model.training.amounts import NARROWEST_RANGE, WIDEST_RANGE, AmountFigures, Spread
from pilz.model.training.baseline import Baseline
from pilz.model.training.choice import LEFT_OUT, Choice
from pilz.model.training.profile import Profile
from pilz.model.training.question import TrainedQuestion
from pilz.model.training.record import Record
from pilz.model.training.score_histogram import ScoreHistogram
from pilz.model.training.size_cut import SizeCut
from pilz.model.training.sketch import Sketch
from pilz.model.training.split import SplitSpec
from pilz.model.training.timeline import SliceFigures
from pilz.settings.train import PointsScale

ASKED_IN_AN_ENGINE = (
    "This model answers a question, which only an engine can ask. Use pilz.score or pilz.export, "
    "with the job."
)


class Training(Frozen):
    """What training counted and measured."""

    class_rows: tuple[int, ...]
    unlabelled: int = 0
    choices: tuple[Choice, ...] = ()
    """They are no part of the model's id, since a job that states them may give the same model."""
    likely_leaks: tuple[str, ...] = ()
    trees: int
    leaves: int
    importances: dict[str, float]
    """Each column's share of the movement in log-odds, largest first."""
    split: SplitSpec
    validation: tuple[ScoreHistogram, ...]
    """Rows that chose the calibration; thresholds come from these."""
    held_out: tuple[ScoreHistogram, ...]
    """Rows that only report. Without a holdout, the out-of-fold rows."""
    amounts: AmountFigures | None = None
    """An amount has these in place of the two kinds of histogram."""
    profile: Profile
    baseline: Baseline | None = None
    periods: tuple[SliceFigures, ...] = ()
    """The forward folds' figures, period by period."""
    entities: tuple[SliceFigures, ...] = ()
    """The same for known and for new entities."""
    half_life: float | None = None
    """How fast old rows faded for the last trees, in the timeline's units; None if they did not."""
    size_cut: SizeCut | None = None
    class_factors: tuple[float, ...] = ()
    """What each class's rows were weighted by, to reach `target.base_rate`."""
    record: Record | None = None
    """A model from format 1 has none."""
    sketch: Sketch | None = None
    """Recognises the training rows in any source. A model from format 1 has none."""

    @property
    def left_out(self) -> dict[str, str]:
        """The columns that are no features, each with the reason."""
        return {each.subject: each.evidence for each in self.choices if each.value == LEFT_OUT}

    @property
    def rows(self) -> int:
        """The labelled rows of the source."""
        return sum(self.class_rows)

    @property
    def role_rows(self) -> tuple[int, ...]:
        """The fit, validation and holdout rows among them."""
        shares = self.split.validation, self.split.holdout
        estimates = (round(self.rows * share) for share in (1 - sum(shares), *shares))
        return self.record.role_rows if self.record else tuple(estimates)


class Tuning(Frozen):
    """How `pilz tune` made this model from another."""

    parent: str
    undo: Calibration
    """The step back to the calibration from training."""
    stated_rate: bool = False
    on_rows: bool = False
    sketch: Sketch | None = None
    """Recognises those rows."""
    folds: tuple[Calibration, ...] = ()
    """For each fold of those rows, the step to the calibration that never saw them."""


class StoredModel(Frozen):
    """All that a model file holds."""

    target: Amount | TwoClasses | SeveralClasses
    columns: tuple[Column, ...]
    predictor: Predictor
    training: Training
    folds: tuple[Predictor, ...] = ()
    """Without a holdout: for each fold, the predictor that never saw its rows."""
    related: RelatedTables = RelatedTables()
    """How those of the columns are computed that come from related tables."""
    question: TrainedQuestion | None = None
    """If the labels were made from one."""
    scale: PointsScale | None = None
    """For a scorecard, whose effects then hold its points with the sign reversed."""
    tuning: Tuning | None = None
    id: str = Field(default="", pattern="^[0-9a-f]{12}$")
    """A digest of the content when the model was made. It survives every migration."""

    @model_validator(mode="after")
    def _sound(self) -> Self:
        rates = self.target.base_rates
        if len(rates) != len(self.target.classes) or not all(0 < rate < 1 for rate in rates):
            raise ValueError("its base rates do not fit its classes")
        for predictor in (self.predictor, *self.folds):
            if len(predictor.ensembles) != len(self.target.modelled):
                raise ValueError("its ensembles do not fit its classes")
            for ensemble in predictor.ensembles:
                check_references(ensemble, self.columns)
        if isinstance(self.target, Amount) != bool(self.training.amounts):
            raise ValueError("its figures do not fit its target")
        if not self.predictor.columns_read() <= self.training.profile.columns.keys():
            raise ValueError("its profile lacks a column")
        if not self.id:
            # One table gives one id, however its file spelt numbers and dates.
            content = self.model_dump_json(
                exclude_defaults=True,
                exclude={
                    "columns": {"__all__": {"written"}},
                    "training": {"record", "choices"},
                    "question": {"sentence", "unused"},
                },
            )
            object.__setattr__(self, "id", hashlib.sha256(content.encode()).hexdigest()[:12])
        return self

    @property
    def amount(self) -> Amount | None:
        """The target, if it is an amount."""
        return self.target if isinstance(self.target, Amount) else None

    def predicts_like(self, other: "StoredModel") -> bool:
        """Tell whether both predict the same thing."""
        ours, theirs = (each.question and each.question.meaning for each in (self, other))
        return self.target.is_like(other.target) and ours == theirs

    @cached_property
    def inputs(self) -> tuple[Column, ...]:
        """The columns that scoring reads."""
        read = self.predictor.columns_read()
        return tuple(column for column in self.columns if column.name in read)

    @cached_property
    def columns_to_score(self) -> list[str]:
        """The names of those, and of any exposure."""
        exposure = [self.amount.exposure] if self.amount and self.amount.exposure else []
        return [*(column.name for column in self.inputs), *exposure]

    @cached_property
    def related_inputs(self) -> RelatedTables:
        """The related features that scoring reads. The folds may read more."""
        return self.related.only({column.name for column in self.inputs})

    def probabilities(self, columns: Values, rows: int) -> Floats:
        """Score so many rows of these source columns. The result has a column for each class."""
        predicted = self.target.predicted(self.predictor.log_odds(self.values(columns, rows)))
        if self.amount and self.amount.exposure:
            predicted[:, 1] *= _exposure(self.amount, columns)
        return predicted

    def scores(self, by_class: Floats) -> pl.DataFrame:
        """Turn `probabilities` into the same columns and values as the SQL gives."""
        points = {"points": self._points(by_class)} if self.scale else {}
        return pl.DataFrame({**self.target.outputs(by_class), **points})

    def spread_for(self, share: float) -> Spread:
        """Return what sets the ends of a range, or raise if this model can give no such range."""
        if not self.training.amounts:
            raise JobError(f"A range is for an amount, but {self.target.column!r} has classes.")
        if not NARROWEST_RANGE <= share <= WIDEST_RANGE:
            raise JobError(f"A range holds {NARROWEST_RANGE} to {WIDEST_RANGE} of the outcomes.")
        return self.training.amounts.spread

    @property
    def rarest(self) -> int:
        """The place, among the ensembles, of the class with the fewest training rows."""
        rows = [self.training.class_rows[label] for label in self.target.modelled]
        return rows.index(min(rows))

    def log_odds_by_fold(self, values: Values, held_out_by: NDArray[np.int64]) -> Floats:
        """Return each row's log-odds from the predictor that never saw it; see
        `SplitSpec.held_out_by`.
        """
        return log_odds_by_fold((self.predictor, *self.folds), values, held_out_by)

    def _points(self, predicted: Floats) -> Ints:
        assert self.scale
        log_odds = np.log(predicted[:, 1] / predicted[:, 0])
        return np.rint(self.scale.offset - self.scale.factor * log_odds).astype(np.int64)

    def values(self, columns: Values, rows: int) -> Values:
        """Return those of the columns that the model reads, as its predicates compare them."""
        if absent := [column.name for column in self.inputs if column.name not in columns]:
            if self.question:
                raise DataError(ASKED_IN_AN_ENGINE)
            if set(absent) <= set(self.related.names):
                raise DataError(
                    "This model reads related tables, which only an engine can aggregate. Use "
                    "pilz.score, with the job's `features`."
                )
            raise DataError(f"The rows to score lack {listing(absent)}, which the model reads.")
        values = {c.name: comparable(columns[c.name], c) for c in self.inputs}
        return values or {"": pl.Series([]).clear(rows)}  # a model of no trees reads nothing


def _exposure(target: Amount, columns: Values) -> Floats:
    if target.is_exposure_sql:
        raise DataError("This model's exposure is SQL. Use pilz.score, with the job's `target`.")
    if target.exposure not in columns:
        raise DataError(f"The rows to score lack {target.exposure!r}, the model's exposure.")
    exposure = comparable(columns[target.exposure], Column(name=target.exposure, kind=Kind.NUMBER))
    values = exposure.to_numpy()
    if target.largest:
        return np.asarray(np.fmax(values / target.largest, 1))
    if bad := np.count_nonzero(~(np.isfinite(values) & (values >= 0))):
        raise unsound_exposure(int(bad))
    return values


def unsound_exposure(rows: int) -> DataError:
    """Return the error for rows to score whose exposure is of no use."""
    return DataError(
        f"target.exposure is NULL, negative or infinite in {rows:,} of the rows to score. Give "
        "each the exposure to predict for."
    )


def check_references(ensemble: Ensemble, columns: Sequence[Column]) -> None:
    """Raise if the ensemble uses an undefined feature, or a value of the wrong kind."""
    kinds = {column.name: column.kind for column in columns}
    for feature in ensemble.derived:
        for name, values in feature.compared():
            _check(name, kinds, values)
    kinds |= {feature.name: Kind.NUMBER for feature in ensemble.derived}
    for term in ensemble.terms:
        for predicate in term.predicates():
            _check(
                predicate.feature,
                kinds,
                predicate.levels if isinstance(predicate, OneOf) else [0.0],
            )


def _check(name: str, kinds: dict[str, Kind], values: Iterable[Level | None]) -> None:
    if name not in kinds:
        raise ValueError(f"it uses {name!r}, which it does not define")
    is_text = kinds[name].is_text
    if any(value is not None and isinstance(value, str) != is_text for value in values):
        raise ValueError(f"it compares {name!r} with a value of another kind")
