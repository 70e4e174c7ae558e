"""The model file: versioned JSON. Loading one runs no code."""

import json
import re
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from pilz.atomic import write_text, writing
from pilz.errors import JobError
from pilz.model.format.migrations import FORMAT, checksum, is_intact, migrated
from pilz.model.model import StoredModel

MOST_MODEL_BYTES = 500_000_000
_REMEDY = "Restore it, or run `pilz train` again."
_HEAD = re.compile(rb'\W*"format_version":\s*(\d+),\s*"model_id":')


def save_model(model: StoredModel, path: str | Path) -> None:
    """Write the model in the current format, never over a file of another kind."""
    refuse_foreign(Path(path))
    content = model.model_dump(mode="json", exclude_defaults=True, exclude={"id"})
    stored = {"format_version": FORMAT, "model_id": model.id, **content}
    stored["checksum"] = checksum(stored)
    # A line for each part keeps the file small and its head readable.
    lines = [f"{_compact(key)}: {_compact(value)}" for key, value in stored.items()]
    write_text(Path(path), "{\n" + ",\n".join(lines) + "\n}\n")


def load_model(path: str | Path) -> StoredModel:
    """Read a model file of any released format, or say what is wrong with it."""
    stored = _read(Path(path))
    if (version := stored["format_version"]) not in range(1, FORMAT + 1):
        raise _newer(path, version)
    edited = not is_intact(stored)
    try:
        model = StoredModel.model_validate(migrated(stored))
    except ValidationError as error:
        first = error.errors()[0]
        where = ".".join(map(str, first["loc"][:3]))
        cause = f"{where} {first['msg'].removeprefix('Value error, ')}".strip()
        problem = f"{'was edited, and ' * edited}is not a sound model ({cause})"
        raise JobError(f"{path} {problem}. {_REMEDY}") from None
    except (TypeError, AttributeError):  # from a migration, of content that no Pilz wrote
        raise JobError(f"{path} was edited, and is not a sound model. {_REMEDY}") from None
    if edited:
        raise JobError(f"{path} was edited: its content is not what Pilz wrote. {_REMEDY}")
    return model


def refuse_foreign(path: Path) -> None:
    """Only a model file that this Pilz could have written may be replaced, damaged or not."""
    with writing(path):
        if not path.is_file() or not path.stat().st_size:
            return
        with path.open("rb") as file:
            head = _HEAD.match(file.read(200))
    if head is None:
        raise JobError(
            f"{path} exists and is not a Pilz model, so Pilz will not write there. Choose another "
            "path for the model, or remove the file yourself."
        )
    if int(head[1]) > FORMAT:
        raise _newer(path, int(head[1]))


def _newer(path: str | Path, version: object) -> JobError:
    return JobError(
        f"{path} has model format {version!r}, and this Pilz reads formats up to {FORMAT}. "
        "Upgrade Pilz, or choose another path for the model."
    )


def _read(path: Path) -> dict[str, Any]:
    try:
        if path.stat().st_size > MOST_MODEL_BYTES:
            raise JobError(
                f"{path} is over {MOST_MODEL_BYTES:,} bytes, the limit for a model file."
            )
        content = json.loads(path.read_bytes())
    except FileNotFoundError:
        raise JobError(f"There is no model at {path}. Run `pilz train` first.") from None
    except OSError as error:
        raise JobError(f"Cannot read the model {path}: {error.strerror}.") from None
    except (ValueError, RecursionError) as error:
        raise JobError(f"{path} is cut short or is not JSON ({error}). {_REMEDY}") from None
    if not isinstance(content, dict) or "format_version" not in content:
        raise JobError(f"{path} is not a Pilz model: it has no format_version. {_REMEDY}")
    return content


def _compact(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False, separators=(",", ":"))
