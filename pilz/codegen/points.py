"""The steps from a source's rows to a predictor's log-odds."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from sqlglot import exp

from pilz.codegen import nodes
from pilz.codegen.conditions import Scope
from pilz.codegen.dialects import Dialect
from pilz.codegen.nodes import Sql, apply, case, divided, name, named, whole
from pilz.codegen.pipeline import Pipeline
from pilz.model.conditions import Predicate
from pilz.model.contributions import Columns, baseline, by_columns, parts_a_point
from pilz.model.ensemble import Ensemble
from pilz.model.predictor import MOST_LOG_ODDS, Predictor
from pilz.model.trees import Effect, Split, Term

_TREES_A_COLUMN = 20
_TERMS_A_SUM = 60
_MOST_SHARED = 700
_POINTS = "Points from single features, then from three-way trees. ELSE is the neutral branch."


class Summed(NamedTuple):
    """The columns that hold one ensemble's results."""

    log_odds: str
    contributions: dict[str, str]
    """In `parts_a_point`, by source column; empty unless asked for."""


def add_log_odds(
    pipeline: Pipeline,
    scope: Scope,
    predictor: Predictor,
    carried: Sequence[str],
    *,
    tags: Sequence[str] = (),
    apart: bool = False,
    readable: bool = False,
) -> list[Summed]:
    """Add the steps, keeping the `carried` columns. With `apart`, sum by source column first.

    `tags` tell the ensembles' columns apart. Unless it must be `readable`, the SQL tests a
    category by its bits, which engines do several times faster than comparing text.
    """
    ensembles = predictor.ensembles
    tags = tags or [""] * len(ensembles)
    pipeline.compute_once()
    tested = () if readable else (p for e in ensembles for t in e.terms for p in t.predicates())
    scopes = _add_derived(pipeline, scope, ensembles, tested)
    room = _MOST_SHARED // len(ensembles)
    parts = [
        {
            columns: _terms(terms, seen, pipeline, tag)
            for columns, terms in (_shared(e, room) if apart else {(): e.terms}).items()
        }
        for e, seen, tag in zip(ensembles, scopes, tags, strict=True)
    ]
    points = [named(v, k) for part in parts for terms in part.values() for k, v in terms.items()]
    if points:
        pipeline.add("points", [*map(name, carried), *points], _POINTS)
    if apart:
        sums = _add_contributions(pipeline, parts, carried, tags, scope.dialect)
        totals = [
            _points_of(e, [*map(name, aliases.values())])
            for e, aliases in zip(ensembles, sums, strict=True)
        ]
    else:
        sums = [{} for _ in parts]
        totals = _totals(pipeline, [list(p[()]) for p in parts], carried, scope.dialect)
    summed = [
        Summed(pipeline.alias(f"log_odds{t}"), aliases)
        for t, aliases in zip(tags, sums, strict=True)
    ]
    log_odds = [
        named(_log_odds(ensemble, total, scope.dialect), result.log_odds)
        for ensemble, total, result in zip(ensembles, totals, summed, strict=True)
    ]
    kept = [*carried, *(alias for aliases in sums for alias in aliases.values())]
    pipeline.add("log_odds", [*map(name, kept), *log_odds], "The sum of the points, calibrated.")
    pipeline.compute_once()
    return summed


def _shared(ensemble: Ensemble, room: int) -> dict[Columns, list[Term]]:
    """Engines take only so many columns, so past `room` a term is written once for each."""
    terms = by_columns(ensemble)
    joint = sorted((c for c in terms if c[1:]), key=lambda columns: -len(terms[columns]))
    for columns in joint[room:]:
        for term in terms.pop(columns):
            for column in columns:
                terms.setdefault((column,), []).append(term)
    return terms


def _add_contributions(
    pipeline: Pipeline,
    parts: Sequence[Mapping[Columns, Mapping[str, Sql]]],
    carried: Sequence[str],
    tags: Sequence[str],
    dialect: Dialect,
) -> list[dict[str, str]]:
    sums, addends = [], dict[str, list[str]]()
    for part, tag in zip(parts, tags, strict=True):
        used = sorted({column for columns in part for column in columns})
        sums.append(aliases := {c: pipeline.alias(f"from_{c}{tag}") for c in used})
        for column, alias in aliases.items():
            addends[alias] = [
                term for among, terms in part.items() if column in among for term in terms
            ]
    totals = [*map(named, _totals(pipeline, [*addends.values()], carried, dialect), addends)]
    if totals:
        pipeline.compute_once()
        pipeline.add("contributions", [*map(name, carried), *totals], "Shares by source column.")
        pipeline.compute_once()
    return sums


def _totals(
    pipeline: Pipeline, addends: Sequence[Sequence[str]], carried: Sequence[str], dialect: Dialect
) -> list[Sql]:
    """The sum of each list of columns. Where code size counts, a long one takes another step."""
    if dialect.compiles_columns and any(addends):
        pipeline.compute_once()
        if max(map(len, addends)) > _TERMS_A_SUM:
            parts = [
                {
                    pipeline.alias("subtotal"): nodes.total(
                        [*map(name, each[at : at + _TERMS_A_SUM])]
                    )
                    for at in range(0, len(each), _TERMS_A_SUM)
                }
                for each in addends
            ]
            subtotals = [named(total, alias) for part in parts for alias, total in part.items()]
            pipeline.add("subtotals", [*map(name, carried), *subtotals])
            pipeline.compute_once()
            addends = [list(part) for part in parts]
    return [nodes.total([*map(name, each)]) for each in addends]


def _points_of(ensemble: Ensemble, contributions: Sequence[Sql]) -> Sql:
    total = nodes.cast(nodes.total(contributions), "DOUBLE")
    return apply(exp.Add, whole(baseline(ensemble)), divided(total, whole(parts_a_point(ensemble))))


def probabilities(summed: Sequence[Summed]) -> list[Sql]:
    """One for each ensemble; the twin of `model.predictor.probabilities`."""
    if len(summed) == 1:
        against = exp.Exp(this=exp.Neg(this=name(summed[0].log_odds)))
        return [divided(whole(1), apply(exp.Add, whole(1), against))]
    odds = [exp.Exp(this=name(result.log_odds)) for result in summed]
    return [divided(numerator, nodes.total([each.copy() for each in odds])) for numerator in odds]


def _add_derived(
    pipeline: Pipeline, scope: Scope, ensembles: Sequence[Ensemble], tested: Iterable[Predicate]
) -> list[Scope]:
    with_bits, bits = scope.with_bits(tested, pipeline)
    scoped = [scope.with_derived(ensemble.derived, pipeline) for ensemble in ensembles]
    pipeline.extend(
        "features",
        [*bits, *(column for _, columns in scoped for column in columns)],
        "Features made from columns. A risk grade is 0 for a rare or unseen level.",
    )
    pipeline.compute_once()
    return [replace(extended, bits=with_bits.bits) for extended, _ in scoped]


def _terms(terms: Sequence[Term], scope: Scope, pipeline: Pipeline, tag: str) -> dict[str, Sql]:
    columns = {
        pipeline.alias(f"{effect.feature[:30]}_points{tag}"): _effect(effect, scope)
        for effect in terms
        if isinstance(effect, Effect)
    }
    every = [term for term in terms if isinstance(term, Split)]
    together = 1 if scope.dialect.compiles_columns else _TREES_A_COLUMN
    for start in range(0, len(every), together):
        trees = every[start : start + together]
        label = f"trees_{start + 1}_to_{start + len(trees)}" if trees[1:] else "tree"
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
