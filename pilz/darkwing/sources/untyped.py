"""Read text files, workbooks and JSON lines as one typed table."""

import glob
from collections.abc import Sequence
from itertools import islice
from pathlib import Path

from pilz.darkwing.engine import Engine
from pilz.darkwing.sources.csv.layout import HEAD_LINES, Layout, layout_of, refuse_totals
from pilz.darkwing.sources.csv.reader import text_cells
from pilz.darkwing.sources.csv.types import Typed, typed
from pilz.darkwing.sources.json_lines import object_cells, write_objects
from pilz.darkwing.sources.text_files import last_lines, opened, write_plain
from pilz.darkwing.sources.workbook import write_sheet
from pilz.darkwing.sources.workspace import Workspace
from pilz.errors import DataError, JobError
from pilz.model.columns import Column, Kind
from pilz.settings.source import Csv, Source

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
        for file, copy in copies.items():
            write_objects(file, copy)
        cells = object_cells(engine, f"{glob.escape(str(folder))}/**/*.copy", [*copies.values()])
        return typed(engine, cells, options, section, trained)
    plain = {file: file for file in files}
    if source.storage == "excel":
        plain = _copies(workspace, files)[1]
        for file, copy in plain.items():
            write_sheet(file, copy, source.table, options, section)
        options = options.model_copy(update={"encoding": "utf-8", "delimiter": ",", "skip": 0})
    laid_out = {read: _layout(read, options, section, file) for file, read in plain.items()}
    layouts = {read: layout for read, (layout, _) in laid_out.items()}
    is_plain = not (options.footer or any(misleads for _, misleads in laid_out.values()))
    if is_plain and options.encoding in _DUCKDB_ENCODINGS[: 1 if workspace else None]:
        try:
            cells = text_cells(location if [*layouts] == files else None, layouts, options.encoding)
            if workspace or options.encoding == "utf-8":
                _refuse_totals(plain, layouts, options, section)
            return typed(engine, cells, options, section, trained)
        except DataError:  # DuckDB takes neither mixed line ends nor lines of spaces
            if not workspace:
                raise
    copies = _copies(workspace, [*layouts])[1]
    for read, copy in copies.items():
        write_plain(read, copy, options, section, layouts[read].skip)
    layouts = {copy: layouts[read] for read, copy in copies.items()}
    _refuse_totals({file: copies[read] for file, read in plain.items()}, layouts, options, section)
    return typed(engine, text_cells(None, layouts, "utf-8"), options, section, trained)


def _layout(read: Path, options: Csv, section: str, file: Path) -> tuple[Layout, bool]:
    """Also tell whether DuckDB would count the title's lines otherwise."""
    with opened(read, options.encoding, section) as text:
        lines = list(islice(text, (options.skip or 0) + HEAD_LINES))
        has_mixed_ends = isinstance(getattr(text, "newlines", None), tuple)
    layout = layout_of(lines, options, section, file)
    is_broken = any(line.count('"') % 2 for line in lines[: layout.skip])
    return layout, is_broken or (has_mixed_ends and layout.skip > 0)


def _refuse_totals(
    plain: dict[Path, Path], layouts: dict[Path, Layout], options: Csv, section: str
) -> None:
    for file, read in plain.items() if options.footer is None else ():
        refuse_totals(last_lines(read, section), layouts[read], file, section)


def _copies(workspace: Workspace | None, files: Sequence[Path]) -> tuple[Path, dict[Path, Path]]:
    """Make a place for a copy of each file. Folders called name=value are columns, and stay."""
    if not workspace:
        raise JobError(
            f"SQL cannot read {files[0].name} as it is. Load it into a table, and use --from."
        )
    root, copies = workspace.scratch(), {}
    for number, file in enumerate(files):
        folder = root.joinpath(f"{number:06}", *(p for p in file.parent.parts if "=" in p))
        folder.mkdir(parents=True)
        copies[file] = folder / f"{file.name}.copy"
    return root, copies
