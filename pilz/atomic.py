"""Replace a file so that readers see the old content or the new, never a part."""

import glob
import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from pilz.errors import RunError


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a scratch path, and move it over `path` if the block succeeds."""
    path = path.resolve()  # write through a link, not over it
    scratch = path.with_name(f".{path.name}.{uuid.uuid4().hex[:12]}.pilz-tmp")
    with writing(path):
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            yield scratch
            with scratch.open("rb+") as written:
                os.fsync(written.fileno())
            if path.exists():
                shutil.copymode(path, scratch)
            scratch.replace(path)
        finally:
            scratch.unlink(missing_ok=True)


@contextmanager
def writing(path: Path) -> Iterator[None]:
    """Word a failure to write this path as an error that the user can act on."""
    try:
        yield
    except OSError as error:
        raise RunError(f"Cannot write {path}: {error.strerror}.") from error


def remove_leftovers(path: Path) -> None:
    """Scratch files of killed runs. Only for a caller that is the one writer of `path`."""
    path = path.resolve()
    for scratch in path.parent.glob(f".{glob.escape(path.name)}.{'?' * 12}.pilz-tmp"):
        scratch.unlink(missing_ok=True)


def write_text(path: Path, text: str) -> None:
    """Replace a file by this text, in UTF-8."""
    write_bytes(path, text.encode())


def write_bytes(path: Path, content: bytes) -> None:
    """Replace a file by these bytes."""
    with replacing(path) as scratch:
        scratch.write_bytes(content)
