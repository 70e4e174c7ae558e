"""The dialects that Pilz writes."""

from pilz.codegen.dialects.base import Dialect
from pilz.codegen.dialects.bigquery import BigQuery
from pilz.codegen.dialects.clickhouse import ClickHouse
from pilz.codegen.dialects.databricks import Databricks
from pilz.codegen.dialects.duckdb import DuckDB
from pilz.codegen.dialects.mysql import MySQL
from pilz.codegen.dialects.postgres import Postgres
from pilz.codegen.dialects.redshift import Redshift
from pilz.codegen.dialects.snowflake import Snowflake
from pilz.codegen.dialects.spark import Spark
from pilz.codegen.dialects.sqlite import SQLite
from pilz.codegen.dialects.trino import Trino
from pilz.codegen.dialects.tsql import TSql
from pilz.errors import JobError, did_you_mean

__all__ = ["DIALECTS", "Dialect", "dialect_named"]

DIALECTS: dict[str, Dialect] = {
    dialect.name: dialect
    for dialect in (
        DuckDB(),
        Postgres(),
        Spark(),
        SQLite(),
        MySQL(),
        ClickHouse(),
        Snowflake(),
        BigQuery(),
        Redshift(),
        Databricks(),
        Trino(),
        TSql(),
    )
}


def dialect_named(name: str) -> Dialect:
    """The dialect of that name, or an error that suggests one."""
    if name.lower() not in DIALECTS:
        raise JobError(f"Unknown dialect {name!r}. {did_you_mean(name, DIALECTS, 'dialects')}")
    return DIALECTS[name.lower()]
