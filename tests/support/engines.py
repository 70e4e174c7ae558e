"""Each engine behind one small interface, through its own driver and not through Pilz."""

import io
import sqlite3
import time
import uuid
from contextlib import closing
from datetime import date
from decimal import Decimal

import duckdb
import polars as pl

ZONE = "America/New_York"
"""Sessions run in a zone with summer time, so that nothing can lean on UTC."""


class Engine:
    holds_infinity = True
    rounds_seconds = False

    def __init__(self, folder):
        self.folder, self.schema = folder, f"s{uuid.uuid4().hex[:10]}"

    def qualified(self, name):
        return f"{self.schema}.{name}"

    def held(self, frame):
        """With the names that its columns have once loaded."""
        return frame

    def wait_for_pilz(self):
        """A server may still be committing what a killed client has sent."""

    def parquet(self, frame):
        file = self.folder / f"{uuid.uuid4().hex}.parquet"
        frame.write_parquet(file)
        return file

    def columns(self, frame, types, quote='"'):
        return ", ".join(
            f"{quote}{c.name.replace(quote, quote * 2)}{quote} {types[kind_of(c.dtype)]}"
            for c in frame
        )


def kind_of(dtype):
    return "instant" if getattr(dtype, "time_zone", None) else type(dtype).__name__


def fetched(cursor):
    if not cursor.description:
        return pl.DataFrame()
    names = [column[0] for column in cursor.description]
    return pl.DataFrame(
        list(cursor.fetchall()), schema=names, orient="row", infer_schema_length=None
    )


class DuckDB(Engine):
    dialect = "duckdb"

    def __init__(self, folder):
        super().__init__(folder)
        self.url, self.schema = str(folder / "warehouse.duckdb"), "main"

    def query(self, sql):
        with duckdb.connect(self.url) as connection:
            connection.execute(f"SET TimeZone = '{ZONE}'")
            result = connection.sql(sql)
            return pl.DataFrame() if result is None else pl.DataFrame(result.materialize())

    def load(self, name, frame):
        self.query(f"CREATE OR REPLACE TABLE {name} AS FROM '{self.parquet(frame)}'")

    def tables(self):
        return set(self.query("SHOW TABLES")["name"])


class Postgres(Engine):
    dialect = "postgres"
    TYPES = {
        "Int64": "bigint", "Int32": "int", "Float64": "float8", "Float32": "real", "String": "text",
        "Boolean": "bool", "Date": "date", "Datetime": "timestamp", "instant": "timestamptz",
        "Decimal": "numeric(8, 2)",
    }  # fmt: skip

    def __init__(self, folder, url):
        super().__init__(folder)
        self.url = url
        self.query(f"CREATE SCHEMA {self.schema}")

    def connect(self):
        import psycopg

        return psycopg.connect(self.url, autocommit=True)

    def wait_for_pilz(self):
        while len(self.query("SELECT 1 FROM pg_stat_activity WHERE application_name = 'pilz'")):
            time.sleep(0.01)

    def query(self, sql):
        with self.connect() as connection:
            return fetched(connection.execute(sql.encode()))

    def load(self, name, frame):
        table = self.qualified(name)
        self.query(
            f"DROP TABLE IF EXISTS {table}; CREATE TABLE {table} "
            f"({self.columns(frame, self.TYPES)})"
        )
        with (
            self.connect() as connection,
            connection.cursor().copy(f"COPY {table} FROM STDIN") as rows,
        ):
            for row in frame.iter_rows():
                rows.write_row(row)

    def tables(self):
        listed = (
            f"SELECT table_name FROM information_schema.tables WHERE table_schema = '{self.schema}'"
        )
        return set(self.query(listed)["table_name"])


