"""The start of training, which `init` runs too: count the labels, split, sample and screen."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from pilz.darkwing.engine import Engine
from pilz.darkwing.relation import Relation, readable
from pilz.darkwing.sampling.budget import plan_budget
from pilz.darkwing.sampling.pool import Pool
from pilz.darkwing.sources.keys import check_key, refuse_repeats
from pilz.darkwing.sources.labels import Classes, LabelCounts, classes_to_learn, count_labels
from pilz.darkwing.splits.plan import common_digests, plan_split
from pilz.darkwing.splits.table import LabelledTable
from pilz.errors import DataError
from pilz.inspection.entities import has_common_values, likely_entity, together
from pilz.inspection.screening import Screened, is_long_code, screen
from pilz.learn.sampler import Rows
from pilz.model.columns import Column, Kind
from pilz.model.training.split import Role, SplitSpec
from pilz.settings.job import Job
from pilz.settings.train import Train
from pilz.workflows.training.candidates import Candidates, candidates, no_features


@dataclass(frozen=True)
class TrainingSource:
    """A source whose labels are counted, and whose columns have their parts to play."""

    engine: Engine
    relation: Relation
    label_counts: LabelCounts
    classes: Classes
    candidates: Candidates
    key: tuple[Column, ...]

    def table(self, split: SplitSpec, columns: tuple[Column, ...]) -> LabelledTable:
        """Its rows under this split, with these columns and the key."""
        return LabelledTable(self.engine, self.relation, self.classes, split, (*columns, *self.key))


@dataclass(frozen=True)
class TrainingSample:
    """The pool, and the split under which it was drawn."""

    table: LabelledTable
    pool: Pool
    columns: tuple[Column, ...]
    """Those that could be features."""


def open_source(job: Job, engine: Engine, *, rarer_is_positive: bool = False) -> TrainingSource:
    """One scan. With `rarer_is_positive`, a target of any two values needs no `positive`."""
    relation, target = engine.relation(job.source, "source"), job.target
    engine.expect_streaming(relation)
    key = [readable(relation.field(name, "source.key")) for name in job.source.key]
    counts = count_labels(engine, relation, target.column, key)
    is_open = target.positive is None and len(counts.labels) == 2 and not counts.find(True)
    if rarer_is_positive and is_open:
        rarer = min(counts.labels.values(), key=lambda label: (label.rows, label.name))
        target = target.model_copy(update={"positive": rarer.name})
    classes, columns = classes_to_learn(counts, target), tuple(f.exact_column() for f in key)
    return TrainingSource(engine, relation, counts, classes, candidates(relation, job), columns)


def planned_split(source: TrainingSource, job: Job, seed: int) -> SplitSpec:
    """The split that the job and the label counts call for."""
    columns = source.candidates.columns
    split = plan_split(source.engine, source.relation, source.classes, columns, job, seed)
    return split.model_copy(update={"together": () if split.group else likely_entity(source.key)})


def draw_sample(source: TrainingSource, split: SplitSpec, settings: Train) -> TrainingSample:
    """Fill the pool. It is filled again if its rows show that the split or a type was wrong."""
    columns, counts = source.candidates.columns, source.label_counts
    table = source.table(split, columns)
    pool = Pool(table, plan_budget(table, settings), settings)
    if source.key and not (pool.is_whole and not counts.unlabelled):
        rows = counts.unlabelled + sum(label.rows for label in source.classes.labels)
        check_key(source.engine, source.relation, source.key, rows, counts.key_checksum)
    elif source.key and len(np.unique(pool.draws)) < len(pool.draws):
        refuse_repeats(source.engine, source.relation, [part.name for part in source.key])
    split = split if split.group else _kept_together(source, table, pool.rows)
    columns = tuple(_as_code_if_long(column, source.candidates, pool.rows) for column in columns)
    if (revised := source.table(split, columns)) != table:
        table, pool = revised, Pool(revised, plan_budget(revised, settings), settings)
    _check_split(pool.rows, table)
    return TrainingSample(table, pool, columns)


def screened_columns(
    source: TrainingSource,
    columns: Sequence[Column],
    rows: Rows,
    job: Job,
    *,
    keep_leaks: bool = False,
) -> Screened:
    """The columns that are worth learning from, by these rows' values."""
    offered, forced = source.candidates, bool(job.features.include)
    fit_rows = rows.where(rows.role == Role.FIT)
    screened = screen(columns, fit_rows, offered.integers, forced=forced, keep_leaks=keep_leaks)
    left_out = offered.left_out | screened.left_out
    if not screened.usable:
        raise no_features(left_out)
    return replace(screened, left_out=left_out)


def _as_code_if_long(column: Column, offered: Candidates, rows: Rows) -> Column:
    is_integer = column.name in offered.integers and column.kind is Kind.NUMBER
    if is_integer and is_long_code(rows.values[column.name]):
        return Column(name=column.name, kind=Kind.CODE, categorical=True)
    return column


def _kept_together(source: TrainingSource, table: LabelledTable, rows: Rows) -> SplitSpec:
    joined = tuple(c.plain for c in together(source.key, source.candidates.columns, rows))
    is_key = len(joined) == 1 and joined[0] in source.key  # which stays whole, however large
    has_common = joined and not is_key and has_common_values(joined, rows)
    common = common_digests(table, joined) if has_common else ()
    return table.split.model_copy(update={"together": joined, "common": common})


def _check_split(rows: Rows, table: LabelledTable) -> None:
    split = table.split
    remedy = "Change the `holdout` section, or give it more rows."
    if len(np.unique(rows.label[rows.role == Role.FIT])) < 2:
        raise DataError(f"The holdout leaves fewer than two classes to learn from. {remedy}")
    if split.has_holdout and not (rows.role == Role.HOLDOUT).any():
        if split.time and split.group:
            remedy = "No group lies wholly after the cutoff. For known groups, drop holdout.group."
        raise DataError(f"The holdout would have no rows. {remedy}")
    if split.validation and not (rows.role == Role.VALIDATION).any():
        raise DataError(f"No rows are left for validation. {remedy}")
    if split.group and split.folds:
        folds = np.unique(rows.split_hash[rows.role == Role.FIT] % split.folds)
        if len(folds) < 2:
            raise DataError(f"holdout.group {split.group!r} has too few groups to validate on.")
