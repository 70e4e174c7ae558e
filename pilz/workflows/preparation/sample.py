"""Draw the training sample, and draw it again where its rows show that the split was wrong."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from pilz.darkwing.sampling.budget import plan_budget
from pilz.darkwing.sampling.pool import Pool
from pilz.darkwing.sources.keys import check_key, refuse_repeats
from pilz.darkwing.splits.plan import common_digests
from pilz.darkwing.splits.table import LabelledTable
from pilz.errors import DataError, JobError
from pilz.inspection.entities import Together, has_common_values, together
from pilz.inspection.leaks import likely_leaks
from pilz.inspection.screening import is_long_code
from pilz.learn.folds import Fold
from pilz.learn.sampler import Rows
from pilz.model.columns import Column, Kind
from pilz.model.training.choice import Choice
from pilz.model.training.split import Role, SplitSpec
from pilz.settings.job import Job
from pilz.workflows.preparation.candidates import Candidates
from pilz.workflows.preparation.scored_rows import (
    RowsToScore,
    absent_when_scored,
    empty_when_scored,
)
from pilz.workflows.preparation.source import TrainingSource
from pilz.workflows.preparation.timeline import (
    final_labels,
    for_forward_folds,
    with_found_time,
    with_timeline,
)

_LISTED = 4


@dataclass(frozen=True)
class TrainingSample:
    """The pool, the split under which it was drawn, and the source as it was found to be."""

    source: TrainingSource
    split: SplitSpec
    table: LabelledTable
    pool: Pool
    columns: tuple[Column, ...]
    """Those that could be features."""


def draw_sample(
    source: TrainingSource, split: SplitSpec, job: Job, to_score: Sequence[RowsToScore] = ()
) -> TrainingSample:
    """Fill the pool, and settle by its rows the time, the entity and the labels' delay."""
    drawn: list[tuple[LabelledTable, Pool]] = []

    def pool_under(split: SplitSpec, columns: tuple[Column, ...]) -> Pool:
        wanted = source.table(split, columns)
        for table, pool in drawn:
            if set(wanted.columns) <= set(table.columns) and split.assigns_like(table.split):
                return pool
        drawn[:] = [(wanted, Pool(wanted, plan_budget(wanted, job.train), job.train))]
        return drawn[0][1]

    has_dates = any(column.kind.is_time for column in (*source.key, *source.candidates.columns))
    is_timed = source.time or (job.holdout.time is None and has_dates)
    pool = pool_under(for_forward_folds(split) if is_timed else split, source.candidates.columns)
    _check_key(source, pool)
    source = source.with_choices(*empty_when_scored(source, pool.rows, to_score))
    source = with_found_time(source, pool.rows, job)
    columns = tuple(
        _as_code_if_long(c, source.candidates, pool.rows) for c in source.candidates.columns
    )
    if source.time and source.time not in drawn[0][0].columns:
        pool = pool_under(for_forward_folds(split), columns)
    if not split.group:
        source, split = _kept_together(source, split, pool.rows, job)
    if source.time:
        pool = pool_under(for_forward_folds(split), columns)
        source, labels = final_labels(source, split, pool, job)
        split = with_timeline(source, split, pool.rows, job, labels)
    elif job.target.delay is not None:
        raise JobError("target.delay needs the rows' time. Name it in holdout.time.")
    pool = pool_under(split, columns)
    _check_split(pool.rows, split)
    absent = absent_when_scored(source, job, to_score)
    if split.timeline and any(each.lacks(split.timeline.time.name) for each in to_score):
        timeline = split.timeline.model_copy(update={"is_absent_later": True})
        split = split.model_copy(update={"timeline": timeline})
    columns = tuple(c for c in columns if c.name not in {each.subject for each in absent})
    return TrainingSample(source.with_choices(*absent), split, drawn[0][0], pool, columns)


def _check_key(source: TrainingSource, pool: Pool) -> None:
    counts = source.label_counts
    if source.question and source.question.cutoffs:
        return  # the source's own key was checked before its rows were repeated
    if source.key and not (pool.is_whole and not counts.unlabelled):
        rows = counts.unlabelled + sum(label.rows for label in source.classes.labels)
        check_key(source.engine, source.relation, source.key, rows, counts.key_checksum)
    elif source.key and len(np.unique(pool.draws)) < len(pool.draws):
        refuse_repeats(source.engine, source.relation, [part.name for part in source.key])


def _as_code_if_long(column: Column, offered: Candidates, rows: Rows) -> Column:
    is_integer = column.name in offered.integers and column.kind is Kind.NUMBER
    values = rows.values.get(column.name)
    if is_integer and values is not None and (values.dtype == pl.String or is_long_code(values)):
        return Column(name=column.name, kind=Kind.CODE, categorical=True)
    return column


def _kept_together(
    source: TrainingSource, split: SplitSpec, rows: Rows, job: Job
) -> tuple[TrainingSource, SplitSpec]:
    joined, is_stated = split.together, job.holdout.entity is not None
    if not is_stated:
        found = _found_together(source, rows)
        joined = tuple(column.plain for column in found.columns) if found else ()
        if found:
            names = [column.name for column in joined]
            choice = Choice(
                subject="the entity",
                value=", ".join(names)
                if len(names) <= _LISTED
                else f"{len(names)} columns together",
                evidence=found.evidence,
                key="holdout.entity",
                setting=list(names) if names[1:] else names[0],
            )
            source = source.with_choices(choice)
    joined = tuple(_as_code_if_long(column, source.candidates, rows) for column in joined)
    is_key = len(joined) == 1 and joined[0] in source.key  # which stays whole, however large
    is_fetched = all(column.name in rows.values for column in joined)
    has_common = joined and not is_key and (not is_fetched or has_common_values(joined, rows))
    common = common_digests(source.table(split, ()), joined) if has_common else ()
    return source, split.model_copy(update={"together": joined, "common": common})


def _found_together(source: TrainingSource, rows: Rows) -> Together | None:
    columns = source.candidates.columns
    found = together(source.dated_key, source.joins, columns, source.time, rows)
    names = [column.name for column in found.columns] if found else []
    # Any rows share their label if they agree in a column that gives it away.
    if names[1:] and (leaks := likely_leaks(names, rows)):
        others = [column for column in columns if column.name not in leaks]
        return together(source.dated_key, source.joins, others, source.time, rows)
    return found


def _check_split(rows: Rows, split: SplitSpec) -> None:
    remedy = "Change the `holdout` section, or give it more rows."
    if len(np.unique(rows.label[Fold(split, 0).training(rows)])) < 2:
        raise DataError(f"The holdout leaves fewer than two classes to learn from. {remedy}")
    if split.has_holdout and not (rows.role == Role.HOLDOUT).any():
        raise DataError(f"The holdout would have no rows. {remedy}")
    if split.validation and not (rows.role == Role.VALIDATION).any():
        raise DataError(f"No rows are left for validation. {remedy}")
    if split.folds and split.group:
        folds = np.unique(rows.split_hash[rows.role == Role.FIT] % split.folds)
        if len(folds) < 2:
            raise DataError(f"holdout.group {split.group!r} has too few groups to validate on.")