class Spark(Engine):
    dialect = "spark"

    def __init__(self, folder, url, session):
        super().__init__(folder)
        self.url, self.session = url, session
        self.query(f"CREATE SCHEMA {self.schema}")

    def query(self, sql):
        result = self.session.sql(sql)
        return pl.DataFrame(result.toArrow()) if result.columns else pl.DataFrame()

    def load(self, name, frame):
        self.session.sql(f"DROP TABLE IF EXISTS {self.qualified(name)}")
        self.session.sql(
            f"CREATE TABLE {self.qualified(name)} USING parquet LOCATION '{self.parquet(frame)}'"
        )

    def tables(self):
        return set(
            self.query(f"SHOW TABLES IN {self.schema}").filter(isTemporary=False)["tableName"]
        )


class SQLite(Engine):
    dialect = "sqlite"
    TYPES = dict.fromkeys(Postgres.TYPES, "NUMERIC") | {"String": "TEXT COLLATE NOCASE"}

    def qualified(self, name):
        return name

    def query(self, sql, rows=None):
        with closing(sqlite3.connect(self.folder / "warehouse.sqlite")) as connection, connection:
            return fetched(connection.executemany(sql, rows) if rows else connection.execute(sql))

    def load(self, name, frame):
        def stored(value):
            return (
                value.isoformat()
                if isinstance(value, date)
                else float(value)
                if isinstance(value, Decimal)
                else value
            )

        self.query(f"CREATE TABLE {name} ({self.columns(frame, self.TYPES)})")
        rows = [[stored(value) for value in row] for row in frame.iter_rows()]
        self.query(f"INSERT INTO {name} VALUES ({', '.join('?' * frame.width)})", rows)


class MariaDB(Engine):
    dialect, holds_infinity = "mysql", False
    TYPES = Postgres.TYPES | {
        "Float32": "float",
        "Datetime": "datetime(6)",
        "instant": "timestamp(6) NULL",
    }

    def __init__(self, folder, port):
        import pymysql

        super().__init__(folder)
        self._connection = pymysql.connect(
            host="127.0.0.1", port=port, user="root", autocommit=True
        )
        self.query(f"CREATE SCHEMA {self.schema} CHARACTER SET utf8mb4")
        self.query(f"USE {self.schema}")

    def query(self, sql):
        with self._connection.cursor() as cursor:
            cursor.execute("SET time_zone = '-05:00'")
            cursor.execute(sql)
            return fetched(cursor)

    def load(self, name, frame):
        self.query(f"CREATE TABLE {name} ({self.columns(frame, self.TYPES, '`')})")
        with self._connection.cursor() as cursor:
            cursor.execute("SET time_zone = '+00:00'")
            cursor.executemany(
                f"INSERT INTO {name} VALUES ({', '.join(['%s'] * frame.width)})", frame.rows()
            )


class ClickHouse(Engine):
    dialect = "clickhouse"
    _ZONE = "Asia/Kolkata"
    """Its times without a zone are in the session's, so summer time would rule some out."""

    def __init__(self, folder, session, path):
        super().__init__(folder)
        self._session, self.url = (
            session,
            f"clickhouse://?interface=chdb&path={path}",
        )
        self._session.query(f"CREATE DATABASE {self.schema}")
        self._session.query(f"SET session_timezone = '{self._ZONE}'")

    def query(self, sql):
        result = self._session.query(sql, "Parquet").bytes()
        return pl.read_parquet(io.BytesIO(result)) if result else pl.DataFrame()

    def load(self, name, frame):
        # It would take Parquet's timestamps without a zone for UTC.
        clocks = [
            f"CAST(toString(`{c.name}`) AS Nullable(DateTime64(6))) AS `{c.name}`"
            for c in frame
            if kind_of(c.dtype) == "Datetime"
        ]
        columns = f"* REPLACE ({', '.join(clocks)})" if clocks else "*"
        self._session.query(
            f"CREATE OR REPLACE TABLE {self.qualified(name)} ENGINE = MergeTree ORDER BY tuple() "
            f"AS SELECT {columns} FROM file('{self.parquet(frame)}')"
        )

    def tables(self):
        return set(self.query(f"SHOW TABLES FROM {self.schema}")["name"])
