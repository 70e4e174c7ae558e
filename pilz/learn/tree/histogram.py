"""Kernels that fill, cut and judge tables. They see counts, never values.

A table's last axis has four parts: target and non-target weight in the group set,
then the same in the count set. Weights are in units of their own variance, so
(target - other)^2 / (target + other) is a chi-square.
"""

import numpy as np

from pilz.learn.encoding.grouping import MISSING
from pilz.learn.kernels import Codes, Index, kernel
from pilz.model.base import Floats, Ints

LEFT, NEUTRAL, RIGHT = 0, 1, 2
PARTS = 4
COUNT_SET = 2
CODES = 256


@kernel
def fill(
    block: Codes, weight: Floats, slots: Index, features: Ints, starts: Ints, counts: Floats
) -> None:
    """Add each row's weight to its slot, under its code of each feature."""
    for row in range(len(weight)):
        codes, amount, slot = block[row], weight[row], np.uint32(slots[row])
        for position in range(len(features)):
            line = np.uint32(starts[position]) + codes[np.uint32(features[position])]
            counts[line, slot] += amount


@kernel
def _order_by_rate(counts: Floats, order: Ints, prior: float) -> None:
    """Sort a category's codes by target rate, in the cell where they differ most."""
    rates, best = np.zeros(len(counts)), -1.0
    for slot in range(0, counts.shape[1], PARTS):
        spread = gradient_sum = hessian_sum = 0.0
        for code in order:
            target, other = counts[code, slot], counts[code, slot + 1]
            spread += (target - other) ** 2 / (target + other + prior)
            gradient_sum, hessian_sum = gradient_sum + target - other, hessian_sum + target + other
        mean = gradient_sum / (hessian_sum + prior)
        if spread - gradient_sum * mean > best:
            best = spread - gradient_sum * mean
            for code in order:
                target, other = counts[code, slot], counts[code, slot + 1]
                rates[code] = (target - other + prior * mean) / (target + other + prior)
    for done in range(1, len(order)):
        code, place = order[done], done
        while place and rates[order[place - 1]] > rates[code]:
            order[place] = order[place - 1]
            place -= 1
        order[place] = code


@kernel
def _best_cut(
    gradient_sum: Floats, hessian_sum: Floats, start: int, stop: int, prior: float
) -> tuple[int, float]:
    """The cut of positions `start` to `stop` that gains most, summed over the cells."""
    first, last, best, whole = start, start, 0.0, 0.0
    for cell in range(gradient_sum.shape[1]):
        whole += (gradient_sum[stop, cell] - gradient_sum[start, cell]) ** 2 / (
            hessian_sum[stop, cell] - hessian_sum[start, cell] + prior
        )
    for cut in range(start + 1, stop):
        gain = -whole
        for cell in range(gradient_sum.shape[1]):
            below, above = (
                gradient_sum[cut, cell] - gradient_sum[start, cell],
                gradient_sum[stop, cell] - gradient_sum[cut, cell],
            )
            gain += below**2 / (hessian_sum[cut, cell] - hessian_sum[start, cell] + prior)
            gain += above**2 / (hessian_sum[stop, cell] - hessian_sum[cut, cell] + prior)
        if gain > best + 1e-9:
            first, last, best = cut, cut, gain
        elif gain == best and cut == last + 1:
            last = cut
    return (first + last) // 2, best  # the middle of a stretch that the sample left empty


@kernel
def _cut(
    gradient_sum: Floats, hessian_sum: Floats, n_cat: int, prior: float, price: float, group: Ints
) -> None:
    """Number the positions' groups, adding the best cut while it pays its price."""
    for made in range(1, n_cat):
        best_cut, best_gain, start = 0, price * gradient_sum.shape[1] if made > 1 else 1e-9, 0
        for stop in range(1, len(gradient_sum)):
            if stop == len(gradient_sum) - 1 or group[stop] != group[start]:
                cut, gain = _best_cut(gradient_sum, hessian_sum, start, stop, prior)
                if gain > best_gain:
                    best_cut, best_gain = cut, gain
                start = stop
        if not best_cut:
            return
        for position in range(best_cut, len(group)):
            group[position] += 1


