import numpy as np
import polars as pl
import pytest

from pilz.learn.encoding.cuts import quantile_cuts
from pilz.learn.encoding.grouping import equal_weights


def test_each_side_weighs_half():
    is_target = np.arange(1000) < 10
    weight = equal_weights(np.random.default_rng(0).uniform(1, 50, 1000), is_target)
    assert (weight[is_target].sum(), weight[~is_target].sum()) == pytest.approx((0.5, 0.5))


def test_a_weight_equals_a_repeated_row():
    rng = np.random.default_rng(0)
    values, times = rng.normal(size=2000), rng.integers(1, 5, 2000)
    repeated = np.repeat(values, times)
    assert quantile_cuts(pl.Series(values), times * 1.0, bins=10) == quantile_cuts(
        pl.Series(repeated), np.ones(len(repeated)), bins=10
    )


def test_one_frequent_value_cannot_swallow_the_bins():
    values = np.concatenate([np.zeros(95_000), np.random.default_rng(0).uniform(1, 100, 5000)])
    assert len(quantile_cuts(pl.Series(values), np.ones(len(values)), bins=32)) >= 28


def test_whole_numbers_get_whole_cuts():
    assert quantile_cuts(pl.Series([0.0, 1.0, 2.0, 11.0, 12.0]), np.ones(5)) == (1, 2, 6, 12)
