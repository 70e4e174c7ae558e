"""Share a row's points among the columns.

Each step down a tree moves the expected points from the node's mean to the branch's. That move
goes, in equal parts, to the columns that the split tests. With the means of all terms, the
contributions sum exactly to the row's points.
"""

import math
from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np

from pilz.model.base import Floats, Values
from pilz.model.ensemble import Ensemble
from pilz.model.trees import Effect, Split, Term

if TYPE_CHECKING:
    from pilz.model.flat.ensemble import Points

Columns = tuple[str, ...]


def baseline(ensemble: Ensemble) -> int:
    """Return the points of an average row, from which the contributions start."""
    return sum(term.mean for term in ensemble.terms)


def tested_columns(ensemble: Ensemble) -> list[Columns]:
    """Return the columns that each effect tests, and then those of each split."""
    features: list[Columns] = [(effect.feature,) for effect in ensemble.effects]
    features += [split.features for tree in ensemble.trees for split in tree.splits()]
    return [tuple(sorted(ensemble.columns_of(each))) for each in features]


def parts_a_point(ensemble: Ensemble) -> int:
    """Return a unit so small that every move divides evenly among its columns."""
    return math.lcm(*(len(columns) for columns in tested_columns(ensemble) if columns))


def by_columns(ensemble: Ensemble) -> dict[Columns, list[Term]]:
    """Return, for each set of columns that are tested together, terms that share their points."""
    parts, terms = parts_a_point(ensemble), dict[Columns, list[Term]]()
    tested = iter(tested_columns(ensemble))
    for effect, columns in zip(ensemble.effects, tested, strict=False):
        factor = parts // len(columns)
        cases = tuple((test, (points - effect.mean) * factor) for test, points in effect.cases)
        rest = (effect.otherwise - effect.mean) * factor
        terms.setdefault(columns, []).append(
            Effect(feature=effect.feature, cases=cases, otherwise=rest)
        )
    for tree in ensemble.trees:
        of_split = {id(split): next(tested) for split in tree.splits()}
        for columns in filter(None, dict.fromkeys(of_split.values())):
            factors = {at: parts // len(columns) for at, c in of_split.items() if c == columns}
            if share := _share(tree, factors, 0):
                term = share if isinstance(share, Split) else Split(neutral=share)
                terms.setdefault(columns, []).append(term)
    return terms


def _share(node: Split | int, factors: dict[int, int], above: int) -> Split | int:
    if isinstance(node, int):
        return above
    left, neutral, right = (
        _share(child, factors, above + move * factors.get(id(node), 0))
        for child, move in zip(node.children, node.moves, strict=True)
    )
    left_when = node.left_when if left != neutral else ()
    right_when = node.right_when if right != neutral else ()
    if not (left_when or right_when):
        return neutral
    return Split(
        left_when=left_when, right_when=right_when, left=left, neutral=neutral, right=right
    )


def contributions(ensemble: Ensemble, values: Values) -> dict[str, "Points"]:
    """Compute in memory, in `parts_a_point`, what `by_columns` gives in SQL."""
    parts, names = parts_a_point(ensemble), sorted(ensemble.columns_read())
    line = {name: at for at, name in enumerate(names)}
    shares = [[(line[c], parts // len(each)) for c in each] for each in tested_columns(ensemble)]
    return dict(zip(names, ensemble.flat.shared_moves(values, shares, len(names)), strict=True))


def movement(ensemble: Ensemble, values: Values, weight: Floats) -> Iterator[tuple[Columns, float]]:
    """Yield the columns that each effect and split tests, and how far it moves these rows."""
    sizes = (
        float(np.abs(moves) @ reaching)
        for moves, reaching in ensemble.flat.branch_weights(values, weight)
    )
    return zip(tested_columns(ensemble), sizes, strict=True)


def centred(ensemble: Ensemble, values: Values, weight: Floats) -> Ensemble:
    """Return the same ensemble, with each term's and node's mean over these rows."""
    branch_weights = iter(ensemble.flat.branch_weights(values, weight))

    def effect_with_mean(effect: Effect) -> Effect:
        moves, reaching = next(branch_weights)
        return effect.model_copy(
            update={"mean": round(effect.mean + moves @ reaching / reaching.sum())}
        )

    def tree_with_means(tree: Split) -> Split:
        sizes = next(branch_weights)[1].tolist()
        sizes[1] += 1e-9  # where no row arrives, the neutral branch stands for the node
        left, neutral, right = children = [
            tree_with_means(child) if isinstance(child, Split) else child for child in tree.children
        ]
        means = [child.mean if isinstance(child, Split) else child for child in children]
        mean = round(sum(m * size for m, size in zip(means, sizes, strict=True)) / sum(sizes))
        return tree.model_copy(
            update={"left": left, "neutral": neutral, "right": right, "mean": mean}
        )

    effects = tuple(map(effect_with_mean, ensemble.effects))
    trees = tuple(map(tree_with_means, ensemble.trees))
    return ensemble.model_copy(update={"effects": effects, "trees": trees})
