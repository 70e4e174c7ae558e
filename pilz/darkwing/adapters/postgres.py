"""PostgreSQL 14 or later, through psycopg."""

import re
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from datetime import UTC, date, datetime
from pathlib import Path
from typing import Any

import polars as pl
import psycopg
from psycopg.abc import Buffer
from psycopg.adapt import Loader
from psycopg.conninfo import conninfo_to_dict
from psycopg.pq import TransactionStatus
from psycopg.types.numeric import FloatLoader
from sqlglot import exp

from pilz.codegen.dialects import DIALECTS
from pilz.codegen.nodes import Sql, call, cast, name, select_from, text, whole
from pilz.darkwing.ddl import Ddl
from pilz.darkwing.engine import DRAWS, Engine, OutputUse, Replacing, Traffic, busy
from pilz.darkwing.relation import Field
from pilz.darkwing.sources.files import copied_csv
from pilz.errors import DataError, JobError, PilzError, RunError
from pilz.model.columns import Kind
from pilz.settings.source import Source

_KINDS = {
    r"smallint|integer|bigint|numeric\(\d+,0\)": Kind.CODE,
    r"real|double precision|numeric(\(.*\))?": Kind.NUMBER,
    r"text|citext|name|uuid|(character( varying)?|bpchar)(\(\d+\))?": Kind.TEXT,
    r"boolean": Kind.BOOLEAN,
    r"date": Kind.DATE,
    r"timestamp(\(\d\))? without time zone": Kind.TIMESTAMP,
    r"timestamp(\(\d\))? with time zone": Kind.INSTANT,
    r"interval.*": Kind.DURATION,
    r"time(\(\d\))? without time zone": Kind.CLOCK,
}
_SAME_IN_DUCKDB = (
    r"smallint|integer|bigint|real|double precision|boolean|date|uuid|timestamp with.*"
)
_FETCH_ROWS = 20_000


class _Moment(Loader):
    """Python has no infinite date, so one beyond its range becomes the nearest it has."""

    def load(self, data: Buffer) -> date:
        spelt, types = bytes(data).decode(), psycopg.postgres.types
        kind = date if self.oid == types["date"].oid else datetime
        try:
            value = kind.fromisoformat(spelt)
        except ValueError:
            value = kind.min if spelt.startswith("-") or spelt.endswith("BC") else kind.max
        if isinstance(value, datetime) and self.oid == types["timestamptz"].oid:
            return value if value.tzinfo else value.replace(tzinfo=UTC)
        return value


class _PostgresDdl(Ddl):
    temporary_options = " ON COMMIT DROP"

    def create_schema(self, table: exp.Table) -> None:
        # Even with IF NOT EXISTS, creating one takes a right that the role may lack.
        if not len(
            self.run(f"SELECT 1 FROM pg_namespace WHERE nspname = {self.engine.quoted(table.db)}")
        ):
            super().create_schema(table)


