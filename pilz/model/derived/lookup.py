"""A risk grade that is looked up by a level, or by a combination of levels."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import cached_property, partial
from typing import Self

import numpy as np
import polars as pl
from pydantic import Field

from pilz.model.base import Floats, Level, Values
from pilz.model.conditions import OneOf, Predicate, Range
from pilz.model.derived.base import DerivedFeature, Expression, LookupKey, SqlWriter, Wording

_LONG_LIST = 100


class Lookup(DerivedFeature):
    """The risk grade of a level, or of a combination of levels. Any other has grade 0."""

    columns: tuple[str, ...] = Field(min_length=1)
    grades: dict[int, tuple[LookupKey, ...]]
    bands: dict[str, tuple[float, ...]] = {}
    """Cuts of the columns that hold fractions. Their keys number the ranges between the cuts."""

    @property
    def sources(self) -> tuple[str, ...]:
        return self.columns

    @property
    def is_hard_to_read(self) -> bool:
        return len(self.columns) > 1

    @property
    def lists_levels(self) -> bool:
        return True

    def compared(self) -> Iterator[tuple[str, Iterable[Level | None]]]:
        keys = [key for listed in self.grades.values() for key in listed]
        if any(len(key) != len(self.columns) for key in keys):
            raise ValueError(f"the keys of {self.name!r} do not fit its columns")
        return ((column, [key[at] for key in keys]) for at, column in enumerate(self.columns))

    def parts(self, most: int) -> list[Self]:
        """Lookups that add up to this one. Those of several columns have `most` keys at most."""
        cells = sorted(
            ((key, grade) for grade, keys in self.grades.items() for key in keys), key=repr
        )
        if not self.columns[1:] or len(cells) <= most:
            return [self]
        parts = []
        for start in range(0, len(cells), most):
            grades: dict[int, list[LookupKey]] = {}
            for key, grade in cells[start : start + most]:
                grades.setdefault(grade, []).append(key)
            parts.append(self.model_copy(update={"grades": grades}))
        return parts

    def sql(self, writer: SqlWriter[Expression]) -> Expression:
        def cases(
            columns: Sequence[str], grades: Mapping[LookupKey, int]
        ) -> list[tuple[Expression, Expression]]:
            first, *rest = columns
            if not rest:
                by_grade: dict[int, list[Level | None]] = {}
                for (level,), grade in grades.items():
                    by_grade.setdefault(grade, []).append(level)
                return [(among(first, v), writer.number(grade)) for grade, v in by_grade.items()]
            by_level: dict[Level | None, dict[LookupKey, int]] = {}
            for key, grade in grades.items():
                by_level.setdefault(key[0], {})[key[1:]] = grade
            return [
                (among(first, [v]), writer.case(cases(rest, by_level[v]), writer.number(0)))
                for v in sorted(by_level, key=lambda level: (level is None, level))
            ]

        def among(column: str, levels: Sequence[Level | None]) -> Expression:
            return writer.condition(tuple((each,) for each in self._predicates(column, levels)))

        grades = {key: grade for grade, keys in self.grades.items() for key in keys}
        if len(grades) <= _LONG_LIST or self.columns[1:]:
            return writer.case(cases(self.columns, grades), writer.number(0))
        # DuckDB hashes a list only in a first WHEN, which is over ten times faster.
        return writer.total(
            [writer.case([c], writer.number(0)) for c in cases(self.columns, grades)]
        )

    def describe(self, predicate: Predicate, words: Wording) -> str:
        def passes(grade: int) -> bool:
            if isinstance(predicate, OneOf):
                return False
            low, high = predicate.low, predicate.high
            return (low is None or grade >= low) and (high is None or grade < high)

        # Unlisted levels have grade 0, so where that passes, name the ones that do not.
        grades = sorted((g for g in self.grades if passes(g) != passes(0)), key=lambda g: -abs(g))
        keys = [key for grade in grades for key in self.grades[grade]]
        shown = [
            " + ".join(
                words.named(self._predicates(column, [level])[0])
                for column, level in zip(self.columns, key, strict=True)
            )
            for key in keys
            if words.may_name(self.columns, self.bands, key)
        ]
        listed = (
            words.either(shown, len(keys) - len(shown), len(self.columns)) if keys else "anything"
        )
        subject = " + ".join(map(words.name, self.columns))
        return f"{subject} is {'not ' if passes(0) and keys else ''}{listed}"

    def _predicates(self, column: str, keys: Sequence[Level | None]) -> list[Predicate]:
        """Return predicates of which one holds where the column has one of these keys."""
        levels = tuple(key for key in keys if key is not None)
        if column not in self.bands or not levels:
            return [OneOf(feature=column, levels=levels, missing=None in keys)]
        ends = (None, *self.bands[column], None)
        return [
            Range(feature=column, low=ends[int(at)], high=ends[int(at) + 1], missing=None in keys)
            for at in levels
        ]

    def compute(self, values: Values) -> pl.Series:
        return pl.Series(self._grades(key_columns(self.columns, values, self.bands)))

    @cached_property
    def _grades(self) -> Callable[[Sequence[pl.Series]], Floats]:
        from pilz.model.flat.keys import KeyIndex  # so that SQL alone needs no Numba

        index = KeyIndex([key for keys in self.grades.values() for key in keys], len(self.columns))
        grades = np.repeat([*self.grades, 0.0], [*map(len, self.grades.values()), 1])
        return partial(index.values_of, grades)


def key_columns(
    columns: tuple[str, ...], values: Values, bands: Mapping[str, tuple[float, ...]]
) -> list[pl.Series]:
    """Return the parts of each row's key in a lookup over these columns."""
    return [_band(values[name], bands[name]) if name in bands else values[name] for name in columns]


def key_frame(
    columns: tuple[str, ...], values: Values, bands: Mapping[str, tuple[float, ...]]
) -> pl.DataFrame:
    """Return the same, as a frame."""
    return pl.DataFrame({f"key{at}": k for at, k in enumerate(key_columns(columns, values, bands))})


def _band(series: pl.Series, cuts: tuple[float, ...]) -> pl.Series:
    values = series.to_numpy()
    numbers = np.searchsorted(cuts, values, side="right")
    return pl.Series(np.where(np.isnan(values), np.nan, numbers), nan_to_null=True)
