"""The start of training, which `init` runs too: count the labels, split and sample."""

import math
import secrets
from dataclasses import dataclass, field, replace

import numpy as np

from pilz.darkwing.engine import Engine
from pilz.darkwing.relation import Relation, readable
from pilz.darkwing.sampling.budget import plan_budget
from pilz.darkwing.sampling.pool import Pool
from pilz.darkwing.sources.keys import check_key, refuse_repeats
from pilz.darkwing.sources.labels import Classes, LabelCounts, classes_to_learn, count_labels
from pilz.darkwing.sources.stated_time import time_span, with_stated_time
from pilz.darkwing.sources.weights import columns_in, stated_weight
from pilz.darkwing.splits.plan import common_digests, plan_split
from pilz.darkwing.splits.table import Extras, LabelledTable
from pilz.errors import DataError, JobError
from pilz.inspection.entities import has_common_values, likely_entity, together
from pilz.inspection.forward_plan import ForwardWishes, known_times, plan_timeline
from pilz.inspection.screening import is_long_code
from pilz.inspection.time_column import find_time, period_number, time_candidates
from pilz.learn.folds import Fold
from pilz.learn.sampler import Rows
from pilz.model.columns import Column, Kind
from pilz.model.related import RelatedTables
from pilz.model.training.split import Role, SplitSpec
from pilz.model.training.timeline import usual_end
from pilz.settings.job import Job
from pilz.workflows.training.candidates import Candidates, candidates
from pilz.workflows.training.delay import delay_in_units, today_in_units

_TESTED_BY_FOLDS = {3: 0.36, 5: 0.5}
"""The share of the latest rows that is tested, by the shuffled folds that it replaces."""


@dataclass(frozen=True)
class TrainingSource:
    """A source whose labels are counted, and whose columns have their parts to play."""

    engine: Engine
    relation: Relation
    label_counts: LabelCounts
    classes: Classes
    candidates: Candidates
    key: tuple[Column, ...]
    stated_time: Column | None
    is_time_sql: bool
    extras: Extras = field(default_factory=dict)
    """More values to fetch; see `LabelledTable`."""
    related: RelatedTables = field(default_factory=RelatedTables)
    """The candidate features of related tables, which are not in `relation`."""

    @property
    def dated_key(self) -> tuple[Column, ...]:
        """The key, in which a period's number passes for a date, so that it is no entity."""
        as_date = {"kind": Kind.DATE}
        return tuple(c.model_copy(update=as_date) if c == self.stated_time else c for c in self.key)

    def table(self, split: SplitSpec, columns: tuple[Column, ...]) -> LabelledTable:
        """Its rows under this split, with these columns, the key and the time."""
        every = (*columns, *self.key, *([self.stated_time] if self.stated_time else []))
        fetched = tuple({column.name: column for column in reversed(every)}.values())[::-1]
        return LabelledTable(self.engine, self.relation, self.classes, split, fetched, self.extras)


@dataclass(frozen=True)
class TrainingSample:
    """The pool, and the split under which it was drawn."""

    split: SplitSpec
    table: LabelledTable
    pool: Pool
    columns: tuple[Column, ...]
    """Those that could be features."""


def open_source(job: Job, engine: Engine, *, rarer_is_positive: bool = False) -> TrainingSource:
    """One scan. With `rarer_is_positive`, a target of any two values needs no `positive`."""
    relation, target = engine.relation(job.source, "source"), job.target
    if job.features.related:  # a join loses the rows' ids, and needs memory
        relation = replace(relation, row_id=())
    engine.expect_streaming(relation)
    key = [readable(relation.field(name, "source.key")) for name in job.source.key]
    weight = stated_weight(engine, relation, job.source, "source")
    counts = count_labels(engine, relation, target.column, key, weight)
    is_open = target.positive is None and len(counts.labels) == 2 and not counts.find(True)
    if rarer_is_positive and is_open:
        rarer = min(counts.labels.values(), key=lambda label: (label.rows, label.name))
        target = target.model_copy(update={"positive": rarer.name})
    classes, columns = classes_to_learn(counts, target), tuple(f.exact_column() for f in key)
    timed, time = relation, None
    if job.stated_time:
        setting = "holdout.time" if job.holdout.time else "features.cutoff"
        timed, time = with_stated_time(engine, relation, job.source, job.stated_time, setting)
    elif job.holdout.time is None and (period := period_number(columns)):
        timed, time = with_stated_time(engine, relation, job.source, period.name)
    columns = tuple(time if time and time.name == part.name else part for part in columns)
    offered = candidates(relation, job, time, columns_in(job.source.weight, engine, relation))
    if len(classes.labels) > 2 and (job.features.monotone or job.train.scorecard):
        key_name = "features.monotone" if job.features.monotone else "train.scorecard"
        raise JobError(f"{key_name} needs two classes. Set target.positive, or remove it.")
    return TrainingSource(
        engine, timed, counts, classes, offered, columns, time, timed is not relation
    )


