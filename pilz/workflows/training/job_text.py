"""The text of a new job file."""

import io
import json
import os
import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML

from pilz.errors import listing, redacted
from pilz.evaluation.summary import leak_cautions
from pilz.model.training.choice import Choice
from pilz.settings.base import is_path
from pilz.settings.job import Job
from pilz.settings.load import assign
from pilz.settings.related import Related
from pilz.settings.source import WITHOUT_TYPES

_LISTED = 40
PASSWORD_NOTE = "The password is not kept here. Set PGPASSWORD, TRINO_PASSWORD or the like."
DECISION_NOTE = (
    ["Which rows to flag: by what a mistake costs, or how many can be handled."],
    ["decision:", "  cost: {false_positive: 1, false_negative: 10}", "  capacity: 100"],
)
Notes = dict[str, tuple[list[str], list[str]]]
"""The lines above each section, and an example for when it is not set."""


@dataclass(frozen=True)
class Findings:
    """What `init` learned of a source."""

    target: str
    classes: dict[str, int]
    """Rows by class. For a binary target: the rest, then the positive value."""
    unlabelled: int
    key: list[str]
    features: dict[str, str]
    """Each one's kind."""
    choices: list[Choice]
    left_out: dict[str, str]
    likely_leaks: list[str]
    dates: list[str]
    time: str | None
    """The date that is the rows' time."""
    needs_password: bool
    related: Sequence[Related] = ()
    cutoff: str | None = None
    mean: float | None = None
    """If the target is an amount. Its `classes` are then its two strata."""
    history: Sequence[str] = ()
    """The columns that look like entities, whose earlier rows the job could learn from."""

    @property
    def proposal(self) -> list[str]:
        """The setting that would add those, in words."""
        if not self.history:
            return []
        return [
            f"The values of {listing(self.history)} come back over time. To learn from each one's "
            "earlier rows, add this under `features`:",
            f"  history: {json.dumps(list(self.history), ensure_ascii=False)}",
        ]


def without_secret(url: str) -> str:
    """A client finds its password itself. Any other secret is read from a variable."""
    url = redacted(url).replace(":***@", "@").replace(";token=***", ";token=${SPARK_TOKEN}")
    if "***" not in url:
        return url
    url = re.sub(r"(?i)\w*password=\*\*\*&?", "", url).rstrip("?&")
    return re.sub(
        r"([\w.-]+)=\*\*\*", lambda m: f"{m[1]}=${{{re.sub('[.-]', '_', m[1]).upper()}}}", url
    )


def job_text(job: Job, found: Findings, changes: Mapping[str, Any], path: Path) -> str:
    """Return the YAML, with the findings as comments."""
    target = {"column": literal_text(found.target)}
    if len(found.classes) == 2 and found.mean is None:
        target["positive"] = literal_text(list(found.classes)[1])
    data = {"target": target, **first_settings(job, found.key, found.related, path)}
    for key, value in changes.items():
        if key not in ("source.url", "source.query_file"):
            assign(data, key, value)
    for choice in found.choices:
        _state(choice, data, found)
    return commented(data, _notes(found), path)


def commented(data: Mapping[str, Any], notes: Notes, path: Path) -> str:
    """Return a job's sections as YAML, each under its notes."""
    sections = ["source", "target", "features", "train", "holdout", "decision", "model", "score"]
    blocks = [
        f"# Run: pilz train {path.name!r}, then pilz score, export or report.\n".replace("'", "")
    ]
    for section in dict.fromkeys((*sections, *data)):
        above, example = notes.get(section, ([], []))
        body = _yaml({section: data[section]}) if section in data else _comments(example)
        blocks.append(_comments(above) + body)
    return "\n".join(filter(None, blocks))


def first_settings(
    job: Job, key: Sequence[str], related: Sequence[Related], path: Path
) -> dict[str, Any]:
    """Return the source, the related tables and the output, for a job file at this path."""
    source, folder = job.source, path.absolute().parent
    url = (
        literal_text(_beside(source.url, folder))
        if is_path(source.url)
        else without_secret(source.url)
    )
    keys = {
        "url": url,
        "table": source.table,
        "query_file": source.query_file and _beside(str(source.query_file), folder),
        "key": [*map(literal_text, key)] if key[1:] else literal_text("".join(key)),
    }
    stem = re.sub(r"\W+", "_", path.stem).lower()
    output = {"path": f"{stem}_scores.{'csv' if source.storage in WITHOUT_TYPES else 'parquet'}"}
    if Path(source.url).name != Path(source.url).name.translate(str.maketrans("", "", "*?[")):
        output = {"path": f"{stem}_scores/{output['path']}"}  # out of the pattern's reach
    return {
        "source": {key: value for key, value in keys.items() if value},
        **({"features": {"related": [entry_of(e, folder) for e in related]}} if related else {}),
        "score": {"output": output if source.is_file else {"table": f"{stem}_scores"}},
    }


