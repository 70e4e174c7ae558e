"""A node's sample: two sides of equal weight, each divided into a group and a count set."""

from dataclasses import dataclass

import numpy as np

from pilz.learn.kernels import Codes, Index, Sides, kernel, subseed, uniform
from pilz.learn.sampler import Sampler
from pilz.learn.tree.binned_data import BinnedData
from pilz.learn.tree.histogram import COUNT_SET, PARTS
from pilz.model.base import Floats
from pilz.settings.train import Train


@dataclass(frozen=True)
class NodeSample:
    rows: Index
    block: Codes
    """The rows' codes, a line a row."""
    weight: Floats
    """Each side's share is 0.5; the unit is the weights' own variance."""
    part: Codes
    """0 and 1: target and non-target in the group set. 2 and 3: in the count set."""


def node_sample(
    sampler: Sampler, data: BinnedData, node: Sides, settings: Train, seed: int
) -> NodeSample:
    limit = settings.max_eval_fit
    target, target_weight = sampler.draw(node.target, data.gradient, limit, subseed(seed, 0))
    other, other_weight = sampler.draw(node.other, data.gradient, limit, subseed(seed, 1))
    rows, weight = np.concatenate([target, other]), np.concatenate([target_weight, other_weight])
    part = np.empty(len(rows), dtype=np.uint8)
    _balance(weight, len(target), settings.frac_eval_cat, subseed(seed, 2), part)
    return NodeSample(rows, data.by_row.take(rows, axis=0), weight, part)


@kernel
def _balance(weight: Floats, n_target: int, count_share: float, seed: int, part: Codes) -> None:
    totals, squares = np.full(PARTS, 1e-300), 0.0
    for row in range(len(weight)):
        part[row] = (row >= n_target) + COUNT_SET * (uniform(seed, row) < count_share)
        totals[part[row]] += weight[row]
    for row in range(len(weight)):
        share = count_share if part[row] >= COUNT_SET else 1 - count_share
        weight[row] = weight[row] / totals[part[row]] * 0.5 * share
        squares += weight[row] ** 2
    for row in range(len(weight)):
        weight[row] /= squares
