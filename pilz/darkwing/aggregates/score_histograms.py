"""Score labelled rows and count them by probability, all in the engine."""

from collections.abc import Sequence
from dataclasses import dataclass

import polars as pl
from sqlglot import exp

from pilz.codegen import nodes
from pilz.codegen.flagging import expected_saving
from pilz.codegen.nodes import Sql, apply, case, cast, double, name, named, whole
from pilz.codegen.pipeline import Pipeline
from pilz.codegen.points import add_log_odds, probabilities
from pilz.darkwing.adapters import connect
from pilz.darkwing.engine import Engine, Traffic
from pilz.darkwing.splits.table import LabelledTable, Query
from pilz.evaluation.classes.counts import DECISION_VIEW, SAVING_BUCKETS, SAVING_UNITS, Counts
from pilz.learn.sampler import Rows
from pilz.model.base import Floats
from pilz.model.predictor import Predictor
from pilz.model.training.split import Role
from pilz.settings.base import FRAME_URL
from pilz.settings.source import Source

_BUCKETS = 4000
"""For one unit of log-odds: finer than a point, so a bucket holds one binary probability."""
_CLASS_BUCKETS = 500


@dataclass(frozen=True)
class ScoredColumns:
    """The columns of the last step."""

    label: str
    predicted: Sequence[str]
    costs: Sequence[str] = ()
    segment: str | None = None
    weight: str | None = None
    """How many rows each stands for, if they are weighted or a sample."""


def count_in_engine(
    table: LabelledTable,
    predictor: Predictor,
    role: Role | None,
    costs: Sequence[str],
    segment: str | None,
) -> Counts:
    """Score and count every labelled row of a role, or of any. `costs` and `segment` are extras."""
    table.engine.expect_streaming(table.relation)
    query = Query(table)
    pipeline, extras = query.pipeline, query.extras
    wanted = [query.assignment.has(role)] if role else []
    pipeline.keep("unseen", nodes.all_of([nodes.not_null(name(query.label)), *wanted]))
    carried = [query.label, *extras.values(), *filter(None, [query.weight])]
    summed = add_log_odds(pipeline, query.scope, predictor, carried)
    predicted = [pipeline.alias("probability") for _ in summed]
    pipeline.extend("probabilities", list(map(named, probabilities(summed), predicted)))
    scored = ScoredColumns(
        query.label,
        predicted,
        [extras[c] for c in costs],
        segment and extras[segment],
        query.weight,
    )
    return Counts.of(count_scored(table.engine, pipeline, scored))


def count_in_memory(
    rows: Rows, predicted: Floats, costs: Sequence[str], segment: str | None
) -> Counts:
    """Count a sample by the same query, in a local DuckDB. `predicted` has a column a class."""
    by_class = [f"chance{at}" for at in range(predicted.shape[1])]
    columns = {
        "label": rows.label,
        "weight": rows.weight,
        **dict(zip(by_class, predicted.T, strict=True)),
    }
    extras = {f"extra{at}": rows.values[c] for at, c in enumerate([*costs, segment]) if c}
    frame, source = pl.DataFrame({**columns, **extras}), Source(url=FRAME_URL)
    with connect(source, Traffic(), None, frame) as engine:
        pipeline = Pipeline(engine.relation(source, "source").select)
        pipeline.add(
            "rows", [named(name(column), pipeline.alias(column)) for column in frame.columns]
        )
        scored = ScoredColumns(
            "label", by_class, [*extras][: len(costs)], segment and [*extras][-1], "weight"
        )
        return Counts.of(count_scored(engine, pipeline, scored))


def count_scored(engine: Engine, pipeline: Pipeline, scored: ScoredColumns) -> pl.DataFrame:
    """Return the lines of `Counts`. Each row is counted once in every view."""
    has_one_score = len(scored.predicted) == 1
    label, view = name(scored.label), pipeline.alias("view")
    predicted = dict(enumerate(scored.predicted, int(has_one_score)))
    decided = (
        _predicted(scored.predicted)
        if not has_one_score
        else _saving_bucket(scored)
        if scored.costs
        else None
    )
    pipeline.compute_once()
    _add_views(pipeline, view, [*predicted, *([DECISION_VIEW] if decided else [])])

    def in_view(number: int) -> Sql:
        return nodes.equal(name(view), whole(number))

    probability = pipeline.alias("chance")
    picked = case(
        ((in_view(n), name(column)) for n, column in predicted.items()), name(scored.predicted[0])
    )
    pipeline.extend("chances", [named(picked, probability)])
    bucket = _probability_bucket(probability, _BUCKETS if has_one_score else _CLASS_BUCKETS)
    side = nodes.one_if(nodes.equal(label.copy(), name(view)))
    if decided:
        bucket = case([(in_view(DECISION_VIEW), decided)], bucket)
        side = case([(in_view(DECISION_VIEW), label.copy())], side)
    cost: Sql = whole(0)
    if scored.costs:
        cost = case([(nodes.equal(label, whole(1)), name(scored.costs[1]))], name(scored.costs[0]))
    segment = name(scored.segment) if scored.segment else cast(exp.Null(), "TEXT")
    weight = name(scored.weight) if scored.weight else whole(1)
    probability_sum, cost = (
        apply(exp.Mul, weight.copy(), value) for value in (name(probability), cost)
    )
    sums = [
        weight,
        probability_sum,
        cost,
        *(apply(exp.Mul, v.copy(), v.copy()) for v in (cost, weight)),
    ]
    totals = [nodes.count_rows(), *(cast(nodes.sum_of(value), "DOUBLE") for value in sums)]
    return engine.scan(
        pipeline.grouped([name(view), segment, cast(bucket, "BIGINT"), side], totals)
    )


def _add_views(pipeline: Pipeline, view: str, numbers: Sequence[int]) -> None:
    if len(numbers) == 1:
        pipeline.extend("views", [named(whole(numbers[0]), view)])
        return
    selects = [exp.Select(expressions=[named(whole(number), view)]) for number in numbers]
    views = exp.union(*selects, distinct=False, copy=False).subquery("pilz_numbers", copy=False)
    pipeline.add_select(
        "views", pipeline.select([exp.Star()]).join(views, join_type="CROSS", copy=False)
    )


def _log(value: Sql, plus: float) -> Sql:
    return exp.Ln(this=exp.Add(this=value, expression=double(plus)))


def _probability_bucket(probability: str, per_log_odds: int) -> Sql:
    rest = apply(exp.Sub, whole(1), name(probability))
    log_odds = exp.Sub(this=_log(name(probability), 1e-300), expression=_log(rest, 1e-17))
    return exp.Floor(this=apply(exp.Mul, log_odds, whole(per_log_odds)))


def _saving_bucket(scored: ScoredColumns) -> Sql:
    """Steps of 0.1% in size, above 0 exactly where the saving is."""
    saving = expected_saving(scored.predicted[0], scored.costs)
    size = _log(apply(exp.Mul, exp.Abs(this=saving.copy()), whole(SAVING_UNITS)), 1)
    bucket = exp.Floor(this=apply(exp.Mul, size, whole(SAVING_BUCKETS)))
    positive = exp.Add(this=bucket.copy(), expression=whole(1))
    return case([(nodes.below(whole(0), saving), positive)], exp.Neg(this=bucket))


def _predicted(predicted: Sequence[str]) -> Sql:
    return nodes.of_largest(predicted, [whole(index) for index in range(len(predicted))])
