"""`pilz score`."""

import json
import warnings
from dataclasses import asdict, dataclass, replace
from datetime import date
from typing import Any, Unpack

import polars as pl

from pilz.codegen.limits import check_names
from pilz.codegen.pipeline import Select
from pilz.codegen.scoring import Scoring, scoring_select
from pilz.darkwing.aggregates.batches import count_rescored, with_keys_of
from pilz.darkwing.aggregates.checks import Checked, check_rows
from pilz.darkwing.aggregates.feature_histograms import feature_bins
from pilz.darkwing.aggregates.totals import Totals, totals_of
from pilz.darkwing.engine import Engine
from pilz.darkwing.related.tables import uses_as_of, with_related
from pilz.darkwing.relation import Relation, readable, user_sql_of
from pilz.darkwing.sources.schema_matching import adapted
from pilz.darkwing.stores.base import ROW_HASH, Merge, Store, not_yet_scored
from pilz.darkwing.stores.marks import marks
from pilz.darkwing.targets.question import source_rows
from pilz.errors import AuditError, DataError, PilzWarning
from pilz.evaluation.decision.thresholds import check_capacity, rule_of
from pilz.evaluation.monitoring.audit import FEWEST_JUDGED
from pilz.settings.source import WITHOUT_TYPES
from pilz.workflows.scoring.audit import Batch, doubts_about
from pilz.workflows.scoring.decision import scoring_of
from pilz.workflows.scoring.modes import added_columns, earlier_scores
from pilz.workflows.scoring.recording import MOST_ERROR, Recording, now, recorded, store_of
from pilz.workflows.session.options import JobOrData, Options
from pilz.workflows.session.run import Run, started

_KEY_BYTES = 70
"""What an engine holds of each row, to find repeated keys and unchanged rows."""


@dataclass(frozen=True)
class Scored:
    """What `score` returns."""

    model_id: str
    output: str | None
    mode: str
    as_of: date | None
    source_rows: int
    totals: Totals
    """Of the rows that this run wrote."""
    unseen: dict[str, int]
    blank: list[str]
    """Features that are missing in every row, though mostly filled in training."""
    doubts: list[str]
    """What the audit found, if the scores were wanted all the same."""
    rule: str | None
    threshold: float | None
    capacity: int | None
    question: str | None
    events_until: date | None
    """The cutoff, if the rows had none of their own, or the day on which a question was asked."""
    bytes_scanned: int | None
    """Where the engine tells."""
    frame: pl.DataFrame | None = None
    """The scores themselves, for `data` without an output."""

    def as_dict(self) -> dict[str, Any]:
        """As `--json` prints it."""
        everything = asdict(replace(self, frame=None))
        del everything["frame"]
        return {**everything.pop("totals"), **everything}


def score(
    job: JobOrData,
    *,
    as_of: date | str | None = None,
    force: bool = False,
    **options: Unpack[Options],
) -> Scored:
    """Score in the engine, and write the job's output. `as_of` names the batch.

    Scores that cannot be right raise `AuditError`, unless they are wanted by `force`.
    """
    with started(job, options, as_of=as_of) as run:
        if run.data is not None and run.job.score.output is None:
            result = _into_frame(run)
        else:
            mode, batch = run.job.score.mode, run.job.scoring_source.as_of
            batch = batch or (now().date() if mode == "append" else None)
            with store_of(run, writable=True) as store, recorded(store, mode, batch) as recording:
                result = _into_store(run, store, recording, force)
    for doubt in result.doubts:
        warnings.warn(doubt, PilzWarning, stacklevel=2)
    return result


def _checked(
    run: Run, engine: Engine, recording: Recording | None
) -> tuple[Relation, Scoring, Batch]:
    job, source, model = run.job, run.job.scoring_source, run.model()
    if recording:
        recording.note(model_id=model.id)
        source = source.model_copy(update={"as_of": recording.entry.as_of})
    run.progress("Checking the rows")
    own = source_rows(engine, source, job.scoring_section, model.columns)
    asked_on = own.asked_on
    relation = with_related(engine, own, model.related_inputs, job, source)
    relation = adapted(engine, relation, model.inputs, job.scoring_section)
    for part in source.key:
        readable(relation.field(part, f"{job.scoring_section}.key"))
    sql = user_sql_of(source, engine.dialect)
    scoring = scoring_of(
        job, model, relation.select, sql, lambda n, key: relation.field(n, key).name
    )
    if job.score.mode == "incremental":
        engine.expect_streaming(relation, _KEY_BYTES)
    if model.related_inputs.tables:  # the checks need no event, so those are aggregated only once
        own = with_related(engine, own, model.related_inputs.without_events, job, source)
        own = adapted(
            engine, own, [c for c in model.inputs if own.find(c.name)], job.scoring_section
        )
    else:
        own = relation
    checked = replace(check_rows(engine, own, scoring), asked_on=asked_on)
    if job.decision:
        whole_batch = checked.rows if job.score.mode != "incremental" else 0
        check_capacity(job.decision, model, job.decision.batch_size or whole_batch)
    run.progress(f"Scoring {checked.rows:,} rows")
    return relation, scoring, Batch(engine, source, own, checked, scoring.source, Totals(0))


def _into_frame(run: Run) -> Scored:
    """Nothing is published, so the audit only warns."""
    with run.connect(run.job.scoring_source) as engine:
        _, scoring, batch = _checked(run, engine, None)
        frame = engine.scan(scoring_select(scoring, engine.dialect))
        with run.connect_to_frame(frame) as (local, rows):
            totals = totals_of(local, rows, scoring)
        doubts = doubts_about(replace(batch, totals=totals), run.job, scoring.model, None)
    return replace(_result(run, scoring, batch.checked, totals, doubts), frame=frame)


