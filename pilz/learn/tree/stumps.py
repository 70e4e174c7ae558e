"""One-split trees on single features, several to a sample and one pass over the rows each."""

import math
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from pilz.cores import kernel
from pilz.learn.kernels import Codes
from pilz.learn.objective import leaf_value
from pilz.learn.tree.histogram import CODES
from pilz.learn.tree.monotone import pool_violators
from pilz.model.base import Floats, Ints, Mask
from pilz.model.trees import POINTS_PER_LOG_ODDS

NOT_TRAINING = 2
"""Added to a row's side, 0 for target and 1 for non-target, if it does not train."""
_LEFT_TO_RIGHT = np.array([[0, 1, 1, 2], [1, 2, 2, 3]])


class Stumps(NamedTuple):
    """The feature of each, which no other of them has, and the points of each of its codes."""

    features: Ints
    points: Ints


@kernel
def fit_stumps(
    by_feature: Codes, features: Ints, branches: Codes, is_monotone: Mask, sides: Codes,
    weight: Floats, against: Floats, gradient: Floats, prior: float, rate: float,
) -> Ints:  # fmt: skip
    """Give each stump in turn its points, and add them to every row. Returns them by code.

    The pass that adds one stump also sums the gradients of the next one's branches.
    """
    points, factors = np.zeros((len(features), CODES), dtype=np.int64), np.ones((CODES, 4))
    for stump in range(len(features) + 1):
        last, this = max(stump - 1, 0), min(stump, len(features) - 1)
        before, codes, taken = (
            by_feature[features[last]],
            by_feature[features[this]],
            branches[this],
        )
        lanes = np.zeros((4, 3, 4))  # four, so that no row waits for the sum before it
        for row in range(len(sides)):
            odds = against[row] * factors[before[row], sides[row]]
            amount = weight[row] * odds / (1 + odds)
            against[row], gradient[row] = odds, amount
            lanes[np.uint64(row) & np.uint64(3), taken[codes[row]], sides[row]] += amount
        if stump == len(features):
            break
        sums = np.zeros((4, 2))
        for lane in range(4):
            for branch in range(3):
                for side in range(2):
                    sums[branch, side] += lanes[lane, branch, side]
                    sums[3, side] += lanes[lane, branch, side]
        parent = leaf_value(0.0, sums[3, 0], sums[3, 1], prior)
        values, mass = np.empty(3), np.empty(3)
        for branch in range(3):
            values[branch] = leaf_value(parent, sums[branch, 0], sums[branch, 1], prior)
            mass[branch] = sums[branch, 0] + sums[branch, 1] + 1e-9 * prior
        if is_monotone[features[stump]]:
            pool_violators(values, mass, mass > 0, _LEFT_TO_RIGHT.copy())
        for branch in range(3):
            moved = round(values[branch] * rate * POINTS_PER_LOG_ODDS)
            factor = math.exp(moved / POINTS_PER_LOG_ODDS)
            for code in range(CODES):
                if taken[code] == branch:
                    points[stump, code] = moved
                    factors[code, 0] = factors[code, NOT_TRAINING] = 1 / factor
                    factors[code, 1] = factors[code, NOT_TRAINING + 1] = factor
    return points


def merged(stumps: Iterable[Stumps], n_features: int) -> Ints:
    """For each feature and code, the points of all these stumps together."""
    tables = np.zeros((n_features, CODES), dtype=np.int64)
    for each in stumps:
        tables[each.features] += each.points
    return tables
