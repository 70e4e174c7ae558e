"""A column's values in a few groups that a person can read."""

from itertools import pairwise

import numpy as np
import polars as pl

from pilz.learn.encoding.cuts import quantile_cuts
from pilz.model.base import Floats
from pilz.model.columns import Column
from pilz.model.conditions import OneOf, Predicate, Range
from pilz.model.feature_arrays import ranked
from pilz.model.words import FEWEST_ROWS_SHOWN, in_natural_order

_LEVELS = 12


def groups_of(column: Column, series: pl.Series, weight: Floats, ranges: int) -> list[Predicate]:
    """Ranges of about equal weight, or the commonest levels in natural order; then missing."""
    name, predicates = column.name, list[Predicate]()
    if column.categorical:
        codes, distinct = ranked(series)
        sizes = dict(zip(distinct.to_list(), np.bincount(codes)[1:].tolist(), strict=True))
        common = [v for v in sizes if sizes[v] >= FEWEST_ROWS_SHOWN and v in column.known]
        by_text = {str(v): v for v in sorted(common, key=lambda level: -sizes[level])[:_LEVELS]}
        predicates += [OneOf(feature=name, levels=(by_text[t],)) for t in in_natural_order(by_text)]
    elif series.null_count() < len(series):
        ends = (None, *quantile_cuts(series, weight, column.kind, ranges), None)
        predicates += [Range(feature=name, low=low, high=high) for low, high in pairwise(ends)]
    return predicates + [OneOf(feature=name, levels=(), missing=True)] * series.has_nulls()
