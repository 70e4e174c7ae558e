"""One job: what to learn from, and what to score."""

from datetime import date
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import Field, PrivateAttr, ValidationError, field_validator, model_validator

from pilz.settings.base import JobPath, Names, Section
from pilz.settings.decision import Decision
from pilz.settings.duration import duration_parts
from pilz.settings.question import CUTOFF_DAY, Asking, Question
from pilz.settings.related import EarlierRows, Related
from pilz.settings.source import Output, PartialSource, Source
from pilz.settings.train import Train


class Target(Question):
    """What to predict: a column, or the answer to a question."""

    column: str = ""
    """The column to predict."""
    positive: bool | int | float | str | None = None
    """This value against all others. Left out: 1, true or yes, or else one class a value."""
    base_rate: float | None = Field(default=None, gt=0, lt=1)
    """The true share of target rows, where the table's is not."""

    kind: Literal["classes", "amount"] | None = None
    """Left out, it is an amount if it has an exposure, or is a number with more than 50 values."""
    exposure: str | None = None
    """For an amount: a column or SQL that it grows in proportion to. Never a feature."""

    @property
    def is_stated_amount(self) -> bool:
        """Whether the job leaves no doubt that it predicts an amount."""
        is_tally = bool(self.predict) and not self.predicted.operator
        return self.kind == "amount" or bool(self.exposure) or is_tally

    @model_validator(mode="after")
    def _column_or_question(self) -> Self:
        if bool(self.column) == bool(self.predict):
            raise ValueError("give either `column`, or a question with `predict`")
        if self.predict and self.positive is not None:
            raise ValueError("remove `positive`, since `predict` says what counts as a yes")
        if self.predict and (self.exposure or (self.kind == "amount" and self.predicted.operator)):
            raise ValueError("remove `kind` and `exposure`, since `predict` says what is predicted")
        if self.is_stated_amount and (self.kind == "classes" or self.positive is not None):
            key = "kind: classes" if self.kind == "classes" else "positive"
            raise ValueError(f"`{key}` is for classes, but the target is an amount")
        return self

    @property
    def delay_parts(self) -> tuple[float, float | None]:
        """The delay's number, and its unit in seconds if it has one."""
        return duration_parts(self.delay or 0)


class Features(Section):
    """Which columns to learn from."""

    include: Names = ()
    """Only these columns. Naming one here also overrides the check for ids."""
    exclude: Names = ()
    """Every usable column but these."""
    keep: Names = ()
    """Columns to use although Pilz would leave them out. It says nothing of the others."""
    categorical: Names = ()
    """Numbers that are codes, not amounts."""
    monotone: dict[str, Literal["increasing", "decreasing"]] = {}
    """Columns whose growth may only raise the probability, or only lower it."""
    display_names: dict[str, Annotated[str, Field(min_length=1)]] = {}
    """What reasons, rules and the report call a column."""
    related: tuple[Related, ...] = ()
    """Tables beside the source, from which Pilz makes features."""
    history: tuple[Names, ...] = ()
    """Columns, or lists of them, by which a row sees the source's own earlier rows."""
    cutoff: str | None = None
    """A column or SQL: related rows count up to and including it. Left out, the rows' time."""

    @field_validator("history", mode="before")
    @classmethod
    def _listed(cls, history: Any) -> Any:
        return [history] if isinstance(history, str) else history

    @field_validator("history")
    @classmethod
    def _distinct(cls, history: tuple[Names, ...]) -> tuple[Names, ...]:
        entities = [frozenset(map(str.lower, each)) for each in history]
        if not all(entities) or len(set(entities)) < len(entities):
            raise ValueError("name each column, or list of columns, once")
        return history

    @model_validator(mode="after")
    def _one_list(self) -> Self:
        if self.include and self.exclude:
            raise ValueError("give either `include` or `exclude`, not both")
        if both := {name.lower() for name in self.keep} & {name.lower() for name in self.exclude}:
            raise ValueError(f"{min(both)!r} is in `keep` and in `exclude`. Take it out of one")
        titles = [related.title for related in self.related]
        if repeated := [title for title in titles if titles.count(title) > 1]:
            raise ValueError(f"two related tables are called {repeated[0]!r}. Give each a `name`")
        shown = list(self.display_names.values())
        if repeated := [name for name in shown if shown.count(name) > 1]:
            raise ValueError(f"display_names gives two columns the name {repeated[0]!r}")
        return self


