"""DuckDB, which also reads data files and the tables of a lake."""

import re
import tempfile
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import ExitStack
from functools import cached_property
from pathlib import Path
from typing import Any

import duckdb
import polars as pl
from sqlglot import exp

from pilz.atomic import writing
from pilz.codegen.dialects import DIALECTS
from pilz.codegen.nodes import Sql, apply, call, cast, name, text, whole
from pilz.darkwing.aggregates.checks import count_rows
from pilz.darkwing.engine import Engine, OutputUse, Replacing, Traffic
from pilz.darkwing.local_files import scratch_folder
from pilz.darkwing.relation import Field, Relation, filtered, user_sql_of
from pilz.darkwing.sources.files import file_relation, written_parquet
from pilz.darkwing.sources.frames import scannable
from pilz.darkwing.sources.text_files import encoding_remedy
from pilz.errors import DataError, JobError, PilzError, RunError
from pilz.model.columns import Column, Kind
from pilz.settings.base import is_path
from pilz.settings.source import Source

_KINDS = {
    r"U?(TINYINT|SMALLINT|INTEGER|BIGINT|HUGEINT)|DECIMAL\(\d+,0\)": Kind.CODE,
    r"FLOAT|DOUBLE|DECIMAL\(\d+,\d+\)": Kind.NUMBER,
    r"VARCHAR( COLLATE [\w.]+)?|UUID|ENUM\(.*\)": Kind.TEXT,
    r"BOOLEAN": Kind.BOOLEAN,
    r"DATE": Kind.DATE,
    r"TIMESTAMP(_[MN]?S)?": Kind.TIMESTAMP,
    r"TIMESTAMP WITH TIME ZONE|TIMESTAMPTZ(_NS)?": Kind.INSTANT,
    r"INTERVAL": Kind.DURATION,
    r"TIME(_NS)?": Kind.CLOCK,
}
_SETTINGS = {
    # Otherwise a missing table is looked up among Python's variables.
    "python_enable_replacements": "false",
    # It plans for minutes where an aggregate reads a model with large lookups.
    "disabled_optimizers": "partial_aggregate_pushdown",
}
_BAD_JOB = (duckdb.BinderException, duckdb.CatalogException, duckdb.ParserException)
_BAD_DATA = (duckdb.ConversionException, duckdb.InvalidInputException, duckdb.OutOfRangeException)


