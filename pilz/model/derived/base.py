"""What every kind of derived feature does: it computes its values, its SQL and its wording."""

from abc import abstractmethod
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Protocol, TypeVar

import polars as pl

from pilz.model.base import Frozen, Level, Values
from pilz.model.conditions import Condition, Predicate

LookupKey = tuple[Level | None, ...]
Expression = TypeVar("Expression")


class SqlWriter(Protocol[Expression]):
    """The pieces of SQL that a derived feature is written with. `codegen` supplies them."""

    def value(self, feature: str) -> Expression:
        """Return a column, as the model reads it."""

    def number(self, value: float) -> Expression:
        """Return a constant."""

    def condition(self, condition: Condition) -> Expression:
        """Test whether the condition holds."""

    def case(
        self, whens: Iterable[tuple[Expression, Expression]], otherwise: Expression | None = None
    ) -> Expression:
        """Return the value of the first condition to hold."""

    def total(self, terms: Sequence[Expression]) -> Expression:
        """Return their sum."""

    def apply(self, operator: str, left: Expression, right: Expression) -> Expression:
        """Apply one of + - * / <. A division by 0 is missing."""

    def call(self, function: str, value: Expression) -> Expression:
        """Call a function that every engine has, such as ABS."""

    def seconds(self, feature: str) -> Expression:
        """Return a date or timestamp as whole seconds since 1970."""

    def date_part(self, part: str, feature: str) -> Expression:
        """Return the MONTH, DAY or HOUR of a date or timestamp, in UTC if it has a zone."""


class Wording(Protocol):
    """What a derived feature is described with. `model.words.Words` has the details."""

    def name(self, column: str) -> str: ...

    def values(self, predicate: Predicate) -> str: ...

    def named(self, predicate: Predicate) -> str: ...

    def either(self, options: Sequence[str], rare: int, width: int) -> str: ...

    def may_name(
        self, columns: tuple[str, ...], bands: Mapping[str, tuple[float, ...]], key: LookupKey
    ) -> bool: ...


class DerivedFeature(Frozen):
    """A number for each row, made from the source's columns."""

    name: str

    @property
    @abstractmethod
    def sources(self) -> tuple[str, ...]:
        """The columns that it reads."""

    @abstractmethod
    def compute(self, values: Values) -> pl.Series:
        """Return its values in memory, which the SQL must equal."""

    @abstractmethod
    def sql(self, writer: SqlWriter[Expression]) -> Expression:
        """Return its values in SQL."""

    @abstractmethod
    def describe(self, predicate: Predicate, words: Wording) -> str:
        """Word a predicate on it, in plain words."""

    @property
    def cycle_days(self) -> int:
        """How many days it takes to go through its values; 0 if it does not follow the calendar."""
        return 0

    @property
    def is_hard_to_read(self) -> bool:
        """Whether a rule should rather do without it."""
        return False

    @property
    def lists_levels(self) -> bool:
        """Whether its value is looked up by level, and is 0 for any level that is not listed."""
        return False

    def compared(self) -> Iterator[tuple[str, Iterable[Level | None]]]:
        """Yield each source with values that it is compared with, so that their kind can be
        checked.
        """
        return ((source, [0.0]) for source in self.sources)


def with_derived(values: Values, derived: Iterable[DerivedFeature]) -> Values:
    """Return the values with these features computed."""
    return values | {feature.name: feature.compute(values) for feature in derived}
