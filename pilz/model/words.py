"""Conditions in plain words."""

import copy
import math
import re
import sys
from collections.abc import Iterable, Mapping, Sequence
from datetime import date, datetime, timedelta

import numpy as np
import polars as pl

from pilz.model.base import Level, Values
from pilz.model.columns import Column, Kind
from pilz.model.conditions import Condition, OneOf, Predicate
from pilz.model.derived import Derived
from pilz.model.derived.base import LookupKey
from pilz.model.derived.lookup import key_frame
from pilz.settings.question import WEEKDAYS

FEWEST_ROWS_SHOWN = 20
"""A value that fewer rows hold may tell of one person, so no report names it."""
_MOST_LISTED = 8
_MONTHS = [
    "january", "february", "march", "april", "may", "june", "july", "august", "september",
    "october", "november", "december",
]  # fmt: skip


class Words:
    """Says conditions in words, naming no category that few of the sampled rows hold."""

    def __init__(
        self,
        columns: Sequence[Column],
        derived: Sequence[Derived],
        sample: Values | None,
        names: Mapping[str, str] | None = None,
    ) -> None:
        """Without a `sample`, every level is named. `names` are the columns' display names."""
        self._kinds = {column.name: column.kind for column in columns}
        self._derived = {feature.name: feature for feature in derived}
        self._sample, self._common = sample, dict[tuple[str, ...], set[LookupKey]]()
        self._names, self._most_listed = names or {}, _MOST_LISTED if sample else sys.maxsize

    def unabridged(self) -> "Words":
        """Return the same, but with no list cut short."""
        words = copy.copy(self)
        words._most_listed = sys.maxsize
        return words

    def name(self, column: str) -> str:
        """Return what a reader calls a column."""
        return self._names.get(column, column)

    def may_name(
        self, columns: tuple[str, ...], bands: Mapping[str, tuple[float, ...]], key: LookupKey
    ) -> bool:
        """Tell whether enough rows hold this combination of these columns' levels."""
        if self._sample is not None and columns not in self._common:
            counts = key_frame(columns, self._sample, bands).group_by(pl.all()).len()
            common = counts.filter(pl.col("len") >= FEWEST_ROWS_SHOWN).drop("len")
            self._common[columns] = set(common.iter_rows())
        return self._sample is None or key in self._common[columns]

    def without_rare(self, predicate: Predicate) -> Predicate:
        """Return the predicate, passing only the levels that may be named."""
        if not isinstance(predicate, OneOf) or not predicate.levels:
            return predicate
        levels = tuple(v for v in predicate.levels if self.may_name((predicate.feature,), {}, (v,)))
        return predicate.model_copy(update={"levels": levels})

    def condition(self, condition: Condition) -> str:
        """Word a whole condition."""
        return "; or ".join(" and ".join(map(self.predicate, rule)) for rule in condition)

    def predicate(self, predicate: Predicate) -> str:
        """Word a predicate, with its subject."""
        if feature := self._derived.get(predicate.feature):
            return feature.describe(predicate, self)
        return f"{self.name(predicate.feature)} is {self.values(predicate)}"

    def values(self, predicate: Predicate) -> str:
        """Word what passes the predicate, with rare levels only counted."""
        common = self.without_rare(predicate)
        levels = [
            len(each.levels) if isinstance(each, OneOf) else 0 for each in (predicate, common)
        ]
        return self.named(common, levels[0] - levels[1])

    def named(self, predicate: Predicate, rare: int = 0) -> str:
        """Word what passes the predicate, with every level named, and `rare` more counted."""
        kind = self._kinds.get(predicate.feature, Kind.NUMBER)
        if isinstance(predicate, OneOf):
            by_text = {str(level): level for level in predicate.levels}
            shown = [_shown(by_text[text], kind) for text in in_natural_order(by_text)]
            return self.either([*shown, "missing"] if predicate.missing else shown, rare)
        decimals, ends = self._decimals(predicate.feature), [predicate.low, predicate.high]
        if decimals:  # among amounts in cents, "under 89.995" is "under 90"
            ends = [end and math.ceil(round(end * 10**decimals, 6)) / 10**decimals for end in ends]
        low, high = (None if end is None else _shown(end, kind) for end in ends)
        under, on = ("before", "or later") if kind.is_time else ("under", "or more")
        words = f"{low} {on}" if low else "present"
        if predicate.low is not None and predicate.high and decimals == 0:
            last = _shown(predicate.high - 1, kind)
            words = f"{low} to {last}" if last != low else last
        elif high:
            words = f"{low} to {under} {high}" if low else f"{under} {high}"
        return f"{words} or missing" if predicate.missing else words

    def _decimals(self, feature: str) -> int | None:
        """Count the digits after the point of a column's sampled numbers, if they have few."""
        if not (self._sample and self._kinds.get(feature) is Kind.NUMBER):
            return None
        values = self._sample[feature].to_numpy()
        values = values[np.abs(values) < 1e12]
        return next((d for d in range(5) if (values == values.round(d)).all()), None)

    def either(self, options: Sequence[str], rare: int, width: int = 1) -> str:
        """Word a list of options of `width` values each. `rare` more are counted, but not named."""
        if not options:
            return f"one of {rare:,} rare values" if rare > 1 else "a rare value"
        most = self._most_listed // width
        if more := rare + max(len(options) - most, 0) * (len(options) > most + 1 or rare > 0):
            options = [*options[:most], f"one of {more:,} more" if more > 1 else "a rare value"]
        return " or ".join(filter(None, [", ".join(options[:-1]), options[-1]]))


def in_natural_order(texts: Iterable[str]) -> list[str]:
    """Months and weekdays as in the calendar, and numbers within text by their size."""
    texts = list(texts)
    for names in (_MONTHS, WEEKDAYS):
        place = {name[:size]: at for at, name in enumerate(names) for size in (3, 4, 9)}
        if 2 * sum(text.lower() in place for text in texts) > len(texts):
            return sorted(texts, key=lambda text: (place.get(text.lower(), len(names)), text))

    def parts(text: str) -> list[tuple[float, str]]:
        split = re.split(r"((?:^-)?\d+(?:\.\d+)?)", text.casefold())
        return [(float(p), "") if at % 2 else (math.inf, p) for at, p in enumerate(split) if p]

    return sorted(texts, key=lambda text: (parts(text), text))


def _shown(value: Level, kind: Kind) -> str:
    if isinstance(value, str):
        return value if re.fullmatch(r"[\w-]+", value) and value != "missing" else repr(value)
    if kind in (Kind.DURATION, Kind.CLOCK):
        length = str(timedelta(seconds=min(abs(value), 1e13))).removesuffix(", 0:00:00")
        return f"-{length}" if value < 0 else length
    if kind.is_time:
        return moment(value, kind) + (" UTC" if kind is Kind.INSTANT else "")
    return str(bool(value)).lower() if kind is Kind.BOOLEAN else repr(value).removesuffix(".0")


def moment(value: float, kind: Kind) -> str:
    """Return days or seconds since 1970, as ISO text."""
    if kind is Kind.DATE:
        return (date(1970, 1, 1) + timedelta(days=value)).isoformat()
    return (datetime(1970, 1, 1) + timedelta(seconds=value)).isoformat(" ")