class Adapter(Engine):
    """One connection, on which nothing outlives a transaction."""

    dialect = DIALECTS["postgres"]
    driver_errors = (psycopg.Error,)
    replacing = Replacing.REFILL
    kinds = _KINDS
    ddl_type = _PostgresDdl

    def __init__(self, source: Source, traffic: Traffic, use: OutputUse | None, data: Any) -> None:
        super().__init__(traffic)
        self._connection = _connect(source)
        self._connection.adapters.register_loader("numeric", FloatLoader)
        for type_name in ("date", "timestamp", "timestamptz"):
            self._connection.adapters.register_loader(type_name, _Moment)
        settings = {
            "jit": "off",  # compiling a model takes longer than running it
            "DateStyle": "ISO",
            "extra_float_digits": "3",
            "standard_conforming_strings": "on",
            "lock_timeout": f"{source.timeout}s",
            "idle_in_transaction_session_timeout": "0",  # trees grow between two scans
        }
        # A reader keeps one snapshot. A writer must see what the run before it has committed.
        writes = use and use.writes_table
        mode = "READ COMMITTED" if writes else "REPEATABLE READ READ ONLY"
        self._opening = [f"BEGIN ISOLATION LEVEL {mode}"]
        self._opening += [f"SET LOCAL {setting} = '{value}'" for setting, value in settings.items()]
        # So that a killed run's statement stops. Not every platform has it.
        watching = "SET LOCAL client_connection_check_interval = '1s'"
        try:
            with suppress(DataError):
                self.run(watching)
                self._opening.append(watching)
        except BaseException:
            self.close()
            raise

    def close(self) -> None:
        if self._status is not TransactionStatus.ACTIVE:
            with suppress(psycopg.Error):  # which lets a pooler keep its connection
                self._connection.rollback()
        self._connection.close()

    @property
    def _status(self) -> TransactionStatus:
        return self._connection.info.transaction_status

    @contextmanager
    def sending(self, statement: Sql | str, *, scans: bool = False) -> Iterator[str]:
        """Always in a transaction, as a pooler lends the connection to others between two."""
        opening = {
            TransactionStatus.IDLE: self._opening,
            TransactionStatus.INERROR: ["ROLLBACK", *self._opening],
        }
        for each in opening.get(self._status, ()) if statement != "ROLLBACK" else ():
            with super().sending(each) as sql:
                self._execute(sql)
        with super().sending(statement, scans=scans) as sql:
            yield sql

    def _begin(self) -> None:
        """`sending` has begun, or will."""

    def _execute(self, sql: str) -> pl.DataFrame:
        # On Ctrl-C, psycopg cancels the statement.
        cursor = self._connection.execute(sql.encode(), prepare=False)
        if cursor.description is None:
            return pl.DataFrame()
        names = [column.name for column in cursor.description]
        parts = [
            pl.DataFrame(dict(zip(names, zip(*rows, strict=True), strict=True)))
            for rows in iter(lambda: cursor.fetchmany(_FETCH_ROWS), [])
        ]
        return pl.concat(parts, how="vertical_relaxed") if parts else pl.DataFrame(schema=names)

    def _explain(self, error: Exception) -> PilzError:
        diagnosis = getattr(error, "diag", None)
        state = getattr(error, "sqlstate", None) or ""
        message = (diagnosis and diagnosis.message_primary) or str(error).partition("\n")[0]
        if self._connection.broken:
            return RunError(f"The connection to PostgreSQL was lost: {message}. Run it again.")
        if state == "42501":
            return RunError(f"PostgreSQL refused: {message}. Grant that, or use another role.")
        if state == "55P03":
            return busy("the table")
        if state in ("2BP01", "0A000") and diagnosis and diagnosis.message_detail:
            return RunError(f"PostgreSQL refused: {message}: {diagnosis.message_detail}.")
        if state.startswith(("42", "3F")):
            return JobError(f"PostgreSQL cannot run the job's SQL: {message}.")
        if state.startswith("22"):
            return DataError(f"PostgreSQL cannot read the data: {message}.")
        return RunError(f"PostgreSQL failed: {message}.")

    def describe(self, select: exp.Select) -> tuple[Field, ...]:
        with self.sending(select_from(select.subquery("pilz_described")).limit(0)) as sql:
            result = self._connection.execute(sql.encode(), prepare=False).pgresult
        assert result is not None
        columns = range(result.nfields)
        listed = ", ".join(f"({at}, {result.ftype(at)}, {result.fmod(at)})" for at in columns)
        types = self.run(
            "SELECT format_type(oid, modifier) AS type, typtype = 'e' AS is_enum "
            f"FROM (VALUES {listed}) AS c (place, type, modifier) JOIN pg_type ON oid = type "
            "ORDER BY place"
        )
        return tuple(
            Field(
                (result.fname(at) or b"").decode(),
                type_name,
                Kind.TEXT if is_enum else self.kind_of(type_name),
            )
            for at, (type_name, is_enum) in enumerate(types.iter_rows())
        )

    def tables(self) -> list[str]:
        found = self.run(
            "SELECT CAST(CAST(oid AS regclass) AS text) FROM pg_class WHERE relkind IN "
            "('r', 'p', 'v', 'm', 'f') AND CAST(CAST(relnamespace AS regnamespace) AS text) "
            "NOT IN ('pg_catalog', 'information_schema') ORDER BY 1"
        )
        return found.to_series().to_list()

    def digest(self, values: Sequence[Sql]) -> Sql:
        # With seed 0, the number 0 would hash as NULL does.
        return call("HASH_RECORD_EXTENDED", call("ROW", *values), whole(1))

    def mix(self, digest: Sql, salt: int) -> Sql:
        # As a double, since the hash of a BIGINT uses only 32 bits of it.
        mixed = call("HASHFLOAT8EXTENDED", cast(digest, "DOUBLE"), whole(salt))
        return self.dialect.common_bits(mixed, whole(DRAWS - 1))

    def _row_id(self, table: exp.Table) -> list[Sql]:
        stored = self._about(table, "relkind IN ('r', 'p', 'm')")
        return [name("ctid"), name("tableoid")] if stored else []

    def placed(self, table: exp.Table) -> exp.Table:
        most = self.dialect.limits.name_bytes or 0
        if len(table.name.encode()) > most:
            raise JobError(f"PostgreSQL cuts the name {table.name!r} at {most} bytes. Shorten it.")
        schema = table.db or self.run("SELECT current_schema()").item() or "public"
        return exp.table_(table.name, schema, table.catalog or None, quoted=True)

    def comment_on(self, table: exp.Table) -> str | None:
        comment = self._about(table, "coalesce(obj_description(oid, 'pg_class'), '')")
        return None if comment is None else str(comment)

    def _about(self, table: exp.Table, fact: str) -> object:
        wanted = f"to_regclass({self.quoted(self.sql(table))})"
        found = self.run(f"SELECT {fact} AS fact FROM pg_class WHERE oid = {wanted}")
        return found.item() if len(found) else None

    @contextmanager
    def locking(self, table: exp.Table) -> Iterator[None]:
        """Each transaction takes the lock first, and loses it as it ends, however that is."""
        number = zlib.crc32(f"{table.db}.{table.name}".encode()) - 2**31
        lock = f"SELECT 1 FROM pg_advisory_xact_lock({zlib.crc32(b'pilz') >> 1}, {number})"
        self.run(lock)
        self._opening.append(lock)
        try:
            yield
        finally:
            self._opening.remove(lock)

    def expect_joins(self) -> None:
        """Where it expects a single row, it would aggregate all events again for each."""
        if (setting := "SET LOCAL enable_nestloop = 'off'") not in self._opening:
            self.run(setting)
            self._opening.append(setting)

    def refuse_unsafe(self, table: exp.Table) -> None:
        if self._about(table, "row_security_active(oid)"):
            raise JobError(
                f"Row security applies to this role on {table.db}.{table.name}, so Pilz cannot "
                "be sure to replace every earlier row. Score as a role that it does not apply to, "
                "or use ALTER TABLE ... NO FORCE ROW LEVEL SECURITY."
            )

    def changing(self, field: Field) -> Sql:
        """A NUMERIC's hash ignores its sign, and a BIGINT's folds its halves together."""
        if field.kind is Kind.INSTANT:  # whose text depends on the session's zone
            return cast(call("TIMEZONE", text("UTC"), name(field.name)), "TEXT")
        return self.dialect.exact_text(name(field.name))

    def spool(self, select: exp.Select, folder: Path) -> exp.Select:
        file, fields = folder / "rows.csv", self.describe(select)
        statement = f"COPY (\n{self.sql(select)}\n) TO STDOUT (FORMAT csv)"
        with (
            self.sending(statement, scans=True) as sql,
            self._connection.cursor().copy(sql.encode()) as rows,
            file.open("wb") as spooled,
        ):
            spooled.writelines(rows)
        return copied_csv(file, {field.name: _in_duckdb(field.type) for field in fields})


