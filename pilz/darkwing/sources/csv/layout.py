"""Find a text file's delimiter and header, and any row of totals at its end."""

import csv
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from pilz.errors import DataError, listing
from pilz.settings.source import Csv

UNNAMED = "column{}"
HEAD_LINES, _LONGEST_FOOTER = 50, 6
_NUMBER = re.compile(r"[-+]?[\d.,]*\d")
_PLACEHOLDER = re.compile(r"(?i)(([a-z]|col|column|var|field|unnamed: )_?\d*)?")
_TOTAL = re.compile(r"(?i)(grand |sub)?(totals?|sum|summe|gesamt|totale|totaal)( ?[:(].{0,20})?")


@dataclass(frozen=True)
class Layout:
    """What DuckDB is told. Its own sniffer would skip the rows above a ragged one in silence."""

    delimiter: str
    skip: int
    header: tuple[str, ...]
    has_header: bool
    misleads: bool
    """Whether DuckDB would misread the top in silence: by a line break, or by padded quotes."""


def layout_of(lines: list[str], options: Csv, section: str, file: Path) -> Layout:
    """Lay out a file by its first lines, with the delimiter that gives most of them one width."""
    above, every, lines = options.skip or 0, lines, lines[options.skip or 0 :]
    is_bare = ".data" in file.suffixes  # as the UCI repository publishes its tables

    def regularity(mark: str) -> tuple[int, bool, int]:
        """Commas also stand in names and numbers, so another mark wins a tie."""
        widths = Counter(len(cells) for cells, _ in _records(lines, mark) if cells[1:])
        found = ((rows, mark != ",", width) for width, rows in widths.items())
        return max(found, default=(0, False, 0))

    delimiter = max(options.delimiter or ",;\t|", key=regularity)
    delimiter = (
        " " if is_bare and not (options.delimiter or regularity(delimiter)[0]) else delimiter
    )
    found = _records(lines, delimiter)
    stated = options.model_copy(update={"skip": 0 if is_bare else options.skip and 0})
    at = header_place([cells for cells, _ in found], stated, file)
    cells, skip = found[at][0], above + (found[at - 1][1] if at else 0)
    is_short = at == 1 and len(found[0][0]) == len(cells) - 1 > 1 and all(found[0][0])
    if is_short and options.skip is None and any(map(_NUMBER.fullmatch, cells)):
        raise DataError(
            f"The first line of {file} has one cell fewer than the rows, as R writes it. Name the "
            f"first column or, if that line is a title, set {section}.csv.skip."
        )
    cells = cells[:-1] if delimiter == " " and not cells[-1] else cells
    is_data = is_bare and any(map(_NUMBER.fullmatch, cells))
    has_header = not is_data if options.header is None else options.header
    header = tuple(c if c and has_header else UNNAMED.format(n) for n, c in enumerate(cells, 1))
    if repeated := [cell for cell, n in Counter(map(str.lower, header)).items() if n > 1]:
        raise DataError(
            f"Line {skip + 1} of {file} repeats the column name {listing(repeated)}. Rename one "
            f"or, if that line is not the header, set {section}.csv.skip, or {section}.csv.header "
            "to false."
        )
    top = every[: above + found[at][1] + 1]
    ends = {line[len(line.rstrip("\r\n")) :] for line in top} - {""}
    is_padded = re.search(r'[,;|\t]  +"', "".join(lines))
    misleads = bool(len(ends) > 1 or is_padded or any(line.count('"') % 2 for line in top[:-1]))
    return Layout(delimiter, skip, header, has_header, misleads)


def header_place(records: Sequence[Sequence[str]], options: Csv, file: Path) -> int:
    """Find the first record that nearly fills the table, unless it only numbers the columns."""
    # A frame's index has no name, and a row of data may have gaps.
    filled = [len(c) if c[1:] and all(c[1:]) else sum(map(bool, c)) for c in records]
    filled[: options.skip or 0] = [0] * (options.skip or 0)
    if not (most := max(filled, default=0)):
        raise DataError(f"{file} is empty. It needs a header and rows.")
    least = min(most, max(2, most * 2 // 3 + 1)) if options.skip is None else 1
    least = min(least, 2) if options.header is False else least
    at = next(at for at, count in enumerate(filled) if count >= least)
    if options.skip is None and records[at + 2 :] and all(map(_PLACEHOLDER.fullmatch, records[at])):
        names, below = records[at + 1], zip(*records[at + 2 :], strict=False)
        numbers = sum(all(map(_NUMBER.fullmatch, filter(None, c))) and any(c) for c in below)
        are_names = len(set(names)) == len(names) >= most and numbers >= min(2, most)
        return at + (are_names and all(re.search(r"[^\W\d]", name) for name in names))
    return at


def refuse_totals(tail: list[str], layout: Layout, file: Path, section: str) -> None:
    """Refuse a file if one of its last rows may be no data."""
    found = _records(tail[layout.skip + 1 :], layout.delimiter)
    records = [cells for cells, _ in found if any(cells)]
    for footer in range(min(_LONGEST_FOOTER, len(records) - 1), 0, -1):
        if _is_total(last := records[-footer], records[:-footer]):
            raise DataError(
                f"A row at the end of {file} looks like totals: "
                f"{layout.delimiter.join(last)[:80]!r}. Set {section}.csv.footer to {footer} to "
                "leave it out with what follows, or to 0 if it is a row like the others."
            )


def _is_total(last: Sequence[str], above: Sequence[Sequence[str]]) -> bool:
    """It says so, as no row above does. Or it alone has no name, and holds sums."""
    if _TOTAL.fullmatch(next(filter(None, last))):
        return not any(_TOTAL.fullmatch(cell) for cells in above for cell in cells)
    alike = [cells for cells in above if len(cells) == len(last)]
    if last[0] or len(alike) < 10 or not all(cells[0] for cells in alike):
        return False
    columns = zip(*alike, last, strict=True)
    plain = (c for c in columns if all(re.fullmatch(r"-?\d+\.?\d*|", cell) for cell in c))
    numbers = ([float(cell or 0) for cell in column] for column in plain)
    return any(total >= 0.999 * sum(parts) > 3 * max(parts) > 0 for *parts, total in numbers)


def with_doubled_quotes(line: str) -> str:
    """Respell quotes that are escaped by a backslash, as the standard would have them."""
    return re.sub(r'\\(["\\])', lambda escaped: '""' if escaped[1] == '"' else "\\", line)


def _records(lines: list[str], delimiter: str) -> list[tuple[list[str], int]]:
    """Return each record's cells, with the line that it ends on."""
    if re.search(r'\\"[^"\r\n,;\t|]', "".join(lines)):
        lines = [*map(with_doubled_quotes, lines)]
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
    try:
        return [([cell.strip() for cell in cells], reader.line_num) for cells in reader]
    except csv.Error as error:
        raise DataError(f"The file cannot be read as CSV: {error}. Check its quotes.") from None
