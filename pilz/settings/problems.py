"""Word a job's validation errors: the file, the line, the key and the fix."""

from collections.abc import Iterator
from typing import get_args

from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails
from ruamel.yaml import YAML
from ruamel.yaml.nodes import MappingNode

from pilz.errors import did_you_mean
from pilz.settings.job import Job

KeyPath = tuple[str, ...]


def describe(error: ValidationError, name: str, text: str, overridden: set[str]) -> str:
    """A line for each wrong key of the job called `name`."""
    lines: dict[KeyPath, str] = {}
    # A misspelt key also shows up as a missing one; the spelling is the cause.
    for problem in sorted(error.errors(), key=lambda p: p["type"] != "extra_forbidden"):
        key = _key(problem)
        if problem["type"] == "missing" and any(other[:-1] == key[:-1] for other in lines):
            continue
        dotted = ".".join(key)
        from_option = any(
            f"{o}.".startswith(f"{dotted}.") or dotted.startswith(o) for o in overridden
        )
        place = " (overridden)" if from_option else _line(text, key)
        lines.setdefault(key, f"{name}{place}: {_sentence(problem, key)}")
    return "\n".join(lines.values())


def _sentence(problem: ErrorDetails, key: KeyPath) -> str:
    dotted = ".".join(key)
    match problem["type"]:
        case "extra_forbidden":
            return f"unknown key {dotted}. {_suggestion(key)}"
        case "missing":
            inner = _section(key)
            needed = [k for k, f in inner.model_fields.items() if f.is_required()] if inner else []
            needed = ["column"] if key == ("target",) else needed
            return f"{'.'.join((*key, *needed[:1]))} is required. Add it."
        case "tuple_type" if _section(key):
            return f"{dotted} must be a list. Start each of its entries with a dash."
        case "model_type":
            inner = _section(key) or Job
            return (
                f"{dotted} must be a section with keys such as `{next(iter(inner.model_fields))}:`."
            )
        case "date_from_datetime_parsing" | "date_from_datetime_inexact" | "date_type":
            return f"{dotted} is {problem['input']!r:.80}. Write a date as YYYY-MM-DD."
        case "value_error":
            reason = problem["msg"].removeprefix("Value error, ")
            return f"{dotted}: {reason}." if dotted else f"{reason}."
    expected = problem["msg"].replace("Input should", "it should").partition(", unable")[0]
    return f"{dotted} is {problem['input']!r:.80}, but {expected[0].lower()}{expected[1:]}."


def _suggestion(key: KeyPath) -> str:
    elsewhere = [".".join(known) for known in known_keys() if known[-1] == key[-1]]
    if elsewhere:
        return f"Did you mean {elsewhere[0]!r}?"
    return did_you_mean(key[-1], (_section(key[:-1]) or Job).model_fields, "keys there")


def known_keys(prefix: KeyPath = ()) -> Iterator[KeyPath]:
    """Every key that a job can have."""
    section = _section(prefix)
    for name in section.model_fields if section else ():
        yield (*prefix, name)
        yield from known_keys((*prefix, name))


def _section(key: KeyPath) -> type[BaseModel] | None:
    section: type[BaseModel] | None = Job
    for name in key:
        if section is None or name not in section.model_fields:
            return None
        annotation = section.model_fields[name].annotation
        options = (annotation, *get_args(annotation))
        section = next(
            (o for o in options if isinstance(o, type) and issubclass(o, BaseModel)), None
        )
    return section


def _key(problem: ErrorDetails) -> KeyPath:
    """The location, without the list positions and union members that pydantic adds."""
    key: KeyPath = ()
    for part in problem["loc"]:
        if _section(key) is None:
            break
        key += () if isinstance(part, int) else (str(part),)
    return key


def _line(text: str, key: KeyPath) -> str:
    node, place = YAML(typ="safe", pure=True).compose(text), ""
    for name in key:
        pairs = node.value if isinstance(node, MappingNode) else []
        found = [(k, value) for k, value in pairs if k.value == name]
        if not found:
            break
        node, place = found[0][1], f", line {found[0][0].start_mark.line + 1}"
    return place
