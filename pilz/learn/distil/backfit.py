"""Kernels that refit one term at a time to what the others leave, and keep what pays its bytes.

A gain is a fall in the weighted sum of squared errors. `price` is what a byte must gain. Every
hessian includes `ridge`, the weight of imagined rows that have the term's `anchor` value.
"""

import numpy as np

from pilz.cores import kernel
from pilz.learn.encoding.grouping import MISSING
from pilz.learn.kernels import Codes, as_int
from pilz.learn.tree.histogram import CODES, LEFT, NEUTRAL, RIGHT
from pilz.learn.tree.monotone import pool_violators
from pilz.learn.tree.node import Places
from pilz.model.base import Floats, Ints

KEEPS_LEFT, KEEPS_RIGHT, KEEPS_BOTH = 1, 2, 3
"""The bits that say which of a split's conditions stay."""


@kernel
def _sums(places: Places, weight: Floats, error: Floats, size: int) -> Floats:
    lanes = np.zeros((size, 4))  # four, so that no row waits for the sum before it
    for row in range(len(places)):
        lanes[places[row], np.uint64(row) & np.uint64(3)] += weight[row] * error[row]
    sums = np.empty(size)
    for place in range(size):
        sums[place] = lanes[place, 0] + lanes[place, 1] + lanes[place, 2] + lanes[place, 3]
    return sums


@kernel
def _replace(old: Floats, new: Floats, places: Places, error: Floats) -> None:
    change, is_changed = np.empty(len(old)), False
    for place in range(len(old)):
        change[place], old[place] = new[place] - old[place], new[place]
        is_changed |= change[place] != 0
    for row in range(len(places) * is_changed):
        error[row] -= change[places[row]]


@kernel
def refit_tree(
    sums: Floats, hessian: Floats, below: Ints, sizes: Floats, price: float,
    kept: Codes, values: Floats,
) -> float:  # fmt: skip
    """Prune from the leaves up, and give each place its value. Returns the bytes."""
    gain, size = np.empty(len(kept)), np.zeros(len(kept))
    for node in range(len(kept) - 1, -1, -1):
        best, more = np.empty(3), np.zeros(3)
        for branch in range(3):
            place, child = 3 * node + branch, below[3 * node + branch]
            best[branch] = sums[place] ** 2 / (hessian[place])
            if child:
                sums[place] = sums[3 * child] + sums[3 * child + 1] + sums[3 * child + 2]
                best[branch], more[branch] = gain[child], size[child]
        left, neutral, right = 3 * node + LEFT, 3 * node + NEUTRAL, 3 * node + RIGHT
        for option in range(4):
            total, weight = sums[neutral], hessian[neutral]
            found = cost = 0.0
            for bit, place, branch in ((KEEPS_LEFT, left, LEFT), (KEEPS_RIGHT, right, RIGHT)):
                if option & bit:
                    found += best[branch] - price * sizes[node, bit - 1]
                    cost += more[branch] + sizes[node, bit - 1]
                else:
                    total, weight = total + sums[place], weight + hessian[place]
            is_whole = (option & KEEPS_LEFT or not sizes[node, 0]) and (
                option & KEEPS_RIGHT or not sizes[node, 1]
            )
            found += best[NEUTRAL] if is_whole else total**2 / (weight)
            if not option or found > gain[node]:
                gain[node], size[node] = found, cost + (more[NEUTRAL] if is_whole else 0.0)
                kept[node] = option
    given = np.full(len(kept), np.nan)  # the one value of a subtree that is pruned away
    for node in range(len(kept)):
        kept[node] *= np.isnan(given[node])
        total, weight, is_whole = sums[3 * node + NEUTRAL], hessian[3 * node + NEUTRAL], True
        for bit, place in ((KEEPS_LEFT, 3 * node + LEFT), (KEEPS_RIGHT, 3 * node + RIGHT)):
            if not kept[node] & bit:
                total, weight = total + sums[place], weight + hessian[place]
                is_whole &= not sizes[node, bit - 1]
        rest = total / (weight) if np.isnan(given[node]) else given[node]
        for bit, branch in ((KEEPS_LEFT, LEFT), (0, NEUTRAL), (KEEPS_RIGHT, RIGHT)):
            place, is_apart = 3 * node + branch, kept[node] & bit > 0
            values[place] = sums[place] / (hessian[place]) if is_apart else rest
            if below[place] and not (is_apart or (is_whole and kept[node] and not bit)):
                given[below[place]] = rest
    return float(size[0])


@kernel
def refit_trees(
    places: Places, starts: Ints, below: Ints, sizes: Floats, hessian: Floats, weight: Floats,
    order: Ints, order_starts: Ints, anchor: Floats, ridge: float, price: float, kept: Codes,
    values: Floats, error: Floats,
) -> float:  # fmt: skip
    """Refit each tree once. Their nodes begin at `starts`. Returns their bytes.

    `order` has the `leaf_order` of each.
    """
    total = 0.0
    for tree in range(len(places)):
        first, last = starts[tree], starts[tree + 1]
        at, nodes = slice(3 * first, 3 * last), slice(first, last)
        old, sums = values[at], _sums(places[tree], weight, error, 3 * (last - first))
        for place in range(len(old)):
            held = hessian[3 * first + place] - ridge
            sums[place] += old[place] * held + ridge * anchor[3 * first + place]
        new = np.zeros(len(old))
        size = refit_tree(sums, hessian[at], below[at], sizes[nodes], price, kept[nodes], new)
        pairs = order[order_starts[tree] : order_starts[tree + 1]]
        pool_violators(new, hessian[at], below[at] == 0, pairs)
        _replace(old, new if size else np.zeros(len(old)), places[tree], error)
        total += size
    return total


