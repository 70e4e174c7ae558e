"""Look at each column's sampled values: which can be features, and which look like leaks."""

import math
import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from enum import StrEnum

import numpy as np
import polars as pl

from pilz.inspection.evidence import (
    ENOUGH,
    LOOKED_AT,
    NEARLY_ALL,
    go_together,
    in_own_order,
    is_id_name,
    is_rare,
    rank_correlation,
)
from pilz.inspection.personal_data import holds_email, is_free_text, is_personal
from pilz.learn.encoding.cuts import code_decimals, is_whole
from pilz.learn.encoding.grouping import MOST_LEVELS
from pilz.learn.encoding.target_encoding import FEWEST_ROWS
from pilz.learn.sampler import Rows
from pilz.model.base import words_of
from pilz.model.columns import PADDING, Column, Kind, comparable, composed
from pilz.model.training.choice import KEPT, LEFT_OUT, Choice

MOST_KNOWN_LEVELS = 50_000
_NUMBERED = re.compile(r"(?i)(number|nummer|num|nbr|nr|index)\.?$")
"""This is an id's name only if its values never repeat, since a count may be called so too."""
_RANK = re.compile(r"rank|position")


class Reason(StrEnum):
    """Why a column is no feature, as the user is told."""

    ALWAYS_MISSING = "it is always missing"
    CONSTANT = "it is constant"
    TEXT_ID = "it looks like an id (nearly every value differs)"
    NUMBER_ID = "it looks like an id (whole numbers that never repeat)"
    NUMBERS_AS_TEXT = "it is text that looks like an id; if it holds amounts, cast it to a number"
    EMAIL = "it holds e-mail addresses"
    PERSONAL = "it looks like personal data"
    FREE_TEXT = "it looks like free text"
    POSITION = "it only tells the time"
    LEAK = "it gives the label away, as if it were filled in after the outcome"

    def choice(self, column: str) -> Choice:
        """Record that a column was left out for this reason."""
        if self in (Reason.ALWAYS_MISSING, Reason.CONSTANT):
            return Choice(subject=column, value=LEFT_OUT, evidence=self.value)
        return Choice.left_out(column, self.value)


ID_REASONS = (Reason.TEXT_ID, Reason.NUMBER_ID, Reason.NUMBERS_AS_TEXT)
"""A column that was left out for one of these might be the table's key."""


@dataclass(frozen=True)
class Screened:
    """The columns to learn from, and the choices that were made about them."""

    usable: list[Column]
    choices: list[Choice]
    leaks: list[str] = field(default_factory=list)
    """Columns that give the label away, whether they were left out or not."""
    vouched: Collection[str] = ()
    """Columns that the job wants, whatever they look like."""
    hidden: Mapping[int, frozenset[str]] = field(default_factory=dict)
    """For a fold, by its number: the usable columns that only other folds' rows chose."""

    def without(self, choices: Sequence[Choice]) -> "Screened":
        """Leave out the columns that these choices are about."""
        names = [choice.subject for choice in choices]
        return replace(
            self,
            usable=[column for column in self.usable if column.name not in names],
            choices=[*(c for c in self.choices if c.subject not in names), *choices],
        )


def screen(
    columns: Sequence[Column],
    rows: Rows,
    integers: Collection[str],
    vouched: Collection[str],
    key: Sequence[Column] = (),
) -> Screened:
    """Leave out ids and personal data. A `vouched` column goes only if it has no variety."""
    reasons = {}
    for column in columns:
        series = rows.values[column.name]
        reason = _no_variety(series)
        if not (reason or column.name in vouched):
            reason = _identifying(column, series.drop_nulls(), column.name in integers)
        if reason:
            reasons[column.name] = reason
    ids = [name for name, reason in reasons.items() if reason in ID_REASONS]
    ranks = [n for n in ids if reasons[n] is Reason.NUMBER_ID and _is_rank(n, ids, key, rows)]
    evidence = "it never repeats, but it tells of the label and does not number the rows"
    choices = [
        Choice(subject=name, value=KEPT, evidence=evidence, key="features.keep", setting=name)
        if name in ranks
        else reason.choice(name)
        for name, reason in reasons.items()
    ]
    usable = [
        _with_levels(column, rows.values[column.name]) if column.categorical else column
        for column in columns
        if column.name in ranks or column.name not in reasons
    ]
    return Screened(usable, choices, vouched=vouched)


