"""A job's `target.delay` and its date, in the units in which the rows' time is compared."""

from datetime import UTC, date, datetime

from pilz.errors import JobError
from pilz.model.columns import Column
from pilz.settings.job import Job
from pilz.settings.source import Source


def delay_in_units(job: Job, time: Column) -> float | None:
    """None if the job has no delay. A bare number is days, or the units of a numeric time."""
    if job.target.delay is None:
        return None
    number, seconds = job.target.delay_parts
    if time.kind.is_time:
        return number * (seconds or 86_400) / 86_400 * time.kind.ticks_a_day
    if seconds:
        raise JobError(
            f"target.delay is {job.target.delay!r}, but the rows' time is a plain number. Give the "
            "delay as a number in the same units."
        )
    return number


def today_in_units(source: Source, time: Column) -> float | None:
    """The start of the source's `as_of`, or the present. None for a numeric time."""
    if not time.kind.is_time:
        return None
    days = datetime.now(UTC).timestamp() / 86_400
    if source.as_of:
        days = (source.as_of - date(1970, 1, 1)).days
    return float(int(days * time.kind.ticks_a_day))
