"""Open a job's output, and keep its ledger around a run."""

import uuid
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import dataclass
from datetime import UTC, date, datetime
from typing import Any

from pilz.darkwing.stores import opened_store
from pilz.darkwing.stores.base import Store
from pilz.darkwing.stores.ledger import Entry
from pilz.errors import JobError, PilzError, redacted
from pilz.workflows.session.run import Run

MOST_ERROR = 2000
"""The characters of an error that a ledger keeps."""


def store_of(run: Run, *, writable: bool) -> AbstractContextManager[Store]:
    """Open the job's output."""
    job = run.job
    if job.score.output is None:
        raise JobError(
            "The job has no score.output. Add one, such as {path: scores.parquet} or "
            "{table: scores}."
        )
    return opened_store(
        job.scoring_source, job.score.output, run.connect, run.traffic, writable=writable
    )


@dataclass
class Recording:
    """The ledger entry of the run in progress."""

    entry: Entry

    def note(self, **facts: Any) -> None:
        """Add facts that the final entry should have."""
        self.entry = self.entry.model_copy(update=facts)

    def ended(self, status: str, **facts: Any) -> Entry:
        """The run's final entry."""
        return self.entry.model_copy(update={"status": status, "finished_at": now(), **facts})


def now() -> datetime:
    """The time in UTC, as the ledger holds it."""
    return datetime.now(UTC).replace(tzinfo=None)


def new_recording(mode: str, as_of: date | None) -> Recording:
    """The recording of a run that starts now."""
    run_id = uuid.uuid4().hex[:12]
    return Recording(
        Entry(run_id=run_id, status="running", mode=mode, as_of=as_of, started_at=now())
    )


@contextmanager
def recorded(store: Store, mode: str, as_of: date | None) -> Iterator[Recording]:
    """Record the start, and a failure. Success is recorded along with the scores."""
    with store.locked():
        for earlier in store.runs():
            if earlier.status == "running":  # yet we hold the lock
                error = "It was killed, or lost its connection."
                store.record(earlier.model_copy(update={"status": "interrupted", "error": error}))
        recording = new_recording(mode, as_of)
        store.record(recording.entry)
        try:
            yield recording
        except BaseException as error:
            status = "interrupted" if isinstance(error, KeyboardInterrupt) else "failed"
            with suppress(PilzError):  # the cause matters more than that it went unrecorded
                store.record(
                    recording.ended(status, error=redacted(str(error) or repr(error))[:MOST_ERROR])
                )
            raise
