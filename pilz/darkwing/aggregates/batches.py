"""A past batch: its stored scores, and the labels that have arrived for them."""

from collections.abc import Sequence
from dataclasses import replace

from sqlglot import exp

from pilz.codegen import nodes
from pilz.codegen.nodes import Sql, cast, name, named
from pilz.codegen.pipeline import Pipeline
from pilz.darkwing.aggregates.feature_histograms import number_bins
from pilz.darkwing.aggregates.score_histograms import ScoredColumns, count_scored
from pilz.darkwing.engine import Engine
from pilz.darkwing.relation import Relation
from pilz.darkwing.targets.classes import Classes
from pilz.evaluation.classes.counts import Counts
from pilz.model.model import StoredModel
from pilz.model.training.profile import Distribution


def probability_bins(
    engine: Engine, scores: exp.Select, model: StoredModel, like: Sequence[Distribution]
) -> list[list[int]]:
    """For each class, the stored scores counted into the bins of its distribution."""
    pipeline = Pipeline(scores)
    predicted = _probabilities(engine, pipeline, model)
    pipeline.add("chances", [named(value, alias) for alias, value in predicted.items()])
    return number_bins(engine, pipeline, dict(zip(predicted, like, strict=True)))


def count_batch(
    engine: Engine,
    scores: exp.Select,
    model: StoredModel,
    labelled: tuple[Relation, Classes],
    key: Sequence[str],
    costs: Sequence[Sql],
) -> Counts:
    """The batch's rows whose key has a label now."""
    pipeline, (relation, classes), dialect = Pipeline(scores), labelled, engine.dialect
    predicted = _probabilities(engine, pipeline, model)
    ours, theirs = ({pipeline.alias("key"): _spelt(engine, part) for part in key} for _ in range(2))
    label, cost_columns = pipeline.alias("label"), {pipeline.alias("cost"): cost for cost in costs}
    pipeline.add("chances", [named(value, alias) for alias, value in (predicted | ours).items()])
    weight = {pipeline.alias("weight"): each for each in [classes.weight(dialect)] if each}
    known = theirs | cost_columns | weight | {label: classes.index(dialect)}
    labels = nodes.select_named(relation.select.subquery("pilz_rows"), known)
    same = nodes.all_of(nodes.equal(name(a), name(b)) for a, b in zip(ours, theirs, strict=True))
    joined = pipeline.select([exp.Star()], nodes.not_null(name(label)))
    pipeline.add_select(
        "labelled", joined.join(labels.subquery("pilz_labels"), on=same, copy=False)
    )
    scored = ScoredColumns(
        label, list(predicted), list(cost_columns), None, next(iter(weight), None)
    )
    return Counts.of(count_scored(engine, pipeline, scored))


def has_key_in(engine: Engine, scores: exp.Select, key: Sequence[str]) -> Sql:
    """A condition for the rows that these scores are of."""
    digest = engine.digest([_spelt(engine, part) for part in key])
    theirs = nodes.qualified(digest.copy(), "pilz_batch")
    return digest.isin(query=nodes.select_from(scores.subquery("pilz_batch"), [theirs]))


def with_keys_of(
    engine: Engine, rows: Relation, scores: exp.Select, key: Sequence[str]
) -> Relation:
    """Narrow the rows to those that these scores are of."""
    every = nodes.select_from(rows.select.subquery("pilz_rows"))
    return replace(rows, select=every.where(has_key_in(engine, scores, key)))


def count_rescored(
    engine: Engine, scores: exp.Select, earlier: exp.Select | None, key: Sequence[str]
) -> int:
    """Count the scores whose key already had one."""
    if earlier is None:
        return 0
    again = nodes.select_from(scores.subquery("pilz_rows")).where(has_key_in(engine, earlier, key))
    return int(engine.totals(again, nodes.count_rows())[0])


def _spelt(engine: Engine, part: str) -> Sql:
    """A part of a key, whatever type the output gave it."""
    return engine.dialect.exact_text(engine.dialect.code(name(part)))


def _probabilities(engine: Engine, pipeline: Pipeline, model: StoredModel) -> dict[str, Sql]:
    return {
        pipeline.alias("chance"): cast(name(engine.dialect.column_name(c)), "DOUBLE")
        for c in model.target.score_columns
    }
