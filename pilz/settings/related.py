"""A table that lies beside the source: events, or more columns for each row."""

import re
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
from pilz.settings.source import DATA_FILES, Csv, Source, storage_of

TIME = "pilz_time"
"""The column that holds a `time` which the job gives as SQL."""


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
        related._check()
        return related

    def _check(self) -> None:
        if len(self._places) != 1 and not self.url:
            raise ValueError("give one of `table`, `query`, `query_file` or `url`")
        if self.url and storage_of(self.url) not in DATA_FILES:
            raise ValueError("`url` is for a data file. A `table` must be in the source's database")
        if self.url and self.table and storage_of(self.url) != "excel":
            raise ValueError("a data file is one table, so remove `table`")
        if self.url and self.query and self.query_file:
            raise ValueError("give either `query` or `query_file`")
        if not self.pairs:
            raise ValueError("`join` names no column")
        if self.include and self.exclude:
            raise ValueError("give either `include` or `exclude`, not both")
        if self.windows and not self.time:
            raise ValueError("`windows` needs `time`")

    @property
    def _places(self) -> list[object]:
        places = (self.table, self.query, self.query_file, self.url, self._frame)
        return [place for place in places if place is not None]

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
    def section(self) -> str:
        """What messages call its settings."""
        return f"features.related[{self.title}]"

    @property
    def computed(self) -> dict[str, str]:
        """The SQL of each column that its rows gain."""
        is_sql = self.time and not re.fullmatch(r"[\w ]+", self.time)
        return {TIME: str(self.time)} if is_sql else {}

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


class EarlierRows(Related):
    """The source as its own table of events, for one entry of `features.history`."""

    source: Source
    """With no `where`."""

    def _check(self) -> None:
        """The source has been checked."""

    @property
    def section(self) -> str:
        return "features.history"

    @property
    def title(self) -> str:
        return f"history of {' and '.join(self.pairs)}"

    def timed_by(self, sql: str | None) -> Self:
        """Return it with this SQL for its time, or else with the column of the cutoff."""
        return self.model_copy(update={"time": f"({sql}\n)"}) if sql else self
