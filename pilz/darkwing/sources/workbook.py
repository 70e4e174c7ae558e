"""One sheet of a workbook as CSV, so that its header and its text are read as a file's are."""

import csv
import logging
from pathlib import Path

import polars as pl

from pilz.darkwing.sources.csv.layout import HEAD_LINES, header_place
from pilz.errors import DataError, JobError, did_you_mean, optional
from pilz.settings.source import Csv


def write_sheet(file: Path, copy: Path, sheet: str | None, options: Csv, section: str) -> set[str]:
    """Write one sheet from its header down, and return the columns that it stores as numbers."""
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
            n_rows=HEAD_LINES + (options.skip or 0),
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
    with copy.open("w", encoding="utf-8", newline="") as written:
        csv.writer(written, lineterminator="\n").writerows(records[at:below])
        rows.select(map(_as_typed, rows)).write_csv(written, include_header=False)
    return {name for name, held in zip(records[at], rows.dtypes, strict=False) if held.is_numeric()}


def _as_typed(column: pl.Series) -> pl.Series:
    """Undo how a workbook stores it: each number as a double, and each date as its midnight."""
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
