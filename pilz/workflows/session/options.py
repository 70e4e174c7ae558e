"""From the arguments of a command's function to its job."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, TypedDict

from pilz.darkwing.adapters import is_connection
from pilz.errors import JobError, did_you_mean
from pilz.model.format.file import load_model
from pilz.model.model import StoredModel
from pilz.settings.base import CONNECTION_URL, FRAME_URL, is_path
from pilz.settings.job import Job
from pilz.settings.load import Overrides, build_job, load_job, parse_overrides
from pilz.settings.source import DATA_SUFFIXES, S3

JobOrData = str | Path | Mapping[str, Any] | Any
"""A job file, a job as a mapping, or else the `data` itself."""


class Options(TypedDict, total=False):
    """What every command takes. A job's section, given here, is laid over the job's own."""

    overrides: Overrides
    data: Any
    """A frame, a DuckDB connection or a Spark session, instead of `source.url`."""
    log_sql: str | Path | None
    progress: Callable[[str], object] | None
    model: Any
    """A path, or a model that `train` or `load` returned."""
    model_id: str | None
    source: Mapping[str, Any]
    target: str | Mapping[str, Any]
    features: Mapping[str, Any]
    train: Mapping[str, Any]
    holdout: Mapping[str, Any]
    decision: Mapping[str, Any]
    score: Mapping[str, Any]
    evaluate: Mapping[str, Any]
    monitor: Mapping[str, Any]


def job_and_data(job: JobOrData, options: Options, picked: Mapping[str, Any]) -> tuple[Job, Any]:
    """`picked` are keys that the command's own flags set."""
    if unknown := options.keys() - Options.__optional_keys__:
        hint = did_you_mean(min(unknown), Options.__optional_keys__, "options")
        raise JobError(f"Unknown option {min(unknown)!r}. {hint}")
    sections = {key: value for key, value in options.items() if key in Job.model_fields}
    data, model = options.get("data"), given_model(options)
    if model:
        del sections["model"]
    if not isinstance(job, str | Path | Mapping):
        job, data = {}, job
    elif is_data_file(job) and options.keys() & {"target", "model"}:
        job = {"source": {"url": job}}
    if isinstance(job, Mapping) and "target" not in {**job, **sections} and options.get("model"):
        sections["target"] = (model or load_model(options["model"])).target.column
    given = _dotted(sections) | parse_overrides(options.get("overrides", ())) | dict(picked)
    if data is not None:
        given["source.url"] = CONNECTION_URL if is_connection(data) else FRAME_URL
    if isinstance(job, Mapping):
        return build_job(job, given, "The job", Path.cwd()), data
    return load_job(job, given), data


def given_model(options: Options) -> StoredModel | None:
    """One that was passed itself, and not by its path."""
    return getattr(options.get("model"), "stored", None)


def is_data_file(name: object) -> bool:
    """Whether this names data files, and not a table or a job."""
    if not isinstance(name, str | Path):
        return False
    # A folder may be called as a table is, so it must be written as a path.
    is_folder = (isinstance(name, Path) or "/" in name) and Path(name).is_dir()
    spelt = str(name).lower().removesuffix(".gz")
    if spelt.endswith(".data"):  # as the table `sales.data` does
        return Path(name).is_file()
    return is_folder or spelt.endswith(DATA_SUFFIXES) or spelt.startswith(S3)


def labelled_rows(on: str | Path | None, where: str | None) -> dict[str, Any]:
    """The keys that `--on` and `--where` set."""
    keys: dict[str, Any] = {}
    if on is not None:
        keys["evaluate.source"] = (
            {"url": Path(on).absolute() if is_path(str(on)) else on}
            if is_data_file(on)
            else {"table": str(on)}
        )
    return keys | ({"evaluate.source.where": where} if where else {})


def _dotted(sections: Mapping[str, Any]) -> dict[str, Any]:
    keys: dict[str, Any] = {}
    for section, value in sections.items():
        if isinstance(value, Mapping):
            keys |= {f"{section}.{key}": item for key, item in value.items()}
        else:
            keys["target.column" if section == "target" else section] = value
    return keys
