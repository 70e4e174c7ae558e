"""Features that a model computes from columns, once for all its trees."""

from collections.abc import Mapping
from typing import Literal

import numpy as np
import polars as pl
from numpy.typing import NDArray
from pydantic import Field

from pilz.model.base import Frozen, Level, Values

Operator = Literal["-", "*", "/"]
LookupKey = tuple[Level | None, ...]

OPERAND_SIZES = (1e-100, 1e100)
"""A smaller operand counts as 0, a larger one as missing: some engines raise on overflow."""


class Arithmetic(Frozen):
    """`left operator right`; missing where either is, or where the result is undefined."""

    name: str
    left: str
    operator: Operator
    right: str

    @property
    def columns(self) -> tuple[str, ...]:
        return self.left, self.right

    def compute(self, values: Values) -> pl.Series:
        left, right = (_operand(values[name].to_numpy()) for name in self.columns)
        if self.operator == "/":
            result = left / np.where(right == 0, np.nan, right)
        else:
            result = left - right if self.operator == "-" else left * right
        return pl.Series(result, nan_to_null=True)


def _operand(value: NDArray[np.float64]) -> NDArray[np.float64]:
    size, (tiny, huge) = np.abs(value), OPERAND_SIZES
    return np.where(size < huge, np.where(size < tiny, 0.0, value), np.nan)


class Lookup(Frozen):
    """The risk grade of a level, or of a combination of levels. Any other has grade 0."""

    name: str
    columns: tuple[str, ...] = Field(min_length=1)
    grades: dict[int, tuple[LookupKey, ...]]
    bands: dict[str, tuple[float, ...]] = {}
    """Cuts of the columns that hold fractions. Their keys number the ranges between the cuts."""

    def band(self, column: str, number: Level) -> tuple[float | None, float | None]:
        """The ends of one of a column's ranges."""
        ends = (None, *self.bands[column], None)
        return ends[int(number)], ends[int(number) + 1]

    def compute(self, values: Values) -> pl.Series:
        rows = key_frame(self.columns, values, self.bands)
        table = pl.DataFrame(
            [(*key, float(grade)) for grade, keys in self.grades.items() for key in keys],
            schema={**rows.schema, "grade": pl.Float64},
            orient="row",
        )
        found = rows.join(table, rows.columns, "left", nulls_equal=True, maintain_order="left")
        return found["grade"].fill_null(0.0)


Derived = Arithmetic | Lookup


def key_frame(
    columns: tuple[str, ...], values: Values, bands: Mapping[str, tuple[float, ...]]
) -> pl.DataFrame:
    """Each row's key in a lookup over these columns."""
    keys = (_band(values[name], bands[name]) if name in bands else values[name] for name in columns)
    return pl.DataFrame({f"key{index}": key for index, key in enumerate(keys)})


def _band(series: pl.Series, cuts: tuple[float, ...]) -> pl.Series:
    values = series.to_numpy()
    numbers = np.searchsorted(cuts, values, side="right")
    return pl.Series(np.where(np.isnan(values), np.nan, numbers), nan_to_null=True)
