"""Parquet and CSV files as relations."""

import glob
from collections.abc import Mapping, Sequence
from pathlib import Path

from sqlglot import exp

from pilz.codegen.nodes import name, named, select_from, text
from pilz.darkwing.engine import Engine
from pilz.darkwing.relation import Relation, filtered, user_sql_of
from pilz.darkwing.sources.csv.reader import read_csv, text_cells
from pilz.darkwing.sources.csv.types import typed
from pilz.darkwing.sources.parquet import parquet_table, read_parquet
from pilz.errors import JobError
from pilz.model.columns import Column, Kind
from pilz.settings.source import Source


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


def written_parquet(file: Path) -> exp.Select:
    """A file of ours, which takes no column from a folder called key=value."""
    return select_from(read_parquet(glob.escape(str(file)), hive_partitioning=exp.false()))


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
    engine: Engine, source: Source, section: str, trained: Sequence[Column]
) -> Relation:
    """The rows of a Parquet or CSV file, or of a glob of them."""
    files = matching_files(source.url)
    if not files:
        raise JobError(
            f"No file matches {source.url}. Check {section}.url; it is relative to the job."
        )
    location = location_of(source.url)
    if source.storage == "parquet":
        rows, fields = parquet_table(engine, location, files)
        row_id = [name("file_index"), name("file_row_number")]
        shadowed = {field.name.lower() for field in fields} & {value.name for value in row_id}
        if shadowed or not isinstance(rows, exp.Table):
            row_id = []
    else:
        cells = text_cells(location, files, source.csv, section)
        # A key is whole numbers or text: 1.10 and 1.1 are two keys, but 1.0 is 1.
        keys = [Column(name=part, kind=Kind.CODE) for part in source.key]
        select, fields = typed(engine, cells, source.csv, section, (*trained, *keys))
        rows = exp.Subquery(this=select, alias=exp.TableAlias(this=exp.to_identifier("pilz_file")))
        row_id = [engine.dialect.position()]
    select = filtered(rows, source, section, user_sql_of(source, engine.dialect))
    return Relation(select, fields, row_id)