def _is_rank(name: str, ids: Sequence[str], key: Sequence[Column], rows: Rows) -> bool:
    """An id that tells of the label tells the time, or how the file was sorted. A rank does not."""
    rows = rows.thinned(LOOKED_AT)
    rare, order = is_rare(rows), rows.ranked(name).codes
    if is_id_name(name) or _NUMBERED.search(name) or not go_together(order, rare):
        return False
    numbering = [in_own_order(part, rows) for part in key] or [
        codes for other in ids if not go_together(codes := rows.ranked(other).codes, rare)
    ]
    if not numbering:
        return bool(_RANK.search(words_of(name)))
    return all(abs(rank_correlation(order, codes)) < NEARLY_ALL for codes in numbering)


def is_long_code(series: pl.Series) -> bool:
    """Whether whole numbers repeat that are too long for a double to tell apart."""
    values = series.drop_nulls()
    return bool((values.abs() >= 2**53).any()) and values.n_unique() <= len(values) / 2


def _no_variety(series: pl.Series) -> Reason | None:
    if series.null_count() == len(series):
        return Reason.ALWAYS_MISSING
    return Reason.CONSTANT if not series.has_nulls() and series.min() == series.max() else None


def _identifying(column: Column, values: pl.Series, is_integer: bool) -> Reason | None:
    if column.kind is Kind.TEXT and holds_email(values):
        return Reason.EMAIL
    if column.kind.is_text:
        counts = values.unique_counts()
        if len(counts) > max(NEARLY_ALL * len(values), ENOUGH / 2) and (counts >= ENOUGH).sum() < 2:
            numbers = values.str.strip_chars().cast(pl.Float64, strict=False)
            if not is_personal(column.name, values):
                is_number = numbers.count() > NEARLY_ALL * len(values)
                return Reason.NUMBERS_AS_TEXT if is_number else Reason.TEXT_ID
    elif is_integer and _never_repeats(column.name, values):
        return Reason.NUMBER_ID
    if (column.kind.is_text or is_integer) and is_personal(column.name, values):
        return Reason.PERSONAL
    return Reason.FREE_TEXT if column.kind is Kind.TEXT and is_free_text(values) else None


def _never_repeats(name: str, values: pl.Series) -> bool:
    if 2 * len(values) <= ENOUGH or not (
        values.head(ENOUGH**2).is_unique().all() and values.is_unique().all()
    ):
        return False
    # Amounts in so narrow a range would have repeated by chance.
    expected_repeats = len(values) ** 2 / 2 / (np.ptp(values.to_numpy()) + 1)
    return bool(2 * expected_repeats > ENOUGH) or is_id_name(name) or bool(_NUMBERED.search(name))


def _with_levels(column: Column, series: pl.Series) -> Column:
    if column.kind is Kind.NUMBER and not is_whole(numbers := series.drop_nulls().to_numpy()):
        column = column.model_copy(update={"decimals": code_decimals(numbers)})
        series = comparable(series, column)
    if column.kind is Kind.TEXT:
        series = series.str.strip_chars(PADDING)
        accented = [text for text in series.unique().drop_nulls() if not text.isascii()]
        series = series.replace(accented, [*map(composed, accented)]) if accented else series
        column = column.model_copy(update={"as_it_reads": True})
    counts = series.drop_nulls().alias("level").value_counts(name="rows")
    if len(counts) > MOST_LEVELS:
        counts = counts.filter(pl.col("rows") >= FEWEST_ROWS)
    frequent = counts.sort("rows", "level", descending=True).head(MOST_KNOWN_LEVELS)["level"]
    levels = [v for v in frequent.sort().to_list() if isinstance(v, str) or math.isfinite(v)]
    blank = None
    if column.kind is Kind.TEXT and series.has_nulls() != (series == "").any():
        blank = "missing" if series.has_nulls() else "empty"
    return Column(**column.model_dump() | {"levels": levels, "blank": blank})
