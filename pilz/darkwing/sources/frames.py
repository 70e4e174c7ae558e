"""Polars, pandas and Arrow frames, all brought to one form."""

import re
from collections.abc import Sequence
from typing import Any

import duckdb
import numpy as np
import polars as pl

from pilz.errors import DataError, listing
from pilz.model.base import Values
from pilz.model.columns import Column

_FEW_ROWS = 20


def as_polars(frame: Any, trained: Sequence[Column] = ()) -> pl.DataFrame:
    """A pandas category is spelt as the `trained` column of its name spelt it."""
    if isinstance(frame, pl.DataFrame | pl.LazyFrame):
        return frame if isinstance(frame, pl.DataFrame) else frame.collect()
    if is_pandas(frame):
        names = [str(column) for column in frame.columns]
        _refuse_repeats(names)
        return pl.DataFrame(columns_of(frame, names, trained))
    if hasattr(frame, "__arrow_c_stream__") and hasattr(frame, "schema"):
        return pl.DataFrame(frame)
    raise DataError(
        f"Pilz cannot read a {type(frame).__name__}. Pass a Polars, pandas or Arrow frame, "
        "a DuckDB connection or a Spark session."
    )


def is_pandas(frame: Any) -> bool:
    """Without importing pandas."""
    return type(frame).__module__.startswith("pandas") and hasattr(frame, "columns")


def columns_of(frame: Any, names: Sequence[str], trained: Sequence[Column]) -> Values:
    """Those of these columns that the frame has. No other is looked at."""
    if not is_pandas(frame):
        rows = as_polars(frame)
        present = set(rows.columns)
        return {name: rows.get_column(name) for name in names if name in present}
    labels = frame.columns.tolist()
    place, known = {str(c): at for at, c in enumerate(labels)}, {c.name: c for c in trained}
    if len(place) < len(labels):
        _refuse_repeats([str(label) for label in labels if str(label) in names])
    # The public ways build a Series for each column, which takes longer than scoring a row.
    return {
        name: _from_pandas(frame._get_column_array(place[name]), name, known.get(name))
        for name in names
        if name in place
    }


def _from_pandas(values: Any, name: str, trained: Column | None) -> pl.Series:
    """From a column's NumPy or extension array."""
    if isinstance(values, np.ndarray) and values.dtype.kind in "biuf":
        wide = values.astype(np.float64) if values.dtype in (np.float16, np.longdouble) else values
        return pl.Series(name, wide, nan_to_null=True)
    import pandas as pd

    if isinstance(values.dtype, pd.SparseDtype):
        return _from_pandas(np.asarray(values), name, trained)
    # Names of groups, such as `pd.cut` makes, for which Polars has no type.
    if isinstance(values.dtype, pd.CategoricalDtype | pd.IntervalDtype | pd.PeriodDtype):
        is_category = isinstance(values, pd.Categorical)
        return _category(values if is_category else pd.Categorical(values), name, trained)
    if getattr(values.dtype, "storage", None) == "pyarrow" and len(values) > _FEW_ROWS:
        return pl.Series(name, values.__arrow_array__())
    if isinstance(values.dtype, pd.StringDtype):
        return pl.Series(name, values.to_numpy(object, na_value=None).tolist(), pl.String)
    column = pd.Series(values)
    if values.dtype.kind == "m":  # of which DuckDB would make an interval
        microseconds = column.astype("timedelta64[us]").dt.total_seconds().to_numpy() * 1e6
        whole = pl.Series(name, microseconds, nan_to_null=True).round().cast(pl.Int64)
        return whole.cast(pl.Duration("us"))
    if values.dtype.kind == "M" and isinstance(values, pd.arrays.DatetimeArray):
        moments = pl.Series(name, values.to_numpy("datetime64[us]"))
        return moments.dt.replace_time_zone("UTC") if values.tz else moments
    if pd.api.types.infer_dtype(column) in ("string", "empty"):
        return _from_pandas(pd.array(values, "string[python]"), name, trained)
    try:  # DuckDB reads every other type, and a column of mixed objects as text
        with duckdb.connect(config={"pandas_analyze_sample": 2**62}) as connection:
            rows = connection.from_df(column.to_frame("values")).materialize()
            return pl.DataFrame(rows).to_series().alias(name)
    except duckdb.Error as error:
        raise DataError(f"Column {name!r} of the pandas frame cannot be read. {error}") from None


def _category(values: Any, name: str, trained: Column | None) -> pl.Series:
    """From its list of categories: one NaN among the values would make 7 read as 7.0."""
    categories, codes = values.categories, values.codes
    if trained and not trained.kind.is_text:
        plain = values.astype("float64" if categories.dtype.kind in "iuf" else object)
        return _from_pandas(plain, name, trained)
    is_few = len(codes) <= _FEW_ROWS
    found = (
        [None if code < 0 else categories[code] for code in codes]
        if is_few
        else [*categories.tolist(), None]
    )
    if not all(each is None or isinstance(each, str) for each in found):
        known = {_plain(str(level)): str(level) for level in trained.levels} if trained else {}
        found = [e if e is None else known.get(_plain(str(e)), _plain(str(e))) for e in found]
    names = pl.Series(name, found, pl.String)
    return names if is_few else names.gather(codes.astype(np.int64))


def _plain(spelling: str) -> str:
    return re.sub(r"(?<=\d)\.0+(?!\d)", "", spelling)


def _refuse_repeats(names: list[str]) -> None:
    folded = [name.lower() for name in names]
    if repeated := [name for name in names if folded.count(name.lower()) > 1]:
        raise DataError(f"The columns {listing(repeated)} have one name in SQL. Rename them.")


class _Stream:
    """Offers only the Arrow stream, since DuckDB would ask a Polars frame for pyarrow."""

    def __init__(self, frame: pl.DataFrame) -> None:
        self._frame = frame

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        return self._frame.__arrow_c_stream__(requested_schema)


def scannable(frame: Any, trained: Sequence[Column]) -> object:
    """What DuckDB can read again and again."""
    rows = as_polars(frame, trained)
    _refuse_repeats(rows.columns)
    if not rows.columns:
        raise DataError("The frame has no columns.")
    return _Stream(rows.cast({pl.Float16: pl.Float32, pl.Null: pl.String}))  # which DuckDB lacks
