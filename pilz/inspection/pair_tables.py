"""Which pairs of columns a model uses together, and the target rate over each pair."""

from collections import Counter
from collections.abc import Sequence
from itertools import combinations, pairwise

import numpy as np
import polars as pl

from pilz.evaluation.explanation import Pair, PairCell, PairTable
from pilz.learn.encoding.cuts import quantile_cuts
from pilz.learn.encoding.grouping import equal_weights
from pilz.learn.sampler import Rows
from pilz.model.base import Floats, Mask
from pilz.model.columns import Column
from pilz.model.conditions import OneOf, Predicate, Range
from pilz.model.contributions import movement
from pilz.model.feature_arrays import FeatureArrays
from pilz.model.predictor import Predictor
from pilz.model.words import FEWEST_ROWS_SHOWN, Words

_RANGES, _LEVELS = 6, 12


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


def pair_table(pair: Sequence[Column], rows: Rows, is_target: Mask, predicts: str) -> PairTable:
    """The target's rate over two columns, without the cells that few rows fill."""
    arrays, words = FeatureArrays(rows.values), Words(pair, (), rows.values)
    weight = equal_weights(rows.weight, is_target)
    first, second = (
        {
            words.values(predicate): predicate.holds(arrays)
            for predicate in _groups(column, rows.values[column.name], weight)
        }
        for column in pair
    )
    cells = []
    for across, inside in first.items():
        for down, within in second.items():
            if np.count_nonzero(both := inside & within) >= FEWEST_ROWS_SHOWN:
                size = float(rows.weight @ both)
                cells.append(
                    PairCell(across, down, size, float(rows.weight @ (both & is_target)) / size)
                )
    return PairTable((pair[0].name, pair[1].name), predicts, (list(first), list(second)), cells)


def _groups(column: Column, series: pl.Series, weight: Floats) -> list[Predicate]:
    name = column.name
    predicates: list[Predicate] = []
    if column.categorical:
        known, seen = set(column.levels), Counter(series.to_list())
        frequent = [
            level
            for level, rows in seen.most_common()
            if level in known and rows >= FEWEST_ROWS_SHOWN
        ]
        predicates += [OneOf(feature=name, levels=(level,)) for level in sorted(frequent[:_LEVELS])]
    elif series.null_count() < len(series):
        ends = (None, *quantile_cuts(series, weight, column.kind, _RANGES), None)
        predicates += [Range(feature=name, low=low, high=high) for low, high in pairwise(ends)]
    return (
        [*predicates, OneOf(feature=name, levels=(), missing=True)]
        if series.has_nulls()
        else predicates
    )
