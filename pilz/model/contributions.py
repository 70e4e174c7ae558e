"""Share a row's points among the columns.

Each step down a tree moves the expected points from the node's mean to the branch's.
That move goes, in equal whole parts, to the columns that the split tests. With the
means of all terms, the contributions sum exactly to the row's points.
"""

from collections import Counter
from collections.abc import Iterator

import numpy as np

from pilz.model.base import Floats, Mask, Values
from pilz.model.conditions import condition_holds
from pilz.model.feature_arrays import FeatureArrays
from pilz.model.trees import Effect, Ensemble, Points, Split, Term


def shares(points: int, columns: tuple[str, ...]) -> Counter[str]:
    """The points in whole parts that are as equal as they can be, one for each column."""
    each, rest = divmod(points, len(columns))
    return Counter({name: each + (index < rest) for index, name in enumerate(columns)})


def mean_of(node: Split | int) -> int:
    """The mean points of a subtree, or a leaf's points."""
    return node.mean if isinstance(node, Split) else node


def baseline(ensemble: Ensemble) -> int:
    """The points of an average row, from which the contributions start."""
    return sum(term.mean for term in ensemble.terms)


def by_column(ensemble: Ensemble) -> dict[str, tuple[Term, ...]]:
    """For each column, terms whose points are its contribution."""
    terms: dict[str, list[Term]] = {name: [] for name in sorted(ensemble.columns_read())}
    for effect in ensemble.effects:
        columns = ensemble.columns_of((effect.feature,))
        for name in columns:
            cases = [
                (predicate, shares(p - effect.mean, columns)[name]) for predicate, p in effect.cases
            ]
            rest = shares(effect.otherwise - effect.mean, columns)[name]
            terms[name].append(Effect(feature=effect.feature, cases=tuple(cases), otherwise=rest))
    for tree in ensemble.trees:
        for name in ensemble.columns_of(predicate.feature for predicate in tree.predicates()):
            if isinstance(share := _share_of(name, tree, ensemble, 0), Split):
                terms[name].append(share)
            elif share:
                terms[name].append(Split(neutral=share))
    return {name: tuple(column_terms) for name, column_terms in terms.items()}


def _share_of(column: str, node: Split | int, ensemble: Ensemble, above: int) -> Split | int:
    if isinstance(node, int):
        return above
    columns = ensemble.columns_of(node.features)
    left, neutral, right = (
        _share_of(column, c, ensemble, above + shares(mean_of(c) - node.mean, columns)[column])
        for c in (node.left, node.neutral, node.right)
    )
    left_when = node.left_when if left != neutral else ()
    right_when = node.right_when if right != neutral else ()
    if not (left_when or right_when):
        return neutral
    return Split(
        left_when=left_when, right_when=right_when, left=left, neutral=neutral, right=right
    )


def moves(ensemble: Ensemble, values: Values) -> Iterator[tuple[tuple[str, ...], Points]]:
    """For each effect and each split: the columns that it tests, and how far it moves each row."""
    arrays = FeatureArrays(values, ensemble.derived)

    def descend(tree: Split, inside: Mask) -> Iterator[tuple[tuple[str, ...], Points]]:
        moved = np.zeros(arrays.size, dtype=np.int32)
        for reached, child in _branches(tree, arrays, inside):
            moved += reached * np.int32(mean_of(child) - tree.mean)
            if isinstance(child, Split):
                yield from descend(child, reached)
        yield ensemble.columns_of(tree.features), moved

    for effect in ensemble.effects:
        yield ensemble.columns_of((effect.feature,)), effect.points(arrays) - effect.mean
    for tree in ensemble.trees:
        yield from descend(tree, np.ones(arrays.size, dtype=np.bool_))


def contributions(ensemble: Ensemble, values: Values) -> dict[str, Points]:
    """In memory; the twin of `by_column`."""
    size = len(next(iter(values.values())))
    result = {name: np.zeros(size, dtype=np.int32) for name in sorted(ensemble.columns_read())}
    for columns, points in moves(ensemble, values):
        for index, name in enumerate(columns):
            result[name] += (points + (len(columns) - 1 - index)) // len(columns)
    return result


def centred(ensemble: Ensemble, values: Values, weight: Floats) -> Ensemble:
    """The same ensemble, with each term's and node's mean over these rows."""
    arrays = FeatureArrays(values, ensemble.derived)

    def effect_with_mean(effect: Effect) -> Effect:
        mean = np.average(effect.points(arrays), weights=weight)
        return effect.model_copy(update={"mean": round(mean)})

    def tree_with_means(tree: Split, inside: Mask) -> Split:
        branches = _branches(tree, arrays, inside)
        left, neutral, right = children = [
            tree_with_means(child, reached) if isinstance(child, Split) else child
            for reached, child in branches
        ]
        # Where no row arrives, the neutral branch stands for the node.
        sizes = [(weight * reached).sum() for reached, _ in branches] + np.array([0, 1e-9, 0])
        mean = round(np.average([mean_of(child) for child in children], weights=sizes))
        return tree.model_copy(
            update={"left": left, "neutral": neutral, "right": right, "mean": mean}
        )

    everything = np.ones(arrays.size, dtype=np.bool_)
    return ensemble.model_copy(
        update={
            "effects": tuple(map(effect_with_mean, ensemble.effects)),
            "trees": tuple(tree_with_means(tree, everything) for tree in ensemble.trees),
        }
    )


def _branches(tree: Split, arrays: FeatureArrays, inside: Mask) -> list[tuple[Mask, Split | int]]:
    left, right = (condition_holds(when, arrays) for when in (tree.left_when, tree.right_when))
    neutral = ~(left | right)
    return [
        (inside & left, tree.left),
        (inside & neutral, tree.neutral),
        (inside & right, tree.right),
    ]
