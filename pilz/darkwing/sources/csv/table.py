"""Files without types as one typed table: CSV as it stands, and all else by way of a copy."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from sqlglot import exp

from pilz.darkwing.engine import Engine
from pilz.darkwing.relation import Field
from pilz.darkwing.sources.csv import copies
from pilz.darkwing.sources.csv.layout import Layout, layout_of, refuse_totals
from pilz.darkwing.sources.csv.reader import text_cells
from pilz.darkwing.sources.csv.types import typed
from pilz.darkwing.sources.workspace import Workspace
from pilz.errors import DataError, JobError
from pilz.model.columns import Column, Kind
from pilz.settings.source import Csv, Source

_DUCKDB_ENCODINGS = ("utf-8", "latin-1", "utf-16")


class TextTable:
    """Reads one source. Without a `workspace` it makes no copy, so its SQL can be kept."""

    def __init__(
        self, engine: Engine, workspace: Workspace | None, source: Source, section: str
    ) -> None:
        self._engine, self._workspace = engine, workspace
        self._source, self._section = source, section

    def read(
        self, location: str, files: Sequence[Path], trained: Sequence[Column]
    ) -> tuple[exp.Select, tuple[Field, ...]]:
        """A SELECT of the files at this location, and its columns."""
        options, section = self._source.csv, self._section
        # A key is whole numbers or text: 1.10 and 1.1 are two keys, but 1.0 is 1.
        trained = (*trained, *(Column(name=part, kind=Kind.CODE) for part in self._source.key))
        plain, options = self._as_csv(files, options)
        layouts = {read: layout_of(read, options, section, file) for file, read in plain.items()}
        if options.footer is None and options.encoding == "utf-8":
            for file, read in plain.items():
                refuse_totals(read, layouts[read], file, section)
        if not (options.footer or any(layout.misleads for layout in layouts.values())):
            try:
                cells = text_cells(
                    location if [*layouts] == files else None, layouts, options, section
                )
                return typed(self._engine, cells, options, section, trained)
            except DataError:  # DuckDB is fast, but takes only files that keep to the standard
                if not self._workspace:
                    raise
        tidied = self._tidied(layouts, options)
        cells = text_cells(None, tidied, options, section)
        return typed(self._engine, cells, options, section, trained)

    def _as_csv(self, files: Sequence[Path], options: Csv) -> tuple[dict[Path, Path], Csv]:
        """What to read for each file, and how."""
        source, section = self._source, self._section
        is_readable = options.encoding in _DUCKDB_ENCODINGS[: 1 if self._workspace else None]
        if source.storage == "csv" and is_readable:
            return {file: file for file in files}, options
        writers: dict[str, Callable[[Path, Path], None]] = {
            "csv": lambda file, copy: copies.transcode(file, copy, options, section),
            "excel": lambda file, copy: copies.write_sheet(
                file, copy, source.table, options, section
            ),
            "json": copies.write_objects,
        }
        made = {file: self._copy_of(file) for file in files}
        for file, copy in made.items():
            writers[source.storage](file, copy)
        settled = {} if source.storage == "csv" else {"delimiter": ",", "skip": 0}
        if source.storage == "json":
            settled |= {"footer": 0, "header": True}
        return made, options.model_copy(update={"encoding": "utf-8", **settled})

    def _tidied(self, layouts: Mapping[Path, Layout], options: Csv) -> dict[Path, Layout]:
        tidied = {}
        for file, layout in layouts.items():
            copies.tidy(file, copy := self._copy_of(file), options, self._section, layout)
            tidied[copy] = replace(layout, skip=0)
        return tidied

    def _copy_of(self, file: Path) -> Path:
        """Under folders of the same names, since those called name=value are columns."""
        if not self._workspace:
            raise JobError(
                f"SQL cannot read {file.name} as it is. Load it into a table, and use --from."
            )
        folder = self._workspace.scratch().joinpath(*(p for p in file.parent.parts if "=" in p))
        folder.mkdir(parents=True, exist_ok=True)
        return folder / f"{file.name}.csv"
