"""Open the training source: count its labels, and give each column its part."""

import secrets
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from pilz.codegen.pipeline import Value
from pilz.darkwing.engine import Engine
from pilz.darkwing.relation import Field, Relation, readable
from pilz.darkwing.sources.stated_time import with_stated_time
from pilz.darkwing.splits.plan import plan_split
from pilz.darkwing.splits.table import Extras, LabelledTable
from pilz.darkwing.targets.amounts import counted_strata, learnable_amounts
from pilz.darkwing.targets.classes import Classes
from pilz.darkwing.targets.column import (
    FEWEST_CLASS_ROWS,
    MOST_CLASSES,
    LabelCounts,
    TooManyValuesError,
    classes_to_learn,
    count_labels,
    has_labels,
)
from pilz.darkwing.targets.question import source_rows
from pilz.darkwing.targets.weights import columns_in, stated_weight
from pilz.errors import DataError, JobError
from pilz.inspection.entities import likely_entity
from pilz.learn.losses.base import LossOf
from pilz.learn.losses.tweedie import losses_for
from pilz.model.columns import Column, Kind
from pilz.model.related import RelatedTables
from pilz.model.target import Amount
from pilz.model.training.choice import LEFT_OUT, Choice
from pilz.model.training.question import TrainedQuestion
from pilz.model.training.split import SplitSpec
from pilz.settings.job import Job, Target
from pilz.workflows.preparation.candidates import Candidates, candidates
from pilz.workflows.questions.labelling import (
    nobody_qualifies,
    refuse_idle_question,
    trained_question,
)

_SURELY_CLASSES = 5


@dataclass(frozen=True)
class TrainingSource:
    """A source whose labels are counted, and whose columns have their parts to play."""

    engine: Engine
    relation: Relation
    label_counts: LabelCounts
    classes: Classes
    candidates: Candidates
    key: tuple[Column, ...]
    time: Column | None
    """The rows' time, as soon as the job or a sample has told it."""
    is_time_sql: bool
    joins: tuple[tuple[Column, ...], ...]
    """For each related table, the source's columns that it joins on."""
    choices: tuple[Choice, ...]
    """All that were made so far."""
    extras: Extras = field(default_factory=dict)
    """More values to fetch; see `LabelledTable`."""
    related: RelatedTables = field(default_factory=RelatedTables)
    """The candidate features of related tables, which are not in `relation`."""
    question: TrainedQuestion | None = None

    @property
    def dated_key(self) -> tuple[Column, ...]:
        """The key, in which a period's number passes for a date, so that it is no entity."""
        as_date = {"kind": Kind.DATE}
        return tuple(c.model_copy(update=as_date) if c == self.time else c for c in self.key)

    @property
    def amount(self) -> Amount | None:
        """The target, if it is an amount."""
        return self.classes.amounts.target if self.classes.amounts else None

    @property
    def losses(self) -> dict[int, LossOf]:
        """The loss of each ensemble."""
        return losses_for(len(self.classes.labels), self.amount)

    def table(self, split: SplitSpec, columns: tuple[Column, ...]) -> LabelledTable:
        """Its rows under this split, with these columns, the key, the time and the join columns."""
        joined = (column for join in self.joins for column in join)
        entity = split.together if split.has_entities else ()
        every = (*columns, *self.key, *filter(None, [self.time]), *joined, *entity)
        fetched = tuple({column.name: column for column in reversed(every)}.values())[::-1]
        return LabelledTable(self.engine, self.relation, self.classes, split, fetched, self.extras)

    def with_choices(self, *choices: Choice) -> "TrainingSource":
        """Record more choices, and take any column that they leave out from the candidates."""
        gone = {each.subject for each in choices if each.value == LEFT_OUT}
        columns = tuple(column for column in self.candidates.columns if column.name not in gone)
        offered = replace(self.candidates, columns=columns)
        return replace(self, candidates=offered, choices=(*self.choices, *choices))

    def with_time(self, time: Column) -> "TrainingSource":
        """Take this for the rows' time. Only a true date stays a candidate, for its calendar."""
        is_date = time.kind.is_time and not time.spelling
        columns = tuple(c for c in self.candidates.columns if is_date or c.name != time.name)
        key = tuple(time if part.name == time.name else part for part in self.key)
        offered = replace(self.candidates, columns=columns)
        return replace(self, time=time, key=key, candidates=offered)


