"""Decide how a table's rows are split into those that train, validate and report."""

import math
from collections.abc import Sequence
from typing import Any

from pilz.codegen import nodes
from pilz.codegen.nodes import named
from pilz.codegen.pipeline import Pipeline
from pilz.darkwing.engine import Engine
from pilz.darkwing.relation import Relation
from pilz.darkwing.splits.assignment import together_digest
from pilz.darkwing.splits.table import LabelledTable
from pilz.darkwing.targets.classes import Classes
from pilz.inspection.entities import COMMON_SHARE
from pilz.inspection.evidence import ENOUGH
from pilz.model.columns import Column
from pilz.model.training.split import SplitSpec
from pilz.settings.job import Job

SPARE = 0.1
"""The share of a large table that validates, and the share held out unless the job says."""
_CROSS_FIT_BELOW = 20_000
"""Rows of the rarest class."""
_ENOUGH_TO_SPARE = 200
_CONTENT_IDENTITY_UP_TO = 1_000_000
"""Rows. Numbering identical rows sorts the table, so a larger one uses its row ids."""


def plan_split(
    engine: Engine,
    relation: Relation,
    classes: Classes,
    columns: Sequence[Column],
    job: Job,
    seed: int,
) -> SplitSpec:
    """Cross-fit a table that cannot spare rows, and set shares of a larger one aside."""
    counts = [label.rows for label in classes.labels]
    scarce = min(counts) < _CROSS_FIT_BELOW or sum(counts) <= 5 * _CROSS_FIT_BELOW
    # With a few leaves, the folds' thresholds and figures would not be the model's own.
    is_coarse = job.train.is_readable and min(counts) >= _ENOUGH_TO_SPARE
    cross_fitted = scarce and job.train.pool_rows != 0 and not is_coarse
    key = [relation.field(column, "source.key").exact_column() for column in job.source.key]
    holdout = job.holdout
    group = relation.field(holdout.group, "holdout.group") if holdout.group else None
    spared = 0.2 if scarce else SPARE
    return SplitSpec(
        seed=seed,
        hash_check=engine.hash_check(),
        **row_identity(relation, key, columns, sum(counts)),
        holdout=holdout.fraction or (0 if cross_fitted else spared),
        validation=0 if cross_fitted else spared * (1 - (holdout.fraction or 0)),
        folds=(5 if min(counts) < 1000 and len(counts) == 2 else 3) if cross_fitted else 0,
        group=group.name if group else None,
    )


def row_identity(
    relation: Relation, key: Sequence[Column], columns: Sequence[Column], rows: int
) -> dict[str, Any]:
    """The fields of `SplitSpec` that say what tells the rows apart."""
    if not key and relation.row_id and rows > _CONTENT_IDENTITY_UP_TO:
        return {"identity": "row_id"}
    plain = tuple(column.plain for column in key or columns)
    return {"identity": "key" if key else "content", "identity_columns": plain}


def common_digests(table: LabelledTable, columns: Sequence[Column]) -> tuple[int, ...]:
    """The values of these columns that too many labelled rows hold to keep them together."""
    engine, pipeline = table.engine, Pipeline(table.relation.select)
    digest, labelled = pipeline.alias("digest"), nodes.not_null(table.classes.index(engine.dialect))
    pipeline.add_select(
        "digests", pipeline.select([named(together_digest(engine, columns), digest)], labelled)
    )
    fewest = max(COMMON_SHARE * sum(label.rows for label in table.classes.labels), ENOUGH)
    is_common = nodes.at_least(nodes.count_rows(), nodes.whole(math.ceil(fewest)))
    found = engine.scan(pipeline.grouped([nodes.name(digest)], []).having(is_common, copy=False))
    return tuple(found.to_series().drop_nulls().sort())
