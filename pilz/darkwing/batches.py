"""A past batch: its stored scores, and the labels that have arrived for them."""

from collections.abc import Sequence

from sqlglot import exp

from pilz.codegen import nodes
from pilz.codegen.nodes import Sql, cast, name, named
from pilz.codegen.steps import Steps
from pilz.darkwing.binning import number_bins
from pilz.darkwing.engine import Engine
from pilz.darkwing.labels import Classes
from pilz.darkwing.relation import Relation
from pilz.darkwing.tallying import Scored, count_scored
from pilz.evaluation.counts import Counts
from pilz.model.model import Model
from pilz.model.profile import Histogram


def probability_bins(
    engine: Engine, scores: exp.Select, model: Model, like: Sequence[Histogram]
) -> list[list[int]]:
    steps = Steps(scores)
    chances = _chances(steps, model)
    steps.add("chances", [named(value, alias) for alias, value in chances.items()])
    return number_bins(engine, steps, dict(zip(chances, like, strict=True)))


def count_batch(
    engine: Engine,
    scores: exp.Select,
    model: Model,
    labelled: tuple[Relation, Classes],
    key: Sequence[str],
    costs: Sequence[Sql],
) -> Counts:
    """The batch's rows whose key has a label now."""
    steps, (relation, classes), dialect = Steps(scores), labelled, engine.dialect
    chances = _chances(steps, model)
    ours, theirs = ({steps.alias("key"): _spelt(engine, part) for part in key} for _ in range(2))
    label, own_costs = steps.alias("label"), {steps.alias("cost"): cost for cost in costs}
    steps.add("chances", [named(value, alias) for alias, value in (chances | ours).items()])
    known = theirs | own_costs | {label: classes.index(dialect)}
    labels = nodes.select_from(
        relation.select.subquery("pilz_rows"), [named(v, k) for k, v in known.items()]
    )
    same = nodes.all_of(nodes.equal(name(a), name(b)) for a, b in zip(ours, theirs, strict=True))
    joined = steps.select([exp.Star()], nodes.not_null(name(label)))
    steps.add_select("labelled", joined.join(labels.subquery("pilz_labels"), on=same, copy=False))
    return Counts.of(count_scored(engine, steps, Scored(label, list(chances), list(own_costs))))


def has_key_in(engine: Engine, scores: exp.Select, key: Sequence[str]) -> Sql:
    """A condition for the rows that these scores are of."""
    digest = engine.digest([_spelt(engine, part) for part in key])
    return digest.isin(query=nodes.select_from(scores.subquery("pilz_batch"), [digest.copy()]))


def _spelt(engine: Engine, part: str) -> Sql:
    """A part of a key, whatever type the output gave it."""
    return engine.dialect.exact_text(engine.dialect.code(name(part)))


def _chances(steps: Steps, model: Model) -> dict[str, Sql]:
    return {
        steps.alias("chance"): cast(name(c), "DOUBLE") for c in model.target.probability_columns
    }
