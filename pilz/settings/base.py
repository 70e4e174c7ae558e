"""Field types that every section of a job shares."""

import os
from pathlib import Path
from typing import Annotated, Any

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, ValidationInfo


class Section(BaseModel):
    """A part of a job, which refuses unknown keys."""

    model_config = ConfigDict(
        frozen=True,
        extra="forbid",
        allow_inf_nan=False,
        coerce_numbers_to_str=True,
        use_attribute_docstrings=True,
    )


FRAME_URL, CONNECTION_URL = "python://frame", "python://connection"
"""Stand in for a frame or a connection that was passed from Python."""


def is_path(url: str) -> bool:
    """Whether the URL names local files."""
    return "://" not in url


def _beside_job(path: Path, info: ValidationInfo) -> Path:
    folder: Path = (info.context or {}).get("folder", Path.cwd())
    return Path(os.path.normpath(folder.resolve() / path.expanduser()))


def _url_beside_job(url: str, info: ValidationInfo) -> str:
    return str(_beside_job(Path(url), info)) if is_path(url) else url


def _as_text(value: Any) -> Any:
    return str(value) if isinstance(value, Path) else value


def _as_list(value: Any) -> Any:
    if value is None:
        return []
    return value if isinstance(value, list | tuple) else [value]


def _once_each(names: tuple[str, ...]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(names))


JobPath = Annotated[Path, AfterValidator(_beside_job)]
Url = Annotated[str, BeforeValidator(_as_text), AfterValidator(_url_beside_job)]
Names = Annotated[
    tuple[str, ...],
    BeforeValidator(_as_list, json_schema_input_type=str | list[str]),
    AfterValidator(_once_each),
]
