"""One small adapter for each engine."""

from typing import NamedTuple

from pilz.codegen.dialects import DIALECTS, Dialect
from pilz.darkwing.engine import Engine, OutputUse, Traffic
from pilz.errors import JobError, listing, optional
from pilz.settings.source import Source


class _Adapter(NamedTuple):
    name: str
    """Of its module, its dialect and its extra."""
    driver: str


_DUCKDB = _Adapter("duckdb", "duckdb")
_POSTGRES = _Adapter("postgres", "psycopg")
_SPARK = _Adapter("spark", "pyspark")
_SCHEMES = {
    "postgresql": _POSTGRES,
    "postgres": _POSTGRES,
    "sc": _SPARK,
    "trino": _Adapter("trino", "trino"),
    "clickhouse": _Adapter("clickhouse", "clickhouse-connect"),
    "snowflake": _Adapter("snowflake", "snowflake-connector-python"),
    "bigquery": _Adapter("bigquery", "google-cloud-bigquery"),
}


def connect(
    source: Source, traffic: Traffic, use: OutputUse | None = None, data: object = None
) -> Engine:
    """A connection that only reads, unless `use` says otherwise.

    `data` is the frame, connection or session that the source stands for.
    """
    adapter = _adapter(source, data)
    module = optional(f"{__name__}.{adapter.name}", adapter.driver, adapter.name)
    engine: Engine = module.Adapter(source, traffic, use, data)
    return engine


def dialect_of(source: Source, data: object = None) -> Dialect:
    """The dialect in which a job's own SQL is written. Needs no driver."""
    return DIALECTS[_adapter(source, data).name]


def is_connection(data: object) -> bool:
    """Whether this is a DuckDB connection or a Spark session, without importing either."""
    return type(data).__name__ in ("DuckDBPyConnection", "SparkSession")


def _adapter(source: Source, data: object) -> _Adapter:
    if source.storage == "connection" and type(data).__name__ == "SparkSession":
        return _SPARK
    if source.storage != "server":
        return _DUCKDB
    scheme = source.url.partition("://")[0].lower()
    if scheme not in _SCHEMES:
        raise JobError(
            f"Pilz cannot connect to {scheme}:// URLs. It knows {listing(_SCHEMES)}, and data "
            "files. For another warehouse, go through Trino, or train on an extract and use "
            "`pilz export`."
        )
    return _SCHEMES[scheme]