class Holdout(Section):
    """Which rows are kept from training, to measure the model on."""

    fraction: float | None = Field(default=None, gt=0, le=0.9)
    """Share of the rows that only report or, with a time, of the latest rows that folds test on."""
    time: Literal[False] | str | None = None
    """The rows' time: a column or SQL. Left out, Pilz finds it. false: there is none."""
    group: str | None = None
    """Keep the rows that share this column's value on one side."""
    entity: Literal[False] | Names | None = None
    """The columns that say whose row it is. Left out, Pilz finds them. false: there are none."""


class Score(Section):
    """Which rows to score, and where the scores go."""

    source: PartialSource | None = None
    """The rows to score. `url` and `key` are inherited. Left out, the training source."""
    output: Output | None = None
    mode: Literal["replace", "incremental", "append"] = "replace"
    """Replace all scores, score only new and changed rows, or keep a history by batch."""
    keep: Names = ()
    """Columns to copy into the output."""
    reasons: int = Field(default=0, ge=0, le=10)
    """Add the columns that raise each row's probability most."""
    contributions: bool = False
    """Add what each column gives to the row's log-odds."""
    range: float | None = Field(default=None, gt=0, lt=1)
    """For an amount: add `low` and `high`, which hold this share of the outcomes."""
    allow_empty: bool = False
    """Let a source without rows empty the output, or its batch."""


class Evaluate(Section):
    """Which labelled rows to measure on."""

    source: PartialSource | None = None
    """Labelled rows for `evaluate`, `tune` and `report`. Left out, the holdout."""


class Monitor(Section):
    """When `pilz monitor` raises an alert."""

    max_shift: float = Field(default=0.1, gt=0)
    """Alert on a population stability index above this, beyond what chance explains."""
    max_gap: float = Field(default=0.15, gt=0)
    """Alert on a rate or a cost that is off by more than this share, beyond chance."""
    ignore: Names = ()
    """Columns that are expected to shift."""


