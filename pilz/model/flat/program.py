"""The kernel that scores rows, a block at a time.

Each distinct predicate becomes a mask over the block. Rules and branches are then ANDs and ORs
of masks, which the processor does for dozens of rows at once and with no jump to mispredict.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from pilz.cores import kernel
from pilz.model.base import Floats, Mask
from pilz.model.flat.coding import ValueCodes

Table = NDArray[np.int32]
Bytes = NDArray[np.uint8]
_BLOCK = 512


class Program(NamedTuple):
    """The arrays that `run` reads."""

    effects: Table
    """For each: its feature's line of codes, and where its moves start in `moves`."""
    moves: Table
    tests: Table
    """For each: its line, where it starts in `passes`, and the run of codes that pass, if one."""
    passes: Bytes
    rule_tests: Table
    rule_starts: Table
    splits: Table
    """For each: the mask of its rows, its depth, its left and right rules, and its three moves."""

    @classmethod
    def of(
        cls,
        effects: Sequence[tuple[int, Table]],
        tests: Sequence[tuple[int, Mask]],
        rule_tests: Sequence[int],
        rule_sizes: Sequence[int],
        splits: Sequence[Sequence[int]],
    ) -> "Program":
        """Effects and tests each have a line of codes, and a value for each code."""
        effect_table, moves = _packed(effects, 2)
        test_table, passes = _packed(tests, 4)
        _find_runs(test_table, flags := passes.astype(np.uint8))
        return cls(
            effect_table,
            moves,
            test_table,
            flags,
            np.array(rule_tests, dtype=np.int32),
            np.cumsum([0, *rule_sizes], dtype=np.int32),
            np.array(splits, dtype=np.int32).reshape(-1, 7),
        )


def _packed(parts: Sequence[tuple[int, Table | Mask]], width: int) -> tuple[Table, Table]:
    table = np.zeros((len(parts), width), dtype=np.int32)
    table[:, 0] = [line for line, _ in parts]
    table[:, 1] = np.cumsum([0, *(len(values) for _, values in parts)])[:-1]
    return table, np.concatenate([table[:0, 0], *(values for _, values in parts)])


@kernel
def _find_runs(tests: Table, passes: Bytes) -> None:
    for test in range(len(tests)):
        start = tests[test, 1]
        stop = tests[test + 1, 1] if test + 1 < len(tests) else len(passes)
        first, last, count = stop, start, 0
        for place in range(start + 1, stop):
            if passes[place]:
                first, last, count = min(first, place), place, count + 1
        if count == last - first + 1:
            tests[test, 2], tests[test, 3] = first - start, count


@kernel
def _test(codes: ValueCodes, test: Table, passes: Bytes, mask: Bytes) -> None:
    table, first, count = passes[test[1] :], np.uint32(test[2]), np.uint32(test[3])
    if count:
        missing = table[0] > 0
        for row in range(len(codes)):
            mask[row] = (np.uint32(codes[row] - first) < count) | (missing & (codes[row] == 0))
    else:
        for row in range(len(codes)):
            mask[row] = table[codes[row]]


@kernel
def run(
    codes: ValueCodes, effects: Table, moves: Table, tests: Table, passes: Bytes,
    rule_tests: Table, rule_starts: Table, splits: Table, share_starts: Table, shares: Table,
    moved: Table, weight: Floats, branch_weights: Floats,
) -> None:  # fmt: skip
    """Add every move's shares to `moved`. Given a `weight`, also sum it in `branch_weights`."""
    rows, depth = moved.shape[1], 0
    for split in range(len(splits)):
        depth = max(depth, splits[split, 1] + 1)
    width = min(_BLOCK, rows + 7) // 8
    test_words = np.zeros((len(tests), width), dtype=np.uint64)
    words = np.full((2 + 3 * depth, width), 0x0101010101010101, dtype=np.uint64)
    passed, masks, spare = test_words.view(np.uint8), words.view(np.uint8), 1 + 3 * depth
    for start in range(0, rows, _BLOCK):
        stop, rule = min(start + _BLOCK, rows), 0
        for effect in range(len(effects)):
            line, table = codes[effects[effect, 0], start:stop], moves[effects[effect, 1] :]
            for share in range(share_starts[effect], share_starts[effect + 1]):
                out, factor = moved[shares[share, 0], start:stop], shares[share, 1]
                for row in range(len(out)):
                    out[row] += factor * table[line[row]]
        for test in range(len(tests)):
            _test(codes[tests[test, 0], start:stop], tests[test], passes, passed[test])
        for split in range(len(splits)):
            source, left = np.uint32(splits[split, 0]), np.uint32(1 + 3 * splits[split, 1])
            rest = np.uint32(left + 1)
            for word in range(width):
                words[rest, word] = words[source, word]
            for side in range(2):
                taken = np.uint32(left + 2 * side)
                for word in range(width):
                    words[taken, word] = 0
                for _ in range(splits[split, 2 + side]):
                    for word in range(width):
                        words[spare, word] = words[rest, word]
                    for place in range(rule_starts[rule], rule_starts[rule + 1]):
                        number = np.uint32(rule_tests[place])
                        for word in range(width):
                            words[spare, word] &= test_words[number, word]
                    for word in range(width):
                        words[taken, word] |= words[spare, word]
                        words[rest, word] &= ~words[spare, word]
                    rule += 1
            first, second, third = masks[left], masks[left + 1], masks[left + 2]
            term = len(effects) + split
            for share in range(share_starts[term], share_starts[term + 1]):
                out, factor = moved[shares[share, 0], start:stop], shares[share, 1]
                a = np.int32(splits[split, 4] * factor)
                b, c = np.int32(splits[split, 5] * factor), np.int32(splits[split, 6] * factor)
                for row in range(len(out)):
                    out[row] += (
                        (a & -np.int32(first[row]))
                        | (b & -np.int32(second[row]))
                        | (c & -np.int32(third[row]))
                    )
            if len(weight):
                some, x, y, z = weight[start:stop], 0.0, 0.0, 0.0
                for row in range(len(some)):
                    x += some[row] * first[row]
                    y += some[row] * second[row]
                    z += some[row] * third[row]
                branch_weights[split, 0] += x
                branch_weights[split, 1] += y
                branch_weights[split, 2] += z
