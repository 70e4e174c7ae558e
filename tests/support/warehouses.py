"""The warehouses and their stand-ins, each through its own client and not through Pilz."""

import io
from urllib.parse import urlsplit

import polars as pl
import pyarrow.parquet

from pilz.codegen.dialects import DIALECTS
from pilz.darkwing.adapters.warehouse import Address
from tests.support.engines import ZONE, Engine, Postgres, fetched, kind_of


class Trino(Engine):
    """Its Iceberg catalog keeps files on this machine, so that a table can be loaded as one."""

    dialect = "trino"

    def __init__(self, folder, url):
        import trino

        super().__init__(folder)
        self.url, port = f"{url}/{self.schema}", urlsplit(url).port
        self._connection = trino.dbapi.connect(
            "127.0.0.1", port, "test", catalog="iceberg", timezone=ZONE
        )
        self.query(f"CREATE SCHEMA {self.schema}")

    def query(self, sql):
        cursor = self._connection.cursor()
        cursor.execute(sql)
        return fetched(cursor)

    def held(self, frame):
        return frame.rename(str.lower)

    def load(self, name, frame):
        from pyiceberg.catalog.memory import InMemoryCatalog

        rows = pyarrow.parquet.read_table(self.parquet(frame))
        catalog = InMemoryCatalog(
            "loading", warehouse=self.parquet(frame[:0]).with_suffix("").as_uri()
        )
        catalog.create_namespace("rows")
        table = catalog.create_table("rows.rows", rows.schema)
        if len(rows):
            table.append(rows)
        self.query(f"DROP TABLE IF EXISTS {self.qualified(name)}")
        self.query(
            f"CALL system.register_table('{self.schema}', '{name}', '{table.location()}', "
            f"'{table.metadata_location.rpartition('/')[2]}')"
        )

    def tables(self):
        return set(self.query(f"SHOW TABLES FROM {self.schema}").to_series())


class Snowflake(Engine):
    """Columns are created in quotes, as a pandas upload creates them."""

    dialect = "snowflake"

    def __init__(self, folder, url):
        import snowflake.connector

        super().__init__(folder)
        self.url, address = url, Address.of(url)
        self._connection = snowflake.connector.connect(
            account=address.host,
            user=address.user,
            password=address.password,
            database=address.path[0],
            schema=address.path[1],
            **address.options | {"network_timeout": 60},
        )
        self.query(f"CREATE SCHEMA {self.schema}")

    def query(self, sql):
        frame = fetched(self._connection.cursor().execute(sql))
        return frame.rename(lambda column: column.lower() if column.isupper() else column)

    def load(self, name, frame):
        types = Postgres.TYPES | {
            "String": "varchar", "Float64": "double", "Float32": "float", "Boolean": "boolean",
            "Datetime": "timestamp_ntz", "instant": "timestamp_tz",
        }  # fmt: skip
        table = self.qualified(name)
        self.query(f"CREATE OR REPLACE TABLE {table} ({self.columns(frame, types)})")
        if len(frame):
            self._upload(table, frame)

    def _upload(self, table, frame):
        numbered = frame.rename({column: f"C{at}" for at, column in enumerate(frame.columns)})
        stage, cells = self.qualified("loading"), ", ".join(f"$1:{c}" for c in numbered.columns)
        self.query(f"CREATE OR REPLACE STAGE {stage}")
        self.query(f"PUT 'file://{self.parquet(numbered)}' @{stage} AUTO_COMPRESS = FALSE")
        self.query(
            f"COPY INTO {table} FROM (SELECT {cells} FROM @{stage}) "
            "FILE_FORMAT = (TYPE = PARQUET) PURGE = TRUE"
        )

    def tables(self):
        listed = self.query(
            "SELECT table_name FROM information_schema.tables "
            f"WHERE table_schema = '{self.schema.upper()}'"
        )
        return {name.lower() for name in listed.to_series()}


class BigQuery(Engine):
    dialect = "bigquery"
    rounds_seconds = True
    """Its stand-in does so in UNIX_SECONDS, where BigQuery and ZetaSQL cut them."""
    TYPES = {
        "Int64": "INT64", "Int32": "INT64", "Float64": "FLOAT64", "Float32": "FLOAT64",
        "String": "STRING", "Boolean": "BOOL", "Date": "DATE", "Datetime": "DATETIME",
        "instant": "TIMESTAMP", "Decimal": "NUMERIC",
    }  # fmt: skip

    def __init__(self, folder, url):
        from google.auth.credentials import AnonymousCredentials
        from google.cloud import bigquery

        super().__init__(folder)
        self.url, address = url, Address.of(url)
        endpoint = address.options.get("api_endpoint")
        self._client = bigquery.Client(
            address.host,
            AnonymousCredentials() if endpoint else None,
            location=address.options.get("location"),
            client_options={"api_endpoint": endpoint},
        )
        self._client.create_dataset(self.schema)

    def query(self, sql):
        rows = self._client.query(sql, retry=None, job_retry=None).result(retry=None)
        return pl.DataFrame(rows.to_arrow(create_bqstorage_client=False) if rows.schema else None)

    def held(self, frame):
        return frame.rename(DIALECTS["bigquery"].column_name)

    def load(self, name, frame):
        from google.cloud import bigquery

        frame = self.held(frame)
        schema = [bigquery.SchemaField(c.name, self.TYPES[kind_of(c.dtype)]) for c in frame]
        table = f"{self._client.project}.{self.qualified(name)}"
        self._client.delete_table(table, not_found_ok=True)
        self._client.create_table(bigquery.Table(table, schema))
        config = bigquery.LoadJobConfig(source_format="PARQUET", schema=schema)
        rows = io.BytesIO(self.parquet(frame).read_bytes())
        self._client.load_table_from_file(rows, table, job_config=config).result()

    def tables(self):
        return {table.table_id for table in self._client.list_tables(self.schema)}
