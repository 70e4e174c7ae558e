"""Look at each column's sampled values: which can be features, and which look like leaks."""

import math
import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from enum import StrEnum

import numpy as np
import polars as pl

from pilz.inspection.leaks import likely_leaks
from pilz.inspection.personal_data import holds_email, holds_streets, is_free_text, is_personal
from pilz.learn.encoding.cuts import code_decimals, is_whole
from pilz.learn.encoding.grouping import MOST_LEVELS
from pilz.learn.encoding.target_encoding import FEWEST_ROWS
from pilz.learn.sampler import Rows
from pilz.model.columns import PADDING, Column, Kind, comparable, composed

MOST_KNOWN_LEVELS = 50_000
_ID_NAME = re.compile(r"(^|[\W_])(?i:id|key|uuid|index)$|[a-z](Id|ID)$")
_NUMBER_NAME = re.compile(r"(?i)(number|nummer|num|nbr|nr|[\W_]no|ref|code|#)\.?$|(?-i:[a-z]No)$")
"""An id's only if its values never repeat, since a count may be called so too."""


class Reason(StrEnum):
    """Why a column is no feature, as the user is told."""

    ALWAYS_MISSING = "it is always missing"
    CONSTANT = "it is constant"
    TEXT_ID = "it looks like an id (nearly every value differs)"
    NUMBER_ID = "it looks like an id (whole numbers that never repeat)"
    NUMBERS_AS_TEXT = "it is text that looks like an id; if it holds amounts, cast it to a number"
    EMAIL = "it holds e-mail addresses"
    PERSONAL = "it looks like personal data; to learn from it, name it in features.include"
    FREE_TEXT = "it looks like free text; to learn from it, name it in features.include"
    POSITION = "it only tells the time; to learn from it, name it in features.include"
    LEAK = "it gives the label away; if it is known in time, name it in features.include"
    LATER = "it often lies after the cutoff, so it was filled in or overwritten later"
    EVENT_LEAK = "it gives the label away; move the cutoff, or leave such events out with `where`"

    @property
    def is_id(self) -> bool:
        """Whether the column might be the table's key."""
        return self in (Reason.TEXT_ID, Reason.NUMBER_ID, Reason.NUMBERS_AS_TEXT)


@dataclass(frozen=True)
class Screened:
    """The columns to learn from, and those that were left out."""

    usable: list[Column]
    left_out: dict[str, str]
    """The reason for each, which is a `Reason` if its values gave it."""
    leaks: list[str]
    """Columns that give the label away, whether they were left out or not."""


def screen(
    columns: Sequence[Column],
    rows: Rows,
    integers: Collection[str],
    *,
    forced: bool,
    keep_leaks: bool,
) -> Screened:
    """`forced` columns were named by the job, so only one without variety is left out."""
    usable, left_out = [], dict[str, str]()
    for column in columns:
        series = rows.values[column.name]
        reason = _no_variety(series)
        if not (reason or forced):
            reason = _identifying(column, series.drop_nulls(), column.name in integers)
        if reason:
            left_out[column.name] = reason
        else:
            usable.append(_with_levels(column, series) if column.categorical else column)
    leaks = likely_leaks(usable, rows)
    if not (forced or keep_leaks or len(leaks) == len(usable)):
        left_out |= dict.fromkeys(leaks, Reason.LEAK)
    return Screened([c for c in usable if c.name not in left_out], left_out, leaks)


def is_id_name(name: str) -> bool:
    """Whether the name ends as an id's does."""
    return bool(_ID_NAME.search(name))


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
        if len(counts) > max(0.9 * len(values), 10) and (counts >= 20).sum() < 2:
            numbers = values.str.strip_chars().cast(pl.Float64, strict=False)
            if holds_streets(values):
                return Reason.PERSONAL
            if not is_personal(column.name, values):
                is_number = numbers.null_count() < 0.1 * len(values)
                return Reason.NUMBERS_AS_TEXT if is_number else Reason.TEXT_ID
    elif is_integer and _never_repeats(column.name, values):
        return Reason.NUMBER_ID
    if (column.kind.is_text or is_integer) and is_personal(column.name, values):
        return Reason.PERSONAL
    return Reason.FREE_TEXT if column.kind is Kind.TEXT and is_free_text(values) else None


def _never_repeats(name: str, values: pl.Series) -> bool:
    if len(values) <= 10 or not (values.head(2000).is_unique().all() and values.is_unique().all()):
        return False
    # Amounts in so narrow a range would have repeated by chance.
    expected_repeats = len(values) ** 2 / 2 / (np.ptp(values.to_numpy()) + 1)
    return bool(expected_repeats > 10) or is_id_name(name) or bool(_NUMBER_NAME.search(name))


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