class Adapter(Engine):
    """A DuckDB of its own with the job's files attached, or the caller's connection."""

    dialect = DIALECTS["duckdb"]
    driver_errors = (duckdb.Error,)
    replacing = Replacing.RECREATE
    kinds = _KINDS

    def __init__(
        self,
        source: Source | None,
        traffic: Traffic,
        use: OutputUse | None = None,
        data: Any = None,
    ) -> None:
        super().__init__(traffic)
        self._data, self._output_catalog = data, ""
        self._frames: dict[int, str] = {}
        self._lakes: dict[str, str] = {}
        self._cleanup, self._is_capped = ExitStack(), False
        with self._cleanup:
            self._thread = self._cleanup.enter_context(ThreadPoolExecutor(1))
            if source and source.storage == "connection":
                self._borrow(data)
            else:
                self._open()
            self._attach_files(source, use)
            self._cleanup = self._cleanup.pop_all()

    def _open(self) -> None:
        # Spill files go here, not beside a source that may be read-only.
        spill = self._cleanup.enter_context(scratch_folder())
        self._connection = duckdb.connect(config={"temp_directory": str(spill)})
        self._cleanup.callback(self._connection.close)
        self.run("SET enable_progress_bar = false")
        self.run("SET TimeZone = 'UTC'")
        for setting, value in _SETTINGS.items():
            self.run(f"SET {setting} = '{value}'")

    def _borrow(self, connection: duckdb.DuckDBPyConnection) -> None:
        """Borrow the caller's own connection, so that its temporary tables can be seen."""
        self._connection = connection
        for setting, value in _SETTINGS.items():
            before = self.run(f"SELECT CAST(current_setting('{setting}') AS TEXT)").item()
            self.run(f"SET {setting} = '{value}'")
            self._cleanup.callback(self.tidy, f"SET {setting} = {self.quoted(before)}")

    def _attach_files(self, source: Source | None, use: OutputUse | None) -> None:
        read = Path(source.url).resolve() if source and source.storage == "database" else None
        url = use.output.url if use else None
        holder = Path(url).resolve() if url and is_path(url) else read
        writable = bool(use and use.writes_table)
        if read:
            self.run(
                f"USE {self.sql(name(self._attach(read, writable and read == holder, False)))}"
            )
        self._output_catalog = self.run("SELECT current_database()").item()
        if holder and holder != read:
            self._output_catalog = self._attach(holder, writable, writable)

    def _attach(self, path: Path, writable: bool, create: bool) -> str:
        if create:
            with writing(path):
                path.parent.mkdir(parents=True, exist_ok=True)
        elif not path.is_file():
            raise JobError(f"There is no database at {path}. Check `url`.")
        # Under the name that DuckDB itself would give it, which its views may spell out.
        catalog = path.name.lstrip(".").partition(".")[0]
        taken = self.run("SELECT lower(database_name) FROM duckdb_databases()").to_series()
        catalog += "_db" if catalog.lower() in (*taken, "main") else ""
        mode = "READ_WRITE" if writable else "READ_ONLY"
        self.run(
            f"ATTACH {self.sql(text(str(path)))} AS {self.sql(name(catalog))} (TYPE duckdb, {mode})"
        )
        return catalog

    def close(self) -> None:
        self._cleanup.close()

    def _execute(self, sql: str) -> pl.DataFrame:
        # On a thread, since DuckDB may not look for a signal until a long statement is done.
        running = self._thread.submit(self._fetch, sql)
        try:
            while not wait([running], timeout=0.1).done:
                pass  # a signal that another thread received is only handled between two waits
            return running.result()
        except KeyboardInterrupt:
            while not wait([running], timeout=0.05).done:
                self._connection.interrupt()
            raise
        except duckdb.OutOfMemoryException:
            if not self._is_capped:
                raise
        self.end_streaming()
        return self._execute(sql)

    def _fetch(self, sql: str) -> pl.DataFrame:
        result = self._connection.sql(sql)
        return pl.DataFrame() if result is None else pl.DataFrame(result.materialize())

    def _explain(self, error: Exception) -> PilzError:
        message = re.split(r"\n+(?:LINE \d+:|Possible [Ff]ixes|Possible Solution)", str(error))[
            0
        ].strip()
        if isinstance(error, duckdb.InterruptException):
            raise KeyboardInterrupt
        if "lock on file" in message or "Unique file handle conflict" in message:
            return RunError(
                f"{message}\nAnother run or program has that file open. Wait for it, or close it."
            )
        if "Invalid unicode" in message or "encoded" in message:
            return DataError(f"{message}\n{encoding_remedy('source')}")
        if "state machine" in message:
            return DataError("The CSV file mixes kinds of line end, or has a stray quote.")
        if isinstance(error, _BAD_JOB):
            return JobError(f"DuckDB cannot run the job's SQL. {message}")
        if isinstance(error, _BAD_DATA) or "not a valid DuckDB database" in message:
            return DataError(f"DuckDB cannot read the data. {message}")
        return RunError(f"DuckDB failed. {message}")

    def describe(self, select: exp.Select) -> tuple[Field, ...]:
        columns = self.run(f"DESCRIBE {self.sql(select)}").select("column_name", "column_type")
        return tuple(
            Field(column, kind, self.kind_of(kind)) for column, kind in columns.iter_rows()
        )

    def relation(self, source: Source, section: str, trained: Sequence[Column] = ()) -> Relation:
        if source.storage == "frame":
            return self.frame_relation(self._data, source, section, trained)
        if source.is_file:
            return file_relation(
                self, self, source, section, trained, user_sql_of(source, self.dialect)
            )
        return super().relation(source, section, trained)

    def scratch(self) -> Path:
        """With the two below, this makes it a `Workspace`."""
        return Path(tempfile.mkdtemp(dir=self._copies))

    @cached_property
    def _copies(self) -> Path:
        return self._cleanup.enter_context(scratch_folder())

    def registered(self, label: str, opening: Callable[[], object]) -> exp.Table:
        if label not in self._lakes:
            self._register(view := f"pilz_lake{len(self._lakes)}", opening())
            self._lakes[label] = view
        return exp.table_(self._lakes[label])

    def mount(self, filesystem: Any) -> None:
        if not self._connection.filesystem_is_registered("s3"):
            self._connection.register_filesystem(filesystem)

    def _register(self, view: str, rows: object) -> None:
        self._connection.register(view, rows)
        if self._connection is self._data:
            self._cleanup.callback(self._connection.unregister, view)

    def frame_relation(
        self, frame: object, source: Source, section: str, trained: Sequence[Column]
    ) -> Relation:
        view = self._frames.setdefault(id(frame), f"pilz_frame{len(self._frames) or ''}")
        self._register(view, scannable(frame, trained))
        select = filtered(exp.table_(view), source, section, user_sql_of(source, self.dialect))
        return Relation(select, self.describe(select), [self.dialect.position()])

    def expect_streaming(self, relation: Relation, held_a_row: int = 0) -> None:
        """Left alone, DuckDB keeps every block that it reads, up to most of the memory."""
        is_stored = relation.row_id and all(
            isinstance(value, exp.Column) for value in relation.row_id
        )
        if is_stored and self._connection is not self._data:
            threads = self.run("SELECT current_setting('threads')").item()
            held = held_a_row and held_a_row * count_rows(self, relation) // 10**6
            self.run(f"SET memory_limit = '{200 + held + threads * (32 + len(relation.fields))}MB'")
            self.run("SET preserve_insertion_order = false")
            self._is_capped = True

    def expect_joins(self) -> None:
        if self._connection is not self._data:
            threads = self.run("SELECT current_setting('threads')").item()
            self.run(f"SET memory_limit = '{1400 + threads * 300}MB'")
            self._is_capped = True

    def end_streaming(self) -> None:
        if self._is_capped:
            self._is_capped = False
            self.run("RESET memory_limit")

    def count_distinct(self, value: Sql, relation: Relation, key: Sequence[str]) -> Sql:
        """Whole numbers that lie close together fit a bitmap, which is ten times faster."""
        if (
            self._is_capped
            and len(key) == 1
            and relation.field(key[0], "").type in ("INTEGER", "BIGINT")
        ):
            facts = (each(this=name(key[0])) for each in (exp.Min, exp.Max, exp.Count))
            low, high, rows = self.totals(relation.select, *facts)
            if rows and high - low < min(8 * rows, 10**9):
                return call("BIT_COUNT", call("BITSTRING_AGG", value, whole(low), whole(high)))
        return super().count_distinct(value, relation, key)

    def identifying(self, column: Column) -> Sql:
        return (
            exp.TryCast(this=name(column.name), to=exp.DataType.build("INT128", dialect="duckdb"))
            if column.kind is Kind.CODE and not column.categorical
            else super().identifying(column)
        )

    def changing(self, field: Field) -> Sql:
        """As a number of 128 bits, 0 hashes as -1 does."""
        is_exact = not re.fullmatch(r"U?HUGEINT|DECIMAL\((19|[23]\d),.*", field.type)
        return name(field.name) if is_exact else cast(name(field.name), "TEXT")

    def _row_id(self, table: exp.Table) -> list[Sql]:
        kinds = {kind for kind, _ in self._entries(table, "")}
        return [name("rowid")] if kinds == {"table"} else []

    def tables(self) -> list[str]:
        return self.run(
            "SELECT if(table_schema = 'main', '', table_schema || '.') || table_name "
            "FROM information_schema.tables WHERE table_catalog = current_database() ORDER BY 1"
        ).to_series().to_list()  # fmt: skip

    def digest(self, values: Sequence[Sql]) -> Sql:
        return cast(apply(exp.BitwiseRightShift, call("HASH", *values), whole(1)), "BIGINT")

    def mix(self, digest: Sql, salt: int) -> Sql:
        # One round leaves the results for two salts related.
        mixed = call("HASH", call("HASH", digest, whole(salt)))
        return cast(apply(exp.BitwiseRightShift, mixed, whole(11)), "BIGINT")

    def comment_on(self, table: exp.Table) -> str | None:
        return next((comment for _, comment in self._entries(table, table.catalog)), None)

    def _entries(self, table: exp.Table, catalog: str) -> list[tuple[str, str]]:
        """Return the kind and comment of whatever has this name."""
        wanted = ", ".join(
            f"lower({self.sql(text(part))})" for part in (table.db or "main", table.name)
        )
        database = self.sql(text(catalog)) if catalog else "current_database()"
        return self.run(
            "SELECT kind, note FROM (SELECT 'table' AS kind, coalesce(comment, '') AS note, "
            "database_name, schema_name, table_name FROM duckdb_tables() UNION ALL SELECT 'view', "
            "'', database_name, schema_name, view_name FROM duckdb_views()) WHERE database_name = "
            f"{database} AND (lower(schema_name), lower(table_name)) = ({wanted})"
        ).rows()

    def placed(self, table: exp.Table) -> exp.Table:
        catalog = self._output_catalog.lower()
        if table.catalog.lower() not in ("", catalog):
            raise JobError(
                f"score.output.table is in {table.catalog!r}, but the database is {catalog!r}."
            )
        schema = "" if table.db.lower() == catalog and not table.catalog else table.db
        return exp.table_(table.name, schema or "main", self._output_catalog, quoted=True)

    def spool(self, select: exp.Select, folder: Path) -> exp.Select:
        file = folder / "rows.parquet"
        self.run(f"COPY (\n{self.sql(select)}\n) TO {self.quoted(str(file))}", scans=True)
        return written_parquet(file)
