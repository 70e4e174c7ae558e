"""The record of scoring runs. Entries are only ever added: one as a run starts, one as it ends."""

from collections.abc import Iterable, Mapping
from datetime import date, datetime
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, ValidationError

from pilz.errors import JobError

LEDGER_FORMAT = 1
_WEIGHT = {"running": 0, "interrupted": 1, "failed": 2, "succeeded": 3}
"""Success stands, even if a signal came just after it or another run took it for killed."""


class Entry(BaseModel):
    """The state of one run, at its start or at its end."""

    model_config = ConfigDict(frozen=True)

    format_version: int = LEDGER_FORMAT
    run_id: str
    status: Literal["running", "succeeded", "failed", "interrupted"]
    mode: str
    as_of: date | None = None
    model_id: str | None = None
    started_at: datetime
    """In UTC, and the same as its rows' `scored_at`."""
    finished_at: datetime | None = None
    rows: int | None = None
    flagged: int | None = None
    mean_probability: float | None = None
    """For an amount, the mean of `expected`."""
    error: str | None = None
    bins: str | None = None
    """For a batch: its features counted into the bins of the model's profile, as JSON."""


COLUMN_TYPES = dict.fromkeys(Entry.model_fields, "TEXT") | {
    "format_version": "INT",
    "as_of": "DATE",
    "started_at": "TIMESTAMP",
    "finished_at": "TIMESTAMP",
    "rows": "BIGINT",
    "flagged": "BIGINT",
    "mean_probability": "DOUBLE",
}


def runs_of(stored: Iterable[Mapping[str, Any]], place: str) -> list[Entry]:
    """Each run's last word, oldest first."""
    runs: dict[str, Entry] = {}
    for fields in stored:
        if (version := fields.get("format_version")) != LEDGER_FORMAT:
            raise JobError(
                f"The ledger {place} has format {version!r}, and this Pilz reads format "
                f"{LEDGER_FORMAT}. Upgrade Pilz."
            )
        try:
            entry = Entry.model_validate(fields)
        except ValidationError as error:
            raise damaged(place, f"{error.errors()[0]['loc'][0]} is wrong") from None
        earlier = runs.get(entry.run_id)
        if not earlier or _WEIGHT[entry.status] > _WEIGHT[earlier.status]:
            runs[entry.run_id] = entry
    return sorted(runs.values(), key=lambda entry: entry.started_at)


def damaged(place: str, cause: str) -> JobError:
    """The error for a ledger that cannot be read."""
    return JobError(f"The ledger {place} is damaged: {cause}. Restore it, or move it away.")
