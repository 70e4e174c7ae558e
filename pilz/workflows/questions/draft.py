"""Draft the job for a question: find its joins, its dates and the other tables that could help."""

import json
import math
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from pilz.atomic import write_text
from pilz.darkwing.engine import Engine
from pilz.darkwing.related.guess import guessed, start_date
from pilz.darkwing.related.tables import open_table, related_rows
from pilz.darkwing.relation import Relation
from pilz.darkwing.sources.keys import is_key
from pilz.darkwing.targets.question import CutoffCount, count_by_cutoff, open_question
from pilz.errors import JobError, PilzError
from pilz.inspection.evidence import is_id_name
from pilz.model.training.choice import Choice
from pilz.settings.duration import Span
from pilz.settings.job import Job
from pilz.settings.load import assign, build_job
from pilz.settings.question import Tally
from pilz.settings.related import Related
from pilz.settings.source import Source
from pilz.workflows.preparation.source import open_source
from pilz.workflows.questions.labelling import with_training_labels
from pilz.workflows.questions.plain_job import as_plain_job
from pilz.workflows.session.options import is_data_file
from pilz.workflows.session.run import Run
from pilz.workflows.training.job_text import (
    DECISION_NOTE,
    PASSWORD_NOTE,
    Notes,
    commented,
    entry_of,
    first_settings,
    literal_text,
    without_secret,
)

_MOST_TABLES = 50
_ACTIVE_DAYS = (7, 14, 30, 90, 180, 365, 730)


@dataclass(frozen=True)
class Drafted:
    """What `init` returns for a question."""

    path: Path
    question: str
    key: list[str]
    events: Related
    related: list[Related]
    """The other tables of events, which the job learns from."""
    joinable: list[Related]
    """The tables without a time. They hold today's values, so the job only lists them."""
    columns: list[str]
    """The source's own, which the job only lists for the same reason."""
    choices: list[Choice]
    cutoffs: int
    rows: int
    rate: float
    is_amount: bool

    def as_dict(self) -> dict[str, Any]:
        """Return it as `--json` prints it."""

        def plain(value: object) -> object:
            if isinstance(value, list):
                return [*map(plain, value)]
            return (
                value.model_dump(exclude_defaults=True) if isinstance(value, BaseModel) else value
            )

        return {key: plain(value) for key, value in vars(self).items()}


def drafted(
    run: Run, events: str, asked: dict[str, Any], changes: Mapping[str, Any], path: Path
) -> Drafted:
    """Write the job. `run` has its source and related tables, and `asked` its `target` so far."""
    job, folder = run.job, path.absolute().parent
    with run.connect(job.source) as engine:
        source = engine.relation(job.source, "source")
        own_date = source.find(events)
        if own_date and own_date.column().kind.is_time:
            answering, choices = (
                Related.model_construct(join=[], time=own_date.name),
                list[Choice](),
            )
        else:
            answering, choices = _event_table(engine, job, source, events, changes)
        key = list(job.source.key) or _key(engine, source, answering)
        keyed = job.source.model_copy(update={"key": tuple(key)})
        others = [guessed(engine, each, keyed, source) for each in job.features.related]
        others = others or _joining_tables(engine, keyed, source, answering)
        choices += [choice for _, made in others for choice in made]
        is_stated = bool(job.features.related)
        related = [each for each, _ in others if each.time or is_stated]
        if not changes.keys() & {"target.active", "target.since", "features.cutoff"}:
            choices += _who_is_asked(engine, keyed, source, answering, asked)
    data = first_settings(job, key, related, path)
    data["target"] = {"predict": asked["predict"], "events": entry_of(answering, folder), **asked}
    for name, value in changes.items():
        if name not in ("source.url", "source.query_file"):
            assign(data, name, value)
    # With the URL as it was given, since the file holds no password.
    trial = build_job(data, {"source.url": job.source.url.replace("${", "$${")}, "The job", folder)
    sentence, counts, columns = _tried(replace(run, job=as_plain_job(trial)))
    rows = sum(each.rows for each in counts)
    found = Drafted(
        path=path,
        question=sentence,
        key=key,
        events=answering,
        related=related,
        joinable=[each for each, _ in others if each not in related],
        columns=columns,
        choices=choices,
        cutoffs=len(counts),
        rows=rows,
        rate=sum(each.total for each in counts) / rows,
        is_amount=trial.target.is_stated_amount,
    )
    write_text(path, commented(data, _notes(found, job), path))
    return found


