"""Read every cell as text. DuckDB would guess types by the first rows, and read `NO` as false."""

import glob
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from sqlglot import exp

from pilz.codegen.nodes import Sql, call, equal, name, named, not_null, select_from, text, whole
from pilz.darkwing.relation import Field
from pilz.darkwing.sources.csv.layout import Layout
from pilz.darkwing.sources.partitions import added_by_folders, partition_text
from pilz.errors import DataError, listing


@dataclass(frozen=True)
class Cells:
    """A table before its columns have types. JSON and sheets say something of some."""

    select: exp.Select
    names: tuple[str, ...]
    delimiter: str
    settled: Mapping[str, Field] = field(default_factory=dict)
    quoted: frozenset[str] = frozenset()
    numbers: frozenset[str] = frozenset()


def text_cells(location: str | None, layouts: Mapping[Path, Layout], encoding: str) -> Cells:
    """Read the files as one table, whatever layout each has. `location` may name them all."""
    (first_file, first), *others = layouts.items()
    names = (*first.header, *added_by_folders([*layouts], first.header))
    for file, layout in others:
        if differing := sorted(set(layout.header) ^ set(first.header)):
            raise DataError(
                f"{file} and {first_file} differ in the columns {listing(differing)}. Narrow the "
                "`url` to files with the same columns."
            )
    parts: list[exp.Query] = []
    for layout in (distinct := dict.fromkeys(layouts.values())):
        paths = [text(glob.escape(str(file))) for file in layouts if layouts[file] == layout]
        files = text(location) if location and len(distinct) == 1 else exp.Array(expressions=paths)
        parts.append(_select(files, layout, names, encoding))
    together = exp.union(*parts, distinct=False, copy=False) if parts[1:] else parts[0]
    return Cells(select_from(together.subquery("pilz_files", copy=False)), names, first.delimiter)


def read_csv(files: Sql, types: Sequence[str], **options: Sql) -> Sql:
    """Call DuckDB's reader with nothing to guess. The columns are c0, c1 and so on."""
    pairs = [(exp.to_identifier(f"c{at}"), text(kind)) for at, kind in enumerate(types)]
    columns = exp.Struct(expressions=[exp.PropertyEQ(this=c, expression=t) for c, t in pairs])
    fixed = {"auto_detect": exp.false(), "hive_partitioning": exp.false(), "columns": columns}
    arguments = fixed | {"quote": text('"'), "escape": text('"')} | options
    settings = (equal(exp.var(key), value) for key, value in arguments.items())
    return exp.Table(this=call("READ_CSV", files, *settings))


def _select(files: Sql, layout: Layout, names: Sequence[str], encoding: str) -> exp.Select:
    cells = {column: name(f"c{at}") for at, column in enumerate(layout.header)}
    folders = {c: partition_text(name("filename"), c) for c in names if c not in cells}
    reader = read_csv(
        files,
        ["VARCHAR"] * len(cells),
        header=exp.Boolean(this=layout.has_header),
        skip=whole(layout.skip),
        delim=text(layout.delimiter),
        encoding=text(encoding),
        filename=exp.Boolean(this=bool(folders)),
    )
    first, *rest = (cell.copy() for cell in cells.values())
    any_cell = exp.Coalesce(this=call("NULLIF", call("TRIM", first), text("")), expressions=rest)
    # In a step of its own, so that a column called c1 cannot stand for the reader's.
    rows = select_from(reader).where(not_null(any_cell), copy=False).subquery("pilz_cells")
    return select_from(rows, [named((cells | folders)[column], column) for column in names])
