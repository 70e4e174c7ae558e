"""The inner loop's array types and its random numbers."""

from collections.abc import Callable
from typing import NamedTuple, cast

import numpy as np
from numpy.typing import NDArray

from pilz.cores import kernel


@kernel
def uniform(seed: int, position: int) -> float:
    """The random number in [0, 1) at one position of a seed's stream (SplitMix64)."""
    bits = np.uint64(seed) + np.uint64(position + 1) * np.uint64(0x9E3779B97F4A7C15)
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return float((bits ^ (bits >> np.uint64(31))) >> np.uint64(11)) / 2.0**53


def subseed(seed: int, *turns: int) -> int:
    """A seed that depends on a path alone, so the order of visits cannot change a model."""
    for turn in turns:
        seed = int(uniform(seed, turn) * 2**53)
    return seed


as_int = cast(Callable[[object], int], np.int64)
"""In a kernel: the type of every other whole number, so that no callee is compiled twice."""
Index = NDArray[np.int32]
Codes = NDArray[np.uint8]


class Sides(NamedTuple):
    """Positions of some target rows and some non-target rows."""

    target: Index
    other: Index
