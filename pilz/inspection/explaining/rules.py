"""Pick from an ensemble the rules that say most, each about other rows than those before."""

from collections.abc import Iterator, Sequence

import numpy as np

from pilz.inspection.explaining.column_groups import groups_of
from pilz.learn.sampler import Rows
from pilz.model.base import Floats, Mask
from pilz.model.columns import Column
from pilz.model.conditions import OneOf, Predicate, Range, Rule, condition_holds
from pilz.model.derived.base import with_derived
from pilz.model.ensemble import Ensemble
from pilz.model.feature_arrays import FeatureArrays
from pilz.model.trees import Split
from pilz.model.words import FEWEST_ROWS_SHOWN, Words

_MOST_PREDICATES = 3
_FEWEST_HITS = 10
_PARTNERS, _RANGES, _MOSTLY = 40, 6, 0.7
_PREDICATE_PRICE = 0.9
"""What a rule's worth is multiplied by for each test, so that short rules win ties."""


def strongest_rules(
    ensemble: Ensemble, rows: Rows, label: int, count: int, words: Words, columns: Sequence[Column]
) -> list[Rule]:
    """Up to `count` short rules, from the ensemble's predicates and their pairs.

    A cross is no rule that a person could apply, so the groups of its `columns` stand in for it.
    """
    arrays, is_target, weight = (
        FeatureArrays(with_derived(rows.values, ensemble.derived)),
        rows.label == label,
        rows.weight,
    )
    crosses = {f.name for f in ensemble.derived if f.is_hard_to_read}
    hits, others = weight * is_target, weight * ~is_target
    base = hits.sum() / weight.sum()
    masks: dict[Rule, Mask] = {}

    def consider(rule: Rule) -> None:
        if rule in masks or not 0 < len(rule) <= _MOST_PREDICATES:
            return
        if crosses.isdisjoint(predicate.feature for predicate in rule):
            # Rare values leave the rule itself, so that its words, its SQL and its counts agree.
            rule = tuple(map(words.without_rare, rule))
            masks[rule] = condition_holds((rule,), arrays)

    def worth(rule: Rule, among: Floats) -> float:
        """Target rows not yet explained, times how far the rule lifts them."""
        mask = masks[rule]
        if np.count_nonzero(mask & is_target) < _FEWEST_HITS or mask.sum() < FEWEST_ROWS_SHOWN:
            return 0.0
        found = float(hits @ mask)
        lift = found / (found + float(others @ mask)) / base
        price = _PREDICATE_PRICE ** len(rule)
        return float(among @ mask) * max(float(np.log(lift)), 0.0) ** 2 * price

    def is_same_finding(rule: Rule, other: Rule) -> bool:
        """Whether they test the same features, or pick mostly the same target rows."""
        if {p.feature for p in rule} == {p.feature for p in other}:
            return True
        shared = float(hits @ (masks[rule] & masks[other]))
        return shared > _MOSTLY * min(float(hits @ masks[rule]), float(hits @ masks[other]))

    for rule in _candidates(ensemble):
        consider(rule)
    for column in (column for column in columns if column.name in ensemble.columns_of(crosses)):
        for predicate in groups_of(column, rows.values[column.name], weight, _RANGES):
            consider((predicate,))
    singles = sorted((rule for rule in masks if len(rule) == 1), key=lambda r: -worth(r, hits))
    for at, first in enumerate(singles[:_PARTNERS]):  # effects add up, so their pairs are rules too
        for second in singles[at + 1 : _PARTNERS]:
            consider(_joined(first, second))
    left, chosen = hits.copy(), list[Rule]()
    shortlist = sorted(masks, key=lambda rule: -worth(rule, hits))[:600]
    while shortlist and len(chosen) < count:
        best = max(shortlist, key=lambda rule: worth(rule, left))
        if worth(best, left) <= 0:
            break
        chosen.append(best)
        left *= np.where(masks[best], 0.25, 1.0)
        shortlist = [rule for rule in shortlist if not is_same_finding(rule, best)]
    return chosen


def _candidates(ensemble: Ensemble) -> Iterator[Rule]:
    for effect in ensemble.effects:
        for predicate in effect.predicates():
            yield (predicate,)
            if isinstance(predicate, Range) and predicate.high is not None:
                yield (Range(feature=predicate.feature, low=predicate.high),)
    for tree in ensemble.trees[:100]:
        yield from _on_the_way(tree, ())


def _on_the_way(node: Split, above: Rule) -> Iterator[Rule]:
    for rules, child in ((node.right_when, node.right), (node.left_when, node.left)):
        for rule in rules:
            yield rule
            yield from ((predicate,) for predicate in rule)
            if len(joined := _joined(above, rule)) <= _MOST_PREDICATES:
                yield joined
                if isinstance(child, Split):
                    yield from _on_the_way(child, joined)


def _joined(first: Rule, second: Rule) -> Rule:
    """Both, with one test a feature."""
    predicates: dict[str, Predicate] = {}
    for predicate in (*first, *second):
        predicates[predicate.feature] = _both(
            predicates.get(predicate.feature, predicate), predicate
        )
    return tuple(predicates.values())


def _both(first: Predicate, second: Predicate) -> Predicate:
    missing = first.missing and second.missing
    if isinstance(first, Range) and isinstance(second, Range):
        low = max((end for end in (first.low, second.low) if end is not None), default=None)
        high = min((end for end in (first.high, second.high) if end is not None), default=None)
        return Range(feature=first.feature, low=low, high=high, missing=missing)
    shared = [
        predicate.levels if isinstance(predicate, OneOf) else () for predicate in (first, second)
    ]
    return OneOf(
        feature=first.feature, levels=tuple(v for v in shared[0] if v in shared[1]), missing=missing
    )
