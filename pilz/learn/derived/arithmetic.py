"""Find differences, products and ratios of two numbers that one cut can use."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import combinations

import numpy as np

from pilz.learn.booster import Booster
from pilz.learn.encoding.columns import derived_bins
from pilz.learn.encoding.grouping import Bins, Grouping, bin_codes
from pilz.learn.tree.node_sample import NodeSample, node_sample
from pilz.learn.tree.splitting import Splitter
from pilz.model.base import Floats, Mask, free_name
from pilz.model.columns import Column, Kind
from pilz.model.derived.arithmetic import OPERATORS, Arithmetic, Operator, operand
from pilz.settings.train import Train

MOST_FORMULAS = 3
MOST_OPERANDS = 12
_LEAST_GAIN = 15.0
_BINS = 64
_ENOUGH = 12.0
"""Times the effective size. A formula is looked for only twice, so its sample is large."""
_WORDS: dict[Operator, str] = {"-": "minus", "*": "times", "/": "per"}


_FEWEST_CUTS = 12


def find(
    booster: Booster, columns: Sequence[Column], training: Mask, taken: set[str], seed: int
) -> list[Grouping]:
    """Bins of the promising formulas, placed on the booster's training rows."""
    residuals, operands = booster.residuals, _operands(booster, columns)
    sample = node_sample(residuals.root, booster.settings, booster.sample_rows, seed, _ENOUGH)
    values = {name: residuals.rows.values[name].to_numpy()[sample.rows] for name in operands}
    known = [g.formula.model_dump(exclude={"name"}) for g in booster.groupings if g.formula]
    new = [
        formula.model_copy(update={"name": free_name(formula.name, taken)})
        for formula in promising_formulas(values, sample, booster.settings)
        if formula.model_dump(exclude={"name"}) not in known
    ]
    return derived_bins(new, residuals.rows, training, booster.target)


def _operands(booster: Booster, columns: Sequence[Column]) -> list[str]:
    """The numeric columns that the trees have cut most often, in the table's order."""
    numbers = {column.name for column in columns if column.kind is Kind.NUMBER}
    uses = booster.feature_uses()
    usable = [
        feature
        for feature, grouping in enumerate(booster.groupings)
        if grouping.name in numbers and grouping.ordered and grouping.unseen > _FEWEST_CUTS
    ]
    most_used = sorted(usable, key=lambda feature: -uses[feature])[:MOST_OPERANDS]
    return [booster.groupings[feature].name for feature in sorted(most_used)]


def promising_formulas(
    values: Mapping[str, Floats], sample: NodeSample, settings: Train
) -> list[Arithmetic]:
    """The best formulas for this sample's residuals, at most one for each pair of columns."""
    tried = [(*pair, operator) for pair in combinations(values, 2) for operator in _WORDS]
    if not tried:
        return []
    operands = {name: operand(each) for name, each in values.items()}
    results = np.array([OPERATORS[o](operands[a], operands[b]) for a, b, o in tried])
    some = np.sort(results[:, :: results.shape[1] // 500 + 1], axis=1)
    cuts = some[:, np.arange(1, _BINS) * some.shape[1] // _BINS]
    codes = [bin_codes(result, each) for result, each in zip(results, cuts, strict=True)]
    bins = [Bins(name="", cuts=tuple(range(_BINS - 1)), has_missing=True)] * len(tried)
    gains = Splitter(bins, settings).gains(replace(sample, block=np.stack(codes, axis=1)))
    chosen: dict[tuple[str, ...], Arithmetic] = {}
    for index in np.argsort(-gains, kind="stable"):
        left, right, operator = tried[index]
        if gains[index] > _LEAST_GAIN and len(chosen) < MOST_FORMULAS:
            name = f"{left}_{_WORDS[operator]}_{right}"
            chosen.setdefault(
                (left, right), Arithmetic(name=name, left=left, operator=operator, right=right)
            )
    return list(chosen.values())