def entry_of(related: Related, folder: Path) -> dict[str, Any]:
    """Return a related table's keys, for a job file in this folder."""
    pairs = {theirs: literal_text(ours) for theirs, ours in related.pairs.items()}
    keys = {
        "table": related.table and literal_text(related.table),
        "url": related.url and literal_text(_beside(related.url, folder)),
        "join": literal_text(related.join) if isinstance(related.join, str) else pairs,
        "time": related.time and literal_text(related.time),
    }
    return {key: value for key, value in keys.items() if value}


def _state(choice: Choice, data: dict[str, Any], found: Findings) -> None:
    """Write a choice into the job, so that a later training cannot make it otherwise."""
    if choice.key is None or choice.setting is None:
        return
    place, _, key = choice.key.rpartition(".")
    entries = dict(
        zip(
            (each.section for each in found.related),
            data.get("features", {}).get("related", ()),
            strict=False,
        )
    )
    if place.startswith("features.related") and place not in entries:  # they came through --set
        return
    section = entries[place] if place in entries else data.setdefault(place, {})
    setting: Any = choice.setting
    setting = [*map(literal_text, setting)] if isinstance(setting, list) else setting
    setting = literal_text(setting) if isinstance(setting, str) else setting
    if key == "where" and section.get(key):
        section[key] = f"({section[key]}) AND ({setting})"
    elif key not in ("exclude", "keep"):
        section[key] = setting
    elif not section.get("include"):
        earlier = section.get(key) or []
        section[key] = [*([earlier] if isinstance(earlier, str) else earlier), setting]


def _beside(file: str, folder: Path) -> str:
    """Relative where the two share a folder below the root, so that they can move together."""
    shared = (
        Path(file).anchor == folder.anchor
        and len(Path(os.path.commonpath([file, folder])).parts) > 1
    )
    return Path(
        os.path.relpath(Path(file).resolve(), folder.resolve()) if shared else file
    ).as_posix()


def literal_text(text: str) -> str:
    """Keep text from being read as an environment variable."""
    return re.sub(r"\$(?=\{[A-Za-z_]\w*\})", "$$", text)


def _notes(found: Findings) -> Notes:
    total = sum(found.classes.values())
    shares = [f"{name}: {rows:,} rows, {rows / total:.2%}" for name, rows in found.classes.items()]
    shares = shares if found.mean is None else [f"An amount, with a mean of {found.mean:g}."]
    columns = [f"{name}: {kind}" for name, kind in found.features.items()]
    if len(columns) > _LISTED:
        columns[_LISTED:] = [f"and {len(columns) - _LISTED:,} more"]
    columns += leak_cautions(found.likely_leaks, found.left_out)
    chosen = defaultdict[str, list[str]](list)
    for choice in found.choices:
        line = f"{choice.subject}: {choice.value}, since {choice.evidence}."
        chosen[(choice.key or "features").partition(".")[0]].append(
            line[0].upper() + line[1:] if not choice.is_of_column else line
        )
    columns += [*chosen["features"], *found.proposal]
    if any(choice.key == "features.exclude" for choice in found.choices):
        columns.append("To use such a column, move it from `exclude` to `keep`.")
    source = []
    if found.cutoff:
        columns += ["Check the cutoff: a row sees related rows whose `time` is no later than it."]
    if found.needs_password:
        source += [PASSWORD_NOTE]
    if not found.key:
        source += ["With a `key`, each score names its row. Without one, scores are in row order."]
    holdout = chosen["holdout"]
    if found.time and not found.cutoff:
        holdout.append("Pilz learns from earlier rows and is tested on later ones.")
        holdout.append("Write `time: false` if the rows have no order in time.")
    return {
        "source": (source + chosen["source"], []),
        "target": (shares + chosen["target"], []),
        "features": (
            columns,
            [
                "",
                "features:",
                "  exclude: []      # columns that are not known when scoring",
                "  categorical: []  # numbers that are codes",
            ],
        ),
        "holdout": (holdout, []),
        "decision": DECISION_NOTE if len(found.classes) == 2 and found.mean is None else ([], []),
        "score": (["To score other rows than these, add a `source` here."], []),
    }


def _comments(lines: list[str]) -> str:
    printable = ("".join(c if c.isprintable() else " " for c in line) for line in lines)
    return "".join(f"# {line}".rstrip() + "\n" for line in printable)


def _yaml(value: Any) -> str:
    writer, text = YAML(pure=True), io.StringIO()
    writer.width = 2**20
    writer.dump(value, text)
    return text.getvalue()
