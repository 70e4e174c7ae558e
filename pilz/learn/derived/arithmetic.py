"""Find differences, products and ratios of two numbers that one cut can use."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import combinations

import numpy as np

from pilz.learn.encoding.grouping import Bins, bin_codes
from pilz.learn.tree.node_sample import NodeSample
from pilz.learn.tree.splitting import Splitter
from pilz.model.base import Floats, Values
from pilz.model.derived import Arithmetic, Operator
from pilz.settings.train import Train

MOST_FORMULAS = 3
MOST_OPERANDS = 12
_LEAST_GAIN = 15.0
_BINS = 64
_WORDS: dict[Operator, str] = {"-": "minus", "*": "times", "/": "per"}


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
            chosen.setdefault(formulas[index].columns, formulas[index])
    return list(chosen.values())


def _rough_cuts(result: Floats) -> tuple[float, ...]:
    some = result[:: len(result) // 1000 + 1]
    some = np.sort(some[np.isfinite(some)])
    return tuple(np.unique(some[:: len(some) // _BINS + 1]).tolist())
