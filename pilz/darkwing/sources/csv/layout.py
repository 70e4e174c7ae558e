"""Find how a text file is laid out: its delimiter, its header, its quotes and any row of totals."""

import csv
import gzip
import re
import zlib
from collections import Counter, deque
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import IO

from pilz.errors import DataError, listing
from pilz.settings.source import Csv

UNNAMED = "column{}"
_DELIMITERS = (",", ";", "\t", "|")
_HEAD_LINES, _TAIL_BYTES, _LONGEST_FOOTER = 50, 65_536, 6
_NUMBER = re.compile(r"[-+]?[\d.,]*\d")
_PLACEHOLDER = re.compile(r"(?i)([a-z]|col|column|var|field|unnamed: )_?\d*")
_TOTAL = re.compile(r"(?i)(grand |sub)?(totals?|sum|summe|gesamt|totale|totaal)( ?[:(].{0,20})?")


@dataclass(frozen=True)
class Layout:
    """What DuckDB must be told of a file."""

    delimiter: str
    skip: int
    """Records above the header. One with a quoted line break counts once."""
    header: tuple[str, ...]
    has_header: bool
    misleads: bool = False
    """Whether DuckDB would skip wrongly: the top has two kinds of line end, or one in quotes."""


@contextmanager
def opened(file: Path, encoding: str, section: str) -> Iterator[IO[str]]:
    """The file's text, with its line ends as they are."""
    opener = gzip.open if file.suffix.lower() == ".gz" else open
    try:
        with opener(
            file, "rt", encoding="utf-8-sig" if encoding == "utf-8" else encoding, newline=""
        ) as text:
            yield text
    except UnicodeError:
        raise DataError(f"{file} is not {encoding} text. {encoding_remedy(section)}") from None
    except (OSError, EOFError, zlib.error) as error:
        raise DataError(f"Cannot read {file}: {error}.") from None


def encoding_remedy(section: str) -> str:
    """What to do about a file that is not in the stated encoding."""
    return f"Save it as UTF-8, or set {section}.csv.encoding, for example to cp1252 or utf-16."


def layout_of(file: Path, options: Csv, section: str, shown: Path) -> Layout:
    """By the delimiter that gives most rows one width. Messages call the file `shown`."""
    with opened(file, options.encoding, section) as text:
        lines = list(islice(text, (options.skip or 0) + _HEAD_LINES))
    above, lines = lines[: options.skip or 0], lines[options.skip or 0 :]
    is_bare = ".data" in shown.suffixes  # as the UCI repository publishes its tables
    delimiters = [options.delimiter] if options.delimiter else _DELIMITERS
    try:
        delimiter = max(delimiters, key=lambda mark: _regularity(_records(lines, mark)))
        if is_bare and not options.delimiter and not _regularity(_records(lines, delimiter))[0]:
            delimiter = " "
        records, skipped = _records(lines, delimiter), len(_records(above, delimiter))
    except csv.Error as error:
        raise DataError(f"{shown} cannot be read as CSV: {error}. Check its quotes.") from None
    at = header_place(records, options.model_copy(update={"skip": options.skip and 0}), shown)
    has_header = options.header
    if has_header is None:
        has_header = not (is_bare and any(map(_NUMBER.fullmatch, records[at])))
    header = tuple(cell * has_header or UNNAMED.format(n) for n, cell in enumerate(records[at], 1))
    if repeated := [cell for cell, n in Counter(map(str.lower, header)).items() if n > 1]:
        raise DataError(
            f"Line {len(above) + at + 1} of {shown} repeats the column name {listing(repeated)}. "
            f"Rename one or, if that line is not the header, set {section}.csv.skip, or "
            f"{section}.csv.header to false."
        )
    ends = {line[len(line.rstrip("\r\n")) :] for line in (*above, *lines[: at + 3])} - {""}
    is_broken = any(line.count('"') % 2 for line in (*above, *lines[:at]))
    return Layout(delimiter, skipped + at, header, has_header, is_broken or len(ends) > 1)


