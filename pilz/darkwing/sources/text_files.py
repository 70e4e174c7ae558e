"""Turn a file's bytes into lines of text."""

import gzip
import zlib
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

from pilz.errors import DataError
from pilz.settings.source import Csv

_TAIL_BYTES, _TAIL_LINES = 65_536, 500


@contextmanager
def opened(file: Path, encoding: str, section: str) -> Iterator[IO[str]]:
    """Open the file as text, in which every kind of line end reads as one."""
    opener = gzip.open if file.suffix.lower() == ".gz" else open
    try:
        with opener(file, "rt", encoding="utf-8-sig" if encoding == "utf-8" else encoding) as text:
            yield text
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
        with opened(file, "utf-8", section) as text:
            return list(deque(text, _TAIL_LINES))
    with file.open("rb") as data:
        data.seek(max(file.stat().st_size - _TAIL_BYTES, 0))
        return data.read().decode(errors="replace").splitlines(keepends=True)


def write_plain(file: Path, copy: Path, options: Csv, section: str, title_lines: int = 0) -> None:
    """Copy the text as UTF-8 without its title and footer. Each line keeps its number."""
    held, filled = deque[str](), 0
    with opened(file, options.encoding, section) as text, copy.open("w", encoding="utf-8") as plain:
        for number, line in enumerate(text):
            is_blank = number < title_lines or line.isspace()
            held.append("\n" if is_blank else line)
            filled += _has_cells(held[-1])
            while filled > (options.footer or 0):
                filled -= _has_cells(held[0])
                plain.write(held.popleft())


def _has_cells(line: str) -> bool:
    return bool(line.strip(' ,;\t|"\n'))