@kernel
def form_groups(
    counts: Floats, ordered: bool, has_missing: bool, n_cat: int, prior: float, price: float,
    groups: Codes, halves: Codes,
) -> int:  # fmt: skip
    """Join one feature's codes into groups, from the group set. Returns how many.

    `halves` marks the upper half of the weight, for screening pairs.
    """
    first = 0 if has_missing and not ordered else 1
    order = np.arange(first, len(counts) - 1)
    if not ordered:
        _order_by_rate(counts, order, prior)
    size, cells = len(order), counts.shape[1] // PARTS
    gradient_sum, hessian_sum = np.zeros((size + 1, cells)), np.zeros((size + 1, cells))
    for position in range(size):
        for cell in range(cells):
            line = counts[order[position]]
            target, other = line[cell * PARTS], line[cell * PARTS + 1]
            gradient_sum[position + 1, cell] = gradient_sum[position, cell] + target - other
            hessian_sum[position + 1, cell] = hessian_sum[position, cell] + target + other
    group = np.zeros(size, dtype=np.int64)
    _cut(gradient_sum, hessian_sum, n_cat, prior, price, group)
    for position in range(size):
        groups[order[position]] = group[position]
        halves[order[position]] = (
            hessian_sum[position, 0] + hessian_sum[position + 1, 0] > hessian_sum[size, 0]
        )
    n_groups = int(group[size - 1]) + 1
    if has_missing and ordered:
        groups[MISSING] = n_groups
        return n_groups + 1
    return n_groups


@kernel
def judge(
    table: Floats, neutral_z: float, prior: float, price: float, share: float, branches: Codes
) -> float:
    """Send each cell left, right or to neutral. Returns the gain, less a price a cell.

    `share` is how much the group set counts beside the count set.
    """
    gradient_sum, hessian_sum, gain = np.zeros(3), np.zeros(3), price
    for cell in range(len(table)):
        target = table[cell, COUNT_SET] + share * table[cell, 0]
        other = table[cell, COUNT_SET + 1] + share * table[cell, 1]
        branch = NEUTRAL
        if (target - other) ** 2 > neutral_z**2 * (target + other):
            branch = RIGHT if target > other else LEFT
        branches[cell] = branch
        gradient_sum[branch] += target - other
        hessian_sum[branch] += target + other
        gain -= price * (target + other > 0)
    for branch in range(3):
        gain += gradient_sum[branch] ** 2 / (hessian_sum[branch] + prior)
    return gain


@kernel
def extend(
    counts: Floats, starts: Ints, ordered: Codes, has_missing: Codes, n_cat: int,
    neutral_z: float, prior: float, price: float, cut_price: float,
    gains: Floats, sizes: Ints, groups: Codes, halves: Codes,
) -> None:  # fmt: skip
    """For each feature, add it to the table so far: form its groups, then judge the result."""
    cells = counts.shape[1] // PARTS
    branches = np.zeros(cells * (n_cat + 1), dtype=np.uint8)
    for feature in range(len(gains)):
        histogram = counts[starts[feature] : starts[feature + 1]]
        size = sizes[feature] = form_groups(
            histogram, ordered[feature] > 0, has_missing[feature] > 0, n_cat, prior, cut_price,
            groups[feature], halves[feature],
        )  # fmt: skip
        table = np.zeros((cells * size, PARTS))
        for code in range(len(histogram) - 1):
            for cell in range(cells):
                for part in range(PARTS):
                    table[cell * size + groups[feature, code], part] += histogram[
                        code, cell * PARTS + part
                    ]
        gain = judge(table, neutral_z, prior, price, 0.0, branches)
        gains[feature] = gain if size > 1 else -np.inf
