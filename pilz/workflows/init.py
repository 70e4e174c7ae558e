"""`pilz init`."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from pilz.atomic import write_text
from pilz.darkwing.engine import Engine
from pilz.darkwing.related.guess import guessed
from pilz.darkwing.sources.keys import is_key
from pilz.errors import JobError, listing
from pilz.inspection.entities import period_of
from pilz.inspection.screening import Reason
from pilz.settings.base import is_path
from pilz.settings.job import Job
from pilz.settings.load import Overrides, parse_overrides
from pilz.settings.source import storage_of
from pilz.settings.train import Train
from pilz.workflows.session.guard import guard_written
from pilz.workflows.session.options import Options, is_data_file
from pilz.workflows.session.run import Run, started
from pilz.workflows.training.columns import screened_columns
from pilz.workflows.training.job_text import Findings, job_text, without_secret
from pilz.workflows.training.sample import (
    TrainingSample,
    TrainingSource,
    draw_sample,
    open_source,
    planned_split,
)

_SAMPLE_ROWS = 20_000


@dataclass(frozen=True)
class Initialised:
    """What `init` returns."""

    path: Path
    findings: Findings

    def as_dict(self) -> dict[str, Any]:
        """As `--json` prints it."""
        related = [each.model_dump(exclude_defaults=True) for each in self.findings.related]
        return {"path": self.path, **vars(self.findings), "related": related}


def init(
    url: str | Path,
    target: str,
    *,
    table: str | None = None,
    key: str | list[str] | None = None,
    related: str | Path | Sequence[str | Path] = (),
    out: str | Path | None = None,
    overrides: Overrides = (),
    log_sql: str | Path | None = None,
    progress: Callable[[str], object] | None = None,
) -> Initialised:
    """Profile a source, and write a commented job file that trains and scores as it stands."""
    url, changes = str(url), parse_overrides(overrides)
    try:
        storage = storage_of(url)
    except ValueError as error:
        raise JobError(f"Pilz {error}.") from None
    source: dict[str, Any] = {"url": url.replace("${", "$${"), "table": table, "key": key}
    if storage in ("database", "server") and not (
        table or {"source.query", "source.query_file"} & set(changes)
    ):
        source["table"] = _only_table(
            {"source": {**source, "table": "?"}, "target": target}, changes
        )
    stem = (source["table"] or Path(url).name.partition(".")[0] * is_path(url)).rpartition(".")[2]
    path = Path(out or (re.sub(r"[^\w-]+", "_", stem).strip("_") or "job") + ".yaml")
    if path.exists() or path.is_symlink():
        raise JobError(
            f"{path} exists, and Pilz does not overwrite a job file. Choose another --out."
        )
    options: Options = {"overrides": changes, "log_sql": log_sql, "progress": progress}
    tables = [
        str(each).replace("${", "$${")
        for each in ([related] if isinstance(related, str | Path) else related)
    ]
    unjoined = [{"url" if is_data_file(each) else "table": each, "join": "?"} for each in tables]
    draft = {
        "source": source,
        "target": target.replace("${", "$${"),
        "features": {"related": unjoined},
    }
    with started(draft, options) as run:
        guard_written(run.job, {"--out": path, "--log-sql": log_sql})
        with run.connect(run.job.source) as engine:
            job, findings = _profiled(run, engine)
            if tables:
                findings = _with_related(engine, job, findings)
    write_text(path, job_text(job, findings, changes, path))
    return Initialised(path, findings)


def _only_table(job: dict[str, Any], changes: dict[str, Any]) -> str:
    with started(job, {"overrides": changes}) as run, run.connect(run.job.source) as engine:
        tables = engine.tables()
    if len(tables) != 1:
        there = f"It has {listing(tables)}." if tables else "It has none."
        raise JobError(f"Name the table to learn from with --table. {there}")
    return tables[0]


def _profiled(run: Run, engine: Engine) -> tuple[Job, Findings]:
    job = run.job
    run.progress("Looking at the source")
    source = open_source(job, engine, rarer_is_positive=True)
    quick = job.model_copy(update={"train": Train(pool_rows=_SAMPLE_ROWS, refills=0)})
    sample = draw_sample(source, planned_split(source, quick), quick)
    screened = screened_columns(source, sample.split, sample.columns, sample.pool.rows, job)
    timeline = sample.split.timeline
    relation, label_counts, left_out = source.relation, source.label_counts, screened.left_out
    names = [part.name for part in source.key] or _found_key(source, sample, left_out)
    findings = Findings(
        target=label_counts.column.name,
        classes={label.name: label.rows for label in source.classes.labels},
        unlabelled=label_counts.unlabelled,
        key=names,
        features={
            column.name: column.kind.value for column in screened.usable if column.name not in names
        },
        left_out={name: str(reason) for name, reason in left_out.items() if name not in names},
        likely_leaks=screened.leaks,
        dates=[
            field.name
            for field in relation.fields
            if field.kind and field.kind.is_time and not source.is_time_sql
        ],
        time=timeline.time.name if timeline and not timeline.is_sql else None,
        needs_password=without_secret(job.source.url) != job.source.url,
    )
    return job, findings


def _with_related(engine: Engine, job: Job, found: Findings) -> Findings:
    source = job.source.model_copy(update={"key": tuple(found.key)})
    relation = engine.relation(source, "source")
    tables = [guessed(engine, related, source, relation) for related in job.features.related]
    cutoff = (
        job.features.cutoff or found.time or (found.dates[0] if len(found.dates) == 1 else None)
    )
    if not cutoff and any(table.time for table in tables):
        raise JobError(
            "Events need a cutoff, the date up to which each row may see them, and Pilz finds "
            "none. Name a column or SQL with --set features.cutoff=..."
        )
    joins = {column for table in tables for column in table.pairs.values()}
    features = {name: kind for name, kind in found.features.items() if name not in {*joins, cutoff}}
    return replace(found, related=tables, cutoff=cutoff, features=features)


def _found_key(
    source: TrainingSource, sample: TrainingSample, left_out: dict[str, str]
) -> list[str]:
    """An id that never repeats, or else an entity and the period of its snapshots."""
    keys = [[name] for name, why in left_out.items() if isinstance(why, Reason) and why.is_id][:3]
    together = sample.split.together
    if len(together) == 1 and (period := period_of(together[0], sample.columns, sample.pool.rows)):
        keys.append([together[0].name, period.name])
    return next((key for key in keys if is_key(source.engine, source.relation, key)), [])
