"""Screen all pairs of features at once, for interactions that neither shows alone.

Each feature becomes one bit a row: is it in the upper half? Two features interact if
their bits agree more often on one side than on the other.
"""

import numpy as np
from numpy.typing import NDArray

from pilz.learn.kernels import Codes, kernel
from pilz.model.base import Floats

Bits = NDArray[np.uint64]
_MOST_WORDS = 32


@kernel
def _pack(
    block: Codes, weight: Floats, chosen: Codes, part: int, halves: Codes, bits: Bits
) -> None:
    """Resample one part's rows to equal weight, and pack each feature's bits."""
    total = 0.0
    for row in range(len(weight)):
        total += weight[row] * (chosen[row] == part)
    size, reached, taken = bits.shape[1] * 64, 0.0, 0
    for row in range(len(weight)):
        if chosen[row] == part:
            reached += weight[row] / total * size
            while taken < size and taken + 0.5 < reached:
                word, shift = taken // 64, np.uint64(taken % 64)
                for feature in range(len(bits)):
                    bits[feature, word] |= np.uint64(halves[feature, block[row, feature]]) << shift
                taken += 1


@kernel
def _shared_ones(bits: Bits, shared: Floats) -> None:
    """The share of rows in which both features of each pair have their bit set."""
    for first in range(len(bits)):
        for second in range(first + 1):
            ones = 0
            for word in range(bits.shape[1]):
                both = bits[first, word] & bits[second, word]
                while both:  # the compiler makes this one instruction
                    both &= both - np.uint64(1)
                    ones += 1
            shared[first, second] = shared[second, first] = ones / (64 * bits.shape[1])


def interactions(block: Codes, weight: Floats, part: Codes, halves: Codes) -> Floats:
    """A chi-square for each pair of features, from the group set."""
    n_features, words = len(halves), min(_MOST_WORDS, len(weight) // 128 + 1)
    shared = np.empty((2, n_features, n_features))
    for side in range(2):
        bits = np.zeros((n_features, words), dtype=np.uint64)
        _pack(block, weight, part, side, halves, bits)
        _shared_ones(bits, shared[side])
    difference, mean = shared[0] - shared[1], shared[0].diagonal() / 2 + shared[1].diagonal() / 2
    alone = np.outer(difference.diagonal(), mean)
    spread = mean * (1 - mean) + 0.01
    score: Floats = (difference - alone - alone.T) ** 2 / np.outer(spread, spread)
    np.fill_diagonal(score, 0)
    return score * float(weight.sum() / 8)
