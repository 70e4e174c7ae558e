"""Read a job from YAML, with environment variables and `--set` overrides."""

import os
import re
from collections.abc import Iterator, Mapping, Sequence
from itertools import count
from pathlib import Path
from typing import Any

from pydantic import ValidationError
from ruamel.yaml import YAML
from ruamel.yaml.error import MarkedYAMLError, YAMLError

from pilz.errors import JobError
from pilz.settings.job import Job
from pilz.settings.problems import describe

Overrides = Mapping[str, Any] | Sequence[str]
"""`{"train.seed": 1}`, or as on the command line, `["train.seed=1"]`."""

MOST_BYTES = 1_000_000
MOST_VALUES = 100_000
"""Counted with aliases expanded."""
_VARIABLE = re.compile(r"\$(\$?)\{([A-Za-z_]\w*)\}")


def load_job(file: str | Path, overrides: Overrides = ()) -> Job:
    """Read and check a job file."""
    path = Path(file).absolute()
    text = read_text(path, "job file")
    data = parse_yaml(text, str(file))
    if not isinstance(data, dict):
        raise JobError(f"{file} is not a job: it needs `source:` and `target:`. Try `pilz init`.")
    return build_job(data, overrides, str(file), path.parent, text).saved_as(path)


def build_job(
    data: Mapping[str, Any], overrides: Overrides, name: str, folder: Path, text: str = ""
) -> Job:
    """Check a job's settings. Paths are relative to `folder`, and errors point into `text`."""
    changes = parse_overrides(overrides)
    try:
        settings = _copied(data, name, count())
        if isinstance(settings.get("target"), str):
            settings["target"] = {"column": settings["target"]}
        for key, value in changes.items():
            assign(settings, key, value)
        return Job.model_validate(_expanded(settings, name, ""), context={"folder": folder})
    except RecursionError:
        raise JobError(f"{name}: an alias refers to itself, or values nest too deep.") from None
    except ValidationError as error:
        raise JobError(describe(error, name, text, set(changes))) from None


def read_text(path: Path, what: str) -> str:
    """A small UTF-8 file that the user wrote. `what` names it in any error."""
    try:
        if path.stat().st_size > MOST_BYTES:
            raise JobError(f"{path} is over {MOST_BYTES:,} bytes, the limit for a {what}.")
        return path.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise JobError(f"Cannot read the {what} {path}: {error.strerror}.") from None
    except UnicodeDecodeError:
        raise JobError(f"The {what} {path} is not UTF-8 text. Save it as UTF-8.") from None


def parse_yaml(text: str, name: str) -> Any:
    """The value of some YAML, or an error with its line and a likely fix."""
    try:
        # YAML 1.2, in which yes and no are text.
        return YAML(typ="safe", pure=True).load(text)
    except MarkedYAMLError as error:
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        # Cut before the duplicate key's values, which may be secrets.
        problem = str(error.problem).partition(" with value")[0]
        raise JobError(f"{name}{line}: not valid YAML: {problem}.{_hint(problem)}") from None
    except (YAMLError, RecursionError, ValueError, TypeError) as error:
        raise JobError(
            f"{name}: not valid YAML: {str(error).splitlines()[0]}. Quote odd values."
        ) from None


def _hint(problem: str) -> str:
    if "'\\t'" in problem:
        return " Indent with spaces, not tabs."
    if "escape" in problem:
        return " Put a Windows path in single quotes, or write it with /."
    return "" if "duplicate" in problem else " Check the indentation, and quote odd values."


def parse_overrides(overrides: Overrides) -> dict[str, Any]:
    """The overrides as values, by their dotted keys."""
    if isinstance(overrides, Mapping):
        return dict(overrides)
    changes = {}
    for override in overrides:
        key, equals, value = override.partition("=")
        if not (key and equals):
            raise JobError(f"--set {override}: expected KEY=VALUE, such as train.seed=1.")
        key = key.strip()
        # An id such as 12345e678901 would read as a number.
        is_id = key == "model_id" and value.isalnum() and value != "null"
        changes[key] = value if is_id else parse_yaml(value, f"--set {key}")
    return changes


def assign(settings: dict[str, Any], key: str, value: Any) -> None:
    """Set a dotted key, making the sections above it if need be."""
    *sections, last = key.split(".")
    for section in sections:
        if settings.get(section) is None:
            settings[section] = {}
        settings = settings[section]
        if not isinstance(settings, dict):
            raise JobError(f"--set {key}: `{section}` is a value, not a section with keys.")
    settings[last] = _copied(value, f"--set {key}", count())


def _copied(value: Any, name: str, seen: Iterator[int]) -> Any:
    if next(seen) > MOST_VALUES:
        raise JobError(f"{name} expands to over {MOST_VALUES:,} values, the limit for a job.")
    if isinstance(value, Mapping):
        return {str(key): _copied(item, name, seen) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_copied(item, name, seen) for item in value]
    return str(value) if isinstance(value, Path) else value


def _expanded(value: Any, name: str, key: str) -> Any:
    def variable(match: re.Match[str]) -> str:
        if match[1]:
            return match[0][1:]
        if match[2] not in os.environ:
            raise JobError(
                f"{name}: {key} reads the environment variable {match[2]}, which is not set. "
                f"Set it, or write $${{{match[2]}}} for the text itself."
            )
        return os.environ[match[2]]

    if isinstance(value, dict):
        return {k: _expanded(item, name, f"{key}.{k}".lstrip(".")) for k, item in value.items()}
    if isinstance(value, list):
        return [_expanded(item, name, key) for item in value]
    return _VARIABLE.sub(variable, value) if isinstance(value, str) else value
