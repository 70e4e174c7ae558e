"""A file's lines of text, and a copy of them that keeps to the CSV standard."""

import csv
import gzip
import zlib
from collections import deque
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

from pilz.darkwing.sources.csv.layout import Layout, with_doubled_quotes
from pilz.errors import DataError
from pilz.settings.source import Csv

_TAIL_BYTES, _TAIL_LINES = 65_536, 500


def lines_of(file: Path, encoding: str, section: str) -> Iterator[str]:
    """Yield the file's lines with their own ends, and without a byte-order mark."""
    opener = gzip.open if file.suffix.lower() == ".gz" else open
    try:
        with opener(file, "rt", encoding=encoding, newline="") as text:
            yield text.readline().removeprefix("\ufeff")
            yield from text
    except UnicodeError:
        remedy = encoding_remedy(section, encoding)
        raise DataError(f"{file} is not {encoding} text. {remedy}") from None
    except (OSError, EOFError, zlib.error) as error:
        raise DataError(f"Cannot read {file}: {error}.") from None


def encoding_remedy(section: str, failed: str = "utf-8") -> str:
    """Say what to do about a file that is not in this encoding."""
    others = [each for each in ("cp1252", "utf-16", "gbk", "shift_jis") if each != failed]
    return f"Save it as UTF-8, or set {section}.csv.encoding, for example to {' or '.join(others)}."


def last_lines(file: Path, section: str) -> list[str]:
    """Return the end of a UTF-8 file."""
    if file.suffix.lower() == ".gz":
        return list(deque(lines_of(file, "utf-8", section), _TAIL_LINES))
    with file.open("rb") as data:
        data.seek(max(file.stat().st_size - _TAIL_BYTES, 0))
        return data.read().decode(errors="replace").splitlines(keepends=True)


def write_plain(
    file: Path, copy: Path, layout: Layout, options: Csv, section: str, shown: Path
) -> None:
    """Write the header and the rows as standard UTF-8 CSV. Messages call the file `shown`."""
    faults, width = [], len(layout.header)
    for respelt in (str, with_doubled_quotes):
        lines = map(respelt, islice(lines_of(file, options.encoding, section), layout.skip, None))
        reader = csv.reader(lines, delimiter=layout.delimiter, skipinitialspace=True, strict=True)
        held = deque[tuple[int, list[str]]]()
        with copy.open("w", encoding="utf-8", newline="") as plain:
            writer = csv.writer(plain, delimiter=layout.delimiter)
            try:
                # DuckDB takes the first line break that it meets for the file's own.
                if layout.has_header:
                    next(reader)
                    writer.writerow(range(width))
                for cells in (cells for cells in reader if any(map(str.strip, cells))):
                    held.append((layout.skip + reader.line_num, cells))
                    if len(held) <= (options.footer or 0):
                        continue
                    line, cells = held.popleft()
                    if len(cells) < width or any(map(str.strip, cells[width:])):
                        raise DataError(
                            f"Line {line} of {shown} has {len(cells)} cells, and the header has "
                            f"{width}. Correct it or, if it ends the file and is no data, set "
                            f"{section}.csv.footer."
                        )
                    writer.writerow(cells[:width])
                return
            except csv.Error as error:
                line = layout.skip + reader.line_num
                faults.append(f"Line {line} of {shown} has a stray quote: {error}.")
    raise DataError(faults[0])