def header_place(records: Sequence[Sequence[str]], options: Csv, file: Path) -> int:
    """The first record that nearly fills the table's width, unless it only numbers the columns."""
    filled = [
        sum(map(bool, cells)) * (at >= (options.skip or 0)) for at, cells in enumerate(records)
    ]
    if not (most := max(filled, default=0)):
        raise DataError(f"{file} is empty. It needs a header and rows.")
    if options.skip is not None:
        return next(at for at, count in enumerate(filled) if count)
    at = next(
        at for at, count in enumerate(filled) if count >= min(most, max(2, most * 2 // 3 + 1))
    )
    if records[at + 2 :] and all(_PLACEHOLDER.fullmatch(cell) for cell in records[at] if cell):
        names, below = records[at + 1], zip(*records[at + 2 :], strict=False)
        numbers = sum(
            all(map(_NUMBER.fullmatch, filter(None, cells))) and any(cells) for cells in below
        )
        is_header = len(set(names)) == len(names) >= most and all(
            re.search(r"[^\W\d]", n) for n in names
        )
        return at + (is_header and numbers >= min(2, most))
    return at


def refuse_totals(file: Path, layout: Layout, shown: Path, section: str) -> None:
    """Refuse a file if one of its last rows may be no data."""
    records = _records(_tail(file, section), layout.delimiter)[layout.skip + 1 :]
    records = [cells for cells in records if any(cells)]
    for footer in range(min(_LONGEST_FOOTER, len(records) - 1), 0, -1):
        if _is_total(last := records[-footer], records[:-footer]):
            raise DataError(
                f"A row at the end of {shown} looks like totals: "
                f"{layout.delimiter.join(last)[:80]!r}. Set {section}.csv.footer to {footer} to "
                "leave it out with what follows, or to 0 if it is a row like the others."
            )


def _is_total(last: Sequence[str], above: Sequence[Sequence[str]]) -> bool:
    """It says so, as no row above does. Or it alone has no name, and holds sums."""
    if _TOTAL.fullmatch(next(filter(None, last))):
        return not any(_TOTAL.fullmatch(cell) for cells in above for cell in cells)
    alike = [cells for cells in above if len(cells) == len(last)]
    is_nameless = not last[0] and len(alike) >= 10 and all(cells[0] for cells in alike)
    return is_nameless and any(map(_is_sum, zip(*alike, last, strict=True)))


def _is_sum(cells: Sequence[str]) -> bool:
    try:
        *parts, total = (float(cell or 0) for cell in cells)
    except ValueError:
        return False
    return total >= 0.999 * sum(parts) > 3 * max(parts) > 0


def _tail(file: Path, section: str) -> list[str]:
    if file.suffix.lower() == ".gz":
        with opened(file, "utf-8", section) as text:
            return list(deque(text, 500))
    with file.open("rb") as data:
        data.seek(max(file.stat().st_size - _TAIL_BYTES, 0))
        return data.read().decode(errors="replace").splitlines(keepends=True)


def with_doubled_quotes(line: str) -> str:
    """A line whose quotes are escaped by a backslash, as the standard would have it."""
    return re.sub(r'\\(["\\])', lambda escaped: '""' if escaped[1] == '"' else "\\", line)


def _records(lines: list[str], delimiter: str) -> list[list[str]]:
    if any(re.search(rf'\\"[^"\r\n{re.escape(delimiter)}]', line) for line in lines):
        lines = [*map(with_doubled_quotes, lines)]
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
    return [[cell.strip() for cell in cells] for cells in reader]


def _regularity(records: list[list[str]]) -> tuple[int, int]:
    widths = Counter(len(cells) for cells in records if len(cells) > 1)
    return max(((rows, width) for width, rows in widths.items()), default=(0, 0))
