"""The SELECT that scores rows: what `pilz score` runs and `pilz export` prints."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from sqlglot import exp

from pilz.codegen import nodes
from pilz.codegen.amounts import expected_amount, range_ends
from pilz.codegen.conditions import Scope
from pilz.codegen.dialects import Dialect
from pilz.codegen.flagging import Flagging, add_decision
from pilz.codegen.nodes import Sql, apply, divided, name, named, whole
from pilz.codegen.pipeline import Pipeline
from pilz.codegen.points import Summed, add_log_odds, probabilities
from pilz.codegen.reasons import add_reasons, picked
from pilz.codegen.related.joined import POSITION
from pilz.errors import JobError
from pilz.model.base import free_name
from pilz.model.contributions import baseline, parts_a_point
from pilz.model.model import StoredModel


@dataclass(frozen=True)
class Scoring:
    """What to score, and what to write beside the scores."""

    model: StoredModel
    source: exp.Select
    key: tuple[str, ...] = ()
    keep: tuple[str, ...] = ()
    flagging: Flagging | None = None
    reasons: int = 0
    contributions: bool = False
    last: Mapping[str, Sql] = field(default_factory=dict)
    """Columns for the end of each row, over the source's columns."""
    names: Mapping[str, str] = field(default_factory=dict)
    """What the reasons call some columns."""
    exposure: Sql | None = None
    """For an amount, over the source's columns."""
    range: float | None = None
    readable: bool = False
    """Whether a person will read the SQL, which then names every level where it is tested."""

    @property
    def copied(self) -> tuple[str, ...]:
        """The source's columns that each score row repeats."""
        return tuple(dict.fromkeys((*self.key, *self.keep)))

    @property
    def costs(self) -> tuple[Sql, ...]:
        """The costs of a false positive and a false negative, if the job has any."""
        return self.flagging.costs if self.flagging else ()


def scoring_select(scoring: Scoring, dialect: Dialect) -> exp.Select:
    """The query from the source's rows to the output's columns."""
    model, pipeline = scoring.model, Pipeline(scoring.source, "The rows to score.")
    if len({dialect.column_name(column.name) for column in model.inputs}) < len(model.inputs):
        raise JobError(
            f"Two of the model's columns would have one name in {dialect.name}, which allows fewer "
            "characters. Rename them in a `query`, and train again."
        )
    if dialect.aliases_shadow:
        pipeline.reserve([*(column.name for column in model.inputs), *scoring.copied])
    scope, carried = Scope.of(model.inputs, pipeline, dialect), dict[str, Sql]()

    def carry(wanted: str, value: Sql) -> str:
        carried[alias := pipeline.alias(wanted)] = value.copy()
        return alias

    copies = {column: carry(column, name(dialect.column_name(column))) for column in scoring.copied}
    last = {column: carry(column, value) for column, value in scoring.last.items()}
    costs = list(map(carry, ("false_positive_cost", "false_negative_cost"), scoring.costs))
    exposure = carry("exposure", scoring.exposure) if scoring.exposure else None
    raw = {
        c.name: carry(f"{c.name}_raw", name(dialect.column_name(c.name)))
        for c in (model.inputs if scoring.reasons else ())
    }
    # Without a key, its position is all that ties a score to its row. ORDER BY would take an
    # output column before an alias of the same name.
    pipeline.reserve(scoring.copied)
    kept = scoring.source.meta.get(POSITION)
    position = name(kept) if kept else dialect.position()
    order = [copies[part] for part in scoring.key] or [carry("row_order", position)]
    pipeline.add(
        "inputs",
        [*(named(value, alias) for alias, value in carried.items()), *scope.reads(model.inputs)],
        "Each column, read as in training. NaN counts as missing.",
    )
    scores = _add_scores(pipeline, scope, scoring, list(carried), costs, order, raw, exposure)
    _refuse_clashes(scoring.copied, [*scores, *last])
    own = dialect.output_name if scoring.readable else dialect.column_name
    outputs = [(dialect.column_name(column), name(alias)) for column, alias in copies.items()]
    outputs += [(own(c), v) for c, v in (scores | {c: name(a) for c, a in last.items()}).items()]
    taken = set[str]()  # an engine's rules for names can make two into one
    select = pipeline.select([named(value, free_name(column, taken)) for column, value in outputs])
    return pipeline.finish(select if scoring.key else select.order_by(name(order[0]), copy=False))


