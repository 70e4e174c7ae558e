"""Data files, and the tables of a lake, as relations."""

import glob
import os
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from sqlglot import exp, tokenize

from pilz.codegen.nodes import Sql, name, named, select_from, text
from pilz.codegen.user_sql import UserSql
from pilz.darkwing.engine import Engine
from pilz.darkwing.relation import Field, Relation, database_rows, filtered
from pilz.darkwing.s3 import bucket_files
from pilz.darkwing.sources.csv.reader import read_csv
from pilz.darkwing.sources.lake import DELTA_LOG, delta_rows, iceberg_rows
from pilz.darkwing.sources.parquet import parquet_table, read_parquet
from pilz.darkwing.sources.untyped import typed_files
from pilz.darkwing.sources.workspace import Workspace
from pilz.errors import JobError
from pilz.model.columns import Column, common_spelling
from pilz.settings.source import S3, WITHOUT_TYPES, Source

_LAKES = {
    DELTA_LOG: "Delta table {0}. Name that folder instead.",
    "metadata": "Iceberg table {0}. Name its catalog with iceberg://, or its .metadata.json file.",
}
_ICEBERG_FILE = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}")


def matching_files(url: str) -> list[Path]:
    """A file of that very name, else whatever the pattern matches."""
    if Path(url).is_file():
        return [Path(url)]
    folder, pattern = split_glob(url)
    return sorted(path for path in folder.glob(pattern) if path.is_file()) if pattern else []


def split_glob(url: str) -> tuple[Path, str]:
    """The deepest folder that exists, whose name may hold brackets, and the pattern below it."""
    folder = next(parent for parent in Path(url).absolute().parents if parent.is_dir())
    return folder, Path(url).absolute().relative_to(folder).as_posix()


def location_of(url: str) -> str:
    """As DuckDB must be given it, since it reads every path as a pattern."""
    folder, pattern = split_glob(url)
    return glob.escape(url) if Path(url).is_file() else f"{glob.escape(str(folder))}/{pattern}"


def written_parquet(place: Path, pattern: str = "") -> exp.Select:
    """A file of ours, or some in a folder. They take no column from a folder called key=value."""
    location = "/".join(filter(None, [glob.escape(str(place)), pattern]))
    return select_from(read_parquet(location, hive_partitioning=exp.false()))


def copied_csv(file: Path, types: Mapping[str, str], *, header: bool = False) -> exp.Select:
    """A file that an engine's COPY wrote, in which "" is text and only a bare cell is NULL."""
    rows = read_csv(
        text(glob.escape(str(file))),
        list(types.values()),
        header=exp.Boolean(this=header),
        delim=text(","),
        allow_quoted_nulls=exp.false(),
    )
    return select_from(rows, [named(name(f"c{at}"), column) for at, column in enumerate(types)])


def file_relation(
    engine: Engine,
    workspace: Workspace | None,
    source: Source,
    section: str,
    trained: Sequence[Column],
    sql: UserSql,
) -> Relation:
    """The source's rows. Without a `workspace`, they are SQL that runs in any DuckDB."""
    rows, fields, row_id = _whole(engine, workspace, source, section, trained)
    if source.query is None and source.query_file is None:
        return Relation(filtered(rows, source, section, sql), fields, row_id)
    query = database_rows(source.model_copy(update={"table": None}), section, sql)
    select = filtered(_over(rows, query, source, section), source, section, sql)
    before = {(field.name, field.kind): field for field in fields}
    # A model may read only what the query computes, and must remember the file's spelling by it.
    usual = common_spelling(field.written for field in fields)
    made = (
        before.get((f.name, f.kind), replace(f, written=usual)) for f in engine.describe(select)
    )
    return Relation(select, tuple(made))


def _over(rows: Sql, query: Sql, source: Source, section: str) -> Sql:
    """The user's query, in which these rows are `data`, or are called as their file is."""
    file = Path(source.url).name
    names = dict.fromkeys(n.lower() for n in ("data", file.partition(".")[0], file) if n)
    if not {token.text.lower() for token in tokenize(query.this.name, "duckdb")} & {*names}:
        # Or it would read another file than `url`, whichever that names.
        raise JobError(
            f"The query of {section} must read its file as `data`: SELECT ... FROM data."
        )
    select = select_from(query)
    for each in names:
        select.with_(
            exp.to_identifier(each, True), select_from(rows.copy()), materialized=False, copy=False
        )
    return exp.Subquery(this=exp.var(select.sql("duckdb")), alias=exp.to_identifier("pilz_over"))


def _whole(
    engine: Engine,
    workspace: Workspace | None,
    source: Source,
    section: str,
    trained: Sequence[Column],
) -> tuple[Sql, tuple[Field, ...], list[Sql]]:
    """What follows FROM, its columns, and the values that tell its rows apart."""
    url, is_folder = source.url.rstrip("/"), source.storage == "folder"
    if source.storage == "iceberg":
        return _of_lake(
            engine, workspace, f"{url} {source.table}", lambda: iceberg_rows(source, section)
        )
    pattern = f"{url}/**/*.parquet" if is_folder else url
    if url.startswith(S3):
        with bucket_files(url, source.timeout) as bucket:
            found, exists, location = bucket.glob(pattern), bucket.exists, pattern
            files = [Path(file) for file in sorted(found)]
            holder = _lake_table(files, exists)
            if workspace:
                workspace.mount(bucket)
    else:
        files = matching_files(pattern)
        holder, location = _lake_table(files, os.path.exists), location_of(pattern)
    if holder and is_folder and holder == (Path(url.removeprefix(S3)), DELTA_LOG):
        return _of_lake(engine, workspace, url, lambda: delta_rows(url))
    if holder and [str(file) for file in files] != [url.removeprefix(S3)]:
        raise JobError(
            f"{section}.url names files of the {_LAKES[holder[1]].format(holder[0])} Its files "
            "also hold rows that were deleted or changed since."
        )
    if not files:
        raise JobError(
            f"No file matches {pattern}. Check {section}.url; it is relative to the job."
        )
    if source.storage in WITHOUT_TYPES:
        select, fields = typed_files(engine, workspace, source, section, location, files, trained)
        return select.subquery("pilz_file", copy=False), fields, [engine.dialect.position()]
    rows, fields = parquet_table(engine, location, files)
    row_id = [name("file_index"), name("file_row_number")]
    shadowed = {field.name.lower() for field in fields} & {value.name for value in row_id}
    return rows, fields, row_id if isinstance(rows, exp.Table) and not shadowed else []


def _lake_table(files: Sequence[Path], exists: Callable[[str], bool]) -> tuple[Path, str] | None:
    """The folder of the Delta or Iceberg table that the first file is part of, and its mark."""
    for folder in files[0].parents[:-1] if files and files[0].suffix == ".parquet" else ():
        if exists(str(folder / DELTA_LOG)):
            return folder, DELTA_LOG
        if (
            folder.name == "data"
            and exists(str(folder.with_name("metadata")))
            and _ICEBERG_FILE.search(files[0].name)
        ):
            return folder.parent, "metadata"
    return None


def _of_lake(
    engine: Engine, workspace: Workspace | None, label: str, opening: Callable[[], object]
) -> tuple[Sql, tuple[Field, ...], list[Sql]]:
    if not workspace:
        raise JobError("Exported SQL cannot open a Delta or Iceberg table. Name one with --from.")
    rows = workspace.registered(label, opening)
    return rows, engine.describe(select_from(rows.copy())), []
