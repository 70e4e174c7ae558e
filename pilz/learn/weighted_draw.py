"""Draw a node's sample from rows already in memory."""

import numpy as np

from pilz.cores import kernel
from pilz.learn.kernels import Index, uniform
from pilz.model.base import Floats


def draw(members: Index, gradient: Floats, limit: int, seed: int) -> tuple[Index, Floats]:
    """At most `limit` members, each as likely as its gradient, weighted to stand for all."""
    rows, weight = np.empty(limit, dtype=np.int32), np.empty(limit)
    size = draw_into(rows, weight, members, gradient, sums(members, gradient)[0], seed)
    return rows[:size], weight[:size]


@kernel
def sums(members: Index, gradient: Floats) -> tuple[float, float]:
    """Of the members' gradients, and of their squares."""
    total = squares = 0.0
    for position in range(len(members)):
        amount = gradient[np.uint32(members[position])]
        total, squares = total + amount, squares + amount * amount
    return total, squares


@kernel
def draw_into(
    rows: Index, weight: Floats, members: Index, gradient: Floats, total: float, seed: int
) -> int:
    """Cut the gradients' running sum into equal strata, and take one row from each."""
    if len(members) <= len(rows):
        for position in range(len(members)):
            rows[position], weight[position] = members[position], gradient[members[position]]
        return len(members)
    step, size, stratum, reached = total / len(rows), 0, 0, 0.0
    mark = uniform(seed, 0) * step
    for position in range(len(members)):
        row = np.uint32(members[position])
        amount = gradient[row]
        if amount < step:
            reached, amount = reached + amount, 0.0
            while mark < reached:
                stratum, amount = stratum + 1, amount + step
                mark = (stratum + uniform(seed, stratum)) * step
        # A row that outweighs a stratum is certain, and keeps its own weight.
        if amount > 0 and size < len(rows):
            rows[size], weight[size] = row, amount
            size += 1
    return size
