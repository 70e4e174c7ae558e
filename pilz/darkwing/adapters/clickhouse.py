"""ClickHouse, through clickhouse-connect."""

import re
import uuid
from collections.abc import Generator, Sequence
from contextlib import suppress
from typing import Any

import clickhouse_connect
import polars as pl
import pyarrow
from clickhouse_connect.driver.exceptions import Error, OperationalError
from sqlglot import exp
from urllib3.exceptions import HTTPError

from pilz.codegen.dialects import DIALECTS
from pilz.codegen.dialects.clickhouse import SETTINGS
from pilz.codegen.nodes import Sql, call, whole
from pilz.darkwing.adapters.warehouse import TAG, Address, Warehouse, one_line
from pilz.darkwing.ddl import ReplaceDdl
from pilz.darkwing.relation import Field
from pilz.errors import JobError, PilzError, RunError
from pilz.model.columns import Kind

_KINDS = {
    r"U?Int\d+|Decimal\(\d+, 0\)": Kind.CODE,
    r"B?Float\d+|Decimal\(.*\)": Kind.NUMBER,
    r"String|FixedString\(\d+\)|Enum\d+\(.*\)|UUID": Kind.TEXT,
    r"Bool": Kind.BOOLEAN,
    r"Date(32)?": Kind.DATE,
    r"DateTime|DateTime64\(\d\)": Kind.TIMESTAMP,
    r"DateTime(64)?\(.*'\)": Kind.INSTANT,
    r"Time|Time64\(\d\)": Kind.CLOCK,
}
_SETTINGS = SETTINGS | {
    "max_query_size": 100_000_000,
    "group_by_use_nulls": 1,  # or a grouping set shows 0 for the keys that it lacks
    "aggregate_functions_null_for_empty": 0,
    "output_format_arrow_string_as_string": 1,
    "log_comment": TAG,
}
_BAD_JOB = "UNKNOWN_|SYNTAX_ERROR|ILLEGAL_|NO_COMMON_TYPE|AMBIGUOUS_|NUMBER_OF_ARGUMENTS"
_BAD_DATA = "CANNOT_PARSE|CANNOT_CONVERT|ILLEGAL_DIVISION|CANNOT_INSERT_NULL"


class _ClickHouseDdl(ReplaceDdl):
    schema_word = "DATABASE"

    def described(self, comment: str) -> str:
        return f"ENGINE = MergeTree ORDER BY tuple() COMMENT {self.engine.quoted(comment)}"

    def tables_beside(self, table: exp.Table) -> list[str]:
        listed = f"SELECT name FROM system.tables WHERE database = {self.engine.quoted(table.db)}"
        return self.run(listed).to_series().to_list()


class Adapter(Warehouse):
    """A client without a session, so that a second request can stop the first."""

    dialect = DIALECTS["clickhouse"]
    driver_errors = (Error,)
    kinds = _KINDS
    ddl_type = _ClickHouseDdl
    title, url_form = "ClickHouse", "clickhouse://USER@HOST:PORT/DATABASE"

    def _connect(self, address: Address, timeout: int) -> None:
        settings: dict[str, Any] = {"database": address.path[0]}
        if address.options.get("interface") != "chdb":
            settings |= {
                "host": address.host,
                "port": address.port,
                "username": address.user,
                "password": address.password,
                "client_name": TAG,
                "connect_timeout": timeout,
                "send_receive_timeout": timeout,
                "autogenerate_session_id": False,
            }
        given = {key: value for key, value in settings.items() if value is not None}
        self._client: Any = clickhouse_connect.get_client(**given | address.options)
        if "send_receive_timeout" in given:  # it has answered in time; a scan may take longer
            self._client.close()
            patient: dict[str, Any] = given | {"send_receive_timeout": 86_400} | address.options
            self._client = clickhouse_connect.get_client(**patient)

    def close(self) -> None:
        self._client.close()

    def _batches(self, sql: str) -> Generator[pl.DataFrame, None, None]:
        query_id = f"{TAG}-{uuid.uuid4().hex}"
        settings = _SETTINGS | {"query_id": query_id}
        try:
            if not sql.startswith(("SELECT", "WITH", "DESCRIBE")):
                self._client.command(sql, settings=settings)
                yield pl.DataFrame()
                return
            with self._client.raw_stream(sql, settings=settings, fmt="ArrowStream") as stream:
                reader = pyarrow.ipc.open_stream(stream)
                yield pl.DataFrame(reader.schema.empty_table())
                yield from map(pl.DataFrame, reader)
        except (KeyboardInterrupt, GeneratorExit):
            with suppress(Error):
                self._client.command(f"KILL QUERY WHERE query_id = '{query_id}' ASYNC")
            raise
        except (pyarrow.ArrowException, OSError, HTTPError) as error:  # after its first rows
            raise OperationalError(str(error)) from None

    def _explain(self, error: Exception) -> PilzError:
        said = str(error)
        code = "".join(re.findall(r"\(([A-Z_]{6,})\)", said)[-1:])
        message = one_line(said.rpartition("DB::Exception: ")[2].partition(" In scope ")[0])
        if isinstance(error, OperationalError) and not code:
            return RunError(f"The connection to ClickHouse was lost: {message}. Run it again.")
        is_job, is_data = (bool(re.match(each, code)) for each in (_BAD_JOB, _BAD_DATA))
        return self._failure(message, is_job=is_job, is_data=is_data)

    def describe(self, select: exp.Select) -> tuple[Field, ...]:
        found = self.run(f"DESCRIBE ({self.sql(select)}\n)").select("name", "type").iter_rows()
        wrapped = r"^(?:LowCardinality\()?(?:Nullable\()?"
        return self._fields(
            (column, held[len(opened) : len(held) - opened.count("(")])
            for column, held in found
            for opened in re.findall(wrapped, held)
        )

    def tables(self) -> list[str]:
        listed = "SELECT name FROM system.tables WHERE database = currentDatabase() ORDER BY 1"
        return self.run(listed).to_series().to_list()

    def digest(self, values: Sequence[Sql]) -> Sql:
        # Outside a tuple, one NULL would make the hash NULL.
        return _top_bits(call("sipHash64", call("tuple", *values)), 63)

    def mix(self, digest: Sql, salt: int) -> Sql:
        mixed = call("sipHash64", call("toInt64", digest), call("toInt64", whole(salt)))
        return _top_bits(mixed, 53)

    def placed(self, table: exp.Table) -> exp.Table:
        if table.catalog:
            raise JobError("A ClickHouse table's name has two parts at most: DATABASE.TABLE.")
        database = table.db or self.run("SELECT currentDatabase()").item()
        return exp.table_(table.name, database, quoted=True)

    def comment_on(self, table: exp.Table) -> str | None:
        found = self.run(
            f"SELECT comment FROM system.tables WHERE database = {self.quoted(table.db)} "
            f"AND name = {self.quoted(table.name)}"
        )
        return str(found.item()) if len(found) else None


def _top_bits(hashed: Sql, bits: int) -> Sql:
    return call("toInt64", call("bitShiftRight", hashed, whole(64 - bits)))
