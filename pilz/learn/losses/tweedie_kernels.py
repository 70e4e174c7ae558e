"""An amount's passes over the rows. `mean` is a row's prediction for one unit of exposure."""

import math

import numpy as np
from numpy.typing import NDArray

from pilz.cores import kernel
from pilz.learn.kernels import Codes, Index
from pilz.learn.tree.histogram import CODES
from pilz.learn.tree.monotone import LEFT_TO_RIGHT, pool_violators
from pilz.model.base import Floats, Ints, Mask
from pilz.model.trees import POINTS_PER_LOG_ODDS


@kernel
def pulls(amount: float, exposure: float, mean: float, power: float) -> tuple[float, float]:
    """Return how hard a row pulls its prediction up, and how hard down. Both are weighted."""
    if power == 0:
        return amount + exposure * (1 - mean), exposure
    if power == 1:
        return amount, exposure * mean
    if power == 2:
        return amount / mean, exposure
    root = math.sqrt(mean)
    return amount / root, exposure * root


@kernel
def leaf_value(parent: float, up: float, down: float, prior: float, power: float) -> float:
    """Return the step that balances a branch's two sums, held near its parent's by the prior."""
    if power == 0:
        return (up - down + prior * parent) / (down + prior)
    up, down = up * math.exp((1 - power) * parent), down * math.exp((2 - power) * parent)
    return parent + math.log((up + prior) / (down + prior))


@kernel
def sums_by(
    members: Index, codes: Ints, amount: Floats, exposure: Floats, mean: Floats, power: float,
    sums: Floats,
) -> None:  # fmt: skip
    """Add these rows' two pulls, and the square of their gap, to their codes' sums."""
    for position in range(len(members)):
        row = np.uint32(members[position])
        up, down = pulls(amount[row], exposure[row], mean[row], power)
        sums[0, codes[row]] += up
        sums[1, codes[row]] += down
        sums[2, codes[row]] += (up - down) ** 2


@kernel
def sums_of(
    members: Index, amount: Floats, exposure: Floats, mean: Floats, power: float
) -> tuple[float, float]:
    """Sum these rows' two pulls."""
    ups = downs = 0.0
    for position in range(len(members)):
        row = np.uint32(members[position])
        up, down = pulls(amount[row], exposure[row], mean[row], power)
        ups, downs = ups + up, downs + down
    return ups, downs


@kernel
def move_by_leaf(
    members: Index, leaves: NDArray[np.uint16], moves: Floats, amount: Floats, exposure: Floats,
    mean: Floats, gradient: Floats, power: float,
) -> None:  # fmt: skip
    """Multiply each row's mean by its leaf's move or, without a link, add that."""
    for position in range(len(members)):
        row, move = np.uint32(members[position]), moves[leaves[position]]
        mean[row] = mean[row] * move if power else mean[row] + move
        up, down = pulls(amount[row], exposure[row], mean[row], power)
        gradient[row] = abs(up - down)


@kernel
def divided(among: Mask, amount: Floats, exposure: Floats, mean: Floats) -> tuple[Index, Index]:
    """Return the rows that lie above their prediction, and the others."""
    sides, above, below = np.empty((2, len(among) + 1), dtype=np.int32), 0, 0
    for row in range(len(among)):  # every row is written twice, so that there is no jump
        is_above = amount[row] > exposure[row] * mean[row]
        sides[0, np.uint32(above)] = sides[1, np.uint32(below)] = row
        above, below = above + (among[row] & is_above), below + (among[row] & (not is_above))
    return sides[0, :above], sides[1, :below]


@kernel
def fit_stumps(
    by_feature: Codes, features: Ints, branches: Codes, is_monotone: Mask, training: Mask,
    amount: Floats, exposure: Floats, mean: Floats, gradient: Floats, power: float, prior: float,
    rate: float,
) -> Ints:  # fmt: skip
    """Give each stump in turn its points, and add them to every row. Returns them by code."""
    points = np.zeros((len(features), CODES), dtype=np.int64)
    moves = np.full(CODES, 1.0 if power else 0.0)
    for stump in range(len(features) + 1):
        last, this = max(stump - 1, 0), min(stump, len(features) - 1)
        before, codes, taken = (
            by_feature[features[last]],
            by_feature[features[this]],
            branches[this],
        )
        sums = np.zeros((3, 2))
        for row in range(len(training)):
            mean[row] = mean[row] * moves[before[row]] if power else mean[row] + moves[before[row]]
            up, down = pulls(amount[row], exposure[row], mean[row], power)
            gradient[row] = abs(up - down)
            sums[taken[codes[row]], 0] += up * training[row]
            sums[taken[codes[row]], 1] += down * training[row]
        if stump == len(features):
            break
        up, down = sums[0, 0] + sums[1, 0] + sums[2, 0], sums[0, 1] + sums[1, 1] + sums[2, 1]
        parent, values, hessian = leaf_value(0.0, up, down, prior, power), np.empty(3), np.empty(3)
        for branch in range(3):
            values[branch] = leaf_value(parent, sums[branch, 0], sums[branch, 1], prior, power)
            hessian[branch] = sums[branch, 1] + 1e-9 * prior
        if is_monotone[features[stump]]:
            pool_violators(values, hessian, hessian > 0, LEFT_TO_RIGHT.copy())
        for code in range(CODES):
            points[stump, code] = round(values[taken[code]] * rate * POINTS_PER_LOG_ODDS)
            step = points[stump, code] / POINTS_PER_LOG_ODDS
            moves[code] = math.exp(step) if power else step
    return points
