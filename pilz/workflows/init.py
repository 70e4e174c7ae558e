"""`pilz init`."""

import re
import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from pilz.atomic import write_text
from pilz.darkwing.engine import Engine
from pilz.darkwing.related.guess import guessed
from pilz.darkwing.sampling.pool import sample_of
from pilz.darkwing.sources.keys import is_key
from pilz.errors import JobError, PilzWarning, listing
from pilz.inspection.entities import has_a_row_each
from pilz.inspection.evidence import LOOKED_AT
from pilz.inspection.history_features import likely_entities
from pilz.inspection.screening import ID_REASONS, screen
from pilz.model.training.choice import LEFT_OUT, Choice, columns_last
from pilz.settings.base import is_path
from pilz.settings.duration import Span
from pilz.settings.job import Job
from pilz.settings.load import Overrides, parse_overrides
from pilz.settings.question import LABEL, Tally
from pilz.settings.source import storage_of
from pilz.workflows.preparation.prepare import Prepared, prepared
from pilz.workflows.preparation.scored_rows import RowsToScore, scoring_rows
from pilz.workflows.preparation.source import open_source, planned_split
from pilz.workflows.questions.draft import Drafted, drafted
from pilz.workflows.session.guard import guard_written
from pilz.workflows.session.options import Options, is_data_file
from pilz.workflows.session.run import Run, started
from pilz.workflows.training.job_text import Findings, job_text, without_secret

_MOST_TRIED = 3
_OF_QUESTION = ("target.", "features.cutoff")


@dataclass(frozen=True)
class Initialised:
    """What `init` returns."""

    path: Path
    findings: Findings

    def as_dict(self) -> dict[str, Any]:
        """As `--json` prints it."""
        related = [each.model_dump(exclude_defaults=True) for each in self.findings.related]
        choices = [each.model_dump() for each in self.findings.choices]
        return {"path": self.path, **vars(self.findings), "related": related, "choices": choices}


def init(
    url: str | Path,
    target: str | None = None,
    *,
    events: str | Path | None = None,
    predict: str | None = None,
    within: str | None = None,
    table: str | None = None,
    key: str | list[str] | None = None,
    related: str | Path | Sequence[str | Path] = (),
    out: str | Path | None = None,
    overrides: Overrides = (),
    log_sql: str | Path | None = None,
    progress: Callable[[str], object] | None = None,
) -> Initialised | Drafted:
    """Profile a source, and write a commented job file that trains and scores as it stands.

    Give either the `target` column, or a question: `events`, `predict` and `within`.
    """
    url, stated = str(url), parse_overrides(overrides)
    asked = _asked(target, events, predict, within)
    # A question is complete only once its events are found.
    changes = {k: v for k, v in stated.items() if not (asked and k.startswith(_OF_QUESTION))}
    target = target or LABEL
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
    file = Path(url).name.partition(".")[0] if is_path(url) else ""
    stem = (source["table"] or file).rpartition(".")[2]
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
        if asked:
            return drafted(run, str(events), asked, stated, path)
        to_score = scoring_rows(run)
        with run.connect(run.job.source) as engine:
            findings = _findings(run, engine, to_score, has_related=bool(tables))
    write_text(path, job_text(run.job, findings, changes, path))
    for choice in findings.choices:
        warnings.warn(choice.line, PilzWarning, stacklevel=2)
    return Initialised(path, findings)


def _asked(target: str | None, *question: str | Path | None) -> dict[str, Any]:
    """Return the keys of the question, if the options ask one."""
    if not target and any(question) and not all(question):
        absent = ("--events", "--predict", "--within")[[*map(bool, question)].index(False)]
        raise JobError(f"A question needs {absent} too.")
    if bool(target) == any(question):
        raise JobError(
            "Give either --target, the column to predict, or a question, as in --events orders "
            '--predict none --within "60 days".'
        )
    asked = {} if target else {"predict": question[1], "within": question[2]}
    for key, read in (("predict", Tally.of), ("within", Span.of)) if asked else ():
        try:
            read(str(asked[key]))
        except ValueError as error:
            raise JobError(f"--{key}: {error}.") from None
    return asked