def _in_duckdb(type_name: str) -> str:
    """Text for a type that DuckDB could not hold exactly."""
    if digits := re.fullmatch(r"numeric\((\d+),(\d+)\)", type_name):
        return type_name if int(digits[2]) <= int(digits[1]) <= 38 else "text"
    plain = re.sub(r"\(\d\)", "", type_name)
    return plain if re.fullmatch(_SAME_IN_DUCKDB, plain) else "text"


def _connect(source: Source) -> psycopg.Connection[Any]:
    # libpq would take the rest of such a password for the host, and print it.
    userinfo = source.url.partition("://")[2].rpartition("@")[0]
    try:
        if re.search("[@/]", userinfo.partition(":")[2]) and "?" not in userinfo.partition(":")[0]:
            raise psycopg.ProgrammingError
        given = conninfo_to_dict(source.url)
    except (psycopg.Error, UnicodeError):
        raise JobError(
            "source.url is not a valid PostgreSQL URL. Write postgresql://USER@HOST:PORT/DATABASE, "
            "and give the password in PGPASSWORD or ~/.pgpass, or percent-encode it."
        ) from None
    patience = {
        "connect_timeout": source.timeout,
        "keepalives_idle": source.timeout,
        "keepalives_interval": 5,
        "keepalives_count": 3,
        "tcp_user_timeout": (source.timeout + 15) * 1000,
        "fallback_application_name": "pilz",
    }
    settings: dict[str, Any] = patience | given | {"client_encoding": "UTF8"}
    try:
        connection = psycopg.connect(autocommit=True, **settings)
    except psycopg.Error as error:
        reason = " ".join(str(error).split())
        raise RunError(f"Cannot connect to PostgreSQL: {reason}\nCheck source.url.") from None
    if connection.info.server_version < 140000:
        connection.close()
        raise RunError("Pilz needs PostgreSQL 14 or later. Use `pilz export` for an older one.")
    return connection
