"""Find differences, products and ratios of two numbers that one cut can use."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from itertools import combinations

import numpy as np

from pilz.learn.booster import Booster
from pilz.learn.encoding.columns import derived_bins
from pilz.learn.encoding.grouping import Bins, Grouping, bin_codes
from pilz.learn.sampler import Rows
from pilz.learn.tree.node_sample import NodeSample, node_sample
from pilz.learn.tree.splitting import Splitter
from pilz.model.base import Floats, Values, free_name
from pilz.model.columns import Column, Kind
from pilz.model.derived.arithmetic import Arithmetic, Operator
from pilz.settings.train import Train

MOST_FORMULAS = 3
MOST_OPERANDS = 12
_LEAST_GAIN = 15.0
_BINS = 64
_WORDS: dict[Operator, str] = {"-": "minus", "*": "times", "/": "per"}


_FEWEST_CUTS = 12


def find(
    booster: Booster, columns: Sequence[Column], rows: Rows, taken: set[str], seed: int
) -> list[Grouping]:
    """Bins of the promising formulas, placed on the booster's training `rows`."""
    residuals = booster.residuals
    sample = node_sample(residuals.root, booster.settings, seed)
    values = residuals.rows.values_at(sample.rows)
    known = [g.derived.model_dump(exclude={"name"}) for g in booster.groupings if g.derived]
    new = [
        formula.model_copy(update={"name": free_name(formula.name, taken)})
        for formula in promising_formulas(
            _operands(booster, columns), values, sample, booster.settings
        )
        if formula.model_dump(exclude={"name"}) not in known
    ]
    return derived_bins(new, rows, booster.target)


def _operands(booster: Booster, columns: Sequence[Column]) -> list[str]:
    """The numeric columns that the trees have cut most often, in the table's order."""
    numbers = {column.name for column in columns if column.kind is Kind.NUMBER}
    uses = Counter(axis.feature for tree in booster.trees for axis in tree.root.table.axes)
    usable = [
        feature
        for feature, grouping in enumerate(booster.groupings)
        if grouping.name in numbers and grouping.ordered and grouping.unseen > _FEWEST_CUTS
    ]
    most_used = sorted(usable, key=lambda feature: -uses[feature])[:MOST_OPERANDS]
    return [booster.groupings[feature].name for feature in sorted(most_used)]


def promising_formulas(
    operands: Sequence[str], values: Values, sample: NodeSample, settings: Train
) -> list[Arithmetic]:
    """The best formulas for this sample's residuals, at most one for each pair of columns."""
    formulas = [
        Arithmetic(name=f"{left}_{word}_{right}", left=left, operator=operator, right=right)
        for left, right in combinations(operands, 2)
        for operator, word in _WORDS.items()
    ]
    if not formulas:
        return []
    results = [formula.compute(values).to_numpy() for formula in formulas]
    bins = [Bins(name="", cuts=_rough_cuts(result), has_missing=True) for result in results]
    codes = [bin_codes(result, np.array(b.cuts)) for result, b in zip(results, bins, strict=True)]
    gains = Splitter(bins, settings).gains(replace(sample, block=np.stack(codes, axis=1)))
    chosen: dict[tuple[str, ...], Arithmetic] = {}
    for index in np.argsort(-gains, kind="stable"):
        if gains[index] > _LEAST_GAIN and len(chosen) < MOST_FORMULAS:
            chosen.setdefault(formulas[index].sources, formulas[index])
    return list(chosen.values())


def _rough_cuts(result: Floats) -> tuple[float, ...]:
    some = result[:: len(result) // 1000 + 1]
    some = np.sort(some[np.isfinite(some)])
    return tuple(np.unique(some[:: len(some) // _BINS + 1]).tolist())
