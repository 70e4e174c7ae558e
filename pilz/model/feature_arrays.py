"""Rows to be scored in memory, as NumPy arrays: a model makes thousands of small tests."""

from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from pilz.model.base import Level, Values

if TYPE_CHECKING:
    from pilz.model.derived import Derived


class FeatureArrays:
    """Each feature's values, converted once for all the predicates that read them."""

    def __init__(self, values: Values, derived: "tuple[Derived, ...]" = ()) -> None:
        self._values = values | {feature.name: feature.compute(values) for feature in derived}
        self._numbers: dict[str, NDArray[np.float64]] = {}
        self._levels: dict[str, tuple[dict[Level | None, int], NDArray[np.intp]]] = {}
        self.size = len(next(iter(values.values()), ()))

    def numbers(self, feature: str) -> NDArray[np.float64]:
        """The feature's values, with NaN for missing."""
        if feature not in self._numbers:
            self._numbers[feature] = self._values[feature].to_numpy()
        return self._numbers[feature]

    def among(self, feature: str, levels: tuple[Level | None, ...]) -> NDArray[np.bool_]:
        """Which rows have one of these levels. None stands for missing."""
        if feature not in self._levels:
            series = self._values[feature]
            distinct = series.drop_nulls().unique().sort().to_list()
            codes = series.rank("dense").fill_null(0).to_numpy().astype(np.intp)
            self._levels[feature] = {v: code for code, v in enumerate([None, *distinct])}, codes
        known, codes = self._levels[feature]
        listed = np.zeros(len(known), dtype=np.bool_)
        listed[[known[level] for level in levels if level in known]] = True
        return listed.take(codes)
