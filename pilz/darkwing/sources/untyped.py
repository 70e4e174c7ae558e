"""Read text files, workbooks and JSON lines as one typed table."""

import glob
from collections.abc import Sequence
from dataclasses import replace
from itertools import islice
from pathlib import Path

from pilz.darkwing.engine import Engine
from pilz.darkwing.sources.csv.layout import HEAD_LINES, Layout, layout_of, refuse_totals
from pilz.darkwing.sources.csv.reader import text_cells
from pilz.darkwing.sources.csv.types import Typed, typed
from pilz.darkwing.sources.json_lines import object_cells
from pilz.darkwing.sources.text_files import last_lines, lines_of, write_plain
from pilz.darkwing.sources.workbook import write_sheet
from pilz.darkwing.sources.workspace import Workspace
from pilz.errors import DataError, JobError
from pilz.model.columns import Column, Kind
from pilz.settings.source import Source

_DUCKDB_ENCODINGS = ("utf-8", "latin-1", "utf-16")


def typed_files(
    engine: Engine,
    workspace: Workspace | None,
    source: Source,
    section: str,
    location: str,
    files: Sequence[Path],
    trained: Sequence[Column],
) -> Typed:
    """Read the files at this location. Without a `workspace`, the SQL needs no copy of them."""
    options = source.csv
    # A key is whole numbers or text: 1.10 and 1.1 are two keys, but 1.0 is 1.
    trained = (*trained, *(Column(name=part, kind=Kind.CODE) for part in source.key))
    if source.storage == "json":
        folder, copies = _copies(workspace, files)
        cells = object_cells(engine, f"{glob.escape(str(folder))}/**/*.copy", copies)
        return typed(engine, cells, options, section, trained)
    plain, numbers = {file: file for file in files}, set[str]()
    if source.storage == "excel":
        plain = _copies(workspace, files)[1]
        sheets = (write_sheet(*each, source.table, options, section) for each in plain.items())
        numbers = set.intersection(*sheets)
        options = options.model_copy(update={"encoding": "utf-8", "delimiter": ",", "skip": 0})

    def read(location: str | None, layouts: dict[Path, Layout], encoding: str) -> Typed:
        for file, (text, layout) in zip(files, layouts.items(), strict=True):
            if options.footer is None and encoding == "utf-8":
                refuse_totals(last_lines(text, section), layout, file, section)
        cells = replace(text_cells(location, layouts, encoding), numbers=frozenset(numbers))
        return typed(engine, cells, options, section, trained)

    layouts, head = {}, (options.skip or 0) + HEAD_LINES
    for file, text in plain.items():
        lines = list(islice(lines_of(text, options.encoding, section), head))
        layouts[text] = layout_of(lines, options, section, file)
    is_plain = not (options.footer or any(layout.misleads for layout in layouts.values()))
    if is_plain and options.encoding in _DUCKDB_ENCODINGS[: 1 if workspace else None]:
        try:
            return read(location if [*layouts] == files else None, layouts, options.encoding)
        except DataError:  # DuckDB is fast, but takes only files that keep to the standard
            if not workspace:
                raise
    copies = _copies(workspace, files)[1]
    for file, text in plain.items():
        write_plain(text, copies[file], layouts[text], options, section, file)
    tidied = {copies[file]: replace(layouts[text], skip=0) for file, text in plain.items()}
    return read(None, tidied, "utf-8")


def _copies(workspace: Workspace | None, files: Sequence[Path]) -> tuple[Path, dict[Path, Path]]:
    """Make a place for a copy of each file. Folders called name=value are columns, and stay."""
    if not workspace:
        raise JobError(
            f"SQL cannot read {files[0].name} as it is. Load it into a table, and name that "
            "table in the job or, for the rows to score, with --from."
        )
    root, copies = workspace.scratch(), {}
    for number, file in enumerate(files):
        folder = root.joinpath(f"{number:06}", *(p for p in file.parent.parts if "=" in p))
        folder.mkdir(parents=True)
        copies[file] = folder / f"{file.name}.copy"
    return root, copies
