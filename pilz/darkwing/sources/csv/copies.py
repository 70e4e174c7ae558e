"""Copies as plain UTF-8 CSV, of files that DuckDB cannot read as they are."""

import csv
import logging
import shutil
from collections import deque
from collections.abc import Iterable, Iterator
from itertools import islice
from pathlib import Path
from typing import IO

import polars as pl

from pilz.darkwing.sources.csv.layout import Layout, header_place, opened, with_doubled_quotes
from pilz.errors import DataError, JobError, did_you_mean, optional
from pilz.settings.source import Csv

_HEAD_ROWS = 50


def transcode(file: Path, copy: Path, options: Csv, section: str) -> None:
    """Write the same text as UTF-8."""
    with opened(file, options.encoding, section) as text, _writing(copy) as written:
        shutil.copyfileobj(text, written)


def tidy(file: Path, copy: Path, options: Csv, section: str, layout: Layout) -> None:
    """Write the header and rows with one kind of line end, standard quotes and no footer."""
    faults = []
    for respelt in (str, with_doubled_quotes):
        with opened(file, options.encoding, section) as text, _writing(copy) as written:
            reader = csv.reader(
                map(respelt, text), delimiter=layout.delimiter, skipinitialspace=True, strict=True
            )
            rows = ((reader.line_num, cells) for cells in islice(reader, layout.skip, None))
            filled = ((line, cells) for line, cells in rows if any(map(str.strip, cells)))
            try:
                csv.writer(written, delimiter=layout.delimiter).writerows(
                    _fitted(cells, len(layout.header), line, file, section)
                    for line, cells in _without_last(filled, options.footer or 0)
                )
                return
            except csv.Error as error:
                faults.append(f"Line {reader.line_num} of {file} has a stray quote: {error}.")
    raise DataError(faults[0])


def _writing(copy: Path) -> IO[str]:
    return copy.open("w", encoding="utf-8", newline="")


def _without_last(
    rows: Iterable[tuple[int, list[str]]], count: int
) -> Iterator[tuple[int, list[str]]]:
    held = deque[tuple[int, list[str]]]()
    for row in rows:
        held.append(row)
        if len(held) > count:
            yield held.popleft()


def _fitted(cells: list[str], width: int, line: int, file: Path, section: str) -> list[str]:
    if len(cells) < width or any(map(str.strip, cells[width:])):
        raise DataError(
            f"Line {line} of {file} has {len(cells)} cells, and the header has {width}. Correct it "
            f"or, if it ends the file and is no data, set {section}.csv.footer."
        )
    return cells[:width]


def write_sheet(file: Path, copy: Path, sheet: str | None, options: Csv, section: str) -> None:
    """Write one sheet of a workbook, from its header down."""
    fastexcel = optional("fastexcel", "fastexcel", "excel")
    logging.getLogger("fastexcel").setLevel(logging.ERROR)  # it remarks on every empty column
    try:
        book = fastexcel.read_excel(file)
        names = book.sheet_names
        if sheet not in names and (sheet or len(names) > 1):
            hint = did_you_mean(sheet or "", names, "sheets")
            raise JobError(f"Name the sheet of {file.name} to read in {section}.table. {hint}")
        sheet = sheet or names[0]
        top = book.load_sheet(
            sheet,
            header_row=None,
            skip_rows=0,
            n_rows=_HEAD_ROWS + (options.skip or 0),
            dtypes="string",
        )
        records = [[(cell or "").strip() for cell in row] for row in pl.DataFrame(top).iter_rows()]
        at = header_place(records, options, file)
        # Below the header, so that numbers keep all their digits and dates stay dates.
        below = at + (options.header is not False)
        rows = pl.DataFrame(
            book.load_sheet(sheet, header_row=None, skip_rows=below, schema_sample_rows=None)
        )
    except fastexcel.FastExcelError as error:
        raise DataError(f"Cannot read {file} as a workbook: {str(error).splitlines()[0]}") from None
    with _writing(copy) as written:
        csv.writer(written, lineterminator="\n").writerows(records[at:below])
        rows.select(map(_as_typed, rows)).write_csv(written, include_header=False)


def _as_typed(column: pl.Series) -> pl.Series:
    """A workbook holds each number as a double, and each date as its midnight."""
    if column.dtype.is_float() and ((column % 1 == 0) & (column.abs() < 2**53)).all():
        return column.cast(pl.Int64)
    if column.dtype == pl.Duration:
        return column.dt.total_seconds()
    if column.dtype == pl.Datetime and (column.dt.year() <= 1904).all():  # its day zero
        return column.dt.time()
    if column.dtype == pl.Datetime and (column == column.dt.truncate("1d")).all():
        return column.dt.date()
    if column.dtype == pl.String:
        return column.str.replace(r"^(\d{4}-\d\d-\d\d) 00:00:00$", "$1")
    return column


def write_objects(file: Path, copy: Path) -> None:
    """Write a file that has one JSON object on each line. A nested field becomes `outer.inner`."""
    try:
        rows = pl.scan_ndjson(file, infer_schema_length=None)
        while nested := [c for c, held in rows.collect_schema().items() if held == pl.Struct]:
            rows = rows.unnest(nested, separator=".")
        rows.select(~pl.selectors.nested()).sink_csv(copy)
    except pl.exceptions.PolarsError as error:
        raise DataError(f"{file} does not hold one JSON object on each line: {error}") from None
