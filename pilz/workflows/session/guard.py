"""Refuse to write over a file that the job reads, or writes for another purpose."""

import re
from collections.abc import Iterator, Mapping
from fnmatch import fnmatchcase
from pathlib import Path

from pilz.atomic import writing
from pilz.darkwing.sources.files import matching_files, split_glob
from pilz.darkwing.stores.file import ledger_beside
from pilz.errors import JobError
from pilz.model.format.history import History
from pilz.settings.base import is_path
from pilz.settings.job import Job

LOG_HEADER = "-- Pilz sent these statements.\n\n"
_START_BYTES = 20_000
_OWN_START = re.compile(
    rb"-- Pilz (model [0-9a-f]{12}, |sent these )"
    rb"|feature,band,points\r?\n\(base\),"
    rb"|<!doctype html>.*<title>Predicting .* &middot; model [0-9a-f]{12}</p>",
    re.DOTALL,
)


def guard_written(job: Job, more: Mapping[str, str | Path | None]) -> None:
    """Check the job's own outputs and `more`, each named as the user gave it."""
    output = job.score.output
    written = {"model": job.model, "score.output.path": output and output.local_file, **more}
    taken = dict(_read(job))
    if output and output.path and not output.local_file:
        for url in (job.source.url, job.scoring_source.url, *(r.url for r in job.features.related)):
            if url and any(fnmatchcase(output.path, p) for p in (url, f"{url.rstrip('/')}/*")):
                raise JobError(f"score.output.path is {output.path}, which the job also reads.")
    if output and output.url and is_path(output.url):
        taken["the output database"] = output.url
    if output and output.local_file:
        taken["the ledger"] = str(ledger_beside(output.local_file))
    if job.model:
        taken["a kept model"] = str(History(job.model).folder / "*.json")
    for key, path in written.items():
        if not path:
            continue
        if Path(path).is_dir():
            raise JobError(f"{key} is {path}, which is a folder. Name a file.")
        for what, url in taken.items():
            if _covers(url, Path(path)):
                raise JobError(f"{key} is {path}, which is also {what}. Choose another path.")
        taken[key] = str(Path(path).absolute())
        if key in more:
            _refuse_foreign(key, Path(path))


def _refuse_foreign(key: str, path: Path) -> None:
    """Only an export, a report or a log that Pilz wrote may be replaced."""
    with writing(path):
        if not path.is_file() or not path.stat().st_size:
            return
        with path.open("rb") as file:
            start = file.read(_START_BYTES)
    if not _OWN_START.match(start):
        raise JobError(
            f"{key} is {path}, which exists, and Pilz did not write it. Choose another path, or "
            "remove the file yourself."
        )


def _read(job: Job) -> Iterator[tuple[str, str]]:
    if job.file:
        yield "the job file", str(job.file)
    sources = {
        "source": job.source,
        "score.source": job.scoring_source,
        "evaluate.source": job.evaluation_source,
    }
    for section, source in sources.items():
        if is_path(source.url):
            yield f"read as {section}.url", _files_of(source.url)
        if source.query_file:
            yield f"read as {section}.query_file", str(source.query_file)
    for related in job.features.related:
        for file in filter(is_path, map(str, filter(None, (related.url, related.query_file)))):
            yield f"read as the related table {related.title!r}", _files_of(file)


def _files_of(url: str) -> str:
    return f"{url}/**/*.parquet" if Path(url).is_dir() else url


def _covers(url: str, path: Path) -> bool:
    """Whether the path is one of the URL's files, or would be once written."""
    if path.exists():
        return any(path.samefile(file) for file in matching_files(url))
    folder, pattern = split_glob(url)
    place, folder = path.resolve(), folder.resolve()
    if not place.is_relative_to(folder):
        return False
    below = place.relative_to(folder)
    if "**" in pattern:
        return below.match(pattern.rpartition("/")[2])
    same_depth = len(below.parts) == len(Path(pattern).parts)
    return same_depth and (below.as_posix() == pattern or below.match(pattern))
