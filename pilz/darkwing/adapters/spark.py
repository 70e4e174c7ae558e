"""Spark 4, through Spark Connect or a session from the caller."""

import logging
import uuid
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from itertools import islice
from pathlib import Path
from typing import Any

import grpc
import polars as pl
import pyarrow
import pyarrow.parquet
from py4j.protocol import Py4JError
from pyspark.errors import AnalysisException, PySparkException
from pyspark.sql.connect.client import DefaultChannelBuilder
from pyspark.sql.connect.client.retries import DefaultPolicy
from pyspark.sql.connect.session import SparkSession
from sqlglot import exp

from pilz.codegen import nodes
from pilz.codegen.dialects import DIALECTS
from pilz.codegen.nodes import Sql, call, cast, whole
from pilz.darkwing.ddl import ViewDdl
from pilz.darkwing.engine import Engine, OutputUse, Replacing, Traffic
from pilz.darkwing.local_files import machine_lock
from pilz.darkwing.relation import Field
from pilz.darkwing.sources.files import written_parquet
from pilz.errors import DataError, JobError, PilzError, RunError
from pilz.model.columns import Kind
from pilz.settings.source import Source

_KINDS = {
    r"tinyint|smallint|int|bigint|decimal\(\d+,0\)": Kind.CODE,
    r"float|double|decimal\(.*\)": Kind.NUMBER,
    r"(string|(var)?char\(\d+\))( collate \w+)?": Kind.TEXT,
    r"boolean": Kind.BOOLEAN,
    r"date": Kind.DATE,
    r"timestamp_ntz": Kind.TIMESTAMP,
    r"timestamp": Kind.INSTANT,
    r"interval (day|hour|minute|second).*": Kind.DURATION,
    r"time(\(\d\))?": Kind.CLOCK,
}
_WHOLE_STAGE = "spark.sql.codegen.wholeStage"
"""As one Java method, a model passes the 64 KB limit, or is too large for the JIT."""
_SPOOL_ROWS = 50_000


class _SparkDdl(ViewDdl):
    def tables_beside(self, table: exp.Table) -> list[str]:
        return self.run(f"SHOW TABLES IN {self.schema_of(table)}")["tableName"].to_list()

    def definition(self, view: exp.Table) -> str:
        return str(self.run(f"SHOW CREATE TABLE {self.sql(view)}").item())

    def point(self, view: exp.Table, rows: exp.Select, comment: str, *, exists: bool) -> None:
        # CREATE OR REPLACE would drop the view first.
        created = f"CREATE VIEW {self.sql(view)} COMMENT {self.engine.quoted(comment)}"
        self.run(f"{f'ALTER VIEW {self.sql(view)}' if exists else created} AS {self.sql(rows)}")


