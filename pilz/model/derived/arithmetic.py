"""The difference, product or ratio of two numbers."""

from collections.abc import Callable
from typing import Literal

import numpy as np
import polars as pl

from pilz.model.base import Floats, Values
from pilz.model.conditions import Predicate
from pilz.model.derived.base import DerivedFeature, Expression, SqlWriter, Wording

Operator = Literal["-", "*", "/"]

_WORDS = {"-": "minus", "*": "times", "/": "divided by"}
OPERATORS: dict[Operator, Callable[[Floats, Floats], Floats]] = {
    "-": np.subtract,
    "*": np.multiply,
    "/": lambda left, right: left / np.where(right == 0, np.nan, right),
}
OPERAND_SIZES = (1e-100, 1e100)
"""A smaller operand counts as 0, a larger one as missing: some engines raise on overflow."""


class Arithmetic(DerivedFeature):
    """`left operator right`; missing where either is, or where the result is undefined."""

    left: str
    operator: Operator
    right: str

    @property
    def sources(self) -> tuple[str, ...]:
        return self.left, self.right

    def compute(self, values: Values) -> pl.Series:
        left, right = (operand(values[name].to_numpy()) for name in self.sources)
        return pl.Series(OPERATORS[self.operator](left, right), nan_to_null=True)

    def sql(self, writer: SqlWriter[Expression]) -> Expression:
        def bounded(source: str) -> Expression:
            is_tiny, is_usable = (
                writer.apply("<", writer.call("ABS", writer.value(source)), writer.number(size))
                for size in OPERAND_SIZES
            )
            return writer.case([(is_tiny, writer.number(0)), (is_usable, writer.value(source))])

        return writer.apply(self.operator, bounded(self.left), bounded(self.right))

    def describe(self, predicate: Predicate, words: Wording) -> str:
        left, right = map(words.name, self.sources)
        return f"{left} {_WORDS[self.operator]} {right} is {words.values(predicate)}"


def operand(value: Floats) -> Floats:
    """Return the values as arithmetic takes them; see `OPERAND_SIZES`."""
    size, (tiny, huge) = np.abs(value), OPERAND_SIZES
    return np.where(size < huge, np.where(size < tiny, 0.0, value), np.nan)
