"""The start of training, which `init` runs too: count, assign, sample and screen."""

from dataclasses import dataclass, replace

import numpy as np

from pilz.darkwing.engine import Engine
from pilz.darkwing.relation import Relation, readable
from pilz.darkwing.sampling.budget import plan_budget
from pilz.darkwing.sampling.pool import Pool
from pilz.darkwing.sources.keys import check_key, refuse_repeats
from pilz.darkwing.sources.labels import LabelCounts, classes_to_learn, count_labels
from pilz.darkwing.splits.plan import common_digests, plan_split
from pilz.darkwing.splits.table import LabelledTable
from pilz.errors import DataError
from pilz.inspection.entities import has_common_values, likely_entity, together
from pilz.inspection.screening import Screened, is_long_code, screen
from pilz.learn.sampler import Rows
from pilz.model.columns import Column, Kind
from pilz.model.training.split import Role
from pilz.settings.job import Job
from pilz.workflows.training.candidates import Candidates, candidates, no_features


@dataclass(frozen=True)
class Prepared:
    label_counts: LabelCounts
    table: LabelledTable
    """With every column that could be a feature, and the key."""
    pool: Pool
    screened: Screened
    left_out: dict[str, str]
    """The reason for each column that is no feature."""


def labels_of(job: Job, engine: Engine) -> tuple[Relation, LabelCounts]:
    """The training source, and its labels counted."""
    relation = engine.relation(job.source, "source")
    engine.expect_streaming(relation)
    key = [readable(relation.field(name, "source.key")) for name in job.source.key]
    return relation, count_labels(engine, relation, job.target.column, key)


def prepared(
    job: Job,
    engine: Engine,
    relation: Relation,
    label_counts: LabelCounts,
    seed: int,
    *,
    keep_leaks: bool = False,
) -> Prepared:
    """A pool whose rows have their roles, and the columns that are worth learning from."""
    classes, offered = classes_to_learn(label_counts, job.target), candidates(relation, job)
    key_fields = [relation.field(name, "source.key") for name in job.source.key]
    key = tuple(field.exact_column() for field in key_fields)
    split = plan_split(engine, relation, classes, offered.columns, job, seed)
    split = split.model_copy(update={"together": () if split.group else likely_entity(key)})
    table = LabelledTable(engine, relation, classes, split, (*offered.columns, *key))
    pool = Pool(table, plan_budget(table, job.train), job.train)
    if key and not (pool.is_whole and not label_counts.unlabelled):
        rows = label_counts.unlabelled + sum(label.rows for label in classes.labels)
        check_key(engine, relation, key_fields, rows, label_counts.key_checksum)
    elif key and len(np.unique(pool.draws)) < len(pool.draws):
        refuse_repeats(engine, relation, [part.name for part in key])
    if (revised := _revised(table, offered, key, pool.rows)) != table:
        table, pool = revised, Pool(revised, plan_budget(revised, job.train), job.train)
    _check_split(pool.rows, table)
    screened = screen(
        table.columns[: len(offered.columns)],
        pool.rows.where(pool.rows.role == Role.FIT),
        offered.integers,
        forced=bool(job.features.include),
        keep_leaks=keep_leaks,
    )
    left_out = offered.left_out | {name: str(why) for name, why in screened.left_out.items()}
    if not screened.usable:
        raise no_features(left_out)
    return Prepared(label_counts, table, pool, screened, left_out)


def _revised(
    table: LabelledTable, offered: Candidates, key: tuple[Column, ...], rows: Rows
) -> LabelledTable:
    """The table as it should have been fetched, given what only its rows could show."""
    columns = tuple(
        Column(name=column.name, kind=Kind.CODE, categorical=True)
        if column.name in offered.integers
        and column.kind is Kind.NUMBER
        and is_long_code(rows.values[column.name])
        else column
        for column in offered.columns
    )
    split = table.split
    if not split.group:
        joined = tuple(c.plain for c in together(key, offered.columns, rows))
        has_common = joined and has_common_values(joined, rows)
        is_key = len(joined) == 1 and joined[0] in key  # a named entity stays whole, however large
        common = common_digests(table, joined) if has_common and not is_key else ()
        split = split.model_copy(update={"together": joined, "common": common})
    return replace(table, split=split, columns=(*columns, *key))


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
