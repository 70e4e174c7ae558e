"""The source columns that a model reads, and how their values are compared."""

import math
import re
import unicodedata
from collections.abc import Iterable
from enum import StrEnum
from functools import cached_property
from typing import Literal

import numpy as np
import polars as pl
from pydantic import Field

from pilz.errors import DataError
from pilz.model.base import Frozen, Level
from pilz.model.date_spelling import YEAR_FIRST, DateSpelling

TRUE_WORDS = frozenset({"1", "true", "t", "yes", "y"})
FALSE_WORDS = frozenset({"0", "false", "f", "no", "n"})
MISSING_WORDS = frozenset({"", "na", "n/a", "#n/a", "nan", "null", "none", "?", "-", ".", "\\n"})


PADDING = " \t\u00a0"
"""The characters around a text that a reader cannot see."""
ZERO_FRACTION = "[.]0+$"
"""What a code gains on its way through a fractional type."""
_FEW_ROWS = 20
_WHOLE = re.compile(r"0|-?[1-9][0-9]*")


class Kind(StrEnum):
    """How a column's values are compared."""

    NUMBER = "number"
    CODE = "code"  # whole numbers that name categories; compared as text
    TEXT = "text"
    BOOLEAN = "boolean"
    DATE = "date"  # compared as days since 1970
    TIMESTAMP = "timestamp"  # compared as whole seconds since 1970
    INSTANT = "instant"  # a timestamp with a time zone; the same, in UTC
    DURATION = "duration"  # compared as seconds
    CLOCK = "clock"  # a time of day, compared as whole seconds since midnight

    @property
    def is_text(self) -> bool:
        """Whether values are compared as text."""
        return self in (Kind.TEXT, Kind.CODE)

    @property
    def ticks_a_day(self) -> int:
        """How many of the units in which a point in time is compared make a day."""
        return 1 if self is Kind.DATE else 86_400

    @property
    def is_time(self) -> bool:
        """Whether values are points in time."""
        return self in (Kind.DATE, Kind.TIMESTAMP, Kind.INSTANT)


class Written(Frozen):
    """How a text file spelt a column in training. It settles what a later file leaves open."""

    decimal: Literal[".", ","] | None = None
    day_first: bool | None = None
    century: Literal["past", "nearest"] | None = None
    unit: str | None = None


def common_spelling(spellings: Iterable[Written]) -> Written:
    """Return the decimal mark and the order of day and month, where all that have one agree."""
    given = [each.model_dump(include={"decimal", "day_first"}) for each in spellings]
    found = {key: {each[key] for each in given} - {None} for key in ("decimal", "day_first")}
    return Written(**{key: values.pop() for key, values in found.items() if len(values) == 1})


