"""Find a CSV file's layout, and read every cell as text.

DuckDB's own type guesses look only at the first rows, and make booleans of `yes` and `NO`.
"""

import csv
import glob
import gzip
import zlib
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from sqlglot import exp

from pilz.codegen import nodes
from pilz.codegen.nodes import Sql, call, name, named, select_from, text, whole
from pilz.darkwing.sources.partitions import added_by_folders, partition_text
from pilz.errors import DataError, listing
from pilz.settings.source import Csv

_DELIMITERS = (",", ";", "\t", "|")
_HEAD_LINES = 50
_UNNAMED = "column{}"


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
        return set(self.names) & {_UNNAMED.format(at) for at in range(1, len(self.names) + 1)}


@dataclass(frozen=True)
class _Layout:
    delimiter: str
    skip: int
    header: tuple[str, ...]


def text_cells(location: str, files: Sequence[Path], options: Csv, section: str) -> Cells:
    """The files as one table of text, whatever layout each has."""
    layouts: dict[_Layout, list[Path]] = {}
    for file in files:
        layouts.setdefault(_layout(file, options, section), []).append(file)
    first = next(iter(layouts))
    names = (*first.header, *added_by_folders(files, first.header))
    for layout, (file, *_) in layouts.items():
        if differing := sorted(set(layout.header) ^ set(first.header)):
            raise DataError(
                f"{file} and {files[0]} differ in the columns {listing(differing)}. "
                f"Narrow {section}.url to files with the same columns."
            )
    if len(layouts) == 1:
        return Cells(_select(text(location), first, names, options), names, first.delimiter)
    parts: list[exp.Query] = [
        _select(exp.Array(expressions=[_exactly(file) for file in alike]), layout, names, options)
        for layout, alike in layouts.items()
    ]
    together = exp.union(*parts, distinct=False, copy=False).subquery("pilz_files", copy=False)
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


def _select(files: Sql, layout: _Layout, names: Sequence[str], options: Csv) -> exp.Select:
    cells = {column: name(f"c{at}") for at, column in enumerate(layout.header)}
    folders = {c: partition_text(name("filename"), c) for c in names if c not in cells}
    reader = read_csv(
        files,
        ["VARCHAR"] * len(layout.header),
        header=exp.true(),
        skip=whole(layout.skip),
        delim=text(layout.delimiter),
        encoding=text(options.encoding),
        **({"filename": exp.true()} if folders else {}),
    )
    first, *rest = (cell.copy() for cell in cells.values())
    filled = nodes.not_null(exp.Coalesce(this=first, expressions=rest))
    columns = [named((cells | folders)[column], column) for column in names]
    # In a step of its own, so that a column called c1 cannot stand for the reader's.
    rows = select_from(reader).where(filled, copy=False).subquery("pilz_cells", copy=False)
    return select_from(rows, columns)


def _layout(file: Path, options: Csv, section: str) -> _Layout:
    """The delimiter that gives most rows one width, and the first row that nearly fills it."""
    lines = _head(file, options, section)[options.skip or 0 :]
    delimiters = [options.delimiter] if options.delimiter else _DELIMITERS
    try:
        delimiter = max(delimiters, key=lambda mark: _regularity(_records(lines, mark)))
        records = _records(lines, delimiter)
    except csv.Error as error:
        raise DataError(f"{file} cannot be read as CSV: {error}. Check its quotes.") from None
    filled = {line: sum(map(bool, cells)) for line, cells in records.items()}
    if not (most := max(filled.values(), default=0)):
        raise DataError(f"{file} is empty. It needs a header and rows.")
    needed = 1 if options.skip is not None else min(most, max(2, most * 2 // 3 + 1))
    line = next(line for line, count in filled.items() if count >= needed)
    header = tuple(cell or _UNNAMED.format(at) for at, cell in enumerate(records[line], 1))
    skip = line + (options.skip or 0)
    if repeated := [cell for cell, n in Counter(map(str.lower, header)).items() if n > 1]:
        raise DataError(
            f"Line {skip + 1} of {file} repeats the column name {listing(repeated)}. Rename one "
            f"or, if that line is not the header, set {section}.csv.skip."
        )
    return _Layout(delimiter, skip, header)


def _head(file: Path, options: Csv, section: str) -> list[str]:
    opener = gzip.open if file.suffix.lower() == ".gz" else open
    encoding = "utf-8-sig" if options.encoding == "utf-8" else options.encoding
    try:
        with opener(file, "rt", encoding=encoding, newline="") as lines:
            return list(islice(lines, (options.skip or 0) + _HEAD_LINES))
    except UnicodeError:
        raise DataError(
            f"{file} is not {options.encoding} text. {encoding_remedy(section)}"
        ) from None
    except (OSError, EOFError, zlib.error) as error:
        raise DataError(f"Cannot read {file}: {error}.") from None


def encoding_remedy(section: str) -> str:
    """What to do about a file that is not in the stated encoding."""
    return f"Save it as UTF-8, or set {section}.csv.encoding to latin-1 or utf-16."


def _records(lines: list[str], delimiter: str) -> dict[int, list[str]]:
    """Trimmed cells, by the number of lines above them."""
    reader, records, above = csv.reader(lines, delimiter=delimiter, skipinitialspace=True), {}, 0
    for cells in reader:
        records[above], above = [cell.strip() for cell in cells], reader.line_num
    return records


def _regularity(records: dict[int, list[str]]) -> tuple[int, int]:
    widths = Counter(len(cells) for cells in records.values() if len(cells) > 1)
    return max(((rows, width) for width, rows in widths.items()), default=(0, 0))
