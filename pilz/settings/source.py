"""Where rows come from, and where scores go."""

import os
import re
from datetime import date
from pathlib import Path
from typing import Any, Literal, Self

from pydantic import Field, PrivateAttr, field_validator, model_validator

from pilz.settings.base import CONNECTION_URL, FRAME_URL, JobPath, Names, Section, Url, is_path

DATABASE_SUFFIXES = (".duckdb", ".ddb", ".db")
TEXT_SUFFIXES = (".csv", ".tsv", ".txt", ".data")
PARQUET_SUFFIXES = (".parquet", ".pq")
EXCEL_SUFFIXES = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
JSON_SUFFIXES = (".jsonl", ".ndjson")
ICEBERG_SUFFIX, ICEBERG_CATALOG, S3 = ".metadata.json", "iceberg://", "s3://"
DATA_SUFFIXES = (*TEXT_SUFFIXES, *PARQUET_SUFFIXES, *EXCEL_SUFFIXES, *JSON_SUFFIXES, ICEBERG_SUFFIX)
Storage = Literal[
    "server", "database", "parquet", "csv", "excel", "json", "folder", "iceberg", "frame",
    "connection",
]  # fmt: skip
WITHOUT_TYPES = ("csv", "excel", "json")
"""Storages whose columns get their types from their cells."""
DATA_FILES = (*WITHOUT_TYPES, "parquet", "folder", "iceberg")
"""Storages that Pilz's own DuckDB reads as one table. A folder holds Parquet files, or Delta."""
_BY_SUFFIX: dict[tuple[str, ...], Storage] = {
    DATABASE_SUFFIXES: "database",
    PARQUET_SUFFIXES: "parquet",
    TEXT_SUFFIXES: "csv",
    EXCEL_SUFFIXES: "excel",
    JSON_SUFFIXES: "json",
    (ICEBERG_SUFFIX,): "iceberg",
}


def storage_of(url: str) -> Storage:
    """What kind of place a URL names."""
    name = url.lower().removesuffix(".gz")
    found = next((kind for ends, kind in _BY_SUFFIX.items() if name.endswith(ends)), None)
    if name.startswith(S3):
        if found not in (None, "parquet", "iceberg"):
            raise ValueError("reads only Parquet, Delta and Iceberg from S3. Download other files")
        return found or "folder"
    if name.startswith(ICEBERG_CATALOG):
        return "iceberg"
    if not is_path(url):
        return "frame" if url == FRAME_URL else "connection" if url == CONNECTION_URL else "server"
    # Spark calls the folder that it writes NAME.parquet.
    if os.path.isdir(url):  # noqa: PTH112 - Path.is_dir raises on a name that is too long
        return "folder"
    if found:
        return found
    # What looks like a connection string may hold a password.
    shown = "that `url`" if re.search("[=@]", url) else repr(Path(url).name)
    raise ValueError(
        f"cannot tell what {shown} holds. It is no folder, and a file's name must end in .duckdb, "
        ".parquet, .csv, .tsv, .xlsx or .jsonl, as may a glob such as folder/*.parquet. A "
        "server's URL starts like postgresql://"
    )


class Csv(Section):
    """Settles what a CSV file leaves open. Each key is needed only if an error asks for it."""

    encoding: str = "utf-8"
    """How the file's bytes are to be read: any codec of Python's, such as cp1252 or utf-16."""
    delimiter: str | None = Field(default=None, min_length=1, max_length=1)
    """The character between cells."""
    skip: int | None = Field(default=None, ge=0)
    """Lines above the header."""
    header: bool | None = None
    """Whether a line names the columns. Without one they are column1, column2 and so on."""
    footer: int | None = Field(default=None, ge=0)
    """Rows at the end that are no data, such as totals."""
    century: Literal["past", "nearest"] | None = None
    """For years of two digits: never after today, or from 1969 to 2068."""
    decimal: Literal[".", ","] | None = None
    """The decimal mark."""
    date_format: str | None = None
    """A strptime format such as %d/%m/%Y, for dates that are not written year first."""
    missing: Names = ()
    """More spellings of a missing number or date, besides blank, NA, N/A, NULL, ? and the like."""

    @field_validator("encoding")
    @classmethod
    def _codec(cls, encoding: str) -> str:
        try:
            "".encode(encoding)
        except LookupError:
            raise ValueError(f"{encoding!r} is no encoding. Try cp1252 or utf-16") from None
        return encoding


class PartialSource(Section):
    """Some rows. What it does not say, it inherits from the job's `source`."""

    url: Url | None = Field(default=None, repr=False)
    """A DuckDB file, a data file, a glob, a folder, or the URL of a server or a lake."""
    table: str | None = None
    """A table or view, with its schema if need be. In a workbook, a sheet."""
    query: str | None = None
    """A SELECT, instead of `table`. It reads a data file as `data`."""
    query_file: JobPath | None = None
    """A file that holds the SELECT."""
    where: str | None = None
    """A SQL condition on the rows."""
    key: Names = ()
    """The column, or columns, that identify a row. Never a feature."""
    weight: str | None = None
    """A column or SQL: how many rows this one stands for. Never a feature."""
    as_of: date | None = None
    """The value of `:as_of` in the SQL above. Left out, today in UTC."""
    timeout: int = Field(default=15, ge=1, le=3600)
    """Seconds to wait for a server to answer a connection, or for another run's lock."""
    csv: Csv = Csv()

    @property
    def relations(self) -> list[str]:
        """Which of `table`, `query` and `query_file` are given."""
        return [key for key in ("table", "query", "query_file") if getattr(self, key) is not None]


