"""The steps from a source's rows to a predictor's log-odds."""

from collections.abc import Sequence
from typing import NamedTuple

from sqlglot import exp

from pilz.codegen import nodes
from pilz.codegen.conditions import Scope
from pilz.codegen.dialects import Dialect
from pilz.codegen.nodes import Sql, apply, case, divided, name, named, whole
from pilz.codegen.pipeline import Pipeline
from pilz.model.contributions import baseline, by_column
from pilz.model.predictor import MOST_LOG_ODDS, Predictor
from pilz.model.trees import Effect, Ensemble, Split, Term

_TREES_A_COLUMN = 20
_POINTS = "Points from single features, then from three-way trees. ELSE is the neutral branch."


class Summed(NamedTuple):
    """The columns that hold one ensemble's results."""

    log_odds: str
    contributions: dict[str, str]
    """In points, by source column; empty unless asked for."""


def add_log_odds(
    pipeline: Pipeline,
    scope: Scope,
    predictor: Predictor,
    carried: Sequence[str],
    *,
    tags: Sequence[str] = (),
    apart: bool = False,
) -> list[Summed]:
    """Add the steps, keeping the `carried` columns. With `apart`, sum by source column first.

    `tags` tell the ensembles' columns apart.
    """
    ensembles = predictor.ensembles
    tags = tags or [""] * len(ensembles)
    pipeline.compute_once()
    parts = [
        {
            column: _terms(terms, seen, pipeline, tag)
            for column, terms in (by_column(e) if apart else {"": e.terms}).items()
        }
        for e, seen, tag in zip(
            ensembles, _add_derived(pipeline, scope, ensembles), tags, strict=True
        )
    ]
    points = [named(v, k) for part in parts for terms in part.values() for k, v in terms.items()]
    if points:
        pipeline.add("points", [*map(name, carried), *points], _POINTS)
    if apart:
        sums = [
            {c: pipeline.alias(f"from_{c}{tag}") for c in p}
            for p, tag in zip(parts, tags, strict=True)
        ]
        totals = [
            named(nodes.total([*map(name, part[column])]), alias)
            for part, aliases in zip(parts, sums, strict=True)
            for column, alias in aliases.items()
        ]
        if totals:
            pipeline.add(
                "contributions", [*map(name, carried), *totals], "Points by source column."
            )
            pipeline.compute_once()
        addends = [
            [whole(baseline(e)), *map(name, aliases.values())]
            for e, aliases in zip(ensembles, sums, strict=True)
        ]
    else:
        sums, addends = [{} for _ in parts], [[*map(name, part[""])] for part in parts]
    summed = [
        Summed(pipeline.alias(f"log_odds{t}"), aliases)
        for t, aliases in zip(tags, sums, strict=True)
    ]
    log_odds = [
        named(_log_odds(ensemble, nodes.total(terms), scope.dialect), result.log_odds)
        for ensemble, terms, result in zip(ensembles, addends, summed, strict=True)
    ]
    kept = [*carried, *(alias for aliases in sums for alias in aliases.values())]
    pipeline.add("log_odds", [*map(name, kept), *log_odds], "The sum of the points, calibrated.")
    pipeline.compute_once()
    return summed


def probabilities(summed: Sequence[Summed]) -> list[Sql]:
    """One for each ensemble; the twin of `model.predictor.probabilities`."""
    if len(summed) == 1:
        against = exp.Exp(this=exp.Neg(this=name(summed[0].log_odds)))
        return [divided(whole(1), apply(exp.Add, whole(1), against))]
    odds = [exp.Exp(this=name(result.log_odds)) for result in summed]
    return [divided(numerator, nodes.total([each.copy() for each in odds])) for numerator in odds]


def _add_derived(pipeline: Pipeline, scope: Scope, ensembles: Sequence[Ensemble]) -> list[Scope]:
    scoped = [scope.with_derived(ensemble.derived, pipeline) for ensemble in ensembles]
    pipeline.extend(
        "features",
        [column for _, columns in scoped for column in columns],
        "Features made from columns. A risk grade is 0 for a rare or unseen level.",
    )
    pipeline.compute_once()
    return [extended for extended, _ in scoped]


def _terms(terms: Sequence[Term], scope: Scope, pipeline: Pipeline, tag: str) -> dict[str, Sql]:
    columns = {
        pipeline.alias(f"{effect.feature[:30]}_points{tag}"): _effect(effect, scope)
        for effect in terms
        if isinstance(effect, Effect)
    }
    every = [term for term in terms if isinstance(term, Split)]
    for start in range(0, len(every), _TREES_A_COLUMN):
        trees = every[start : start + _TREES_A_COLUMN]
        label = f"trees_{start + 1}_to_{start + len(trees)}" if trees[1:] else f"tree_{start + 1}"
        columns[pipeline.alias(label + tag)] = nodes.total([_tree(tree, scope) for tree in trees])
    return columns


def _effect(effect: Effect, scope: Scope) -> Sql:
    whens = ((scope.predicate(predicate), whole(points)) for predicate, points in effect.cases)
    return case(whens, whole(effect.otherwise))


def _tree(node: Split | int, scope: Scope) -> Sql:
    if isinstance(node, int):
        return whole(node)
    turns = ((node.left_when, node.left), (node.right_when, node.right))
    whens = ((scope.condition(when), _tree(child, scope)) for when, child in turns if when)
    result = case(whens, _tree(node.neutral, scope))
    result.meta["tree"] = True
    return result


def _log_odds(ensemble: Ensemble, points: Sql, dialect: Dialect) -> Sql:
    scaled = apply(exp.Mul, dialect.double(ensemble.slope), points)
    raw = exp.Add(this=dialect.double(ensemble.intercept), expression=scaled)
    floor = nodes.greatest([raw, whole(-MOST_LOG_ODDS)])
    return exp.Least(this=floor, expressions=[whole(MOST_LOG_ODDS)], ignore_nulls=True)