class Adapter(Engine):
    """A session, whose settings are put back when it closes."""

    dialect = DIALECTS["spark"]
    driver_errors = (PySparkException, Py4JError, grpc.RpcError)
    replacing = Replacing.SWAP_VIEW
    kinds = _KINDS
    ddl_type = _SparkDdl

    def __init__(self, source: Source, traffic: Traffic, use: OutputUse | None, data: Any) -> None:
        super().__init__(traffic)
        self._source, self._tag, self._cleanup = source, f"pilz-{uuid.uuid4().hex}", ExitStack()
        # It would print each failure's Java trace, which our errors replace.
        quiet = logging.getLogger("SQLQueryContextLogger")
        self._cleanup.callback(setattr, quiet, "disabled", quiet.disabled)
        quiet.disabled = True
        with self._cleanup, self.explaining():
            self._session: Any = data if source.storage == "connection" else _connect(source)
            if self._session is not data:
                self._cleanup.callback(self._session.stop)
            self._session.addTag(self._tag)
            self._cleanup.callback(self._session.removeTag, self._tag)
            settings = self._session.conf
            self._cleanup.callback(settings.set, _WHOLE_STAGE, settings.get(_WHOLE_STAGE))
            settings.set(_WHOLE_STAGE, "false")
            self._cleanup = self._cleanup.pop_all()

    def close(self) -> None:
        with suppress(*self.driver_errors):  # the server may be gone
            self._cleanup.close()

    @contextmanager
    def _cancelling(self) -> Iterator[None]:
        try:
            yield
        except KeyboardInterrupt:
            self._session.interruptTag(self._tag)
            raise

    def _execute(self, sql: str) -> pl.DataFrame:
        with self._cancelling():
            result = self._session.sql(sql)
            return pl.DataFrame(result.toArrow()) if result.columns else pl.DataFrame()

    def _explain(self, error: Exception) -> PilzError:
        message = str(error).strip().partition("\n")[0].partition(" SQLSTATE")[0][:600]
        if "RETRIES_EXCEEDED" in message or "UNAVAILABLE" in str(error):
            return RunError("The connection to Spark was lost. Check the server, and run it again.")
        if isinstance(error, AnalysisException):
            return JobError(f"Spark cannot run the job's SQL: {message}")
        if message.startswith(("[CAST_", "[DIVIDE_BY_ZERO")):
            return DataError(f"Spark cannot read the data: {message}")
        return RunError(f"Spark failed: {message}")

    def describe(self, select: exp.Select) -> tuple[Field, ...]:
        with self.sending(select) as sql:
            types = self._session.sql(sql).dtypes
        return tuple(
            Field(column, type_name, self.kind_of(type_name)) for column, type_name in types
        )

    def tables(self) -> list[str]:
        return self.run("SHOW TABLES")["tableName"].sort().to_list()

    def digest(self, values: Sequence[Sql]) -> Sql:
        # It skips a NULL, which would let a value move to its neighbour's column unnoticed.
        return call(
            "XXHASH64",
            *(each for v in values for each in (v, nodes.is_null(exp.Paren(this=v.copy())))),
        )

    def mix(self, digest: Sql, salt: int) -> Sql:
        mixed = call("XXHASH64", cast(whole(salt), "BIGINT"), digest)
        return call("SHIFTRIGHTUNSIGNED", mixed, whole(11))

    def placed(self, table: exp.Table) -> exp.Table:
        schema = table.db or self.run("SELECT current_schema()").item()
        return exp.table_(table.name, schema, table.catalog or None, quoted=True)

    def comment_on(self, table: exp.Table) -> str | None:
        catalog, name = self._session.catalog, self.sql(table)
        with self.explaining():
            return (catalog.getTable(name).description or "") if catalog.tableExists(name) else None

    def locking(self, table: exp.Table) -> AbstractContextManager[object]:
        server = self._source.url.partition(";")[0]
        return machine_lock(server, f"{table.db}.{table.name}", self._source.timeout)

    def spool(self, select: exp.Select, folder: Path) -> exp.Select:
        file = folder / "rows.parquet"
        with self.sending(select, scans=True) as sql, self._cancelling():
            result = self._session.sql(sql)
            schema, rows = result.limit(0).toArrow().schema, result.toLocalIterator()
            instants = [
                at for at, (_, type_name) in enumerate(result.dtypes) if type_name == "timestamp"
            ]
            with pyarrow.parquet.ParquetWriter(file, schema) as spooled:
                while batch := list(islice(rows, _SPOOL_ROWS)):
                    columns = [list(column) for column in zip(*batch, strict=True)]
                    for at in instants:  # which come in this machine's zone, unmarked
                        columns[at] = [value and value.astimezone() for value in columns[at]]
                    spooled.write_table(pyarrow.table(columns, schema=schema))
        return written_parquet(file)


def _connect(source: Source) -> SparkSession:
    try:
        builder = DefaultChannelBuilder(source.url)
        with builder.toChannel() as channel:
            grpc.channel_ready_future(channel).result(timeout=source.timeout)
    except (PySparkException, ValueError):
        raise JobError("source.url is not a Spark Connect URL. Write sc://HOST:PORT.") from None
    except grpc.FutureTimeoutError:
        raise RunError(
            f"Cannot connect to Spark at {builder.endpoint} within {source.timeout} seconds. "
            "Check source.url, and that the server runs."
        ) from None
    session = SparkSession(builder)
    # Left alone, the client retries a lost server for ten minutes.
    session.client.set_retry_policies([DefaultPolicy(max_retries=3, max_backoff=1000)])
    return session
