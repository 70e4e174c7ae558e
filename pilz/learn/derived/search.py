"""Give a booster new features, where its residuals show that they are worth having."""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from pilz.learn.booster import Booster
from pilz.learn.derived.arithmetic import MOST_OPERANDS, promising_formulas
from pilz.learn.derived.crosses import promising_crosses
from pilz.learn.encoding.columns import thinned
from pilz.learn.encoding.cuts import quantile_cuts
from pilz.learn.encoding.grouping import Bins, Grouping, equal_weights
from pilz.learn.encoding.target_encoding import target_encoding
from pilz.learn.kernels import Index, subseed
from pilz.learn.sampler import Rows
from pilz.learn.tree.node_sample import node_sample
from pilz.model.base import Values, free_name
from pilz.model.columns import Column, Kind

_CROSS_ROWS = 30_000
_FEWEST_CUTS = 12


def derive_features(booster: Booster, columns: Sequence[Column], number: int) -> bool:
    """Add the promising crosses and formulas. Returns whether there were any."""
    data = booster.data
    if min(map(len, data.training)) < booster.settings.min_eval_fit:
        return False
    rows = data.rows.where(booster.fold.training(data.rows))
    taken = {named.name.lower() for named in (*columns, *booster.groupings)}
    seed = subseed(booster.seed, number, 7)
    found = [
        *_crosses(booster, columns, rows, taken, seed),
        *_formulas(booster, columns, rows, taken, seed),
    ]
    booster.add_features(found)
    return bool(found)


def _crosses(
    booster: Booster, columns: Sequence[Column], rows: Rows, taken: set[str], seed: int
) -> list[Grouping]:
    data = booster.data
    (target, target_weight), (other, other_weight) = (
        booster.sampler.draw(side, data.gradient, _CROSS_ROWS, seed) for side in data.training
    )
    gradient = np.concatenate(
        [target_weight / target_weight.sum(), -other_weight / other_weight.sum()]
    )
    values = _gather(data.rows.values, np.concatenate([target, other]))
    known = {frozenset(g.derived.columns) for g in booster.groupings if g.derived}
    by_name = {column.name: column for column in columns}
    graded = [
        target_encoding(
            free_name("_".join((*cross, "risk")), taken),
            [by_name[c] for c in cross],
            rows,
            rows.label == booster.target,
        )
        for cross in promising_crosses(columns, values, gradient)
        if frozenset(cross) not in known
    ]
    return [grades for grades in graded if grades]


def _formulas(
    booster: Booster, columns: Sequence[Column], rows: Rows, taken: set[str], seed: int
) -> list[Grouping]:
    data = booster.data
    sample = node_sample(booster.sampler, data, data.training, booster.settings, seed)
    values = _gather(data.rows.values, sample.rows)
    few = rows.where(thinned(rows.label == booster.target))
    weight = equal_weights(few.weight, few.label == booster.target)
    known = [g.derived.model_dump(exclude={"name"}) for g in booster.groupings if g.derived]
    found: list[Grouping] = []
    for formula in promising_formulas(
        _operands(booster, columns), values, sample, booster.settings
    ):
        if formula.model_dump(exclude={"name"}) not in known:
            named = formula.model_copy(update={"name": free_name(formula.name, taken)})
            cuts = quantile_cuts(named.compute(few.values), weight)
            has_missing = named.compute(rows.values).has_nulls()
            found.append(Bins(name=named.name, cuts=cuts, has_missing=has_missing, formula=named))
    return found


def _operands(booster: Booster, columns: Sequence[Column]) -> list[str]:
    """The numeric columns that the trees have cut most often, in the table's order."""
    numbers = {column.name for column in columns if column.kind is Kind.NUMBER}
    uses = Counter(axis.feature for tree in booster.trees for axis in tree.tree_node.table.axes)
    usable = [
        feature
        for feature, grouping in enumerate(booster.groupings)
        if grouping.name in numbers and grouping.ordered and grouping.unseen > _FEWEST_CUTS
    ]
    most_used = sorted(usable, key=lambda feature: -uses[feature])[:MOST_OPERANDS]
    return [booster.groupings[feature].name for feature in sorted(most_used)]


def _gather(values: Values, rows: Index) -> Values:
    return {name: series.gather(rows) for name, series in values.items()}
