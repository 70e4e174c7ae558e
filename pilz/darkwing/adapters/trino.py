"""Trino, through its Python client. It reads any catalog, and writes to Iceberg."""

import getpass
import re
from collections.abc import Generator, Sequence
from contextlib import suppress
from typing import Any

import polars as pl
import requests
import trino
from sqlglot import exp
from trino import auth, exceptions

from pilz.codegen.dialects import DIALECTS
from pilz.codegen.nodes import Sql, call, cast, select_from, whole
from pilz.darkwing.adapters.warehouse import TAG, Address, Warehouse, one_line
from pilz.darkwing.ddl import ReplaceDdl
from pilz.darkwing.engine import DRAWS
from pilz.darkwing.relation import Field
from pilz.errors import PilzError, RunError
from pilz.model.columns import Kind

_KINDS = {
    r"tinyint|smallint|integer|bigint|decimal\(\d+, ?0\)": Kind.CODE,
    r"real|double|decimal\(.*\)": Kind.NUMBER,
    r"(var)?char(\(\d+\))?|uuid": Kind.TEXT,
    r"boolean": Kind.BOOLEAN,
    r"date": Kind.DATE,
    r"timestamp(\(\d+\))?": Kind.TIMESTAMP,
    r"timestamp(\(\d+\))? with time zone": Kind.INSTANT,
    r"(?i)interval day to second": Kind.DURATION,
    r"time(\(\d+\))?": Kind.CLOCK,
}
_DTYPES: dict[Kind | None, pl.DataType] = {
    Kind.CODE: pl.Int64(),
    Kind.NUMBER: pl.Float64(),
    Kind.BOOLEAN: pl.Boolean(),
    Kind.DATE: pl.Date(),
    Kind.TIMESTAMP: pl.Datetime("us"),
    Kind.INSTANT: pl.Datetime("us", "UTC"),
    Kind.DURATION: pl.Duration("us"),
    Kind.CLOCK: pl.Time(),
}
_BAD_DATA = ("INVALID_CAST_ARGUMENT", "DIVISION_BY_ZERO", "NUMERIC_VALUE_OUT_OF_RANGE")
_FETCH_ROWS = 50_000


class _TrinoDdl(ReplaceDdl):
    def tables_beside(self, table: exp.Table) -> list[str]:
        return self.run(f"SHOW TABLES FROM {self.schema_of(table)}").to_series().to_list()


class Adapter(Warehouse):
    """A client, whose session runs in UTC."""

    dialect = DIALECTS["trino"]
    driver_errors = (exceptions.Error, exceptions.HttpError, requests.RequestException)
    kinds = _KINDS
    ddl_type = _TrinoDdl
    title, url_form = "Trino", "trino://USER@HOST:PORT/CATALOG/SCHEMA"

    def _connect(self, address: Address, timeout: int) -> None:
        options, user = dict(address.options), address.user or getpass.getuser()
        if token := options.pop("access_token", None):
            options["auth"] = auth.JWTAuthentication(token)
        elif options.pop("externalAuthentication", False):
            options["auth"] = auth.OAuth2Authentication()
        elif address.password:
            options["auth"] = auth.BasicAuthentication(user, address.password)
        secure = "auth" in options or address.port == 443
        settings: dict[str, Any] = {
            "http_scheme": "https" if secure else "http",
            "source": TAG,
            "client_tags": [TAG],
            "timezone": "UTC",
            "request_timeout": timeout,
            "max_attempts": 1,
        }
        self._catalog, self._schema = address.path
        self._connection = trino.dbapi.connect(
            address.host,
            address.port or (443 if secure else 8080),
            user,
            catalog=self._catalog,
            schema=self._schema,
            **settings | options,
        )
        self._execute("SELECT 1")
        # From here on, a coordinator that is busy planning may be slow to answer.
        self._connection.request_timeout, self._connection.max_attempts = (timeout, 600), 3

    def close(self) -> None:
        self._connection.close()

    def _batches(self, sql: str) -> Generator[pl.DataFrame, None, None]:
        cursor = self._connection.cursor()
        try:
            cursor.execute(sql)
            while True:
                rows = cursor.fetchmany(_FETCH_ROWS)
                self._described = [column[:2] for column in cursor.description or ()]
                cells = zip(*rows, strict=True) if rows else [()] * len(self._described)
                yield pl.DataFrame(list(map(self._series, self._described, cells)))
                if len(rows) < _FETCH_ROWS:
                    break
        except (KeyboardInterrupt, GeneratorExit):
            with suppress(*self.driver_errors):
                cursor.cancel()
            raise
        self._billed(cursor.stats.get("physicalInputBytes"))

    def _series(self, column: Sequence[str], values: Sequence[Any]) -> pl.Series:
        label, held = column
        if digits := re.fullmatch(r"decimal\((\d+), ?(\d+)\)", held):
            return pl.Series(label, values, pl.Decimal(int(digits[1]), int(digits[2])))
        dtype = _DTYPES.get(self.kind_of(held))
        if dtype is None and not held.startswith("varchar"):
            values = [None if value is None else str(value) for value in values]
        return pl.Series(label, values, pl.String if dtype is None else dtype)

    def _explain(self, error: Exception) -> PilzError:
        if not isinstance(error, exceptions.TrinoQueryError):
            return RunError(f"The connection to Trino was lost: {one_line(error)}. Run it again.")
        is_job = error.error_type == "USER_ERROR" and error.error_name != "PERMISSION_DENIED"
        message = one_line(error.message)
        if "replacing tables" in message:
            message += ". Put score.output.table in an Iceberg catalog."
        return self._failure(message, is_job=is_job, is_data=error.error_name in _BAD_DATA)

    def describe(self, select: exp.Select) -> tuple[Field, ...]:
        self.run(select_from(select.subquery("pilz_described")).limit(0))
        return self._fields(self._described)

    def tables(self) -> list[str]:
        return self.run("SHOW TABLES").to_series().to_list()

    def digest(self, values: Sequence[Sql]) -> Sql:
        listed = exp.Array(expressions=[cast(value, "TEXT") for value in values])
        return _hashed(call("TO_UTF8", call("JSON_FORMAT", cast(listed, "JSON"))))

    def mix(self, digest: Sql, salt: int) -> Sql:
        both = call("CONCAT", *(call("TO_BIG_ENDIAN_64", each) for each in (digest, whole(salt))))
        return call("BITWISE_AND", _hashed(both), whole(DRAWS - 1))

    def _time_travel(self, table: exp.Table) -> str | None:
        branches = table.copy()
        branches.set("this", exp.to_identifier(f"{table.name}$refs", True))
        found = self.run(f"SELECT snapshot_id FROM {self.sql(branches)} WHERE name = 'main'")
        return f"FOR VERSION AS OF {int(found.item())}" if len(found) else None

    def placed(self, table: exp.Table) -> exp.Table:
        return self._placed(table, self._catalog, self._schema)

    def comment_on(self, table: exp.Table) -> str | None:
        catalog, schema, own = (self.quoted(part.name.lower()) for part in table.parts)
        found = self.run(
            "SELECT coalesce(comment, '') FROM system.metadata.table_comments WHERE "
            f"catalog_name = {catalog} AND schema_name = {schema} AND table_name = {own}"
        )
        return str(found.item()) if len(found) else None


def _hashed(data: Sql) -> Sql:
    return call("FROM_BIG_ENDIAN_64", call("XXHASH64", data))
