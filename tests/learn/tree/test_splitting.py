"""Split search, against trying every cut."""

import numpy as np
import pytest

from pilz.learn.encoding.grouping import Bins, Levels
from pilz.learn.tree import histogram
from pilz.learn.tree.node_sample import NodeSample
from pilz.learn.tree.splitting import Splitter
from pilz.settings.train import Train
from tests.support import tables


def sample_of(codes, is_target, weight):
    """Every row is in both sets, so that a reference needs no second sample."""
    part = np.concatenate([~is_target, 2 + ~is_target]).astype(np.uint8)
    block = np.tile(codes.astype(np.uint8), (2, 1))
    return NodeSample(np.arange(len(part), dtype=np.int32), block, np.tile(weight, 2), part)


def gain(groups, is_target, weight):
    gradient, hessian = (
        np.bincount(groups, w) for w in (np.where(is_target, weight, -weight), weight)
    )
    return (gradient**2 / (hessian + histogram.PRIOR)).sum()


@pytest.mark.parametrize("seed", range(8))
def test_the_best_cut_of_the_best_feature_wins(seed):
    rng = np.random.default_rng(seed)
    codes, weight = rng.integers(1, 13, size=(600, 4)), rng.uniform(0.5, 2, 600)
    effects = rng.normal(0, 0.4, (4, 13)) + np.outer(rng.normal(size=4), np.linspace(-1, 1, 13))
    is_target = tables.labels(effects[range(4), codes].sum(axis=1), seed) == 1
    bins = [Bins(name=str(n), cuts=tuple(range(11))) for n in range(4)]
    splitter = Splitter(bins, Train(n_cat=2, neutral_z=0))
    [axis] = splitter.best_table(sample_of(codes, is_target, weight), 1).axes
    cuts = [(feature, cut) for feature in range(4) for cut in range(2, 13)]
    feature, cut = max(cuts, key=lambda c: gain(codes[:, c[0]] >= c[1], is_target, weight))
    assert axis.feature == feature
    assert axis.groups[1:13].tolist() == [code >= cut for code in range(1, 13)]


@pytest.mark.parametrize("seed", range(8))
def test_a_categorys_levels_are_parted_as_well_as_any_subset_would(seed):
    rng = np.random.default_rng(seed)
    codes = rng.integers(1, 8, size=(3000, 1))
    is_target = tables.labels(rng.normal(0, 1, 8)[codes[:, 0]], seed) == 1
    weight = np.where(is_target, 1 / is_target.mean(), 1 / (~is_target).mean()) / 2
    levels = Levels(name="x", levels=tuple("abcdefg"), has_missing=False)
    splitter = Splitter([levels], Train(n_cat=2, neutral_z=0))
    [axis] = splitter.best_table(sample_of(codes, is_target, weight), 1).axes
    best = max(gain(subset >> codes[:, 0] & 1, is_target, weight) for subset in range(0, 256, 2))
    assert gain(axis.groups[codes[:, 0]], is_target, weight) == pytest.approx(best)


def test_unclear_and_empty_cells_go_to_neutral():
    table = np.array([[0, 0, 5, 40], [0, 0, 21, 20], [0, 0, 0, 0], [0, 0, 40, 5]], dtype=float)
    branches = np.empty(4, dtype=np.uint8)
    histogram.judge(table, 1.0, 0.0, branches)
    assert branches.tolist() == [
        histogram.LEFT,
        histogram.NEUTRAL,
        histogram.NEUTRAL,
        histogram.RIGHT,
    ]