def _audited(
    run: Run, store: Store, batch: Batch, scoring: Scoring, staged: Select | None, force: bool
) -> list[str]:
    """Raise if the batch cannot be right. `staged` is given if it is only a part of the source."""
    if staged and 0 < batch.totals.rows < batch.checked.rows / 2:
        model, engine = scoring.model, batch.engine
        is_stream = bool(model.training.split.timeline) and not model.related_inputs.tables
        is_new = is_stream and not count_rescored(store.writer, staged, store.rows(), scoring.key)
        batch = replace(batch, is_typical=is_new)
        if store.reader is store.writer:
            own = with_keys_of(engine, batch.own, staged, scoring.key)
            batch = replace(batch, own=own, checked=check_rows(engine, own, scoring))
    published = (each for each in reversed(store.runs()) if each.status == "succeeded")
    # A batch that was too small to judge sets no precedent.
    judged = (each for each in published if (each.rows or 0) >= FEWEST_JUDGED)
    earlier = next((each.mean_probability for each in judged), None)
    doubts = doubts_about(batch, run.job, scoring.model, earlier)
    if doubts and not force:
        raise AuditError(
            "\n".join(
                [
                    f"These scores cannot be right, so {store.name} was left as it is.",
                    *doubts,
                    "Mend the data and run this again. If it is right, publish with --force.",
                ]
            )
        )
    return doubts


def _into_store(run: Run, store: Store, recording: Recording, force: bool) -> Scored:
    mode, batch = run.job.score.mode, recording.entry.as_of
    relation, scoring, scored = _checked(run, store.reader, recording)
    checked = scored.checked
    _refuse_empty(run, store, checked.rows)
    old, whole = earlier_scores(run, store, scoring, batch), scoring
    if mode == "append":
        recording.note(bins=json.dumps(feature_bins(store.reader, scoring.source, scoring.model)))
    scoring = replace(
        scoring, last=marks(store.reader, relation, scoring, recording.entry, run.job.decision)
    )
    one_engine = store.reader is store.writer
    if old and one_engine:
        scoring = replace(
            scoring,
            source=not_yet_scored(
                scoring.source, (f.name for f in relation.fields), scoring.last[ROW_HASH], old
            ),
        )
    select = scoring_select(scoring, store.reader.dialect)
    check_names(select, store.writer.dialect)
    with store.within_reach(select) as rows:
        wanted = (
            not_yet_scored(rows, select.named_selects, None, old)
            if old and not one_engine
            else rows
        )
        with store.staging(wanted) as staged:
            totals = totals_of(store.writer, staged, scoring)
            if mode != "incremental":  # the source may have emptied since it was checked
                _refuse_empty(run, store, totals.rows)
            scored = replace(scored, totals=totals)
            if doubts := _audited(run, store, scored, whole, staged if old else None, force):
                recording.note(error=" ".join(["Published with --force.", *doubts])[:MOST_ERROR])
            run.progress("Writing")
            store.writer.end_streaming()
            facts = {
                "rows": totals.rows,
                "flagged": totals.flagged,
                "mean_probability": totals.mean,
            }
            done = recording.ended("succeeded", **facts)
            if old and not totals.rows:
                store.record(done)
            else:
                merge = _merge(run, store, scoring, staged, batch)
                added = added_columns(store.columns(strictly=False), select.named_selects)
                store.refuse_losing(added, staged, merge)
                store.publish(staged, merge, done)
    result = _result(run, whole, checked, totals, doubts)
    return replace(result, output=store.name, as_of=batch)


def _merge(
    run: Run, store: Store, scoring: Scoring, staged: Select, batch: date | None
) -> Merge | None:
    mode, is_csv = run.job.score.mode, run.job.scoring_source.storage in WITHOUT_TYPES
    if mode == "incremental":
        return Merge(scoring.key, None, is_csv, store.numbers_held_as_text(staged))
    return Merge(scoring.key, batch, is_csv) if mode == "append" else None


def _refuse_empty(run: Run, store: Store, rows: int) -> None:
    if not (rows or run.job.score.allow_empty):
        if run.job.asking:
            raise DataError(
                f"No row qualifies on {run.job.scoring_source.as_of or now().date()}, so "
                f"{store.name} was left as it is. Check that the events are loaded up to that day, "
                "or name another with --as-of. If it is to be expected, set score.allow_empty."
            )
        raise DataError(
            f"{run.job.scoring_section} has no rows, so {store.name} was left as it is. If an "
            "empty batch is to be expected, set score.allow_empty."
        )


def _result(
    run: Run, scoring: Scoring, checked: Checked, totals: Totals, doubts: list[str]
) -> Scored:
    usual = scoring.model.training.profile.columns
    empty = [column for column, count in checked.filled.items() if checked.rows and not count]
    decision, flagging = run.job.decision, scoring.flagging
    return Scored(
        model_id=scoring.model.id,
        output=None,
        mode=run.job.score.mode,
        as_of=None,
        source_rows=checked.rows,
        totals=totals,
        bytes_scanned=run.traffic.bytes_scanned,
        unseen=checked.unseen,
        blank=[column for column in empty if usual[column].shares[-1] < 0.5],
        doubts=doubts,
        rule=rule_of(decision) if decision else None,
        threshold=flagging.threshold if flagging else None,
        capacity=flagging.capacity if flagging else None,
        question=scoring.model.question.sentence if scoring.model.question else None,
        events_until=(run.job.scoring_source.as_of or now().date())
        if uses_as_of(scoring.source)
        else checked.asked_on,
    )