def _only_table(job: dict[str, Any], changes: dict[str, Any]) -> str:
    with started(job, {"overrides": changes}) as run, run.connect(run.job.source) as engine:
        tables = engine.tables()
    if len(tables) != 1:
        there = f"It has {listing(tables)}." if tables else "It has none."
        raise JobError(f"Name the table to learn from with --table. {there}")
    return tables[0]


def _findings(
    run: Run, engine: Engine, to_score: Sequence[RowsToScore], *, has_related: bool
) -> Findings:
    """Find the key and the joins, and then take the steps that `train` would with them."""
    run.progress("Looking at the source")
    job, relation = run.job, engine.relation(run.job.source, "source")
    key, guesses = list(job.source.key) or _id_column(job, engine), list[Choice]()
    job = job.model_copy(update={"source": job.source.model_copy(update={"key": tuple(key)})})
    if has_related:
        tables = [guessed(engine, each, job.source, relation) for each in job.features.related]
        guesses = [choice for _, choices in tables for choice in choices]
        features = job.features.model_copy(update={"related": tuple(each for each, _ in tables)})
        job = job.model_copy(update={"features": features})
    source = open_source(job, engine, rarer_is_positive=True)
    found = prepared(replace(run, job=job), source, to_score)
    source, timeline = found.sample.source, found.sample.split.timeline
    key = [part.name for part in source.key] or _key_of_several(found)
    choices = [each for each in columns_last([*guesses, *found.choices]) if each.subject not in key]
    cutoff, own = source.related.cutoff, [c for c in found.screened.usable if relation.find(c.name)]
    return Findings(
        target=source.classes.column.name,
        classes={label.name: label.rows for label in source.classes.labels},
        unlabelled=source.label_counts.unlabelled,
        key=key,
        features={column.name: column.kind.value for column in own if column.name not in key},
        choices=choices,
        left_out={each.subject: each.evidence for each in choices if each.value == LEFT_OUT},
        likely_leaks=found.screened.leaks,
        dates=[field.name for field in relation.fields if field.kind and field.kind.is_time],
        time=timeline.time.name if timeline and not timeline.is_sql else None,
        needs_password=without_secret(job.source.url) != job.source.url,
        related=job.features.related if has_related else (),
        history=() if job.features.history else _entities(found),
        mean=source.amount.mean if source.amount else None,
        cutoff=job.stated_cutoff or cutoff.name if cutoff else None,
    )


def _entities(found: Prepared) -> list[str]:
    source, timeline = found.sample.source, found.sample.split.timeline
    if not (timeline and timeline.time.kind.is_time) or timeline.time.spelling:
        return []
    columns = (*source.candidates.columns, *(source.key if source.key[1:] else ()))
    rows = found.sample.pool.rows
    sound = [c for c in columns if c.name in rows.values and c.name not in found.screened.leaks]
    return likely_entities(sound, timeline.time, rows)


def _id_column(job: Job, engine: Engine) -> list[str]:
    """Find an id that identifies each row."""
    source = open_source(job, engine, rarer_is_positive=True)
    offered = source.candidates
    rows = sample_of(source.table(planned_split(source, job), offered.columns), LOOKED_AT)
    choices = screen(offered.columns, rows, offered.integers, offered.vouched).choices
    ids = [[each.subject] for each in choices if each.evidence in ID_REASONS][:_MOST_TRIED]
    return next((key for key in ids if is_key(engine, source.relation, key)), [])


def _key_of_several(found: Prepared) -> list[str]:
    """Try an entity with the period of its snapshots, and the columns of a join."""
    source, rows, entity = found.sample.source, found.sample.pool.rows, found.sample.split.together
    keys = [[column.name for column in join] for join in source.joins if join[1:]]
    if len(entity) == 1:
        periods = [c for c in found.sample.columns if has_a_row_each(entity[0], c, rows)]
        periods = [source.time] if source.time and not source.is_time_sql else periods
        keys += [[entity[0].name, period.name] for period in periods[:_MOST_TRIED]]
    return next((key for key in keys if is_key(source.engine, source.relation, key)), [])