def planned_split(source: TrainingSource, job: Job) -> SplitSpec:
    """The split that the job and the label counts call for."""
    seed = secrets.randbelow(2**31) if job.train.seed is None else job.train.seed
    columns = source.candidates.columns
    split = plan_split(source.engine, source.relation, source.classes, columns, job, seed)
    return split.model_copy(
        update={"together": () if split.group else likely_entity(source.dated_key)}
    )


def draw_sample(source: TrainingSource, split: SplitSpec, job: Job) -> TrainingSample:
    """Fill the pool. It is filled again if its rows show that the split or a type was wrong."""
    columns, counts, settings = source.candidates.columns, source.label_counts, job.train
    may_have_time = source.stated_time or (
        job.holdout.time is None and time_candidates(source.key, columns)
    )
    table = source.table(_for_forward_folds(split) if may_have_time else split, columns)
    pool = Pool(table, plan_budget(table, settings), settings)
    if source.key and not (pool.is_whole and not counts.unlabelled):
        rows = counts.unlabelled + sum(label.rows for label in source.classes.labels)
        check_key(source.engine, source.relation, source.key, rows, counts.key_checksum)
    elif source.key and len(np.unique(pool.draws)) < len(pool.draws):
        refuse_repeats(source.engine, source.relation, [part.name for part in source.key])
    split = split if split.group else _kept_together(source, split, pool.rows)
    columns = tuple(_as_code_if_long(column, source.candidates, pool.rows) for column in columns)

    def drawn_under(split: SplitSpec) -> tuple[LabelledTable, Pool]:
        wanted = source.table(split, columns)
        if wanted.columns == table.columns and split.assigns_like(table.split):
            return table, pool
        return wanted, Pool(wanted, plan_budget(wanted, settings), settings)

    time = source.stated_time or (
        find_time(source.key, columns, pool.rows) if may_have_time else None
    )
    if time:
        table, pool = drawn_under(_for_forward_folds(split))
        split = with_timeline(source, split, time, pool.rows, job)
    elif job.target.delay is not None:
        raise JobError("target.delay needs the rows' time. Name it in holdout.time.")
    table, pool = drawn_under(split)
    _check_split(pool.rows, split)
    return TrainingSample(split, table, pool, columns)


def with_timeline(
    source: TrainingSource,
    split: SplitSpec,
    time: Column,
    rows: Rows,
    job: Job,
    now: float | None = None,
) -> SplitSpec:
    """The split with folds that go forward, if these rows allow. Labels are as of `now`."""
    delay = delay_in_units(job, time)
    if delay is not None and now is None:
        # An extract's labels stop where its rows do, the unlabelled ones included.
        now = today_in_units(job.source, time)
        if job.source.as_of is None or now is None:
            bound = usual_end(known_times(time, rows)) + delay
            span = time_span(source.engine, source.relation, time, min(bound, now or math.inf))
            now = span[1] if span else None
    # The fewer target rows there are, the more of them the folds need.
    tested = job.holdout.fraction or (
        _TESTED_BY_FOLDS[split.folds] if split.folds else split.holdout
    )
    cutoff = source.related.cutoff
    wishes = ForwardWishes(tested, 3 if split.folds else 1, delay, now)
    timeline = plan_timeline(time, rows, split, wishes).model_copy(
        update={
            "is_sql": source.is_time_sql,
            "is_cutoff": bool(cutoff and cutoff.name == time.name),
        }
    )
    return (_for_forward_folds(split) if timeline.starts else split).model_copy(
        update={"timeline": timeline}
    )


def _for_forward_folds(split: SplitSpec) -> SplitSpec:
    """Every row is a fit row, since its time alone says which folds may see it."""
    return split.model_copy(update={"holdout": 0.0, "validation": 0.0, "folds": 0})


def _as_code_if_long(column: Column, offered: Candidates, rows: Rows) -> Column:
    is_integer = column.name in offered.integers and column.kind is Kind.NUMBER
    if is_integer and is_long_code(rows.values[column.name]):
        return Column(name=column.name, kind=Kind.CODE, categorical=True)
    return column


def _kept_together(source: TrainingSource, split: SplitSpec, rows: Rows) -> SplitSpec:
    joined = tuple(c.plain for c in together(source.dated_key, source.candidates.columns, rows))
    is_key = len(joined) == 1 and joined[0] in source.key  # which stays whole, however large
    has_common = joined and not is_key and has_common_values(joined, rows)
    common = common_digests(source.table(split, ()), joined) if has_common else ()
    return split.model_copy(update={"together": joined, "common": common})


def _check_split(rows: Rows, split: SplitSpec) -> None:
    remedy = "Change the `holdout` section, or give it more rows."
    if len(np.unique(rows.label[Fold(split, 0).training(rows)])) < 2:
        raise DataError(f"The holdout leaves fewer than two classes to learn from. {remedy}")
    if split.has_holdout and not (rows.role == Role.HOLDOUT).any():
        raise DataError(f"The holdout would have no rows. {remedy}")
    if split.validation and not (rows.role == Role.VALIDATION).any():
        raise DataError(f"No rows are left for validation. {remedy}")
    if split.group and split.folds:
        folds = np.unique(rows.split_hash[rows.role == Role.FIT] % split.folds)
        if len(folds) < 2:
            raise DataError(f"holdout.group {split.group!r} has too few groups to validate on.")
