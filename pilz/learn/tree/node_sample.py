"""A node's sample: two sides of equal weight, each divided into a group and a count set."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from pilz.cores import kernel
from pilz.learn.kernels import Codes, Index, Sides, as_int, uniform
from pilz.learn.tree.binned_data import BinnedData
from pilz.learn.tree.histogram import COUNT_SET, PARTS
from pilz.learn.weighted_draw import draw_into, sums
from pilz.model.base import Floats
from pilz.settings.train import Train

_FEWEST_ROWS, _MAX_EFFECTIVE_SIZE_MULTIPLE = 400, 3.0
"""Past so many times the node's effective size, more rows hardly lower a split's noise."""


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
    sums: Callable[[Sides], tuple[float, float]] | None = None
    """It gives what a leaf balances, where that is not just the gradients of the two sides."""


def node_sample(
    node: NodeRows,
    settings: Train,
    most_rows: int,
    seed: int,
    enough: float = _MAX_EFFECTIVE_SIZE_MULTIPLE,
) -> NodeSample:
    """Draw each side on its own, a row being likelier where its gradient is larger."""
    data, gradient, members, _ = node
    share = settings.frac_eval_cat
    return NodeSample(*_sample(data.by_row, gradient, *members, most_rows, enough, share, seed))


@kernel
def _sample(
    by_row: Codes, gradient: Floats, target: Index, other: Index, most_rows: int, enough: float,
    count_share: float, seed: int,
) -> tuple[Index, Codes, Floats, Codes]:  # fmt: skip
    (first, first_squares), (second, second_squares) = sums(target, gradient), sums(other, gradient)
    effective = (first + second) ** 2 / 4 / max(first_squares + second_squares, 1e-300)
    limit = int(min(most_rows, max(_FEWEST_ROWS, enough * effective)))
    rows, weight = np.empty(2 * limit, dtype=np.int32), np.empty(2 * limit)
    seeds = [as_int(uniform(seed, turn) * 2.0**53) for turn in range(3)]
    n_target = draw_into(rows[:limit], weight[:limit], target, gradient, first, seeds[0])
    rest = slice(n_target, n_target + limit)
    size = n_target + draw_into(rows[rest], weight[rest], other, gradient, second, seeds[1])
    part, block = np.empty(size, dtype=np.uint8), np.empty((size, by_row.shape[1]), dtype=np.uint8)
    _balance(weight[:size], n_target, count_share, seeds[2], part)
    for position in range(size):
        row = np.uint64(rows[position])
        for feature in range(by_row.shape[1]):
            block[position, feature] = by_row[row, feature]
    return rows[:size], block, weight[:size], part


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
