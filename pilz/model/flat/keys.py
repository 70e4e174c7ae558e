"""Find each row's key in a lookup's list, by a hash table that is built once."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from pilz.cores import kernel
from pilz.model.base import Floats, Ints, Level
from pilz.model.flat.coding import Coding


class KeyIndex:
    """Keys of `width` parts, each as one whole number made of its parts' codes."""

    def __init__(self, keys: Sequence[tuple[Level | None, ...]], width: int) -> None:
        parts = [[key[at] for key in keys] for at in range(width)]
        self._codings = [Coding((), set(part) - {None}) for part in parts]  # type: ignore[arg-type]
        self._numbers = np.zeros(len(keys), dtype=np.int64)
        for coding, part in zip(self._codings, parts, strict=True):
            code = {level: coding.code(level) for level in set(part)}
            self._numbers *= coding.size
            self._numbers += np.array([code[level] for level in part], dtype=np.int64)
        self._slots = np.full(4 << len(keys).bit_length(), len(keys), dtype=np.int64)
        _probe(self._numbers, self._slots, self._numbers, np.empty_like(self._numbers), True)

    def values_of(self, values: Floats, parts: Sequence[pl.Series]) -> Floats:
        """`values` has one for each key and, last, one for any other."""
        numbers = np.zeros(len(parts[0]), dtype=np.int64)
        codes = np.empty(len(numbers), dtype=np.uint32)
        for coding, series in zip(self._codings, parts, strict=True):
            coding.write(series, codes)
            numbers = numbers * coding.size + codes
        _probe(self._numbers, self._slots, numbers, numbers, False)
        return values.take(numbers)


@kernel
def _probe(keys: Ints, slots: Ints, wanted: Ints, places: Ints, adding: bool) -> None:
    last = np.uint64(len(slots) - 1)
    for row in range(len(wanted)):
        slot = (np.uint64(wanted[row]) * np.uint64(0x9E3779B97F4A7C15) >> np.uint64(32)) & last
        while slots[slot] < len(keys) and keys[slots[slot]] != wanted[row]:
            slot = (slot + np.uint64(1)) & last
        if adding:
            slots[slot] = row
        places[row] = slots[slot]