class Job(Section):
    """What to learn from, and what to score."""

    source: Source
    target: Target
    features: Features = Features()
    train: Train = Train()
    holdout: Holdout = Holdout()
    decision: Decision | None = None
    model: JobPath | None = None
    """The model file. Left out, JOB_NAME.model.json beside the job file."""
    model_id: str | None = Field(default=None, pattern="^[0-9a-f]{12}$")
    """Use this earlier model, whatever has been trained since."""
    score: Score = Score()
    evaluate: Evaluate = Evaluate()
    monitor: Monitor = Monitor()

    _file: Path | None = PrivateAttr(default=None)
    _batch: date | None = PrivateAttr(default=None)
    _asking: Asking | None = PrivateAttr(default=None)
    _labelled: tuple[Source, Source] | None = PrivateAttr(default=None)
    """For a question whose labels are planned: the source as stated, and the rows to measure on."""

    @model_validator(mode="before")
    @classmethod
    def _empty_sections(cls, data: Any) -> Any:
        """A section whose keys are all commented out reads as null."""
        return {k: v for k, v in data.items() if v is not None} if isinstance(data, dict) else data

    @field_validator("model")
    @classmethod
    def _json(cls, path: Path) -> Path:
        if path.suffix.lower() != ".json":
            raise ValueError(f"{path.name!r} must end in .json")
        return path

    @model_validator(mode="after")
    def _scores_have_a_place(self) -> Self:
        output = self.score.output
        self._other(self.evaluate.source, "evaluate.source")
        if self.score.mode == "incremental" and not self.scoring_source.key:
            raise ValueError("score.mode incremental needs source.key, to recognise a row again")
        if self.scoring_source.is_file and output and output.table and not output.url:
            raise ValueError(
                "score.output.table needs score.output.url, the database to hold it, "
                "because the rows to score are in a file"
            )
        return self

    @model_validator(mode="after")
    def _cutoffs_are_clear(self) -> Self:
        target, cutoff = self.target, self.features.cutoff
        if not target.events:
            if cutoff and not (self.features.related or self.features.history):
                raise ValueError("features: `cutoff` needs `related` tables, or `history`")
        elif self.features.history and not cutoff:
            raise ValueError(
                "features.history needs one cutoff a row, in features.cutoff. A question that is "
                "asked again and again already learns from the past of its events"
            )
        elif cutoff and target.every:
            raise ValueError("give either target.every, or features.cutoff for one cutoff a row")
        elif target.events.happens_once and not (cutoff or target.since):
            raise ValueError(
                "target.since is required: the date from which a row could have had this event"
            )
        elif not (self.source.key or target.events.pairs):
            raise ValueError("source.key is required, to say whom the question is about")
        elif self.score.mode == "incremental" and not cutoff:
            raise ValueError(
                "score.mode incremental would keep the scores of rows that no longer qualify. "
                "Use replace or append"
            )
        elif self.holdout.time is not None:
            raise ValueError("remove holdout.time, since a question's time is its cutoff")
        return self

    @property
    def asking(self) -> Asking | None:
        """The question that this job makes its label column from, if it asks one."""
        return self._asking

    def with_question(self, asking: Asking, **changes: object) -> Self:
        """Return the job with these sections, in which the question's columns exist."""
        job = self.model_copy(update=changes)
        job._asking = asking
        return job

    def with_labels(self, training: Source, measuring: Source) -> Self:
        """Return the job with the labelled rows of its question, in place of the source's own."""
        job = self.model_copy(update={"source": training})
        job._labelled = self.stated_source, measuring
        return job

    @property
    def stated_source(self) -> Source:
        """The source, before any question is put to it."""
        return self._labelled[0] if self._labelled else self.source

    @property
    def histories(self) -> tuple[EarlierRows, ...]:
        """The source's earlier rows, once for each entry of `features.history`."""
        source = self.stated_source.asked(None, where=None)
        return tuple(
            EarlierRows(source=source, join=list(entity), time=CUTOFF_DAY)
            for entity in self.features.history
        )

    @property
    def related(self) -> tuple[Related, ...]:
        """Those, after the related tables."""
        return *self.features.related, *self.histories

    @property
    def file(self) -> Path | None:
        """The file that the job was read from, if any."""
        return self._file

    def saved_as(self, file: Path) -> Self:
        """The job as read from this file, beside which its model lies by default."""
        job = self.model_copy(update={"model": self.model or file.with_suffix(".model.json")})
        job._file = file
        return job

    def for_batch(self, as_of: date | None) -> Self:
        """The job, with this date for the rows to score."""
        job = self.model_copy()
        job._batch = as_of
        return job

    @property
    def scoring_source(self) -> Source:
        """The rows to score, with all that they inherit from `source`."""
        source = self._other(self.score.source, "score.source")
        if self._asking:
            own = self.score.source.as_of if self.score.source else None
            return source.asked(self._asking, as_of=self._batch or own)
        # A date that is pinned for training would give every night's batch one name.
        if self._batch or (self.score.mode == "append" and self.score.source is None):
            return source.model_copy(update={"as_of": self._batch})
        return source

    @property
    def stated_time(self) -> str | None:
        """The rows' time as the job gives it, which is the cutoff unless it names another."""
        return self.features.cutoff if self.holdout.time is None else self.holdout.time or None

    @property
    def stated_cutoff(self) -> str | None:
        """The cutoff as the job gives it, which is the rows' time unless it names another."""
        return self.features.cutoff or self.holdout.time or None

    @property
    def scoring_section(self) -> str:
        """The key that names those rows, for messages."""
        return "score.source" if self.score.source else "source"

    @property
    def evaluation_source(self) -> Source:
        """The labelled rows to measure on, with all that they inherit."""
        if self._labelled:
            return self._labelled[1]
        source = self._other(self.evaluate.source, "evaluate.source")
        return source.model_copy(update={"as_of": source.as_of or self.source.as_of})

    def _other(self, given: PartialSource | None, section: str) -> Source:
        try:
            return self.stated_source.overridden(given)
        except ValidationError as error:
            reason = error.errors()[0]["msg"].removeprefix("Value error, ")
            raise ValueError(f"{section}: {reason}") from None
