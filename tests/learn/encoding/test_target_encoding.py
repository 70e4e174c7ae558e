"""Out-of-fold target encoding, against a loop over the levels."""

import numpy as np
import polars as pl

from pilz.learn.encoding.target_encoding import encoding_folds, target_encoding
from pilz.learn.sampler import Rows
from pilz.model.columns import Column, Kind
from tests.support import tables

COLUMN = Column(name="x", kind=Kind.TEXT, categorical=True)


def rows_of(levels, label):
    split_hash = np.random.default_rng(1).integers(2**50, size=len(label))
    values = {"x": pl.Series(levels.astype(str))}
    return Rows(values, label, np.ones(len(label)), np.zeros_like(label), split_hash)


def test_a_rows_grade_follows_the_other_folds_alone():
    rng = np.random.default_rng(0)
    levels = rng.integers(60, size=3000)
    rows = rows_of(levels, label := tables.labels(rng.normal(-1, 1, 60)[levels]))
    folds = encoding_folds(rows, np.ones(len(rows), dtype=bool))
    codes = target_encoding("risk", [COLUMN], rows, label >= 0, (1.0 * label, 1.0 - label)).encode(
        rows, folds
    )
    # Each side weighs the same in all, in units of independent rows.
    share = np.where(label, 1 / label.sum(), 1 / (1 - label).sum())
    weight, sums = share / np.square(share).sum(), []
    for level, fold in zip(levels, folds, strict=True):
        others = (levels == level) & (folds != fold)
        sums.append([weight[others & (label == side)].sum() for side in (1, 0)])

    def is_order_of(prior):
        target, other = (np.array(sums) + prior).T
        return (np.diff(codes[np.argsort(np.log(target / other).round(9))].astype(int)) >= 0).all()

    assert len(set(codes)) > 10 and any(is_order_of(2.0**power) for power in range(-2, 6))


def test_levels_that_say_nothing_get_no_encoding():
    rng = np.random.default_rng(0)
    rows = rows_of(rng.integers(1000, size=3000), rng.integers(2, size=3000))
    assert (
        target_encoding(
            "risk", [COLUMN], rows, rows.label >= 0, (1.0 * rows.label, 1.0 - rows.label)
        )
        is None
    )