class Column(Frozen):
    """A source column, with all that is needed to read it as training did."""

    name: str
    kind: Kind
    categorical: bool = False
    levels: tuple[Level, ...] = ()
    """The values of a category that training learned from; any other counts as unseen."""
    decimals: int | None = Field(default=None, ge=1, le=15)
    """For fractions that are codes: they are rounded to this many digits before they compare."""
    blank: Literal["missing", "empty"] | None = None
    """Training had only one of NULL and '', which a CSV file cannot tell apart. Both read as it."""
    padded: bool = False
    """Of type CHAR(n), whose trailing spaces a driver or an export keeps."""
    as_it_reads: bool = False
    """Whether text matches a level whatever its padding, and in either Unicode form."""
    spelling: DateSpelling | None = None
    """For dates that are stored as text or as numbers. Only Python decodes them."""
    written: Written = Written()
    direction: Literal[-1, 0, 1] = 0
    """1 if a larger value may only raise the probability, and -1 if it may only lower it."""

    @property
    def plain(self) -> "Column":
        """Without how one file spelt it, which must not tell two models apart."""
        return self.model_copy(update={"written": Written()})

    @property
    def stored(self) -> "Column":
        """The column as an engine holds it."""
        if self.spelling is None:
            return self
        return Column(name=self.name, kind=Kind.TEXT if self.spelling.is_text else Kind.NUMBER)

    @cached_property
    def is_code(self) -> bool:
        """Whether it names categories by whole numbers, which 7, 7.0 and '7' spell alike."""
        if self.kind is not Kind.TEXT:
            return self.kind is Kind.CODE
        return bool(self.levels) and all(_WHOLE.fullmatch(str(level)) for level in self.levels)

    @cached_property
    def is_plain_number(self) -> bool:
        """Whether numbers compare as they are."""
        return self.kind is Kind.NUMBER and not self.decimals

    @cached_property
    def is_plain_text(self) -> bool:
        """Whether text compares as it is."""
        return self.kind is Kind.TEXT and not (self.is_yes_no or self.is_code or self.padded)

    @cached_property
    def is_yes_no(self) -> bool:
        """Text that says yes or no, which later rows may say in other words or as booleans."""
        words = {str(level).lower() for level in self.levels}
        spelt_once = all(len(words & side) <= 1 for side in (TRUE_WORDS, FALSE_WORDS))
        known = bool(words) and words <= TRUE_WORDS | FALSE_WORDS
        return self.kind is Kind.TEXT and known and spelt_once and len(words) == len(self.levels)

    @cached_property
    def known(self) -> frozenset[Level | None]:
        """Its levels, and missing."""
        return frozenset((*self.levels, None))

    @cached_property
    def decomposed(self) -> dict[Level | None, str]:
        """The levels that have another Unicode form (NFD), each with that form."""
        texts = (str(level) for level in self.levels if self.as_it_reads)
        forms = {text: unicodedata.normalize("NFD", text) for text in texts if not text.isascii()}
        return {text: form for text, form in forms.items() if form != text == composed(form)}

    @property
    def spellings(self) -> dict[bool, str]:
        """How a yes-or-no column spelt each boolean in training."""
        known = {str(level).lower() in TRUE_WORDS: str(level) for level in self.levels}
        return {True: "true", False: "false"} | known

    def accepts(self, kind: Kind | None) -> bool:
        """Whether a column of that kind holds this one's values. CODE stands for any integer."""
        if self.spelling:  # a CSV file's reader makes dates of text, which SQL spells year first
            is_decoded = self.spelling.form == YEAR_FIRST and self.spelling.is_text
            return self.stored.accepts(kind) or bool(is_decoded and kind and kind.is_time)
        if kind is Kind.BOOLEAN and self.is_yes_no:
            return True
        if kind is Kind.TEXT and self.kind is Kind.NUMBER:
            return self.categorical
        return kind in _ACCEPTED[Kind.CODE if self.is_code else self.kind]

    def refusal(self, found: str) -> DataError:
        """The error for a source that holds something else in this column."""
        return DataError(
            f"Column {self.name!r} holds {found}, but the model was trained on "
            f"{_PLURALS[self.kind]} there. Correct or cast the column."
        )


_ACCEPTED = {
    Kind.NUMBER: (Kind.NUMBER, Kind.CODE, Kind.BOOLEAN),
    Kind.CODE: (Kind.CODE, Kind.TEXT, Kind.NUMBER),
    Kind.TEXT: (Kind.TEXT,),
    Kind.BOOLEAN: (Kind.BOOLEAN, Kind.CODE, Kind.TEXT),
    Kind.DATE: (Kind.DATE, Kind.TIMESTAMP),
    Kind.TIMESTAMP: (Kind.TIMESTAMP, Kind.DATE),
    Kind.INSTANT: (Kind.INSTANT,),
    Kind.DURATION: (Kind.DURATION,),
    Kind.CLOCK: (Kind.CLOCK,),
}
_PLAIN_NUMBERS = {pl.Float64, pl.Int64, pl.Int32, pl.Int16, pl.Int8}
_PLURALS = {
    Kind.NUMBER: "numbers",
    Kind.CODE: "whole-number codes",
    Kind.TEXT: "text",
    Kind.BOOLEAN: "booleans",
    Kind.DATE: "dates",
    Kind.TIMESTAMP: "timestamps without a time zone",
    Kind.INSTANT: "timestamps with a time zone",
    Kind.DURATION: "intervals",
    Kind.CLOCK: "times of day",
}


def composed(text: str) -> str:
    """Join each accent to its letter, if all of them stand apart, as macOS writes them."""
    return unicodedata.normalize("NFC", text) if unicodedata.is_normalized("NFD", text) else text


def kind_of(dtype: pl.DataType) -> Kind | None:
    """The kind of a Polars type; None if it cannot be a feature."""
    if isinstance(dtype, pl.Datetime):
        return Kind.INSTANT if dtype.time_zone else Kind.TIMESTAMP
    if dtype.is_numeric():
        return Kind.CODE if dtype.is_integer() else Kind.NUMBER
    if isinstance(dtype, pl.String | pl.Categorical | pl.Enum):
        return Kind.TEXT
    others = {pl.Boolean: Kind.BOOLEAN, pl.Date: Kind.DATE, pl.Duration: Kind.DURATION}
    return {**others, pl.Time: Kind.CLOCK}.get(type(dtype))


