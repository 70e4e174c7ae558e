"""The formats of the model file: how each is verified, and how it becomes the next.

Everything here works on the stored JSON, so that no change to the model's classes can make
an earlier file read as edited.
"""

import hashlib
import json
from collections.abc import Callable
from typing import Any

import pydantic_core

Content = dict[str, Any]

FORMAT = 3
_TIME_KINDS = ("date", "timestamp", "instant")


def checksum(content: Content) -> str:
    """Return a digest of stored JSON that its spacing and line ends do not change."""
    return hashlib.sha256(json.dumps(content, separators=(",", ":")).encode()).hexdigest()[:16]


def is_intact(stored: Content) -> bool:
    """Tell whether the file still holds what was written."""
    if stored["format_version"] == 1:
        content = _without(stored, "format_version", "model_id")
        digest = hashlib.sha256(pydantic_core.to_json(content)).hexdigest()
        return bool(stored.get("model_id") == digest[:12])
    return bool(stored.get("checksum") == checksum(_without(stored, "checksum")))


def migrated(stored: Content) -> Content:
    """Return the model's fields in the current format. The model keeps its id."""
    content = _without(stored, "format_version", "checksum", "model_id")
    for version in range(stored["format_version"], FORMAT):
        content = _MIGRATIONS[version](content)
    return content | {"id": stored.get("model_id")}


def _from_1(content: Content) -> Content:
    """Format 1 called the split `roles`, and knew tuning rows only by their source's name."""
    training = content.get("training", {})
    profile = training.get("profile", {})
    dates = {c.get("name") for c in content.get("columns", ()) if c.get("kind") in _TIME_KINDS}
    if dates & set(profile.get("columns", ())):  # it profiled scores as if every date were missing
        training = training | {"profile": profile | {"log_odds": []}}
    content = content | {"training": _without(training, "roles") | {"split": training.get("roles")}}
    content["columns"] = [
        column | {"written": column.get("written", {}) | {"verbatim": True}}
        for column in content.get("columns", ())
    ]
    if not (tuning := content.get("tuning")):
        return content
    on_rows = {"on_rows": "source" in tuning}
    return content | {"tuning": _without(tuning, "source", "folds") | on_rows}


def _from_2(content: Content) -> Content:
    """Of all its choices, format 2 kept only the columns that were left out."""
    training = content.get("training", {})
    choices = [
        {"subject": column, "value": "left out", "evidence": reason}
        for column, reason in training.get("left_out", {}).items()
    ]
    training = _without(training, "left_out") | {"choices": choices, "split": _by_hash(training)}
    return content | {
        "training": training,
        "columns": [*map(_with_century, content.get("columns", ()))],
    }


def _by_hash(training: Content) -> Content:
    """Format 1 could hold out the latest rows. No engine's hash is 0, so none assigns them anew."""
    split: Content = training.get("split") or {}
    if split.get("time"):
        rows = sum(sum(training["held_out"][0][side]) for side in ("target", "other"))
        split = split | {"hash_check": 0, "holdout": min(rows / sum(training["class_rows"]), 0.9)}
    return _without(split, "checksum", "where", "time", "cutoff")


def _with_century(column: Content) -> Content:
    """Format 1, which format 2 marked as `verbatim`, read two-digit years as the nearest ones."""
    if not (written := column.get("written", {})).get("verbatim"):
        return column
    return column | {"written": _without(written, "verbatim") | {"century": "nearest"}}


_MIGRATIONS: dict[int, Callable[[Content], Content]] = {1: _from_1, 2: _from_2}


def _without(content: Content, *keys: str) -> Content:
    return {key: value for key, value in content.items() if key not in keys}