@kernel
def _segments(
    sums: Floats, hessian: Floats, order: Ints, price: float, values: Floats
) -> tuple[float, int]:
    """Find the best runs of codes in this order, at a price for each, and return their gain too."""
    count = len(order)
    running, weight = np.zeros(count + 1), np.zeros(count + 1)
    for at in range(count):
        running[at + 1], weight[at + 1] = (
            running[at] + sums[order[at]],
            weight[at] + hessian[order[at]],
        )
    best, since = np.zeros(count + 1), np.zeros(count + 1, dtype=np.int64)
    gains = np.empty(count + 1)
    for stop in range(1, count + 1):
        for start in range(stop):
            total = running[stop] - running[start]
            gains[start] = best[start] + total * total / (weight[stop] - weight[start])
        since[stop] = np.argmax(gains[:stop])
        best[stop] = gains[since[stop]] - price
    stop, runs = count, 0
    while stop:
        start = since[stop]
        for at in range(start, stop):
            total = running[stop] - running[start]
            values[order[at]] = total / (weight[stop] - weight[start])
        stop, runs = start, runs + 1
    return best[count], runs


@kernel
def _make_monotone(sums: Floats, hessian: Floats, direction: int) -> None:
    """The runs of a monotone sequence have monotone means, however it is cut."""
    means, order = np.empty(len(sums)), np.empty((len(sums) - 1, 4), dtype=np.int64)
    for code in range(len(sums)):
        means[code] = direction * sums[code] / hessian[code]
    for at in range(len(order)):
        order[at, 0], order[at, 1], order[at, 2], order[at, 3] = at, at + 1, at + 1, at + 2
    pool_violators(means, hessian, hessian > 0, order)
    for code in range(len(sums)):
        sums[code] = direction * means[code] * hessian[code]


@kernel
def refit_effects(
    codes: Places, traits: Ints, hessian: Floats, level_sizes: Floats, case_sizes: Floats,
    effect_sizes: Floats, weight: Floats, anchor: Floats, ridge: float,
    price: float, values: Floats, error: Floats,
) -> float:  # fmt: skip
    """Refit each feature once. Its traits are the last code, the order, direction and most runs."""
    total = 0.0
    for feature in range(len(codes)):
        unseen, held, case = traits[feature, 0], hessian[feature], case_sizes[feature]
        sums, new = _sums(codes[feature], weight, error, as_int(CODES)), np.zeros(CODES)
        for code in range(unseen):
            sums[code] += values[feature, code] * (held[code] - ridge)
            sums[code] += ridge * anchor[feature, code]
        size, gain, listed = effect_sizes[feature], 0.0, 0
        order, means = np.arange(1, CODES), np.empty(CODES)
        if traits[feature, 1]:
            listed = unseen - 1
            if traits[feature, 2]:
                _make_monotone(sums[1:unseen], held[1:unseen], traits[feature, 2])
            if sums[MISSING] ** 2 / (held[MISSING]) > price * case:
                new[MISSING], size = sums[MISSING] / (held[MISSING]), size + case
                gain += sums[MISSING] * new[MISSING]
        else:  # a level that is not worth its name shares the value 0 of an unseen one
            for code in range(unseen):
                mean, place = sums[code] / (held[code]), listed
                if sums[code] * mean > price * level_sizes[feature, code]:
                    while place and means[place - 1] > mean:
                        order[place], means[place] = order[place - 1], means[place - 1]
                        place -= 1
                    order[place], means[place], listed = code, mean, listed + 1
                    size += level_sizes[feature, code]
        found, runs = _segments(sums, held, order[:listed], price * case, new)
        dearer = price * case
        while runs > traits[feature, 3]:
            dearer *= 1.25
            found, runs = _segments(sums, held, order[:listed], dearer, new)
            found += (dearer - price * case) * runs
        is_kept = gain + found > price * size
        _replace(values[feature], new if is_kept else np.zeros(CODES), codes[feature], error)
        total += (size + runs * case) * is_kept
    return total


@kernel
def hessians(places: Places, starts: Ints, below: Ints, weight: Floats, ridge: float) -> Floats:
    """Return the weight that reaches each place of each tree."""
    hessian, ones = np.empty(len(below)), np.ones(len(weight))
    for tree in range(len(places)):
        first, size = 3 * starts[tree], 3 * (starts[tree + 1] - starts[tree])
        sums = _sums(places[tree], weight, ones, size)
        for place in range(size - 1, -1, -1):
            child = 3 * below[first + place]
            sums[place] += sums[child] + sums[child + 1] + sums[child + 2] if child else ridge
            hessian[first + place] = sums[place]
    return hessian
