"""Score labelled rows and count them by probability, all in the engine."""

from collections.abc import Sequence
from dataclasses import dataclass

import polars as pl
from sqlglot import exp

from pilz.codegen import nodes
from pilz.codegen.flagging import expected_saving
from pilz.codegen.nodes import Sql, apply, case, cast, double, name, named, whole
from pilz.codegen.points import add_log_odds, probabilities
from pilz.codegen.steps import Steps
from pilz.darkwing.adapters import connect
from pilz.darkwing.engine import Engine, Traffic
from pilz.darkwing.relation import Field, Relation
from pilz.darkwing.table import LabelledTable, Query
from pilz.errors import DataError
from pilz.evaluation.counts import DECISION_VIEW, Counts
from pilz.learn.protocol import Rows
from pilz.model.predictor import Floats, Predictor
from pilz.model.roles import Role
from pilz.settings.base import FRAME_URL
from pilz.settings.source import Source

MOST_SEGMENTS = 50
_BUCKETS = 4000
"""For one unit of log-odds: finer than a point, so a bucket holds one binary probability."""
_CLASS_BUCKETS = 500


@dataclass(frozen=True)
class Scored:
    """The columns of the last step."""

    label: str
    chances: Sequence[str]
    costs: Sequence[str] = ()
    segment: str | None = None
    weight: str | None = None
    """How many rows of the table each stands for, if they are a sample."""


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
    steps, extras = query.steps, query.extras
    wanted = [query.dealing.has(role)] if role else []
    steps.keep("unseen", nodes.all_of([nodes.not_null(name(query.label)), *wanted]))
    summed = add_log_odds(steps, query.scope, predictor, [query.label, *extras.values()])
    chances = [steps.alias("probability") for _ in summed]
    steps.extend("probabilities", list(map(named, probabilities(summed), chances)))
    scored = Scored(query.label, chances, [extras[c] for c in costs], segment and extras[segment])
    return Counts.of(count_scored(table.engine, steps, scored))


def count_in_memory(
    rows: Rows, chances: Floats, costs: Sequence[str], segment: str | None
) -> Counts:
    """Count a sample by the same query, in a DuckDB of its own. `chances` has a column a class."""
    own = [f"chance{at}" for at in range(chances.shape[1])]
    columns = {"label": rows.label, "weight": rows.weight, **dict(zip(own, chances.T, strict=True))}
    extras = {
        f"extra{at}": rows.values[c]
        for at, c in enumerate([*costs, *[segment] * bool(segment)])
        if c
    }
    frame, source = pl.DataFrame({**columns, **extras}), Source(url=FRAME_URL)
    with connect(source, Traffic(), None, frame) as engine:
        steps = Steps(engine.relation(source, "source").select)
        steps.add("rows", [named(name(column), steps.alias(column)) for column in frame.columns])
        scored = Scored("label", own, [*extras][: len(costs)], segment and [*extras][-1], "weight")
        return Counts.of(count_scored(engine, steps, scored))


def count_scored(engine: Engine, steps: Steps, scored: Scored) -> pl.DataFrame:
    """The lines of `Counts`. Each row is counted once in every view."""
    is_binary, label, view = len(scored.chances) == 1, name(scored.label), steps.alias("view")
    chances = dict(enumerate(scored.chances, int(is_binary)))
    decided = (
        _predicted(scored.chances)
        if not is_binary
        else _saving_bucket(scored)
        if scored.costs
        else None
    )
    steps.compute_once()
    _add_views(steps, view, [*chances, *([DECISION_VIEW] if decided else [])])

    def in_view(number: int) -> Sql:
        return nodes.equal(name(view), whole(number))

    chance = steps.alias("chance")
    picked = case(((in_view(n), name(own)) for n, own in chances.items()), name(scored.chances[0]))
    steps.extend("chances", [named(picked, chance)])
    bucket = _probability_bucket(chance, _BUCKETS if is_binary else _CLASS_BUCKETS)
    side = nodes.one_if(nodes.equal(label.copy(), name(view)))
    if decided:
        bucket = case([(in_view(DECISION_VIEW), decided)], bucket)
        side = case([(in_view(DECISION_VIEW), label.copy())], side)
    cost: Sql = whole(0)
    if scored.costs:
        cost = case([(nodes.equal(label, whole(1)), name(scored.costs[1]))], name(scored.costs[0]))
    segment = name(scored.segment) if scored.segment else cast(exp.Null(), "TEXT")
    weight = name(scored.weight) if scored.weight else whole(1)
    chance_sum, cost = (apply(exp.Mul, weight.copy(), value) for value in (name(chance), cost))
    sums = [weight, chance_sum, cost, apply(exp.Mul, cost.copy(), cost.copy())]
    totals = [nodes.count_rows(), *(cast(nodes.sum_of(value), "DOUBLE") for value in sums)]
    return engine.scan(steps.grouped([name(view), segment, cast(bucket, "BIGINT"), side], totals))


def _add_views(steps: Steps, view: str, numbers: Sequence[int]) -> None:
    if len(numbers) == 1:
        steps.extend("views", [named(whole(numbers[0]), view)])
        return
    selects = [exp.Select(expressions=[named(whole(number), view)]) for number in numbers]
    views = exp.union(*selects, distinct=False, copy=False).subquery("pilz_numbers", copy=False)
    steps.add_select("views", steps.select([exp.Star()]).join(views, join_type="CROSS", copy=False))


def _log(value: Sql, plus: float) -> Sql:
    return exp.Ln(this=exp.Add(this=value, expression=double(plus)))


def _probability_bucket(chance: str, per_log_odds: int) -> Sql:
    rest = apply(exp.Sub, whole(1), name(chance))
    log_odds = exp.Sub(this=_log(name(chance), 1e-300), expression=_log(rest, 1e-17))
    return exp.Floor(this=apply(exp.Mul, log_odds, whole(per_log_odds)))


def _saving_bucket(scored: Scored) -> Sql:
    """Steps of 0.1% in size, above 0 exactly where the saving is."""
    saving = expected_saving(scored.chances[0], scored.costs)
    size = _log(apply(exp.Mul, exp.Abs(this=saving.copy()), whole(10_000)), 1)
    steps = exp.Floor(this=apply(exp.Mul, size, whole(1000)))
    positive = exp.Add(this=steps.copy(), expression=whole(1))
    return case([(nodes.below(whole(0), saving), positive)], exp.Neg(this=steps))


def _predicted(chances: Sequence[str]) -> Sql:
    return nodes.of_largest(chances, [whole(index) for index in range(len(chances))])


def refuse_many_segments(engine: Engine, relation: Relation, by: Field) -> None:
    values = Steps(relation.select).grouped([engine.dialect.exact_text(name(by.name))], [])
    if len(engine.scan(values.limit(MOST_SEGMENTS + 1, copy=False))) > MOST_SEGMENTS:
        raise DataError(
            f"--by {by.name} has over {MOST_SEGMENTS} values, the limit. Group them in a `query`."
        )
