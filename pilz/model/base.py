"""What every part of a model has in common."""

import re
from collections.abc import Mapping
from typing import Any, Self

import numpy as np
import polars as pl
from numpy.typing import NDArray
from pydantic import BaseModel, ConfigDict

Level = str | float
"""One value of a category. Booleans are 0.0 and 1.0."""

Values = dict[str, pl.Series]
"""Feature values by name: String for text, else Float64; missing is null, never NaN.

Not a DataFrame, because Polars reads a name such as `*` or `^a$` as a pattern.
"""


Floats = NDArray[np.float64]
Ints = NDArray[np.int64]
Mask = NDArray[np.bool_]


class Frozen(BaseModel):
    """A part of a model: immutable, and with no unknown field or infinite number."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    def model_copy(self, *, update: Mapping[str, Any] | None = None, deep: bool = False) -> Self:
        """Without what was cached, which the update may outdate."""
        copy = super().model_copy(update=update, deep=deep)
        for cached in copy.__dict__.keys() - type(self).model_fields.keys():
            del copy.__dict__[cached]
        return copy


def free_name(wanted: str, taken: set[str]) -> str:
    """A name that no engine confuses with one in `taken` (lower case), which it then joins."""
    name, attempt = wanted, 1
    while name.lower() in taken:
        attempt += 1
        name = f"{wanted}_{attempt}"
    taken.add(name.lower())
    return name


def words_of(name: str) -> str:
    """A column's name as lower-case words."""
    return re.sub(r"[\W_]+", " ", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name)).strip().lower()
