"""Results to stdout, as text or JSON; progress to stderr."""

import dataclasses
import json
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from datetime import date
from typing import Any

from pilz.errors import PilzError


def print_json(result: Any) -> None:
    """Print a command's result as one JSON object."""
    content = result.as_dict() if hasattr(result, "as_dict") else dataclasses.asdict(result)
    print(json.dumps(content, default=_plain, ensure_ascii=False))


def _plain(value: object) -> str:
    return value.isoformat() if isinstance(value, date) else str(value)


def print_lines(lines: Iterator[str]) -> None:
    """Print a command's text, with no character that could steer the terminal."""
    for line in lines:
        print(printable(line).rstrip())


def printable(text: str) -> str:
    """So that a value in a table cannot steer the terminal."""
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)


def table(rows: Sequence[Sequence[str]], *, text_columns: int = 1) -> Iterator[str]:
    """The first `text_columns` are set to the left, and figures to the right."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        cells = (
            cell.ljust(width) if index < text_columns else cell.rjust(width)
            for index, (cell, width) in enumerate(zip(row, widths, strict=True))
        )
        yield "  " + "  ".join(cells)


@contextmanager
def failing_as_json(wanted: bool) -> Iterator[None]:
    """If JSON is `wanted`, print a failure in the block as JSON too."""
    try:
        yield
    except PilzError as error:
        if wanted:
            print(json.dumps({"error": str(error), "exit_code": error.exit_code}))
        raise


@contextmanager
def progress_bar() -> Iterator[Callable[[str], object] | None]:
    """Only on a terminal. It has no end, since training stops when it stops improving."""
    if not sys.stderr.isatty():
        yield None
        return
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn

    columns = BarColumn(), TimeElapsedColumn(), TextColumn("{task.description}", markup=False)
    with Progress(*columns, console=Console(stderr=True), transient=True) as bar:
        task = bar.add_task("Starting", total=None)
        yield lambda doing: bar.update(task, description=printable(doing))
