"""The failures that Pilz expects. Each message gives the cause and the remedy."""

import re
from collections.abc import Iterable
from difflib import get_close_matches
from importlib import import_module
from types import ModuleType

_SECRET = re.compile(
    r"(://[^\s:/@]*:)\S*(?=@)"
    r"|([?&;][\w.-]*(?:password|token|secret|pwd|passcode|credential|[-_]key)=)[^\s&;]*",
    re.IGNORECASE,
)


class PilzError(Exception):
    """Base of every expected failure; `exit_code` is what the command line returns."""

    exit_code = 1

    def __init__(self, message: str) -> None:
        super().__init__(redacted(message))


class RunError(PilzError):
    """The engine or the run failed, though the job and its data may be fine."""


class JobError(PilzError, ValueError):
    """The job file, an option or a stored model is wrong."""

    exit_code = 2


class DataError(PilzError, ValueError):
    """The rows cannot be used as the job asks."""

    exit_code = 2


class AuditError(PilzError):
    """A batch's scores cannot be right, so they were not published."""

    exit_code = 3


class PilzWarning(UserWarning):
    """What the command line would have printed: a choice that Pilz made, or a doubt."""


def did_you_mean(wrong: str, known: Iterable[str], noun: str) -> str:
    """A sentence with the nearest known name, or else the first few of them."""
    by_folded = {name.casefold(): name for name in known}
    nearest = get_close_matches(wrong.casefold(), by_folded, n=1)
    if nearest:
        return f"Did you mean {by_folded[nearest[0]]!r}?"
    return f"The {noun} are: {listing(by_folded.values())}." if by_folded else ""


def listing(values: Iterable[object], most: int = 20) -> str:
    """The values, quoted and joined, with any beyond `most` only counted."""
    shown = [repr(value) for value in values]
    rest = f" and {len(shown) - most:,} more" if len(shown) > most else ""
    return ", ".join(shown[:most]) + rest


def redacted(text: str) -> str:
    """Without the password or token of any URL in it."""
    return _SECRET.sub(lambda secret: f"{secret[1] or secret[2]}***", text)


def optional(module: str, library: str, extra: str) -> ModuleType:
    """Import a module that needs one of Pilz's extras."""
    try:
        return import_module(module)
    except ImportError as error:
        raise JobError(
            f"This source needs {library} ({error}). In Pilz's checkout, run: "
            f"pip install '.[{extra}]'"
        ) from None
