"""Conditions in plain words."""

import re
from collections.abc import Sequence
from datetime import date, datetime, timedelta

import polars as pl

from pilz.model.base import Level, Values
from pilz.model.columns import Column, Kind
from pilz.model.conditions import Condition, OneOf, Predicate, Range
from pilz.model.derived import Arithmetic, Derived, Lookup, LookupKey, key_frame

FEWEST_ROWS_SHOWN = 20
"""A value that fewer rows hold may tell of one person, so no report names it."""
_MOST_LISTED = 8
_OPERATORS = {"-": "minus", "*": "times", "/": "divided by"}


class Words:
    def __init__(
        self, columns: Sequence[Column], derived: Sequence[Derived], values: Values
    ) -> None:
        """`values` are sampled rows, which show the categories that are common enough to name."""
        self._kinds = {column.name: column.kind for column in columns}
        self._derived = {feature.name: feature for feature in derived}
        self._values = values
        self._common: dict[tuple[str, ...], set[LookupKey]] = {}

    def is_common(self, feature: str, key: LookupKey) -> bool:
        """Whether enough rows hold this level of a column, or this key of a lookup."""
        lookup = self._derived.get(feature)
        columns, bands = (
            (lookup.columns, lookup.bands) if isinstance(lookup, Lookup) else ((feature,), {})
        )
        if columns not in self._common:
            counts = key_frame(columns, self._values, bands).group_by(pl.all()).len()
            common = counts.filter(pl.col("len") >= FEWEST_ROWS_SHOWN).drop("len")
            self._common[columns] = set(common.iter_rows())
        return key in self._common[columns]

    def condition(self, condition: Condition) -> str:
        return "; or ".join(" and ".join(map(self.predicate, rule)) for rule in condition)

    def predicate(self, predicate: Predicate) -> str:
        feature = self._derived.get(predicate.feature)
        if isinstance(feature, Lookup) and isinstance(predicate, Range):
            return self._graded(feature, predicate)
        subject = predicate.feature
        if isinstance(feature, Arithmetic):
            subject = f"{feature.left} {_OPERATORS[feature.operator]} {feature.right}"
        return f"{subject} is {self.values(predicate)}"

    def values(self, predicate: Predicate) -> str:
        """What passes the test."""
        kind = self._kinds.get(predicate.feature, Kind.NUMBER)
        if isinstance(predicate, OneOf):
            shown = [
                _shown(v, kind) for v in predicate.levels if self.is_common(predicate.feature, (v,))
            ]
            return _either(
                [*shown, *["missing"] * predicate.missing], len(predicate.levels) - len(shown)
            )
        low, high = (
            None if end is None else _shown(end, kind) for end in (predicate.low, predicate.high)
        )
        under, on = ("before", "or later") if kind.is_time else ("under", "or more")
        words = f"{low} {on}" if low else "present"
        if high:
            words = f"{low} to {under} {high}" if low else f"{under} {high}"
        return words + " or missing" * predicate.missing

    def _graded(self, lookup: Lookup, predicate: Range) -> str:
        def passes(grade: int) -> bool:
            return (predicate.low is None or grade >= predicate.low) and (
                predicate.high is None or grade < predicate.high
            )

        # Unlisted levels have grade 0, so where that passes, name the ones that do not.
        grades = sorted((g for g in lookup.grades if passes(g) != passes(0)), key=lambda g: -abs(g))
        keys = [key for grade in grades for key in lookup.grades[grade]]
        shown = [
            " + ".join(self._keyed(lookup, *pair) for pair in zip(lookup.columns, key, strict=True))
            for key in keys
            if self.is_common(lookup.name, key)
        ]
        most = _MOST_LISTED // len(lookup.columns)
        listed = _either(shown, len(keys) - len(shown), most) if keys else "anything"
        return f"{' + '.join(lookup.columns)} is {'not ' * (passes(0) and bool(keys))}{listed}"

    def _keyed(self, lookup: Lookup, column: str, value: Level | None) -> str:
        if value is None or column not in lookup.bands:
            return _shown(value, self._kinds[column])
        low, high = lookup.band(column, value)
        return self.values(Range(feature=column, low=low, high=high))


def _either(options: Sequence[str], rare: int, most: int = _MOST_LISTED) -> str:
    """`rare` more options are counted, but not named."""
    if not options:
        return f"one of {rare:,} rare values" if rare > 1 else "a rare value"
    if more := rare + max(len(options) - most, 0) * (len(options) > most + 1 or rare > 0):
        options = [*options[:most], f"one of {more:,} more" if more > 1 else "a rare value"]
    return " or ".join(filter(None, [", ".join(options[:-1]), options[-1]]))


def _shown(value: Level | None, kind: Kind) -> str:
    if value is None:
        return "missing"
    if isinstance(value, str):
        return value if re.fullmatch(r"[\w-]+", value) and value != "missing" else repr(value)
    if kind.is_time:
        return moment(value, kind) + " UTC" * (kind is Kind.INSTANT)
    return str(bool(value)).lower() if kind is Kind.BOOLEAN else repr(value).removesuffix(".0")


def moment(value: float, kind: Kind) -> str:
    if kind is Kind.DATE:
        return (date(1970, 1, 1) + timedelta(days=value)).isoformat()
    return (datetime(1970, 1, 1) + timedelta(seconds=value)).isoformat(" ")
