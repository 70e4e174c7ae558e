"""Draw a node's sample from rows already in memory."""

import numpy as np

from pilz.learn.kernels import Index, kernel, uniform
from pilz.model.base import Floats


def draw(members: Index, gradient: Floats, limit: int, seed: int) -> tuple[Index, Floats]:
    """At most `limit` members, each as likely as its gradient, weighted to stand for all."""
    if len(members) <= limit:
        return members, gradient.take(members)
    rows, weight = np.empty(limit + 1, dtype=np.int32), np.empty(limit + 1)
    size = _draw(members, gradient, seed, rows, weight)
    return rows[:size], weight[:size]


@kernel
def _draw(members: Index, gradient: Floats, seed: int, rows: Index, weight: Floats) -> int:
    """Cut the gradients' running sum into equal strata, and take one row from each."""
    limit, total = len(rows) - 1, 0.0
    for position in range(len(members)):
        total += gradient[np.uint32(members[position])]
    step, size, stratum, reached = total / limit, 0, 0, 0.0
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
        if amount > 0 and size < limit:
            rows[size], weight[size] = row, amount
            size += 1
    return size