def comparable(series: pl.Series, column: Column) -> pl.Series:
    """A column's values as conditions compare them; the twin of `codegen.values.read`."""
    if column.spelling:
        seconds = column.spelling.seconds(series.alias(""))
        return seconds // 86_400 if column.kind is Kind.DATE else seconds
    dtype = type(series.dtype)
    if column.is_plain_number and dtype in _PLAIN_NUMBERS:  # the usual cases, in few Polars calls
        if dtype is not pl.Float64:
            series = series.cast(pl.Float64)
        elif math.isnan(series.sum()):
            series = pl.Series(series.to_numpy(), nan_to_null=True)
        return series.alias("")
    series = series.alias("")  # Polars reads some names as patterns
    if column.as_it_reads and dtype in (pl.String, pl.Categorical, pl.Enum):
        series = _as_it_reads(series, column)
    if not (dtype is pl.String and column.is_plain_text):
        series = _comparable(series, column)
    if column.blank == "empty":
        return series.fill_null("") if series.has_nulls() else series
    return series.replace("", None) if column.blank and series.min() == "" else series


def _as_it_reads(series: pl.Series, column: Column) -> pl.Series:
    if len(series) <= _FEW_ROWS and column.known.issuperset(series.to_list()):
        return series
    series = series.cast(pl.String).str.strip_chars(PADDING)
    levels = {form: level for level, form in column.decomposed.items()}
    return series.replace(levels) if levels else series


def _comparable(series: pl.Series, column: Column) -> pl.Series:
    kind, found = column.kind, kind_of(series.dtype)
    if series.null_count() == len(series):
        return pl.Series([], dtype=pl.String if kind.is_text else pl.Float64).clear(len(series))
    if not (column.accepts(found) or (kind is Kind.BOOLEAN and found is Kind.NUMBER)):
        raise column.refusal(f"{series.dtype} values")
    if (
        len(series) <= _FEW_ROWS
        and found is Kind.TEXT
        and column.kind.is_text
        and column.known.issuperset(series.to_list())
    ):  # which training has already read
        return series.cast(pl.String)
    if column.is_yes_no or (kind is Kind.BOOLEAN and found is Kind.TEXT):
        return _yes_or_no(series.cast(pl.String), column)
    if column.padded and found is Kind.TEXT:
        series = series.cast(pl.String).str.strip_chars_end(" ")
    if column.is_code:
        return series.cast(pl.String) if found is Kind.CODE else _code_of(series, column)
    if kind.is_text:
        return series.cast(pl.String)
    if found is Kind.TEXT:
        numbers = series.cast(pl.String).cast(pl.Float64, strict=False)
        if numbers.null_count() > series.null_count():
            raise column.refusal("text")
        series = numbers
    if column.decimals:
        scale = 10.0**column.decimals
        # In NumPy, as Polars would multiply by the inverse instead of dividing.
        series = pl.Series(np.floor(series.cast(pl.Float64).to_numpy() * scale + 0.5) / scale)
    if kind is Kind.DURATION:
        series = pl.Series(series.dt.total_microseconds().cast(pl.Float64).to_numpy() / 1e6)
    elif kind is Kind.CLOCK:
        series = series.to_physical() // 10**9
    elif kind is Kind.DATE:
        series = series.cast(pl.Date).to_physical()
    elif kind.is_time:
        stamps = series.cast(pl.Datetime("us")) if found is Kind.DATE else series
        ticks = {"ms": 10**3, "us": 10**6, "ns": 10**9}[getattr(stamps.dtype, "time_unit", "us")]
        series = stamps.to_physical() // ticks
    return series.cast(pl.Float64).fill_nan(None)


def _yes_or_no(series: pl.Series, column: Column) -> pl.Series:
    truths = dict.fromkeys(TRUE_WORDS, True) | dict.fromkeys(FALSE_WORDS, False)
    said = series.str.to_lowercase().replace_strict(truths, default=None, return_dtype=pl.Boolean)
    if column.kind is Kind.TEXT:
        return said.replace_strict(
            column.spellings, default=None, return_dtype=pl.String
        ).fill_null(series)
    if said.null_count() > series.null_count():
        raise column.refusal("text")
    return said.cast(pl.Float64)


def _code_of(series: pl.Series, column: Column) -> pl.Series:
    if series.dtype.is_float():
        series = series.fill_nan(None)
        if (series.abs() > exact_up_to(series.dtype == pl.Float64)).any():
            raise column.refusal(f"{series.dtype} values too large to be exact")
    return series.cast(pl.String).str.replace(ZERO_FRACTION, "")


def exact_up_to(is_double: bool) -> int:
    """The largest code that a floating-point type holds, and that engines print in full."""
    return 10**15 - 1 if is_double else 2**24
