"""Find the column that holds the rows' time, and the columns that only tell the time."""

import re
from collections.abc import Sequence
from datetime import UTC, datetime

import numpy as np
import polars as pl

from pilz.learn.sampler import Rows
from pilz.model.base import Floats, words_of
from pilz.model.columns import Column, Kind
from pilz.model.derived.calendar import Moment

_ROWS = 20_000
_MOST_MISSING = 0.1
_BIRTH = re.compile(r"birth|\b(dob|born|bday)\b|geburt|nacim|naiss")
_NOT_THE_TIME = re.compile(
    rf"{_BIRTH.pattern}|\b(last|latest|prev\w*|next|end|ends|until|due|exp)\b"
    r"|\b(expir|matur|renew|updat|modif|load|ingest|etl|sync|extract|cancel|clos|churn|delet|resol)"
    r"|\b(paid|shipped|deliver|settled|refund|returned|complet)"
)
"""A trait of a person, another event, or something that happens to the row afterwards."""
_PERIOD = "(month|period|week|quarter|year)"
_THE_TIME = re.compile(
    rf"(event |snapshot |report\w* )?(date|time|timestamp|day|month|period|cutoff|as of)( date)?"
    rf"|({_PERIOD} (end|start)|(end|start) of {_PERIOD})( date)?"
)
_COUNTS_TIME = re.compile(rf"\b({_PERIOD}|day|date|yyyymm(dd)?|ym)\b")


def time_candidates(key: Sequence[Column], columns: Sequence[Column]) -> list[Column]:
    """The columns that could be the rows' time, by their kinds and names."""
    dates = [c for c in columns if _is_named_so(c) or not _NOT_THE_TIME.search(words_of(c.name))]
    return [column for column in (*key, *dates) if column.kind.is_time]


def period_number(key: Sequence[Column]) -> Column | None:
    """The one whole number, in a key of several parts and no date, that is named as a period."""
    periods = [c for c in key if c.kind is Kind.CODE and _COUNTS_TIME.search(words_of(c.name))]
    is_clear = len(periods) == 1 < len(key) and not any(column.kind.is_time for column in key)
    return periods[0] if is_clear else None


def _is_named_so(column: Column) -> bool:
    return bool(_THE_TIME.fullmatch(words_of(column.name)))


def find_time(key: Sequence[Column], columns: Sequence[Column], rows: Rows) -> Column | None:
    """The date in the key, or else the latest of the dates that nearly every row has."""
    rows, found = rows.thinned(_ROWS), {}
    for column in time_candidates(key, columns):
        seconds = Moment.of(column).seconds(rows.values)
        if np.isnan(seconds).mean() > _MOST_MISSING or np.nanmin(seconds) == np.nanmax(seconds):
            continue
        if column in key:
            return column
        if not (is_birth_date(column, rows) or _has_its_age_beside_it(seconds, columns, rows)):
            # A row is scored once all that it holds is known, and a plan for the future is not it.
            is_past = np.nanquantile(seconds, 0.9) < _now()
            found[column] = _is_named_so(column), is_past, np.nanmean(seconds)
    return max(found, key=lambda column: found[column], default=None)


def is_birth_date(column: Column, rows: Rows) -> bool:
    """By its name, or as its dates span decades and end long ago."""
    words, years = words_of(column.name), Moment.of(column).seconds(rows.values) / 31_557_600
    if _BIRTH.search(words) or _THE_TIME.fullmatch(words) or np.isnan(years).all():
        return bool(_BIRTH.search(words))
    first, last = np.nanquantile(years, [0.01, 0.99])
    return bool(last - first > (12 if _now() / 31_557_600 - last > 14 else 25))


def positions_in_time(columns: Sequence[Column], times: Floats, rows: Rows) -> list[str]:
    """Columns other than dates whose latest values lie beyond all earlier ones, as a year's do."""
    order = np.argsort(times, kind="stable")[: np.count_nonzero(~np.isnan(times))]
    values = rows.values_at(order[:: len(order) // _ROWS + 1].astype(np.int32))
    return [c.name for c in columns if not c.kind.is_time and _runs_on(c, values[c.name])]


def moves_with(column: Column, times: Floats, rows: Rows) -> bool:
    """Whether a date is later in later rows, so that the future will lie beyond its last cut."""
    return _rank_correlation(Moment.of(column).seconds(rows.values), times) > 0.5


def _runs_on(column: Column, in_order: pl.Series) -> bool:
    early, late = in_order[: len(in_order) // 2], in_order[-(len(in_order) // 10 + 1) :]
    if column.categorical:
        is_one_at_a_time = len(in_order.rle()) <= 2 * in_order.n_unique() < len(in_order) / 5
        return is_one_at_a_time and not late.is_in(early.implode(), nulls_equal=True).any()
    if early.null_count() > len(early) / 2:
        return False
    return bool((late > early.quantile(0.99)).sum() > 0.9 * len(late))


def _has_its_age_beside_it(seconds: Floats, columns: Sequence[Column], rows: Rows) -> bool:
    """A tenure that falls as the date rises shows that all rows were taken at one later time."""
    numbers = (rows.values[c.name].to_numpy() for c in columns if c.kind is Kind.NUMBER)
    return any(_rank_correlation(each, seconds) < -0.98 for each in numbers)


def _rank_correlation(first: Floats, second: Floats) -> float:
    both = pl.DataFrame({"a": first, "b": second}).gather_every(len(first) // 2000 + 1).drop_nans()
    return float(np.nan_to_num(both.select(pl.corr("a", "b", method="spearman")).item() or 0))


def _now() -> float:
    return datetime.now(UTC).timestamp()
