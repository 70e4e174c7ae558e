import numpy as np
import pytest

from pilz.learn.weighted_draw import draw


def test_a_draw_stands_for_its_node():
    gradient = np.random.default_rng(0).exponential(size=20_000) ** 2
    members = np.arange(0, 20_000, 2, dtype=np.int32)
    (rows, weight), (again, _) = (draw(members, gradient, 2000, seed) for seed in (1, 2))
    assert len(rows) <= 2000 and set(rows) <= set(members) and set(rows) != set(again)
    assert weight[rows < 5000].sum() == pytest.approx(
        gradient[members[members < 5000]].sum(), rel=0.01
    )


def test_over_many_seeds_each_row_gets_its_gradient_as_weight():
    gradient = np.random.default_rng(0).exponential(size=60) ** 2 + 0.2
    members, total = np.arange(60, dtype=np.int32), np.zeros(60)
    for seed in range(20_000):
        rows, weight = draw(members, gradient, 15, seed)
        total += np.bincount(rows, weight, 60)
    np.testing.assert_allclose(total / 20_000, gradient, rtol=0.15)
