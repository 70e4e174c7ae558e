"""Which pairs of columns a model uses together, and the target rate over each pair."""

from collections.abc import Sequence
from itertools import combinations

import numpy as np

from pilz.evaluation.explanation import Pair, PairCell, PairTable
from pilz.inspection.explaining.column_groups import groups_of
from pilz.inspection.explaining.rates import predicted_name, rate_among
from pilz.learn.encoding.grouping import equal_weights
from pilz.learn.sampler import Rows
from pilz.model.columns import Column
from pilz.model.contributions import movement
from pilz.model.feature_arrays import FeatureArrays
from pilz.model.predictor import Predictor
from pilz.model.target import TrainedTarget
from pilz.model.words import FEWEST_ROWS_SHOWN, Words

_RANGES = 6
_THIN_ROWS, _THIN_HITS = 100, 5


def pair_shares(predictor: Predictor, rows: Rows, count: int) -> list[Pair]:
    """With every class at equal weight, as for single columns."""
    weight, total = rows.weight / np.bincount(rows.label, rows.weight)[rows.label], 1e-300
    moved: dict[tuple[str, str], float] = {}
    for ensemble in predictor.ensembles:
        for columns, size in movement(ensemble, rows.values, weight):
            total += size
            for pair in (pairs := list(combinations(sorted(columns), 2))):
                moved[pair] = moved.get(pair, 0.0) + size / len(pairs)
    return [
        Pair(pair, moved[pair] / total) for pair in sorted(moved, key=lambda p: -moved[p])[:count]
    ]


def class_of_pair(predictor: Predictor, rows: Rows, count: int) -> list[tuple[int, Pair]]:
    """Pairs for tables, each with the place of its ensemble. The ensembles take turns."""
    by_class = [pair_shares(Predictor(ensembles=(e,)), rows, count) for e in predictor.ensembles]
    found = sorted(
        ((at, pair) for at, pairs in enumerate(by_class) for pair in pairs),
        key=lambda each: (by_class[each[0]].index(each[1]), -each[1].share),
    )
    first: dict[tuple[str, str], tuple[int, Pair]] = {}
    for at, pair in found:
        first.setdefault(pair.columns, (at, pair))
    return list(first.values())[:count]


def pair_table(pair: Sequence[Column], rows: Rows, target: TrainedTarget, label: int) -> PairTable:
    """The target's rate over two columns, without the cells that few rows fill."""
    arrays, words = FeatureArrays(rows.values), Words(pair, (), rows.values)
    is_target, predicts = rows.label == label, predicted_name(target, label)
    weight = equal_weights(rows.weight, is_target)
    first, second = (
        {
            words.values(predicate): predicate.holds(arrays)
            for predicate in groups_of(column, rows.values[column.name], weight, _RANGES)
        }
        for column in pair
    )
    cells = []
    for across, inside in first.items():
        for down, within in second.items():
            if np.count_nonzero(both := inside & within) >= FEWEST_ROWS_SHOWN:
                size, rate = float(rows.weight @ both), rate_among(rows, both, target, label)
                seen, hits = np.count_nonzero(both), np.count_nonzero(both & is_target)
                is_thin = bool(seen < _THIN_ROWS or 0 < hits < _THIN_HITS)
                cells.append(PairCell(across, down, size, rate.value if rate else 0, is_thin))
    return PairTable((pair[0].name, pair[1].name), predicts, (list(first), list(second)), cells)
