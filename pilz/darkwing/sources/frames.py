"""Polars, pandas and Arrow frames, all brought to one form."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

import duckdb
import numpy as np
import polars as pl

from pilz.errors import DataError, listing
from pilz.model.columns import Column


def as_polars(frame: Any, trained: Sequence[Column] = ()) -> pl.DataFrame:
    """A pandas category is spelt as the `trained` column of its name spelt it."""
    if isinstance(frame, pl.DataFrame | pl.LazyFrame):
        return frame.lazy().collect()
    if type(frame).__module__.startswith("pandas") and hasattr(frame, "columns"):
        return _from_pandas(frame, {column.name: column for column in trained})
    if hasattr(frame, "__arrow_c_stream__") and hasattr(frame, "schema"):
        return pl.DataFrame(frame)
    raise DataError(
        f"Pilz cannot read a {type(frame).__name__}. Pass a Polars, pandas or Arrow frame, "
        "a DuckDB connection or a Spark session."
    )


def _from_pandas(frame: Any, trained: Mapping[str, Column]) -> pl.DataFrame:
    """Through DuckDB, which needs no pyarrow and reads columns of mixed objects as text."""
    _refuse_repeats([str(column) for column in frame.columns])
    # Names of groups, such as `pd.cut` makes, for which DuckDB has no type.
    labels = [
        c for c in frame if str(frame[c].dtype).startswith(("category", "interval", "period"))
    ]
    frame = frame.copy(deep=False)
    for label in labels:
        frame[label] = _category(frame[label].astype("category"), trained.get(str(label)))
    # Polars has no type for the interval that DuckDB would make of a timedelta.
    spans = [c for c in frame if frame[c].dtype.kind == "m"]
    for span in spans:
        frame[span] = frame[span].astype("timedelta64[us]").dt.total_seconds() * 1e6
    try:
        with duckdb.connect(config={"pandas_analyze_sample": 2**62}) as connection:
            rows = pl.DataFrame(connection.from_df(frame).materialize())
        return rows.with_columns(
            rows[str(c)].round().cast(pl.Int64).cast(pl.Duration("us")) for c in spans
        )
    except duckdb.Error as error:
        raise DataError(f"The pandas frame cannot be read. {error}") from None


def _category(series: Any, trained: Column | None) -> Any:
    """From its list of categories: one NaN among the values would make 7 read as 7.0."""
    categories = series.cat.categories
    if trained and not trained.kind.is_text:
        return series.astype("float64" if categories.dtype.kind in "iuf" else object)
    known = {_plain(str(level)): level for level in trained.levels} if trained else {}
    names = [str(category) for category in categories]
    if not all(isinstance(category, str) for category in categories):
        names = [str(known.get(plain, plain)) for plain in map(_plain, names)]
    return np.array([*names, None], dtype=object)[series.cat.codes.to_numpy()]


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
    return _Stream(rows)