def open_source(job: Job, engine: Engine, *, rarer_is_positive: bool = False) -> TrainingSource:
    """Count the labels in one scan. With `rarer_is_positive`, any two values need no `positive`."""
    relation = source_rows(engine, job.source, "source")
    if job.related:  # a join loses the rows' ids, and needs memory
        relation = replace(relation, row_id=())
    engine.expect_streaming(relation)
    key = [readable(relation.field(name, "source.key")) for name in job.source.key]
    weight = stated_weight(engine, relation, job.source, "source")
    counts, classes, choices = _counted(job, engine, relation, key, weight, rarer_is_positive)
    timed, time = relation, None
    if job.stated_time:
        setting = "holdout.time" if job.holdout.time else "features.cutoff"
        timed, time = with_stated_time(engine, relation, job.source, job.stated_time, setting)
    weighing = {"source.weight": job.source.weight, "target.exposure": job.target.exposure}
    read = {key: columns_in(text, engine, relation) for key, text in weighing.items()}
    offered = candidates(relation, job, time, read)
    if len(classes.labels) > 2 and (job.features.monotone or job.train.scorecard):
        key_name = "features.monotone" if job.features.monotone else "train.scorecard"
        raise JobError(f"{key_name} needs two classes. Set target.positive, or remove it.")
    joins = (
        tuple(
            offered.as_fetched(field) for field in map(relation.find, each.pairs.values()) if field
        )
        for each in job.features.related
    )
    source = TrainingSource(
        engine=engine,
        relation=timed,
        label_counts=counts,
        classes=classes,
        candidates=offered,
        key=tuple(part.exact_column() for part in key),
        time=None,
        is_time_sql=timed is not relation,
        joins=tuple(dict.fromkeys(filter(None, joins))),
        choices=(*choices, *offered.choices),
        question=trained_question(job.source, relation, [c.name for c in offered.columns]),
    )
    return source.with_time(time) if time else source


def _counted(
    job: Job,
    engine: Engine,
    relation: Relation,
    key: Sequence[Field],
    weight: Value | None,
    rarer_is_positive: bool,
) -> tuple[LabelCounts, Classes, list[Choice]]:
    """Count the classes or, if the target turns out to be an amount, its two strata."""
    target, choices = job.target, list[Choice]()
    if not target.is_stated_amount:
        is_number = relation.field(target.column, "target.column").column().kind is Kind.NUMBER
        try:
            counts = count_labels(engine, relation, target.column, key, weight)
            if job.asking:
                refuse_idle_question(job.source, counts)
            target, choices = _with_positive(counts, target, rarer_is_positive)
            classes = classes_to_learn(counts, target)
            if is_number and not target.kind and len(classes.labels) > _SURELY_CLASSES:
                choices.append(_kind_choice("classes", f"at most {MOST_CLASSES}"))
            return counts, classes, choices
        except TooManyValuesError:
            if target.kind or target.positive is not None or not is_number:
                raise
        choices = [_kind_choice("amount", f"more than {MOST_CLASSES}")]
    refuse_settings_of_classes(job)
    if job.asking and not has_labels(engine, relation, target.column):
        raise nobody_qualifies(job.asking, job.source.asking.labelling)
    amounts = learnable_amounts(engine, relation, target, job.source, weight)
    counts, classes = counted_strata(engine, relation, amounts, key, weight)
    if min(label.rows for label in classes.labels) < FEWEST_CLASS_ROWS:
        raise DataError(
            f"The target {target.column!r} is about {amounts.target.threshold:g} in next to every "
            "row, so there is nothing to learn. Check the source and `where`."
        )
    return counts, classes, choices


def _kind_choice(kind: str, how_many: str) -> Choice:
    return Choice(
        subject="the kind of target",
        value=kind,
        evidence=f"it is a number with {how_many} values",
        key="target.kind",
        setting=kind,
    )


def refuse_settings_of_classes(job: Job) -> None:
    """Refuse what a job of an amount cannot have."""
    settings = {"target.base_rate": job.target.base_rate, "train.scorecard": job.train.scorecard}
    for key in ("cost", "min_precision", "min_recall") if job.decision else ():
        settings[f"decision.{key}"] = getattr(job.decision, key)
    if wrong := [key for key, value in settings.items() if value]:
        raise JobError(
            f"{wrong[0]} is for classes, but {job.target.column!r} is an amount. Remove it. Rows "
            "can be flagged by decision.capacity or decision.threshold."
        )


def _with_positive(
    counts: LabelCounts, target: Target, rarer_is_positive: bool
) -> tuple[Target, list[Choice]]:
    """Yes against no needs no word. Any other pair does, such as 1 against -1."""
    yes = counts.find(True)
    if target.positive is not None or len(counts.labels) != 2 or (yes and counts.find(False)):
        return target, []
    rarer = min(counts.labels.values(), key=lambda label: (label.rows, label.name))
    if not (positive := rarer if rarer_is_positive else yes):
        return target, []
    share = positive.rows / sum(label.rows for label in counts.labels.values())
    choice = Choice(
        subject="the class to predict",
        value=positive.name,
        evidence=f"it is the rarer one, in {share:.1%} of the rows"
        if positive is rarer
        else f"it says yes, although {rarer.name} is the rarer one",
        key="target.positive",
        setting=positive.name,
    )
    return target.model_copy(update={"positive": positive.name}), [choice]


def planned_split(source: TrainingSource, job: Job) -> SplitSpec:
    """The split that the job and the label counts call for."""
    seed = secrets.randbelow(2**31) if job.train.seed is None else job.train.seed
    columns = source.candidates.columns
    split = plan_split(source.engine, source.relation, source.classes, columns, job, seed)
    together = likely_entity(source.dated_key)
    if (entity := job.holdout.entity) is not None:
        together = tuple(
            source.candidates.as_fetched(source.relation.field(n, "holdout.entity"))
            for n in entity or ()
        )
    return split.model_copy(update={"together": () if split.group else together})
