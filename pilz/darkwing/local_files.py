"""Temporary folders and locks on this machine, which never outlast a killed run for long."""

import hashlib
import shutil
import tempfile
import uuid
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from pilz.atomic import writing
from pilz.darkwing.engine import busy


@contextmanager
def scratch_folder() -> Iterator[Path]:
    """A private folder for the block. Those of killed runs are removed first."""
    root = Path(tempfile.gettempdir())
    for lock in root.glob(f"pilz-{'[0-9a-f]' * 32}.lock"):
        # Its owner still runs, or is another user. A Timeout is an OSError.
        with suppress(OSError), _owning(lock.with_suffix(""), wait=0):
            pass
    with writing(root), _owning(root / f"pilz-{uuid.uuid4().hex}", wait=-1) as folder:
        folder.mkdir(mode=0o700)
        yield folder


@contextmanager
def _owning(folder: Path, wait: float) -> Iterator[Path]:
    lock = folder.with_suffix(".lock")
    with FileLock(lock, timeout=wait):
        try:
            yield folder
        finally:
            shutil.rmtree(folder, ignore_errors=True)
            with suppress(OSError):  # Windows keeps an open file
                lock.unlink()


@contextmanager
def file_lock(lock: Path, output: object, wait: float) -> Iterator[None]:
    """Hold a lock for the block, waiting up to `wait` seconds for another run's."""
    with writing(lock):
        try:
            held = FileLock(lock, timeout=wait).acquire()
        except Timeout:
            raise busy(output) from None
    with held:
        yield


def machine_lock(server: str, output: str, wait: float) -> AbstractContextManager[None]:
    """For an output that has no locks of its own. It holds only among runs on this machine."""
    digest = hashlib.sha256(f"{server} {output}".lower().encode()).hexdigest()[:16]
    return file_lock(Path(tempfile.gettempdir(), f"pilz-output-{digest}.lock"), output, wait)
