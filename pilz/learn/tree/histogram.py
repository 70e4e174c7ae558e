"""Kernels that fill, cut and judge tables. They see counts, never values.

A table's last axis has four parts: target and non-target weight in the group set,
then the same in the count set. Weights are in units of their own variance, so
(target - other)^2 / (target + other) is a chi-square.
"""

import numpy as np
from numpy.typing import NDArray

from pilz.cores import kernel
from pilz.learn.encoding.grouping import MISSING
from pilz.learn.kernels import Codes, Index, as_int
from pilz.model.base import Floats, Ints

LEFT, NEUTRAL, RIGHT = 0, 1, 2
PARTS = 4
COUNT_SET = 2
CODES = 256
PRIOR = 4.0
"""Weight added to every denominator, so that a cell of a few rows cannot win."""
CELL_PRICE = 1.0
"""Chi-square that a table pays for each cell; unpriced, the finest always wins."""

Sums = NDArray[np.float32]


@kernel
def fill(
    block: Codes, weight: Floats, slots: Index, features: Ints, shifts: Ints, starts: Ints,
    counts: Sums,
) -> None:  # fmt: skip
    """Add each row's weight to its slot, under its code of each feature.

    A shift joins that power of two of neighbouring bins, and leaves missing apart.
    """
    width, flat = np.uint64(counts.shape[1]), counts.reshape(-1)
    places = np.empty((len(features), CODES), dtype=np.uint32)
    for position in range(len(features)):
        for code in range(CODES):
            joined = (code + (1 << shifts[position]) - 1) >> shifts[position]
            places[position, code] = (starts[position] + joined) * width
    columns, whole = features.astype(np.uint64), len(weight) // 4 * 4
    for row in range(0, whole, 4):  # four at a time, which the processor overlaps
        at = np.uint64(row)
        r0, r1, r2, r3 = at, at + np.uint64(1), at + np.uint64(2), at + np.uint64(3)
        w0, w1 = np.float32(weight[r0]), np.float32(weight[r1])
        w2, w3 = np.float32(weight[r2]), np.float32(weight[r3])
        s0, s1 = np.uint32(slots[r0]), np.uint32(slots[r1])
        s2, s3 = np.uint32(slots[r2]), np.uint32(slots[r3])
        for position in range(len(columns)):
            column = columns[position]
            flat[places[position, block[r0, column]] + s0] += w0
            flat[places[position, block[r1, column]] + s1] += w1
            flat[places[position, block[r2, column]] + s2] += w2
            flat[places[position, block[r3, column]] + s3] += w3
    for row in range(whole, len(weight)):
        for position in range(len(columns)):
            flat[places[position, block[row, columns[position]]] + slots[row]] += weight[row]


@kernel
def _order_by_rate(counts: Sums, order: Ints) -> None:
    """Sort a category's lines by target rate, in the cell where they differ most."""
    best, chosen, mean = -1.0, 0, 0.0
    for slot in range(0, counts.shape[1], PARTS):
        spread = gradient_sum = hessian_sum = 0.0
        for line in order:
            target, other = counts[line, slot], counts[line, slot + 1]
            spread += (target - other) ** 2 / (target + other + PRIOR)
            gradient_sum, hessian_sum = gradient_sum + target - other, hessian_sum + target + other
        if spread - gradient_sum**2 / (hessian_sum + PRIOR) > best:
            mean = gradient_sum / (hessian_sum + PRIOR)
            best, chosen = spread - gradient_sum * mean, slot
    rates = np.empty(len(order))
    for done in range(len(order)):
        line, place = order[done], done
        target, other = counts[line, chosen], counts[line, chosen + 1]
        rate = (target - other + PRIOR * mean) / (target + other + PRIOR)
        while place and rates[place - 1] > rate:
            order[place], rates[place], place = order[place - 1], rates[place - 1], place - 1
        order[place], rates[place] = line, rate


@kernel
def _best_cut(sums: Sums, gains: Sums, start: int, stop: int, direction: int) -> tuple[int, float]:
    """The cut of positions `start` to `stop` that gains most, summed over the cells.

    `sums` has two lines for each cell: the running sums of its gradient and of its hessian. A cell
    gains nothing from a cut that goes against the `direction`.
    """
    low, high, prior, whole = np.uint64(start + 1), np.uint64(stop), np.float32(PRIOR), 0.0
    for cut in range(low, high):
        gains[cut] = 0
    for line in range(0, len(sums), 2):
        g_start, g_stop = sums[line, start], sums[line, stop]
        h_start, h_stop = sums[line + 1, start] - prior, sums[line + 1, stop] + prior
        uncut, sign = (g_stop - g_start) ** 2 / (h_stop - h_start - prior), np.float32(direction)
        whole += uncut
        for cut in range(low, high):
            below, above = sums[line, cut] - g_start, g_stop - sums[line, cut]
            lower = below / (sums[line + 1, cut] - h_start)
            upper = above / (h_stop - sums[line + 1, cut])
            is_allowed = (upper - lower) * sign >= 0
            gains[cut] += below * lower + above * upper if is_allowed else np.float32(uncut)
    first, best = start, np.float32(whole * (1 + 1e-6) + 1e-6)
    for cut in range(low, high):
        if gains[cut] > best:
            first, best = as_int(cut), gains[cut]
    last = first
    while start < last < stop - 1 and gains[last + 1] == best:
        last += 1
    # The middle of a stretch that the sample left empty.
    return (first + last) // 2, float(best - whole) if first > start else 0.0