def _add_scores(
    pipeline: Pipeline,
    scope: Scope,
    scoring: Scoring,
    carried: Sequence[str],
    costs: Sequence[str],
    order: Sequence[str],
    raw: Mapping[str, str],
    exposure: str | None,
) -> dict[str, Sql]:
    model, dialect = scoring.model, scope.dialect
    tags = [model.target.suffix(label, "_")[:13] for label in model.target.modelled]
    apart = bool(scoring.reasons or scoring.contributions)
    summed = add_log_odds(
        pipeline, scope, model.predictor, carried, tags=tags, apart=apart, readable=scoring.readable
    )
    if model.amount and model.training.amounts:
        ranked_by = pipeline.alias("expected")
        expected = expected_amount(model.amount, summed[0].log_odds, exposure, dialect)
        pipeline.extend("expected", [named(expected, ranked_by)])
        scores = {"expected": name(ranked_by)}
        if scoring.range:
            scores |= range_ends(model.spread_for(scoring.range), scoring.range, ranked_by, dialect)
    elif model.target.has_one_score:
        probability = ranked_by = pipeline.alias("probability")
        pipeline.extend("probability", [named(probabilities(summed)[0], probability)])
        scores = {"probability": name(probability), "score": _balanced(model, summed[0], dialect)}
        if scale := model.scale:
            lost = apply(exp.Mul, dialect.double(scale.factor), name(summed[0].log_odds))
            points = exp.Sub(this=dialect.double(scale.offset + 0.5), expression=lost)
            scores["points"] = nodes.cast(exp.Floor(this=points), "INT")
    else:
        scores = {"predicted": _of_likeliest(summed, [*map(dialect.string, model.target.classes)])}
        scores |= dict(zip(model.target.score_columns, probabilities(summed), strict=True))
    explained = _add_explanations(pipeline, scoring, summed, raw, dialect) if apart else {}
    if scoring.flagging:
        scores |= add_decision(pipeline, scoring.flagging, ranked_by, costs, order, dialect)
    return scores | explained


def _add_explanations(
    pipeline: Pipeline,
    scoring: Scoring,
    summed: Sequence[Summed],
    raw: Mapping[str, str],
    dialect: Dialect,
) -> dict[str, Sql]:
    """With several classes, these explain the predicted one. `raw` carry the source's values."""
    ensembles = scoring.model.predictor.ensembles
    points = {
        column.name: _of_likeliest(
            summed,
            [
                name(a) if (a := result.contributions.get(column.name)) else whole(0)
                for result in summed
            ],
        )
        for column in scoring.model.inputs
    }
    columns = {}
    if scoring.reasons:
        names = [dialect.string(scoring.names.get(column, column)) for column in points]
        values = [dialect.shown(name(raw[column])) for column in points]
        numbers = add_reasons(pipeline, points, scoring.reasons)
        for place, number in enumerate(numbers, 1):
            columns[f"reason_{place}"] = picked(number, names)
            columns[f"reason_{place}_value"] = picked(number, values)
    if scoring.contributions:
        zero, unit = scoring.model.amount.link_scale if scoring.model.amount else (0, 1)
        starts = [
            dialect.double(zero + unit * (e.intercept + e.slope * baseline(e))) for e in ensembles
        ]
        slope = _of_likeliest(
            summed, [dialect.double(unit * e.slope / parts_a_point(e)) for e in ensembles]
        )
        columns["baseline"] = _of_likeliest(summed, starts)
        for column, value in points.items():
            columns[f"contribution_{column}"] = apply(exp.Mul, slope.copy(), value.copy())
    return columns


def _balanced(model: StoredModel, summed: Summed, dialect: Dialect) -> Sql:
    """tanh((log-odds - base log-odds) / 2), which not every engine has."""
    other, target = model.target.base_rates
    gap = apply(exp.Sub, dialect.double(math.log(target / other)), name(summed.log_odds))
    doubled = divided(whole(2), apply(exp.Add, whole(1), exp.Exp(this=gap)))
    return exp.Sub(this=doubled, expression=whole(1))


def _of_likeliest(summed: Sequence[Summed], values: Sequence[Sql]) -> Sql:
    return nodes.of_largest([result.log_odds for result in summed], values)


def _refuse_clashes(copied: Sequence[str], written: Sequence[str]) -> None:
    taken = {column.lower() for column in written}
    for column in copied:
        if free_name(column, taken) != column:
            raise JobError(
                f"Column {column!r} cannot be a key or be kept, since the output has a column of "
                "that name. Rename it in a `query`, or take it out of `score.keep`."
            )
