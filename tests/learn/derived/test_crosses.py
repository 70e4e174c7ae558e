"""The search for crosses, against leaving each row out in turn."""

from itertools import combinations

import numpy as np
import pytest

from pilz.learn.derived.crosses import promising_crosses
from tests.support import tables


def left_out_gain(cells, gradient):
    guess = np.empty(len(cells))
    for row, cell in enumerate(cells):
        others = np.delete(gradient, row)[np.delete(cells, row) == cell]
        guess[row] = others.sum() / (np.abs(others).sum() + 4)
    return max(gradient @ guess, 0) ** 2 / (np.abs(gradient) @ guess**2)


@pytest.mark.parametrize("seed", range(4))
def test_the_first_cross_is_the_one_whose_other_rows_predict_best(seed):
    rng = np.random.default_rng(seed)
    levels = dict(zip("abcd", rng.integers(8, size=(4, 1500)), strict=True))
    planted = [rng.choice(list(levels), 2, replace=False) for _ in range(2)]
    log_odds = sum(rng.normal(0, 1.2, (8, 8))[levels[a], levels[b]] for a, b in planted)
    gradient = 2.0 * tables.labels(log_odds, seed) - 1
    crosses = [*combinations(levels, 2), *combinations(levels, 3)]
    best = max(
        crosses,
        key=lambda cross: left_out_gain(
            sum(levels[c] * 8**at for at, c in enumerate(cross)), gradient
        ),
    )
    assert set(promising_crosses(levels, gradient)[0]) == set(best)
    assert promising_crosses(levels, rng.permutation(gradient)) == []