@kernel
def _cut(sums: Sums, gains: Sums, size: int, price: float, direction: int, ends: Ints) -> int:
    """Add the best cut while it pays its price. Returns how many groups `ends` then bounds."""
    ends[0], ends[1] = 0, size
    for made in range(1, len(ends) - 1):
        best_cut, best_gain = 0, price * (len(sums) // 2) if made > 1 else 0.0
        for group in range(made):
            cut, gain = _best_cut(sums, gains, ends[group], ends[group + 1], direction)
            if gain > best_gain:
                best_cut, best_gain = cut, gain
        if not best_cut:
            return made
        place = made + 1
        while ends[place - 1] > best_cut:
            ends[place], place = ends[place - 1], place - 1
        ends[place] = best_cut
    return len(ends) - 1


@kernel
def judge(table: Floats, neutral_z: float, share: float, branches: Codes) -> float:
    """Send each cell left, right or to neutral. Returns the gain, less a price a cell.

    `share` is how much the group set counts beside the count set.
    """
    left = left_weight = neutral = neutral_weight = right = right_weight = 0.0
    gain = CELL_PRICE
    for cell in range(len(table)):
        target = table[cell, COUNT_SET] + share * table[cell, 0]
        other = table[cell, COUNT_SET + 1] + share * table[cell, 1]
        branch = NEUTRAL
        if (target - other) ** 2 > neutral_z**2 * (target + other):
            branch = RIGHT if target > other else LEFT
        branches[cell] = branch
        if branch == LEFT:
            left, left_weight = left + target - other, left_weight + target + other
        elif branch == RIGHT:
            right, right_weight = right + target - other, right_weight + target + other
        else:
            neutral, neutral_weight = neutral + target - other, neutral_weight + target + other
        gain -= CELL_PRICE * (target + other > 0)
    gain += left**2 / (left_weight + PRIOR) + right**2 / (right_weight + PRIOR)
    return gain + neutral**2 / (neutral_weight + PRIOR)


@kernel
def extend(
    counts: Sums, starts: Ints, ordered: Ints, has_missing: Ints, directions: Ints, n_cat: int,
    neutral_z: float, cut_price: float,
) -> tuple[Floats, Ints, Codes, Codes]:  # fmt: skip
    """For each feature, add it to the table so far: form its groups, then judge the result.

    Returns the gains, the numbers of groups, each code's group, and whether each code lies in
    the upper half of the weight. Groups come from the group set, and gains from the count set.
    """
    n, width, cells = len(ordered), counts.shape[1], counts.shape[1] // PARTS
    gains, sizes = np.empty(n), np.empty(n, dtype=np.int64)
    groups, halves = np.zeros((n, CODES), dtype=np.uint8), np.zeros((n, CODES), dtype=np.uint8)
    sums, scratch = np.zeros((2 * cells, CODES + 1), np.float32), np.empty(CODES + 1, np.float32)
    running = np.zeros((CODES + 1, width), dtype=np.float32)
    order, ends = np.empty(CODES, dtype=np.int64), np.empty(n_cat + 1, dtype=np.int64)
    table, branches = (
        np.empty((cells * (n_cat + 1), PARTS)),
        np.empty(cells * (n_cat + 1), np.uint8),
    )
    for feature in range(n):
        start = starts[feature]
        first = 0 if has_missing[feature] and not ordered[feature] else 1
        size = starts[feature + 1] - start - 1 - first
        for position in range(size):
            order[position] = start + first + position
        if not ordered[feature]:
            _order_by_rate(counts, order[:size])
        for position in range(size):
            line, above = np.uint64(order[position]), np.uint64(position + 1)
            for slot in range(width):
                running[above, slot] = running[position, slot] + counts[line, slot]
        for cell in range(cells):
            for position in range(size + 1):
                target, other = running[position, cell * PARTS], running[position, cell * PARTS + 1]
                sums[2 * cell, position] = target - other
                sums[2 * cell + 1, position] = target + other
        made = _cut(sums, scratch, size, cut_price, directions[feature], ends)
        for group in range(made):
            for position in range(ends[group], ends[group + 1]):
                at, code = np.uint64(position), np.uint64(order[np.uint64(position)] - start)
                groups[feature, code] = group
                halves[feature, code] = sums[1, at] + sums[1, at + np.uint64(1)] > sums[1, size]
            for slot in range(width):
                inside = running[ends[group + 1], slot] - running[ends[group], slot]
                table[group * cells + slot // PARTS, slot % PARTS] = inside
        if has_missing[feature] and ordered[feature]:
            for slot in range(width):
                table[made * cells + slot // PARTS, slot % PARTS] = counts[start + MISSING, slot]
            groups[feature, MISSING], made = made, made + 1
        gain = judge(table[: made * cells], neutral_z, 0.0, branches)
        gains[feature], sizes[feature] = gain if made > 1 else -np.inf, made
    return gains, sizes, groups, halves
