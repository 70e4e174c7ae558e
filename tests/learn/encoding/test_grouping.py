import numpy as np
import polars as pl
import pytest

from pilz.learn.calibration import calibrate
from pilz.learn.encoding.cuts import quantile_cuts
from pilz.learn.encoding.grouping import equal_weights
from pilz.learn.tree import histogram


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


def test_unclear_and_empty_cells_go_to_neutral():
    table = np.array([[0, 0, 5, 40], [0, 0, 21, 20], [0, 0, 0, 0], [0, 0, 40, 5]], dtype=float)
    branches = np.empty(4, dtype=np.uint8)
    histogram.judge(table, 1.0, 4.0, 1.0, 0.0, branches)
    assert branches.tolist() == [
        histogram.LEFT,
        histogram.NEUTRAL,
        histogram.NEUTRAL,
        histogram.RIGHT,
    ]


def test_calibration_undoes_a_known_distortion():
    rng = np.random.default_rng(0)
    truth = rng.normal(-2, 1.5, 100_000)
    label = (rng.random(len(truth)) < 1 / (1 + np.exp(-truth))).astype(np.int64)
    found = calibrate((2 * truth + 1)[:, None], label, np.ones(len(truth)))
    assert (found.slope, *found.shifts) == pytest.approx((0.5, -0.5), abs=0.03)
