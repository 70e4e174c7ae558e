"""Scores in a file on S3. A copy on this machine stands in for it while a command runs."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from pilz.darkwing.engine import Engine, busy
from pilz.darkwing.local_files import machine_lock
from pilz.darkwing.s3 import bucket_files
from pilz.darkwing.stores.file import FileStore


class S3Store(FileStore):
    """An upload replaces an object at once, and only if no other run has changed it."""

    def __init__(
        self,
        reader: Callable[[], Engine],
        writer: Callable[[], Engine],
        url: str,
        folder: Path,
        wait: int,
    ) -> None:
        self._prefix, _, file = url.rpartition("/")
        super().__init__(reader, writer, folder / file, wait)
        self.name, self._tags = url, dict[Path, str | None]()

    @contextmanager
    def locked(self) -> Iterator[None]:
        with machine_lock("s3", self.name, self._wait):
            yield

    def _local(self, copy: Path) -> Path:
        if copy not in self._tags:
            with bucket_files(self.name, self._wait) as bucket:
                self._tags[copy] = self._tag(bucket, copy)
                if self._tags[copy]:
                    bucket.get_file(f"{self._prefix}/{copy.name}", str(copy))
        return copy

    def _written(self, copy: Path) -> None:
        with bucket_files(self.name, self._wait) as bucket:
            if self._tag(bucket, copy) != self._tags[copy]:
                raise busy(self.name)
            bucket.put_file(str(copy), f"{self._prefix}/{copy.name}")
            self._tags[copy] = self._tag(bucket, copy)

    def _tag(self, bucket: Any, copy: Path) -> str | None:
        with suppress(FileNotFoundError):
            return str(bucket.info(f"{self._prefix}/{copy.name}").get("ETag"))
        return None