class Source(PartialSource):
    """The rows to learn from."""

    url: Url = Field(repr=False)
    """A DuckDB file, a data file, a glob, a folder, or the URL of a server or a lake."""
    grouped: bool | None = None
    """Whether `weight` counts like rows, as after a GROUP BY. Left out, Pilz finds out."""

    _asking: Any = PrivateAttr(default=None)

    @property
    def asking(self) -> Any:
        """The `Asking` of the question that is put to these rows, if one is."""
        return self._asking

    def asked(self, asking: object, **changes: object) -> Self:
        """Return the source with a question put to it."""
        source = self.model_copy(update=changes)
        source._asking = asking
        return source

    @property
    def storage(self) -> Storage:
        """What kind of place holds the rows."""
        return storage_of(self.url)

    @property
    def is_file(self) -> bool:
        """Whether the source is one table by itself."""
        return self.storage in (*DATA_FILES, "frame")

    @property
    def holds_tables(self) -> bool:
        """Whether `table` picks among several."""
        return not self.is_file or self.storage == "excel" or self.url.startswith(ICEBERG_CATALOG)

    def overridden(self, partial: PartialSource | None) -> "Source":
        """Another source, which inherits what it does not say, but never the `where`."""
        if partial is None:
            return self
        given = {key: getattr(partial, key) for key in partial.model_fields_set}
        given = {key: value for key, value in given.items() if value is not None}
        inherited = ["url", "key", "csv", "timeout"]
        storage = storage_of(partial.url or self.url)
        if not partial.relations and (storage not in DATA_FILES or storage == self.storage):
            inherited += self.relations
        elif not partial.relations and self.storage in DATA_FILES:  # its `query` reads any file
            inherited += [key for key in self.relations if key != "table"]
        return Source(**{key: getattr(self, key) for key in inherited} | given)

    def same_table(self, other: "Source") -> bool:
        """Whether the two differ at most in which rows they pick."""
        places = {Path(s.url).resolve() if is_path(s.url) else s.url for s in (self, other)}
        names = zip(reversed(self.table_parts), reversed(other.table_parts), strict=False)
        same_query = (self.query, self.query_file) == (other.query, other.query_file)
        return len(places) == 1 and same_query and all(ours == theirs for ours, theirs in names)

    @property
    def table_parts(self) -> list[str]:
        """Folded, so that `c`, `"C"` and `main.c` are taken for one table."""
        return [part.strip('"` ').lower() for part in self.table.split(".")] if self.table else []

    def within_reach_of(self, other: "Source") -> bool:
        """Whether the engine that reads `other` can read this too."""
        is_local = self.storage in DATA_FILES and other.storage in (*DATA_FILES, "database")
        return is_local or (self.url == other.url and self.storage != "frame")

    @model_validator(mode="after")
    def _one_relation(self) -> Self:
        if self.table is not None and not self.holds_tables:
            raise ValueError("a data file is one table, so remove `table`")
        if self.storage == "frame" and self.relations:
            raise ValueError(f"a frame is one table, so remove `{self.relations[0]}`")
        if self.query is not None and self.query_file is not None and self.is_file:
            raise ValueError("give either `query` or `query_file`")
        if self.url.startswith(ICEBERG_CATALOG) and self.table is None:
            raise ValueError("an Iceberg catalog needs `table`, such as sales.customers")
        if not self.is_file and len(self.relations) != 1:
            given = f", not {' and '.join(self.relations)}" if self.relations else ""
            raise ValueError(f"a database needs one of `table`, `query` or `query_file`{given}")
        return self


class Output(Section):
    """Where the scores go."""

    table: str | None = None
    """A table that Pilz creates, and replaces from then on."""
    url: Url | None = Field(default=None, repr=False)
    """The database that holds `table`. Left out, the scoring source's."""
    path: Url | None = None
    """A .parquet or .csv file, on this machine or on S3, instead of `table`."""

    @property
    def local_file(self) -> Path | None:
        """The `path`, if it is on this machine."""
        return Path(self.path) if self.path and is_path(self.path) else None

    @model_validator(mode="after")
    def _one_place(self) -> Self:
        if (self.table is None) == (self.path is None):
            raise ValueError("give either `table` or `path`")
        if self.path and self.url:
            raise ValueError("`url` goes with `table`, not with `path`")
        if self.path and Path(self.path).suffix.lower() not in (".parquet", ".csv"):
            raise ValueError(f"path {Path(self.path).name!r} must end in .parquet or .csv")
        if self.path and not (is_path(self.path) or self.path.startswith(S3)):
            raise ValueError("`path` must be on this machine, or start with s3://")
        if self.url and storage_of(self.url) not in ("database", "server"):
            raise ValueError("`url` must be a database. For a data file, use `path`")
        return self
