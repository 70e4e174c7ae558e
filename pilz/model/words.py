"""Conditions in plain words."""

import re
from collections.abc import Mapping, Sequence
from datetime import date, datetime, timedelta

import polars as pl

from pilz.model.base import Level, Values
from pilz.model.columns import Column, Kind
from pilz.model.conditions import Condition, OneOf, Predicate
from pilz.model.derived import Derived
from pilz.model.derived.lookup import LookupKey, key_frame

FEWEST_ROWS_SHOWN = 20
"""A value that fewer rows hold may tell of one person, so no report names it."""
_MOST_LISTED = 8


class Words:
    """Says conditions in words, naming no category that few of the sampled rows hold."""

    def __init__(
        self, columns: Sequence[Column], derived: Sequence[Derived], sample: Values
    ) -> None:
        self._kinds = {column.name: column.kind for column in columns}
        self._derived = {feature.name: feature for feature in derived}
        self._sample, self._common = sample, dict[tuple[str, ...], set[LookupKey]]()

    def common_keys(
        self, columns: tuple[str, ...], bands: Mapping[str, tuple[float, ...]]
    ) -> set[LookupKey]:
        """The combinations of these columns' levels that enough rows hold to be named."""
        if columns not in self._common:
            counts = key_frame(columns, self._sample, bands).group_by(pl.all()).len()
            common = counts.filter(pl.col("len") >= FEWEST_ROWS_SHOWN).drop("len")
            self._common[columns] = set(common.iter_rows())
        return self._common[columns]

    def without_rare(self, predicate: Predicate) -> Predicate:
        """The predicate, passing only the levels that may be named."""
        if not isinstance(predicate, OneOf) or not predicate.levels:
            return predicate
        common = self.common_keys((predicate.feature,), {})
        levels = tuple(level for level in predicate.levels if (level,) in common)
        return predicate.model_copy(update={"levels": levels})

    def condition(self, condition: Condition) -> str:
        """A whole condition."""
        return "; or ".join(" and ".join(map(self.predicate, rule)) for rule in condition)

    def predicate(self, predicate: Predicate) -> str:
        """A predicate, with its subject."""
        if feature := self._derived.get(predicate.feature):
            return feature.describe(predicate, self)
        return f"{predicate.feature} is {self.values(predicate)}"

    def values(self, predicate: Predicate) -> str:
        """What passes the predicate, with rare levels only counted."""
        common = self.without_rare(predicate)
        levels = [
            len(each.levels) if isinstance(each, OneOf) else 0 for each in (predicate, common)
        ]
        return self.named(common, levels[0] - levels[1])

    def named(self, predicate: Predicate, rare: int = 0) -> str:
        """What passes the predicate, with every level named, and `rare` more counted."""
        kind = self._kinds.get(predicate.feature, Kind.NUMBER)
        if isinstance(predicate, OneOf):
            shown = [_shown(level, kind) for level in predicate.levels]
            return self.either([*shown, *["missing"] * predicate.missing], rare)
        low, high = (
            None if end is None else _shown(end, kind) for end in (predicate.low, predicate.high)
        )
        under, on = ("before", "or later") if kind.is_time else ("under", "or more")
        words = f"{low} {on}" if low else "present"
        if high:
            words = f"{low} to {under} {high}" if low else f"{under} {high}"
        return words + " or missing" * predicate.missing

    @staticmethod
    def either(options: Sequence[str], rare: int, width: int = 1) -> str:
        """A list of options of `width` values each. `rare` more are counted, but not named."""
        if not options:
            return f"one of {rare:,} rare values" if rare > 1 else "a rare value"
        most = _MOST_LISTED // width
        if more := rare + max(len(options) - most, 0) * (len(options) > most + 1 or rare > 0):
            options = [*options[:most], f"one of {more:,} more" if more > 1 else "a rare value"]
        return " or ".join(filter(None, [", ".join(options[:-1]), options[-1]]))


def _shown(value: Level, kind: Kind) -> str:
    if isinstance(value, str):
        return value if re.fullmatch(r"[\w-]+", value) and value != "missing" else repr(value)
    if kind in (Kind.DURATION, Kind.CLOCK):
        return "-" * (value < 0) + str(timedelta(seconds=min(abs(value), 1e13))).removesuffix(
            ", 0:00:00"
        )
    if kind.is_time:
        return moment(value, kind) + " UTC" * (kind is Kind.INSTANT)
    return str(bool(value)).lower() if kind is Kind.BOOLEAN else repr(value).removesuffix(".0")


def moment(value: float, kind: Kind) -> str:
    """Days or seconds since 1970, as ISO text."""
    if kind is Kind.DATE:
        return (date(1970, 1, 1) + timedelta(days=value)).isoformat()
    return (datetime(1970, 1, 1) + timedelta(seconds=value)).isoformat(" ")
