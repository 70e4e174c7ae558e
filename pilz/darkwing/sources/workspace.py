"""What reading files needs of the DuckDB that does it."""

from collections.abc import Callable
from pathlib import Path
from typing import Protocol

from sqlglot import exp


class Workspace(Protocol):
    """All that it gives lasts as long as the connection."""

    def scratch(self) -> Path:
        """A new, empty folder."""

    def registered(self, label: str, opening: Callable[[], object]) -> exp.Table:
        """A view of an Arrow dataset or a lazy frame, which is opened once for each label."""

    def mount(self, filesystem: object) -> None:
        """Let SQL read the URLs of an fsspec file system."""
