"""Read every cell of some CSV files as text.

DuckDB's own type guesses look only at the first rows, and make booleans of `yes` and `NO`.
"""

import glob
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from sqlglot import exp

from pilz.codegen import nodes
from pilz.codegen.nodes import Sql, call, name, named, select_from, text, whole
from pilz.darkwing.sources.csv.layout import UNNAMED, Layout
from pilz.darkwing.sources.partitions import added_by_folders, partition_text
from pilz.errors import DataError, listing
from pilz.settings.source import Csv


@dataclass(frozen=True)
class Cells:
    """A CSV source before its columns have types."""

    select: exp.Select
    """All cells as text, under clean names and without empty rows."""
    names: tuple[str, ...]
    delimiter: str

    @property
    def unnamed(self) -> set[str]:
        """The columns whose header cell is empty."""
        return set(self.names) & {UNNAMED.format(at) for at in range(1, len(self.names) + 1)}


def text_cells(
    location: str | None, laid_out: Mapping[Path, Layout], options: Csv, section: str
) -> Cells:
    """The files as one table of text, whatever layout each has. `location` may name them all."""
    layouts, files = dict[Layout, list[Path]](), list(laid_out)
    for file, layout in laid_out.items():
        layouts.setdefault(layout, []).append(file)
    first = next(iter(layouts))
    names = (*first.header, *added_by_folders(files, first.header))
    for layout, (file, *_) in layouts.items():
        if differing := sorted(set(layout.header) ^ set(first.header)):
            raise DataError(
                f"{file} and {files[0]} differ in the columns {listing(differing)}. "
                f"Narrow {section}.url to files with the same columns."
            )
    if location and len(layouts) == 1:
        return Cells(_select(text(location), first, names, options), names, first.delimiter)
    parts: list[exp.Query] = [
        _select(exp.Array(expressions=[_exactly(file) for file in alike]), layout, names, options)
        for layout, alike in layouts.items()
    ]
    every = exp.union(*parts, distinct=False, copy=False) if parts[1:] else parts[0]
    together = every.subquery("pilz_files", copy=False)
    return Cells(select_from(together), names, first.delimiter)


def _exactly(file: Path) -> Sql:
    return text(glob.escape(str(file)))


def read_csv(files: Sql, types: Sequence[str], **options: Sql) -> Sql:
    """With nothing guessed. The columns are c0, c1 and so on."""
    columns = [
        exp.PropertyEQ(this=exp.to_identifier(f"c{index}"), expression=text(type_name))
        for index, type_name in enumerate(types)
    ]
    fixed = {
        "auto_detect": exp.false(),
        "hive_partitioning": exp.false(),
        "quote": text('"'),
        "escape": text('"'),
    }
    arguments = {**fixed, **options, "columns": exp.Struct(expressions=columns)}
    settings = (nodes.equal(exp.var(key), value) for key, value in arguments.items())
    return exp.Table(this=call("READ_CSV", files, *settings))


def _select(files: Sql, layout: Layout, names: Sequence[str], options: Csv) -> exp.Select:
    cells = {column: name(f"c{at}") for at, column in enumerate(layout.header)}
    folders = {c: partition_text(name("filename"), c) for c in names if c not in cells}
    reader = read_csv(
        files,
        ["VARCHAR"] * len(layout.header),
        header=exp.Boolean(this=layout.has_header),
        skip=whole(layout.skip),
        delim=text(layout.delimiter),
        encoding=text(options.encoding),
        **({"filename": exp.true()} if folders else {}),
    )
    first, *rest = (cell.copy() for cell in cells.values())
    filled = nodes.not_null(
        exp.Coalesce(this=call("NULLIF", call("TRIM", first), text("")), expressions=rest)
    )
    columns = [named((cells | folders)[column], column) for column in names]
    # In a step of its own, so that a column called c1 cannot stand for the reader's.
    rows = select_from(reader).where(filled, copy=False).subquery("pilz_cells", copy=False)
    return select_from(rows, columns)