def _event_table(
    engine: Engine, job: Job, source: Relation, events: str, changes: Mapping[str, Any]
) -> tuple[Related, list[Choice]]:
    place = {"url" if is_data_file(events) else "table": events}
    stated = {key: changes.get(f"target.events.{key}") for key in ("join", "time")}
    related = Related.model_validate(
        {**place, "join": stated["join"] or "?", "time": stated["time"]}
    )
    found, choices = related, list[Choice]()
    if not all(stated.values()):
        found, choices = guessed(
            engine, related.model_copy(update={"time": None}), job.source, source
        )
    dates = [
        f.name for f in related_rows(engine, found, job.source).fields if f.column().kind.is_time
    ]
    if not (time := stated["time"] or found.time or (dates[0] if len(dates) == 1 else None)):
        raise JobError(
            f"Pilz cannot tell when the rows of {related.title!r} happened. Say it with "
            "--set target.events.time=COLUMN."
        )
    choices = [
        c.model_copy(update={"key": "target.events.time"}) for c in choices if not stated["time"]
    ]
    return found.model_copy(update={"time": time}), choices


def _key(engine: Engine, source: Relation, events: Related) -> list[str]:
    ids = ([field.name] for field in source.fields if is_id_name(field.name))
    for key in filter(None, [list(events.pairs.values()), *ids]):
        if is_key(engine, source, key):
            return key
    raise JobError("Pilz finds no column that identifies each row. Name one with --key.")


def _joining_tables(
    engine: Engine, source: Source, rows: Relation, events: Related
) -> list[tuple[Related, list[Choice]]]:
    """Try the database's other tables, but for the scores that Pilz itself wrote."""
    found, taken = [], {source.table_parts[-1] if source.table else "", events.title.lower()}
    for table in [] if source.is_file else engine.tables()[:_MOST_TABLES]:
        related = Related(table=table, join="?")
        with suppress(PilzError):  # it does not join, or may not be read
            is_ours = related_rows(engine, related, source).find("scored_at")
            if not (is_ours or related.title.lower() in taken):
                found.append(guessed(engine, related, source, rows))
                taken.add(related.title.lower())
    return found


def _who_is_asked(
    engine: Engine, source: Source, rows: Relation, events: Related, asked: dict[str, Any]
) -> list[Choice]:
    """Add `active` or `since` to the question, and return the choice."""
    if events.pairs and Tally.of(asked["predict"]) == Tally.of("none"):
        within = Span.of(asked["within"]).days
        days = next((days for days in _ACTIVE_DAYS if days > within), math.ceil(within))
        key, value = "active", f"{days} days"
        evidence = "those who stopped long ago are easy to foresee, and too late to reach"
    else:
        time = rows.find(str(events.time))
        first = (
            open_table(engine, events, source, rows) if events.pairs or not time else time.column()
        )
        if not (since := start_date(engine, rows, first)):
            return []
        key, value, evidence = "since", since, "it is the latest date that no event lies before"
    asked[key] = literal_text(value)
    subject = (
        "the time in which a row must have been active" if key == "active" else "a row's start"
    )
    return [Choice(subject=subject, value=value, evidence=evidence, key=f"target.{key}")]


def _tried(run: Run) -> tuple[str, list[CutoffCount], list[str]]:
    """Make the labels that `train` would, so that a question which cannot work fails now."""
    asking = run.job.asking
    assert asking
    with run.connect(run.job.source) as engine:
        job = with_training_labels(run, engine).job
        question = open_source(job, engine).question
        opened = open_question(engine, job.source, "source")
        counts = count_by_cutoff(opened, job.source.asking.labelling)
    assert question
    return question.sentence, counts, list(question.unused)


def _notes(found: Drafted, job: Job) -> Notes:
    target = [found.question, "`pilz labels` shows the rows and the rate at each cutoff."]
    target += [choice.line for choice in found.choices]
    if found.events.pairs:
        target += [
            "To count only some events, give `events` a `where`. For what each row is worth, add",
            "`at_stake: sum(COLUMN)`.",
        ]
    features = []
    if found.columns:
        features += [
            "The source holds today's values, and a status or a total would give the answer away.",
            "Add to `features` those of its columns that never change:",
            f"  keep: {json.dumps(found.columns, ensure_ascii=False)}",
        ]
    if found.joinable:
        features += [
            "These tables join too, but have no time. Add any that never change to `related`:"
        ]
        features += [
            f"  - {json.dumps(entry_of(each, Path()), ensure_ascii=False)}"
            for each in found.joinable
        ]
    has_password = without_secret(job.source.url) != job.source.url
    return {
        "source": ([PASSWORD_NOTE] if has_password else [], []),
        "target": (target, []),
        "features": (features, []),
        "decision": ([], []) if found.is_amount else DECISION_NOTE,
    }
