"""A length of time, as a job writes it."""

import re

SECONDS = {
    "minute": 60,
    "hour": 3600,
    "day": 86_400,
    "week": 604_800,
    "month": 2_629_800,
    "year": 31_557_600,
}
_LENGTH = re.compile(rf"\s*(\d{{1,9}}(?:\.\d+)?)\s*(?:({'|'.join(SECONDS)})s?)?\s*", re.IGNORECASE)


def duration_parts(written: object) -> tuple[float, int | None]:
    """The number, and its unit in seconds if it has one."""
    if not (found := _LENGTH.fullmatch(str(written))):
        raise ValueError(f"{written!r} is no length of time. Write one such as 30 days or 6 hours")
    return float(found[1]), SECONDS.get((found[2] or "").lower())
