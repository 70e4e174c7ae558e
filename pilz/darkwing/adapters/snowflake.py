"""Snowflake, through its connector."""

from collections.abc import Generator, Sequence
from functools import cached_property
from typing import Any

import polars as pl
import snowflake.connector
from snowflake.connector import errors
from snowflake.connector.constants import FIELD_ID_TO_NAME
from sqlglot import exp

from pilz.codegen.dialects import DIALECTS
from pilz.codegen.nodes import Sql, call, cast, name, whole
from pilz.darkwing.adapters.warehouse import TAG, Address, Warehouse, one_line
from pilz.darkwing.ddl import ReplaceDdl, Sender
from pilz.darkwing.engine import DRAWS
from pilz.darkwing.relation import Field
from pilz.errors import PilzError
from pilz.model.columns import Kind

_KINDS = {
    r"NUMBER\(\d+,0\)": Kind.CODE,
    r"NUMBER\(.*\)|REAL": Kind.NUMBER,
    r"TEXT": Kind.TEXT,
    r"BOOLEAN": Kind.BOOLEAN,
    r"DATE": Kind.DATE,
    r"TIMESTAMP(_NTZ)?": Kind.TIMESTAMP,
    r"TIMESTAMP_L?TZ": Kind.INSTANT,
    r"TIME": Kind.CLOCK,
}
_SESSION = {
    "QUERY_TAG": TAG,
    "TIMEZONE": "UTC",
    "QUOTED_IDENTIFIERS_IGNORE_CASE": False,
    "ABORT_DETACHED_QUERY": True,  # so that a killed run's statement stops
}


class _SnowflakeDdl(ReplaceDdl):
    keeping = " COPY GRANTS"

    def described(self, comment: str) -> str:
        return f"COMMENT = {self.engine.quoted(comment)}"

    def tables_beside(self, table: exp.Table) -> list[str]:
        return self.run(_about(self.engine, table, "table_name")).to_series().to_list()


class Adapter(Warehouse):
    """A session in UTC. On Ctrl-C, the connector cancels the statement."""

    dialect = DIALECTS["snowflake"].with_exact_names()
    driver_errors = (errors.Error,)
    kinds = _KINDS
    ddl_type = _SnowflakeDdl
    title, url_form = "Snowflake", "snowflake://USER@ACCOUNT/DATABASE/SCHEMA?warehouse=NAME"

    def _connect(self, address: Address, timeout: int) -> None:
        settings: dict[str, Any] = {
            "account": address.host,
            "user": address.user,
            "password": address.password,
            "database": address.path[0],
            "schema": address.path[1],
            "login_timeout": timeout,
            # Without it, the connector retries for ever. It also ends a statement that long.
            "network_timeout": 6 * 3600,
            "arrow_number_to_decimal": True,
            "session_parameters": _SESSION,
        }
        given = {key: value for key, value in settings.items() if value}
        numbers = {key: int(value) for key, value in address.options.items() if "timeout" in key}
        self._connection = snowflake.connector.connect(**given | address.options | numbers)

    def close(self) -> None:
        self._connection.close(retry=False)

    def _batches(self, sql: str) -> Generator[pl.DataFrame, None, None]:
        with self._connection.cursor() as cursor:
            cursor.execute(sql)
            if not sql.startswith(("SELECT", "WITH")):
                yield pl.DataFrame()
                return
            exact = {"force_microsecond_precision": True}  # nanoseconds end in the year 2262
            if cursor.rowcount:
                yield from map(pl.DataFrame, cursor.fetch_arrow_batches(**exact))
            else:
                yield pl.DataFrame(cursor.fetch_arrow_all(force_return_table=True, **exact))

    def _explain(self, error: Exception) -> PilzError:
        state = getattr(error, "sqlstate", None) or ""
        is_job = state.startswith(("42", "02", "0A")) and state != "42501"
        message = one_line(getattr(error, "raw_msg", None) or error)
        return self._failure(message, is_job=is_job, is_data=state.startswith("22"))

    def describe(self, select: exp.Select) -> tuple[Field, ...]:
        with self.sending(select) as sql, self._connection.cursor() as cursor:
            columns = cursor.describe(sql) or []
        types = (
            held if held != "FIXED" else f"NUMBER(38,{column.scale})"
            for column in columns
            for held in [FIELD_ID_TO_NAME[column.type_code]]
        )
        return self._fields(zip((column.name for column in columns), types, strict=True))

    def tables(self) -> list[str]:
        here = self.placed(exp.table_("any"))
        return sorted(self.run(_about(self, here, "table_name")).to_series())

    def digest(self, values: Sequence[Sql]) -> Sql:
        return cast(call("BITAND", call("HASH", *values), whole(2**63 - 1)), "BIGINT")

    def mix(self, digest: Sql, salt: int) -> Sql:
        mixed = call("HASH", call("HASH", digest, whole(salt)))
        return cast(call("BITAND", mixed, whole(DRAWS - 1)), "BIGINT")

    @cached_property
    def _opened_at(self) -> str:
        return str(self.run("SELECT CURRENT_TIMESTAMP()").item().isoformat())

    def _time_travel(self, table: exp.Table) -> str | None:
        return f"AT(TIMESTAMP => CAST({self.quoted(self._opened_at)} AS TIMESTAMP_TZ))"

    def placed(self, table: exp.Table) -> exp.Table:
        return self._placed(table, *self.run("SELECT CURRENT_DATABASE(), CURRENT_SCHEMA()").row(0))

    def comment_on(self, table: exp.Table) -> str | None:
        comments = _about(self, table, "COALESCE(comment, '')")
        found = self.run(f"{comments} AND table_name = {self.quoted(table.name)}")
        return str(found.item()) if len(found) else None


def _about(engine: Sender, table: exp.Table, fact: str) -> str:
    """A SELECT of one fact about each table of this one's schema."""
    listing = f"{engine.sql(name(table.catalog))}.information_schema.tables"
    return f"SELECT {fact} FROM {listing} WHERE table_schema = {engine.quoted(table.db)}"
