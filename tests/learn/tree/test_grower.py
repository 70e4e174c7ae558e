"""Growing a tree is a function of binned data, gradients and a seed."""

from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np
import pytest

from pilz.learn.encoding.grouping import Bins
from pilz.learn.losses.log_loss import LogLoss
from pilz.learn.losses.log_loss_kernels import leaf_value
from pilz.learn.tree.binned_data import BinnedData
from pilz.learn.tree.conditions import split_of
from pilz.learn.tree.grower import TreeShape, grow_tree
from pilz.learn.tree.node import FlatTree
from pilz.learn.tree.node_sample import NodeRows
from pilz.learn.tree.splitting import Splitter
from pilz.settings.train import Train
from tests.support import tables

RNG = np.random.default_rng(0)
CODES = RNG.integers(1, 21, size=(5, 20_000)).astype(np.uint8)
IS_TARGET = tables.labels(np.abs(CODES[0] - 10.0) / 4 + (CODES[1] > 8) * (CODES[2] > 12) - 4) == 1
SPLITTER = Splitter([Bins(name=str(n), cuts=tuple(range(19))) for n in range(5)], Train())


def start(sampling_weight, row_weight=1.0):
    objective = LogLoss(IS_TARGET, sampling_weight, row_weight)
    rows = objective.sides(np.ones(len(IS_TARGET), dtype=bool))
    gradient = objective.gradient(objective.state_at(objective.start(IS_TARGET | ~IS_TARGET)[0]))
    return objective, NodeRows(BinnedData.of(CODES), gradient, rows)


def test_threads_give_the_same_trees_and_change_nothing():
    def grow(seed):
        tree = grow_tree(
            rows, SPLITTER, TreeShape(2, 3, 0.5, 500), partial(leaf_value, prior=5.0), seed
        )
        return split_of(tree.root, SPLITTER.groupings)

    _, rows = start(np.ones(len(IS_TARGET)))
    before = rows.gradient.copy(), rows.data.by_row.copy()
    in_turn = [grow(seed) for seed in range(12)]
    with ThreadPoolExecutor(4) as threads:
        assert list(threads.map(grow, range(12))) == in_turn
    assert len(set(in_turn)) > 6
    assert (rows.gradient == before[0]).all() and (rows.data.by_row == before[1]).all()


def test_a_leaf_takes_its_rows_to_their_weighted_rate():
    sampling_weight, row_weight = np.where(IS_TARGET, 1.0, 7.0), RNG.uniform(0.2, 3, len(IS_TARGET))
    objective, rows = start(sampling_weight, row_weight)
    tree = grow_tree(rows, SPLITTER, TreeShape(2, 3, 1.0), partial(leaf_value, prior=1e-9), 0)
    leaves = [leaf for leaf in tree.leaves if min(map(len, leaf.rows.members))]
    assert len(leaves) > 3
    for leaf in leaves:
        target, other = ((sampling_weight * row_weight)[side].sum() for side in leaf.rows.members)
        found = objective.start(np.ones(len(IS_TARGET), bool))[0] + leaf.points / 1000
        assert found == pytest.approx(np.log(target / other), abs=1e-3)


def test_the_loss_and_the_gradient_follow_each_move():
    weight = RNG.uniform(1, 5, len(IS_TARGET))
    objective, moved = LogLoss(IS_TARGET, weight), CODES[0] > 10
    against = objective.state_at(-2.0)
    objective.move(against, gradient := objective.gradient(against), objective.sides(moved), 0.7)
    probability = 1 / (1 + np.exp(2.0 - 0.7 * moved))
    np.testing.assert_allclose(gradient, weight * np.abs(IS_TARGET - probability))
    expected = -weight @ np.log(np.where(IS_TARGET, probability, 1 - probability))
    assert objective.loss(against, objective.sides(weight > 0)) == pytest.approx(expected)


@pytest.mark.parametrize("depth", [1, 2, 4])
def test_a_flat_tree_sends_each_row_to_the_leaf_that_it_grew_in(depth):
    _, rows = start(np.ones(len(IS_TARGET)))
    tree = grow_tree(rows, SPLITTER, TreeShape(depth, 3, 1.0), partial(leaf_value, prior=5.0), 0)
    flat = FlatTree.of(tree.root)
    for leaf in tree.leaves:
        reached = flat.places(rows.data.by_row, np.concatenate(leaf.rows.members))
        assert len(set(reached)) <= 1 and (flat.points[reached] == leaf.points).all()
