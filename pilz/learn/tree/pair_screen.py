"""Screen all pairs of features at once, for interactions that neither shows alone.

Each feature becomes one bit a row: is it in the upper half? Two features interact if
their bits agree more often on one side than on the other.
"""

import numpy as np
from numpy.typing import NDArray

from pilz.cores import kernel
from pilz.learn.kernels import Codes, as_int
from pilz.model.base import Floats

Bits = NDArray[np.uint64]
_MOST_WORDS = 32


@kernel
def _packed(block: Codes, weight: Floats, parts: Codes, part: int, halves: Codes) -> Bits:
    """Resample one part's rows to equal weight, and pack each feature's bits."""
    words, total = min(_MOST_WORDS, len(weight) // 128 + 1), 0.0
    for row in range(len(weight)):
        total += weight[row] * (parts[row] == part)
    drawn, reached, taken = np.zeros(words * 64, dtype=np.uint64), 0.0, 0
    for row in range(len(weight)):
        reached += weight[row] * (parts[row] == part) * (len(drawn) / max(total, 1e-300))
        while taken < len(drawn) and taken + 0.5 < reached:
            drawn[taken], taken = row, taken + 1
    bits = np.empty((len(halves), words), dtype=np.uint64)
    for word in range(words):
        for feature in range(len(halves)):
            packed = np.uint64(0)
            for bit in range(64):
                code = block[drawn[np.uint64(word * 64 + bit)], feature]
                packed += packed + np.uint64(halves[feature, code])
            bits[feature, word] = packed
    return bits


@kernel
def _shared_ones(bits: Bits) -> Floats:
    """The share of rows in which both features of each pair have their bit set."""
    shared = np.empty((len(bits), len(bits)))
    for first in range(len(bits)):
        for second in range(first + 1):
            ones = 0
            for word in range(bits.shape[1]):
                both = bits[first, word] & bits[second, word]
                while both:  # the compiler makes this one instruction
                    both &= both - np.uint64(1)
                    ones += 1
            shared[first, second] = shared[second, first] = ones / (64 * bits.shape[1])
    return shared


@kernel
def interactions(block: Codes, weight: Floats, part: Codes, halves: Codes) -> Floats:
    """A chi-square for each pair of features, from the group set."""
    target = _shared_ones(_packed(block, weight, part, as_int(0), halves))
    other = _shared_ones(_packed(block, weight, part, as_int(1), halves))
    score, scale = np.zeros((len(halves), len(halves))), weight.sum() / 8
    for a in range(len(halves)):
        mean_a, apart_a = (target[a, a] + other[a, a]) / 2, target[a, a] - other[a, a]
        for b in range(a):
            mean_b, apart_b = (target[b, b] + other[b, b]) / 2, target[b, b] - other[b, b]
            excess = target[a, b] - other[a, b] - apart_a * mean_b - apart_b * mean_a
            spread = (mean_a * (1 - mean_a) + 0.01) * (mean_b * (1 - mean_b) + 0.01)
            score[a, b] = score[b, a] = excess**2 / spread * scale
    return score
