"""BigQuery, through Google's client."""

from collections.abc import Generator, Sequence
from contextlib import suppress
from functools import cached_property
from typing import Any

import polars as pl
import requests
from google.api_core.exceptions import GoogleAPIError, NotFound
from google.auth.credentials import AnonymousCredentials
from google.auth.exceptions import GoogleAuthError
from google.cloud import bigquery
from sqlglot import exp

from pilz.codegen.dialects import DIALECTS
from pilz.codegen.nodes import Sql, call, cast, text, whole
from pilz.darkwing.adapters.warehouse import TAG, Address, Warehouse, one_line
from pilz.darkwing.ddl import ReplaceDdl
from pilz.darkwing.engine import DRAWS
from pilz.darkwing.relation import Field
from pilz.errors import PilzError
from pilz.model.columns import Kind

_KINDS = {
    r"INTEGER|INT64": Kind.CODE,
    r"FLOAT(64)?|(BIG)?NUMERIC": Kind.NUMBER,
    r"STRING": Kind.TEXT,
    r"BOOL(EAN)?": Kind.BOOLEAN,
    r"DATE": Kind.DATE,
    r"DATETIME": Kind.TIMESTAMP,
    r"TIMESTAMP": Kind.INSTANT,
    r"INTERVAL": Kind.DURATION,
    r"TIME": Kind.CLOCK,
}
_OPTIONS = {"location", "maximum_bytes_billed", "api_endpoint", "use_bqstorage_api"}


class _BigQueryDdl(ReplaceDdl):
    def described(self, comment: str) -> str:
        return f"OPTIONS (description = {self.engine.quoted(comment)})"

    def tables_beside(self, table: exp.Table) -> list[str]:
        assert isinstance(self.engine, Adapter)
        return self.engine.tables(f"{table.catalog}.{table.db}")

    def drop(self, table: exp.Table) -> None:
        assert isinstance(self.engine, Adapter)
        self.engine.delete(table)


class Adapter(Warehouse):
    """A client with the application's default credentials."""

    dialect = DIALECTS["bigquery"]
    driver_errors = (GoogleAPIError, GoogleAuthError, requests.RequestException)
    kinds = _KINDS
    ddl_type = _BigQueryDdl
    title, url_form = "BigQuery", "bigquery://PROJECT/DATASET?location=NAME"

    def _connect(self, address: Address, timeout: int) -> None:
        options, self._dataset = address.options, address.path[0]
        if options.keys() - _OPTIONS or not address.host:
            raise ValueError
        endpoint = options.get("api_endpoint", "")
        self._client: Any = bigquery.Client(
            address.host,
            # Credentials never travel in the clear.
            AnonymousCredentials() if endpoint.startswith("http://") else None,
            location=options.get("location"),
            client_options={"api_endpoint": endpoint} if endpoint else None,
        )
        self._config: dict[str, Any] = {"labels": {"application": TAG}}
        if self._dataset:
            self._config["default_dataset"] = f"{address.host}.{self._dataset}"
        if most := options.get("maximum_bytes_billed"):
            self._config["maximum_bytes_billed"] = int(most)
        self._uses_storage = options.get("use_bqstorage_api", not endpoint)
        # Left alone, the client retries for ten minutes.
        self._patience = {"retry": bigquery.DEFAULT_RETRY.with_timeout(timeout), "timeout": timeout}
        self._job("SELECT 1", dry_run=True)
        self._patience["timeout"] = 600  # it has answered; planning a large model may take longer

    def close(self) -> None:
        self._client.close()

    def _job(self, sql: str, *, dry_run: bool = False) -> Any:
        config = bigquery.QueryJobConfig(dry_run=dry_run, **self._config)
        return self._client.query(sql, config, job_retry=None, **self._patience)

    def _batches(self, sql: str) -> Generator[pl.DataFrame, None, None]:
        job = self._job(sql)
        try:
            rows = job.result(job_retry=None)
        except KeyboardInterrupt:
            with suppress(*self.driver_errors):
                job.cancel(**self._patience)
            raise
        self._billed(job.total_bytes_processed)
        if not sql.startswith(("SELECT", "WITH")):
            yield pl.DataFrame()
        elif not rows.total_rows:
            yield pl.DataFrame(rows.to_arrow(create_bqstorage_client=False))
        else:
            storage = self._storage if self._uses_storage else None
            yield from map(pl.DataFrame, rows.to_arrow_iterable(storage))

    @cached_property
    def _storage(self) -> Any:
        """The Storage API's client, which sends Arrow instead of pages of JSON."""
        from google.cloud.bigquery_storage import BigQueryReadClient

        return BigQueryReadClient()

    def _explain(self, error: Exception) -> PilzError:
        first = next(iter(getattr(error, "errors", None) or ()), None)
        detail = first if isinstance(first, dict) else {}
        message = one_line(detail.get("message") or error)
        is_job = detail.get("reason") in ("invalidQuery", "invalid", "notFound")
        return self._failure(message, is_job=is_job, is_data=False)

    def describe(self, select: exp.Select) -> tuple[Field, ...]:
        with self.sending(select) as sql:
            schema = self._job(sql, dry_run=True).schema
        return self._fields(
            (c.name, "ARRAY" if c.mode == "REPEATED" else c.field_type) for c in schema
        )

    def tables(self, dataset: str | None = None) -> list[str]:
        """Of this dataset, or the URL's."""
        if not (dataset := dataset or self._dataset):
            return []
        with self.explaining():
            return sorted(t.table_id for t in self._client.list_tables(dataset, **self._patience))

    def delete(self, table: exp.Table) -> None:
        """By the API, which takes no job."""
        with self.sending(f"DROP TABLE {self.sql(table)}"):
            self._client.delete_table(_path(table), **self._patience)

    def digest(self, values: Sequence[Sql]) -> Sql:
        listed = exp.Array(expressions=[cast(value, "TEXT") for value in values])
        return call("FARM_FINGERPRINT", call("TO_JSON_STRING", listed))

    def mix(self, digest: Sql, salt: int) -> Sql:
        mixed = call("FARM_FINGERPRINT", call("CONCAT", cast(digest, "TEXT"), text(f" {salt}")))
        return self.dialect.common_bits(mixed, whole(DRAWS - 1))

    @cached_property
    def _opened_at(self) -> str:
        return str(self.run("SELECT CURRENT_TIMESTAMP()").item().isoformat(" "))

    def _time_travel(self, table: exp.Table) -> str | None:
        return f"FOR SYSTEM_TIME AS OF TIMESTAMP {self.quoted(self._opened_at)}"

    def placed(self, table: exp.Table) -> exp.Table:
        # One pair of backticks may hold all three parts.
        parts = _path(table).rsplit(".", 2)
        *_, project, dataset, own = None, None, *parts
        return self._placed(
            exp.table_(own or "", dataset, project), self._client.project, self._dataset
        )

    def comment_on(self, table: exp.Table) -> str | None:
        with self.explaining(), suppress(NotFound):
            return self._client.get_table(_path(table), **self._patience).description or ""
        return None


def _path(table: exp.Table) -> str:
    return ".".join(part.name for part in table.parts)
