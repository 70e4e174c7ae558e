"""A table that lies beside the source: events, or more columns for each row."""

from pathlib import Path
from typing import Any, Self

from pydantic import (
    Field,
    ModelWrapValidatorHandler,
    PrivateAttr,
    field_validator,
    model_validator,
)

from pilz.settings.base import JobPath, Names, Section, Url
from pilz.settings.duration import duration_parts
from pilz.settings.source import DATA_FILES, Csv, storage_of


class Related(Section):
    """A table of events to aggregate or, without `time`, one that is joined as it is."""

    table: str | None = None
    """A table or view in the source's database, or a sheet. From Python, also a frame."""
    query: str | None = None
    """A SELECT, instead of `table`. It reads the file at `url` as `data`."""
    query_file: JobPath | None = None
    """A file that holds the SELECT."""
    url: Url | None = Field(default=None, repr=False)
    """A data file, a glob or a folder, instead of `table`."""
    join: str | list[str] | dict[str, str]
    """A column, a list of them, or {related column: source column}."""
    time: str | None = None
    """A column or SQL: when a row became known. Left out, each join value has at most one row."""
    name: str | None = None
    """What its rows are called in the features' names. Left out, as the table or file is."""
    where: str | None = None
    """A SQL condition on its rows."""
    include: Names = ()
    """Only these columns."""
    exclude: Names = ()
    """Every usable column but these."""
    windows: Names = ()
    """Lengths of time to look back, such as [7 days, 90 days]. Left out, Pilz chooses."""
    at_cutoff: bool | None = None
    """Whether events at the very moment of the cutoff count. Left out, unless they leak."""
    csv: Csv = Csv()

    _frame: Any = PrivateAttr(default=None)

    @model_validator(mode="wrap")
    @classmethod
    def _one_place(cls, data: Any, build: ModelWrapValidatorHandler[Self]) -> Self:
        frame = data.get("table") if isinstance(data, dict) else None
        is_frame = hasattr(frame, "columns")
        related = build(data | {"table": None} if is_frame else data)
        related._frame = frame if is_frame else related._frame
        places = (related.table, related.query, related.query_file, related.url, related._frame)
        if sum(place is not None for place in places) != 1 and not related.url:
            raise ValueError("give one of `table`, `query`, `query_file` or `url`")
        if related.url and storage_of(related.url) not in DATA_FILES:
            raise ValueError("`url` is for a data file. A `table` must be in the source's database")
        if related.url and related.table and storage_of(related.url) != "excel":
            raise ValueError("a data file is one table, so remove `table`")
        if related.url and related.query and related.query_file:
            raise ValueError("give either `query` or `query_file`")
        if not related.pairs:
            raise ValueError("`join` names no column")
        if related.include and related.exclude:
            raise ValueError("give either `include` or `exclude`, not both")
        if related.windows and not related.time:
            raise ValueError("`windows` needs `time`")
        return related

    @field_validator("windows")
    @classmethod
    def _lengths(cls, windows: tuple[str, ...]) -> tuple[str, ...]:
        if not all(duration_parts(window)[0] for window in windows):
            raise ValueError("a window must be longer than 0")
        return windows

    @property
    def frame(self) -> Any:
        """The frame that was given as `table`, if one was."""
        return self._frame

    @property
    def title(self) -> str:
        """What its rows are called."""
        file = Path(self.url or self.query_file or "")
        stem = file.name.partition(".")[0].strip("*_-") or file.parent.name
        return self.name or (self.table or "").rpartition(".")[2].strip('"`') or stem or "events"

    @property
    def pairs(self) -> dict[str, str]:
        """The source's join column for each of its own."""
        names = [self.join] if isinstance(self.join, str) else self.join
        return dict(names) if isinstance(names, dict) else {name: name for name in names}

    @property
    def window_days(self) -> list[float]:
        """Rising. A bare number is days."""
        lengths = map(duration_parts, self.windows)
        return sorted({number * (unit or 86_400) / 86_400 for number, unit in lengths})
