"""What the warehouses share: a URL, results in batches, no transactions, and time travel."""

import os
from abc import abstractmethod
from collections.abc import Generator, Iterable, Sequence
from contextlib import AbstractContextManager, closing, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, ClassVar, Self
from urllib.parse import parse_qsl, unquote, urlsplit

import polars as pl
from sqlglot import exp

from pilz.codegen.nodes import select_from
from pilz.darkwing.ddl import ReplaceDdl
from pilz.darkwing.engine import Engine, OutputUse, Replacing, Traffic
from pilz.darkwing.local_files import machine_lock
from pilz.darkwing.relation import Field
from pilz.darkwing.sources.files import written_parquet
from pilz.errors import DataError, JobError, PilzError, RunError
from pilz.model.columns import Kind
from pilz.settings.source import Source

TAG = "pilz"
"""Marks each statement in the engine's query history."""
_WIDENED = (pl.Int8, pl.Int16, pl.Int32, pl.UInt8, pl.UInt16, pl.UInt32, pl.UInt64)


@dataclass(frozen=True)
class Address:
    """The parts of a URL."""

    user: str | None
    password: str | None = field(repr=False)
    host: str
    port: int | None
    path: Sequence[str | None]
    """Two names, or None where the URL gives fewer."""
    options: dict[str, Any] = field(repr=False)

    @classmethod
    def of(cls, url: str) -> Self:
        """Raises ValueError. Without a password, SCHEME_PASSWORD in the environment gives it."""
        parts = urlsplit(url)
        path = [unquote(each) for each in parts.path.split("/") if each]
        if path[2:] or "@" in parts.path or parts.fragment:  # a password was not encoded
            raise ValueError
        password = parts.password and unquote(parts.password)
        truths = {"true": True, "false": False}
        return cls(
            parts.username and unquote(parts.username),
            password or os.environ.get(f"{parts.scheme.upper()}_PASSWORD"),
            parts.hostname or "",
            parts.port,
            [*path, None, None][:2],
            {key: truths.get(value.lower(), value) for key, value in parse_qsl(parts.query)},
        )


class Warehouse(Engine):
    """An engine that replaces a whole table in one statement."""

    replacing = Replacing.REPLACE_TABLE
    ddl_type: ClassVar[type[ReplaceDdl]]
    title: ClassVar[str]
    url_form: ClassVar[str]

    def __init__(self, source: Source, traffic: Traffic, use: OutputUse | None, data: Any) -> None:
        super().__init__(traffic)
        self._source, self._pins = source, dict[str, exp.Table]()
        try:
            self._connect(Address.of(source.url), source.timeout)
        except self.driver_errors as error:
            raise RunError(
                f"Cannot connect to {self.title}: {one_line(error)}\nCheck source.url and the "
                "credentials."
            ) from None
        except (ValueError, TypeError):
            raise JobError(
                f"source.url is not a valid {self.title} URL. Write {self.url_form}, with only "
                "its client's options after the `?`, and percent-encode any password."
            ) from None

    @abstractmethod
    def _connect(self, address: Address, timeout: int) -> None:
        """Connect, and prove that the engine answers."""

    @abstractmethod
    def _batches(self, sql: str) -> Generator[pl.DataFrame, None, None]:
        """The result in parts, of which there is at least one. Ctrl-C must cancel it."""

    def _execute(self, sql: str) -> pl.DataFrame:
        with closing(self._batches(sql)) as batches:
            return pl.concat(map(_widened, batches), how="vertical_relaxed")

    def spool(self, select: exp.Select, folder: Path) -> exp.Select:
        # An engine may mark a time that has no zone with the session's.
        clocks = pl.selectors.by_name(
            [f.name for f in self.describe(select) if f.kind is Kind.TIMESTAMP]
        )
        with self.sending(select, scans=True) as sql, closing(self._batches(sql)) as batches:
            for number, batch in enumerate(batches):
                rows = _widened(batch).with_columns(clocks.dt.replace_time_zone(None))
                rows.write_parquet(folder / f"rows{number:09}.parquet")
        return written_parquet(folder, "rows*.parquet")

    def _billed(self, scanned: int | None) -> None:
        if scanned is not None:
            self.traffic.bytes_scanned = (self.traffic.bytes_scanned or 0) + scanned

    def _fields(self, columns: Iterable[Sequence[str]]) -> tuple[Field, ...]:
        """From each column's name and type."""
        return tuple(Field(column, held, self.kind_of(held)) for column, held in columns)

    def _failure(self, message: str, *, is_job: bool, is_data: bool) -> PilzError:
        if is_data:
            return DataError(f"{self.title} cannot read the data: {message}")
        if is_job:
            return JobError(f"{self.title} cannot run the job's SQL: {message}")
        return RunError(f"{self.title} failed: {message}")

    def _snapshot(self, table: exp.Table) -> exp.Table:
        written = self.sql(table)
        if written not in self._pins:
            self._pins[written] = table
            with suppress(JobError, DataError):  # a view, or a table that keeps no history
                if clause := self._time_travel(table):
                    pinned = exp.Table(this=exp.var(f"{written} {clause}"))
                    self.describe(select_from(pinned.copy()))
                    self._pins[written] = pinned
        return self._pins[written].copy()

    def _time_travel(self, table: exp.Table) -> str | None:
        """What follows a table's name to read it as it is now, however it changes later."""
        return None

    def locking(self, table: exp.Table) -> AbstractContextManager[object]:
        server = urlsplit(self._source.url).netloc.rpartition("@")[2]
        return machine_lock(server, self.sql(table), self._source.timeout)

    def _placed(self, table: exp.Table, catalog: str | None, schema: str | None) -> exp.Table:
        """In this catalog and schema, unless its name gives others."""
        catalog, schema = table.catalog or catalog, table.db or schema
        if not (catalog and schema):
            raise JobError(
                f"{self.title} needs the full name of {table.name!r}. Write it in three parts, "
                f"or complete source.url to {self.url_form}."
            )
        return exp.table_(table.name, schema, catalog, quoted=True)


def one_line(error: object) -> str:
    """A driver's message, which may repeat a whole statement."""
    return " ".join(str(error).split())[:600]


def _widened(batch: pl.DataFrame) -> pl.DataFrame:
    """Whole numbers as BIGINT where they fit, since an engine may send the narrowest type.

    A type of the engine's own, such as BigQuery's DATETIME, becomes the one that holds it.
    """
    for column in batch:
        held = column.dtype
        if isinstance(held, pl.BaseExtension):
            batch = batch.with_columns(column.ext.storage())
        elif held in _WIDENED or (isinstance(held, pl.Decimal) and not held.scale):
            with suppress(pl.exceptions.InvalidOperationError):
                batch = batch.with_columns(column.cast(pl.Int64))
    return batch
