"""The features that come from related tables. An engine computes them; the trees see columns."""

import math
from collections.abc import Collection
from typing import Literal

from pydantic import Field

from pilz.model.base import Frozen, Level
from pilz.model.columns import Column

Function = Literal[
    "count", "active_days", "recency", "tenure", "gap",  # of the events themselves
    "occasions", "occasion_gap", "first",  # the same; events of one moment are one occasion
    "sum", "mean", "min", "max", "last", "distinct",  # of one of their columns
    "value", "age",  # of a table without a time
    "own", "alike",  # the row's own number; the share of its history that has its own level
]  # fmt: skip
_SIGNIFICANT = 6


class Measure(Frozen):
    """What is taken of each related row: a column, or 1 where it holds `level` and else 0."""

    column: Column
    level: str | None = None
    digits: int = Field(default=0, ge=-300, le=300)
    """Numbers are rounded to so many decimals, as whole ones add up alike in any order."""
    spellings: tuple[Level, ...] = ()
    """Of a class, where the column is the target. A row without a label is then not counted."""

    @classmethod
    def of_size(cls, column: Column, size: float) -> "Measure":
        """Take a number to a fixed count of digits of its typical size."""
        digits = _SIGNIFICANT - 1 - math.floor(round(math.log10(size), _SIGNIFICANT))
        return cls(column=column, digits=digits)


class Aggregate(Frozen):
    """One figure over a row's events, as far back from its cutoff as `days`, or else all."""

    function: Function
    measure: Measure | None = None
    days: float | None = Field(default=None, gt=0)
    lag: int = Field(default=0, ge=0)
    """The seconds that an event takes to count, as a label does. Its window starts from there."""
    levels: tuple[str, ...] = ()
    """For `alike`: those that it knows."""

    @property
    def can_run(self) -> bool:
        """Whether running totals can give it."""
        if self.function in ("min", "max"):
            return self.days is None
        return self.function not in ("active_days", "last", "distinct")


class RelatedFeature(Frozen):
    """An aggregate, or one set against another. Its name is its description."""

    name: str
    of: Aggregate
    divided_by: Aggregate | None = None
    minus: Aggregate | None = None

    @property
    def aggregates(self) -> list[Aggregate]:
        """All that it needs."""
        return [each for each in (self.of, self.divided_by, self.minus) if each]

    @property
    def column(self) -> str | None:
        """The column that it reads, or None if it only counts and times the events."""
        return self.of.measure.column.name if self.of.measure else None

    @property
    def can_run(self) -> bool:
        """Whether running totals can give it."""
        return all(each.can_run for each in self.aggregates)

    @property
    def is_of_number(self) -> bool:
        """Whether it reads its column as a number."""
        return bool(self.of.measure and not self.of.measure.column.categorical)

    @property
    def grows_with_time(self) -> bool:
        """Whether it moves as the history gets longer, even if nothing else changes."""
        steady = ("mean", "last", "recency", "gap", "occasion_gap", "value", "own", "alike")
        return any(each.days is None and each.function not in steady for each in self.aggregates)


class RelatedTable(Frozen):
    """The features of the job's related table with this name. The job says where it lies."""

    name: str
    time: Column | None = None
    features: tuple[RelatedFeature, ...]
    matched: float = 0
    """The share of training's join values that it had rows for."""
    without: tuple[Measure, ...] = ()
    """Events with one of these levels do not count, since they give the label away."""
    before_cutoff: bool = False
    """Whether the same goes for the events at the very moment of the cutoff."""
    is_running: bool = False
    """Whether running totals give its features, since a join would pair too many rows."""
    is_history: bool = False
    """Whether its events are the source's own rows, of which a row sees only the earlier ones."""
    days: int = 0
    """For a history: how many days its rows spanned in training."""

    @property
    def own_columns(self) -> list[Column]:
        """Those that its features read of the row itself."""
        own = (feature.of for feature in self.features if feature.of.function in ("own", "alike"))
        return [each.measure.column for each in own if each.measure]

    @property
    def label_columns(self) -> list[Column]:
        """Those that are read only once they are final."""
        lagged = (each for feature in self.features for each in feature.aggregates if each.lag)
        return [each.measure.column for each in lagged if each.measure]

    @property
    def unlabelled_columns(self) -> list[Column]:
        """The other columns that its features read."""
        return [column for column in self.columns if column not in self.label_columns]

    @property
    def columns(self) -> list[Column]:
        """Those of the table that its features read."""
        measures = (each.measure for feature in self.features for each in feature.aggregates)
        read = (measure.column for measure in (*measures, *self.without) if measure)
        return list(dict.fromkeys([*filter(None, [self.time]), *read]))


class RelatedTables(Frozen):
    """All related features, and the cutoff up to which they count."""

    cutoff: Column | None = None
    is_cutoff_sql: bool = False
    """Whether the cutoff is not the source's column, but made from the job's SQL."""
    tables: tuple[RelatedTable, ...] = ()

    @property
    def names(self) -> list[str]:
        """Of all features."""
        return [feature.name for table in self.tables for feature in table.features]

    def only(self, names: Collection[str]) -> "RelatedTables":
        """With just these features, and without any table that has none of them."""
        tables = (
            t.model_copy(update={"features": tuple(f for f in t.features if f.name in names)})
            for t in self.tables
        )
        return self.model_copy(update={"tables": tuple(t for t in tables if t.features)})

    @property
    def without_events(self) -> "RelatedTables":
        """Only the tables that are joined as they are."""
        return self.model_copy(update={"tables": tuple(t for t in self.tables if not t.time)})
