"""Decide the rows' roles, and how many of each the pool holds."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from sqlglot import exp

from pilz.codegen import nodes
from pilz.codegen.nodes import named
from pilz.codegen.steps import Steps
from pilz.codegen.values import read
from pilz.darkwing.dealing import together_digest
from pilz.darkwing.engine import Engine
from pilz.darkwing.labels import Classes
from pilz.darkwing.relation import Field, Relation
from pilz.darkwing.table import LabelledTable, Query
from pilz.errors import DataError, JobError
from pilz.learn.arrays import Floats
from pilz.learn.entities import COMMON_ROWS, COMMON_SHARE
from pilz.learn.protocol import Region
from pilz.model.columns import Column, Kind, comparable
from pilz.model.roles import Role, Roles
from pilz.settings.job import Job
from pilz.settings.train import Train

SPARE = 0.1
"""The share of a large table that validates, and the share held out unless the job says."""
TIME_HOLDOUT = 0.2
_CROSS_FIT_BELOW = 20_000
"""Rows of the rarest class."""
_FEW_TREES, _ENOUGH_TO_SPARE = 3, 200
_CONTENT_IDENTITY_UP_TO = 1_000_000
"""Rows. Numbering identical rows sorts the table, so a larger one uses its row ids."""
_POOL_ROWS, _POOL_CELLS = 500_000, 40_000_000
_REFILL_SHARE = 0.25
_ROLE_SHARES = (3.0, 1.0, 1.0)


def plan_roles(
    engine: Engine,
    relation: Relation,
    classes: Classes,
    columns: Sequence[Column],
    job: Job,
    seed: int,
) -> Roles:
    counts = [label.rows for label in classes.labels]
    scarce = min(counts) < _CROSS_FIT_BELOW or sum(counts) <= 5 * _CROSS_FIT_BELOW
    # With a few leaves, the folds' thresholds and figures would not be the model's own.
    is_coarse = job.train.n_trees <= _FEW_TREES and min(counts) >= _ENOUGH_TO_SPARE
    cross_fitted = scarce and job.train.pool_rows != 0 and not is_coarse
    key = [relation.field(column, "source.key").exact_column() for column in job.source.key]
    holdout = job.holdout
    time = relation.field(holdout.time, "holdout.time") if holdout.time else None
    group = relation.field(holdout.group, "holdout.group") if holdout.group else None
    spared = 0.2 if scarce else SPARE
    return Roles(
        seed=seed,
        hash_check=engine.hash_check(),
        **row_identity(relation, key, columns, sum(counts)),
        holdout=0 if time else holdout.fraction or (0 if cross_fitted else spared),
        validation=0 if cross_fitted else spared * (1 - (holdout.fraction or 0) * (not time)),
        folds=(5 if min(counts) < 1000 else 3) if cross_fitted else 0,
        group=group.name if group else None,
        time=time.column().plain if time else None,
        cutoff=_cutoff(engine, relation, classes, time, holdout.fraction) if time else None,
    )


def row_identity(
    relation: Relation, key: Sequence[Column], columns: Sequence[Column], rows: int
) -> dict[str, Any]:
    """The fields of `Roles` that say what tells the rows apart."""
    if not key and relation.row_id and rows > _CONTENT_IDENTITY_UP_TO:
        return {"identity": "row_id"}
    plain = tuple(column.plain for column in key or columns)
    return {"identity": "key" if key else "content", "identity_columns": plain}


def _cutoff(
    engine: Engine, relation: Relation, classes: Classes, time: Field, fraction: float | None
) -> float:
    """The time from which about `fraction` of the labelled rows lie."""
    column = time.column()
    if time.doubt or not (column.kind.is_time or column.kind is Kind.NUMBER):
        problem = time.doubt or f"holds {time.type}. It must hold dates, timestamps or numbers"
        raise JobError(f"holdout.time names {time.name!r}, which {problem}.")
    steps, value = Steps(relation.select), nodes.name("value")
    known = nodes.not_null(classes.index(engine.dialect))
    steps.add_select("times", steps.select([named(read(column, engine.dialect), "value")], known))
    ranked = [value, named(nodes.window(exp.CumeDist(), order=[value.copy()]), "share")]
    steps.add_select("ranked", steps.select(ranked, nodes.not_null(value.copy())))
    late = nodes.below(nodes.double(1 - (fraction or TIME_HOLDOUT) + 1e-12), nodes.name("share"))
    found = engine.scan(steps.finish(steps.select([exp.Min(this=value.copy())], late)))
    cutoff = comparable(found.to_series(), column)[0]
    if cutoff is None or not abs(cutoff) < {Kind.NUMBER: np.inf, Kind.DATE: 2.9e6}.get(
        column.kind, 2.5e11
    ):
        raise DataError(
            f"holdout.time names {time.name!r}, whose latest values are missing or infinite."
        )
    return float(cutoff)


@dataclass(frozen=True)
class Budget:
    """A stratum is one class in one role; the arrays have a line a class."""

    rates: Floats
    """The share of each stratum that the first fetch takes."""
    first_rows: int
    """The most rows of that fetch."""
    rows: int
    refills: int


def plan_budget(table: LabelledTable, settings: Train) -> Budget:
    sizes = _stratum_sizes(table)
    total = sum(label.rows for label in table.classes.labels)
    rows = settings.pool_rows
    if rows is None:
        rows = min(_POOL_ROWS, _POOL_CELLS // len(table.columns))
    # Without a pool, rows are still held to place the cuts, validate and report.
    rows = rows or max(20 * settings.max_eval_fit, 50_000)
    if total <= rows:
        return Budget(np.ones_like(sizes), rows, rows, 0)
    refills = settings.refills
    if refills is None:  # each is a scan, and a larger table gives a richer first sample
        refills = 4 if total < 1_000_000 else 2 if total < 4_000_000 else 1
    refills = refills if settings.pool_rows != 0 else 0
    first = int(rows * (1 - _REFILL_SHARE * bool(refills)))
    if settings.pool_rows is None:
        # Past about ten for each rare row, more common rows only cost time.
        first = min(first, max(150_000, 10 * int(total - sizes.sum(axis=1).max())))
    return Budget(_rates(sizes, first - 3 * first**0.5), first, rows, refills)


def _stratum_sizes(table: LabelledTable) -> Floats:
    roles = table.roles
    if roles.time or roles.group:  # not in proportion, so count them
        return np.asarray(count_cells(table, [Region()])[0].sum(axis=-1))
    shares = [1 - roles.validation - roles.holdout, roles.validation, roles.holdout]
    return np.outer([label.rows for label in table.classes.labels], shares)


def count_cells(table: LabelledTable, cells: Sequence[Region]) -> Floats:
    """The rows of each of these disjoint cells, by class, role and fold."""
    query = Query(table)
    cell = nodes.case((inside, nodes.whole(at)) for at, inside in enumerate(query.inside(cells)))
    query.steps.keep("labelled", query.labelled())
    folds = table.roles.folds or 1
    fold = nodes.apply(exp.Mod, nodes.name(query.lot), nodes.whole(folds))
    keys = [cell, nodes.name(query.label), nodes.name(query.role), fold]
    select = query.steps.grouped(keys, [nodes.count_rows()])
    counts = np.zeros((len(cells), len(table.classes.labels), len(Role), folds))
    for *place, rows in table.engine.scan(select).iter_rows():
        counts[tuple(place)] = rows
    return counts


def _rates(sizes: Floats, rows: float) -> Floats:
    """Give each stratum the same number of rows for its role, or all that it has."""
    low, high = 0.0, rows
    for _ in range(50):
        level = (low + high) / 2
        fits = np.minimum(sizes, level * np.array(_ROLE_SHARES)).sum() <= rows
        low, high = (level, high) if fits else (low, level)
    rates: Floats = np.minimum(low * np.array(_ROLE_SHARES) / np.maximum(sizes, 1e-9), 1.0)
    return rates


def common_digests(table: LabelledTable, columns: Sequence[Column]) -> tuple[int, ...]:
    """The values of these columns that too many labelled rows hold to keep them together."""
    engine, steps = table.engine, Steps(table.relation.select)
    digest, labelled = steps.alias("digest"), nodes.not_null(table.classes.index(engine.dialect))
    steps.add_select(
        "digests", steps.select([named(together_digest(engine, columns), digest)], labelled)
    )
    fewest = max(COMMON_SHARE * sum(label.rows for label in table.classes.labels), COMMON_ROWS)
    is_common = nodes.at_least(nodes.count_rows(), nodes.whole(math.ceil(fewest)))
    found = engine.scan(steps.grouped([nodes.name(digest)], []).having(is_common, copy=False))
    return tuple(found.to_series().drop_nulls().sort())
