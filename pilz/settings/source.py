"""Where rows come from, and where scores go."""

import re
from datetime import date
from pathlib import Path
from typing import Literal, Self

from pydantic import Field, model_validator

from pilz.settings.base import CONNECTION_URL, FRAME_URL, JobPath, Names, Section, Url, is_path

DATABASE_SUFFIXES = (".duckdb", ".ddb", ".db")
TEXT_SUFFIXES = (".csv", ".tsv", ".txt")
PARQUET_SUFFIXES = (".parquet", ".pq")
Storage = Literal["server", "database", "parquet", "csv", "frame", "connection"]


def storage_of(url: str) -> Storage:
    """What kind of place a URL names."""
    name = url.lower().removesuffix(".gz")
    if not is_path(url):
        return "frame" if url == FRAME_URL else "connection" if url == CONNECTION_URL else "server"
    if name.endswith(DATABASE_SUFFIXES):
        return "database"
    if name.endswith(PARQUET_SUFFIXES):
        return "parquet"
    if name.endswith(TEXT_SUFFIXES):
        return "csv"
    # What looks like a connection string may hold a password.
    shown = "that `url`" if re.search("[=@]", url) else repr(Path(url).name)
    raise ValueError(
        f"cannot tell what {shown} holds. A file's name must end in .duckdb, .parquet, .csv or "
        ".tsv, as may a glob such as folder/*.parquet. A server's starts with postgresql:// or "
        "sc://"
    )


class Csv(Section):
    """Settles what a CSV file leaves open. Each key is needed only if an error asks for it."""

    encoding: Literal["utf-8", "utf-16", "latin-1"] = "utf-8"
    """How the file's bytes are to be read."""
    delimiter: str | None = Field(default=None, min_length=1, max_length=1)
    """The character between cells."""
    skip: int | None = Field(default=None, ge=0)
    """Lines above the header."""
    decimal: Literal[".", ","] | None = None
    """The decimal mark."""
    date_format: str | None = None
    """A strptime format such as %d/%m/%Y, for dates that are not written year first."""
    missing: Names = ()
    """More spellings of a missing number or date, besides blank, NA, N/A, NULL, ? and the like."""


class PartialSource(Section):
    """Some rows. What it does not say, it inherits from the job's `source`."""

    url: Url | None = Field(default=None, repr=False)
    """A .duckdb, .parquet, .csv or .tsv file, a glob, or a server's URL."""
    table: str | None = None
    """A table or view, with its schema if need be."""
    query: str | None = None
    """A SELECT, instead of `table`."""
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
    """A .duckdb, .parquet, .csv or .tsv file, a glob, or a server's URL."""

    @property
    def storage(self) -> Storage:
        """What kind of place holds the rows."""
        return storage_of(self.url)

    @property
    def is_file(self) -> bool:
        """Whether the source is one table by itself."""
        return self.storage in ("parquet", "csv", "frame")

    def overridden(self, partial: PartialSource | None) -> "Source":
        """Another source, which inherits what it does not say, but never the `where`."""
        if partial is None:
            return self
        given = {key: getattr(partial, key) for key in partial.model_fields_set}
        given = {key: value for key, value in given.items() if value is not None}
        inherited = ["url", "key", "csv", "timeout"]
        if not partial.relations and storage_of(partial.url or self.url) not in ("parquet", "csv"):
            inherited += self.relations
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
        is_local = self.storage in ("parquet", "csv") and is_path(other.url)
        return is_local or (self.url == other.url and self.storage != "frame")

    @model_validator(mode="after")
    def _one_relation(self) -> Self:
        if self.is_file and self.relations:
            raise ValueError(f"a data file is one table, so remove `{self.relations[0]}`")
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
    path: JobPath | None = None
    """A .parquet or .csv file, instead of `table`."""

    @model_validator(mode="after")
    def _one_place(self) -> Self:
        if (self.table is None) == (self.path is None):
            raise ValueError("give either `table` or `path`")
        if self.path and self.url:
            raise ValueError("`url` goes with `table`, not with `path`")
        if self.path and self.path.suffix.lower() not in (".parquet", ".csv"):
            raise ValueError(f"path {self.path.name!r} must end in .parquet or .csv")
        if self.url and storage_of(self.url) not in ("database", "server"):
            raise ValueError("`url` must be a database. For a data file, use `path`")
        return self
