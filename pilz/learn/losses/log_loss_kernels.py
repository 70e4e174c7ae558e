"""The log loss's passes over the rows."""

import math

import numpy as np
from numpy.typing import NDArray

from pilz.cores import kernel
from pilz.learn.kernels import Codes, Index
from pilz.learn.tree.histogram import CODES
from pilz.learn.tree.monotone import LEFT_TO_RIGHT, pool_violators
from pilz.model.base import Floats, Ints, Mask
from pilz.model.trees import POINTS_PER_LOG_ODDS

NOT_TRAINING = 2
"""Added to a row's side, 0 for target and 1 for non-target, if it does not train."""


@kernel
def leaf_value(parent: float, target: float, other: float, prior: float) -> float:
    """Return the log-odds that would balance a branch's two gradient sums, weighted to the table.

    For small errors this is Newton's step, sum(w g) / sum(w h). For large ones, such
    as the first tree's on a rare event, it stays exact where Newton's overshoots.
    """
    half = math.exp(parent / 2)
    return parent + math.log((target / half + prior) / (other * half + prior))


@kernel
def scale_odds(
    target: Index, other: Index, factor: float, weight: Floats, against: Floats, gradient: Floats
) -> None:
    """Multiply these rows' odds by one factor."""
    for members, by in ((target, 1 / factor), (other, factor)):
        for position in range(len(members)):
            row = np.uint32(members[position])
            against[row] *= by
            gradient[row] = weight[row] * against[row] / (1 + against[row])


@kernel
def scale_by_leaf(
    members: Index, leaves: NDArray[np.uint16], factors: Floats, weight: Floats, against: Floats,
    gradient: Floats,
) -> None:  # fmt: skip
    """Multiply each row's odds by the factor of its leaf."""
    for position in range(len(members)):
        row = np.uint32(members[position])
        against[row] *= factors[leaves[position]]
        gradient[row] = weight[row] * against[row] / (1 + against[row])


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
        values, hessian = np.empty(3), np.empty(3)
        for branch in range(3):
            values[branch] = leaf_value(parent, sums[branch, 0], sums[branch, 1], prior)
            hessian[branch] = sums[branch, 0] + sums[branch, 1] + 1e-9 * prior
        if is_monotone[features[stump]]:
            pool_violators(values, hessian, hessian > 0, LEFT_TO_RIGHT.copy())
        for branch in range(3):
            moved = round(values[branch] * rate * POINTS_PER_LOG_ODDS)
            factor = math.exp(moved / POINTS_PER_LOG_ODDS)
            for code in range(CODES):
                if taken[code] == branch:
                    points[stump, code] = moved
                    factors[code, 0] = factors[code, NOT_TRAINING] = 1 / factor
                    factors[code, 1] = factors[code, NOT_TRAINING + 1] = factor
    return points
