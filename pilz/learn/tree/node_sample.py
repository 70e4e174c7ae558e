"""A node's sample: two sides of equal weight, each divided into a group and a count set."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from pilz.learn.kernels import Codes, Index, Sides, kernel, subseed, uniform
from pilz.learn.tree.binned_data import BinnedData
from pilz.learn.tree.histogram import COUNT_SET, PARTS
from pilz.learn.weighted_draw import draw
from pilz.model.base import Floats
from pilz.settings.train import Train


@dataclass(frozen=True)
class NodeSample:
    """The rows on which one node's split is chosen."""

    rows: Index
    block: Codes
    """The rows' codes, a line a row."""
    weight: Floats
    """Each side's share is 0.5; the unit is the weights' own variance."""
    part: Codes
    """0 and 1: target and non-target in the group set. 2 and 3: in the count set."""


class NodeRows(NamedTuple):
    """Some rows of binned data, and the gradient of all its rows."""

    data: BinnedData
    gradient: Floats
    members: Sides


def node_sample(node: NodeRows, settings: Train, seed: int) -> NodeSample:
    """Draw each side on its own, a row being likelier where its gradient is larger."""
    (target, target_weight), (other, other_weight) = (
        draw(members, node.gradient, settings.max_eval_fit, subseed(seed, side))
        for side, members in enumerate(node.members)
    )
    rows, weight = np.concatenate([target, other]), np.concatenate([target_weight, other_weight])
    part = np.empty(len(rows), dtype=np.uint8)
    _balance(weight, len(target), settings.frac_eval_cat, subseed(seed, 2), part)
    return NodeSample(rows, node.data.by_row.take(rows, axis=0), weight, part)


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
