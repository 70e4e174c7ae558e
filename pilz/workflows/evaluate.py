"""`pilz evaluate`."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Unpack

import numpy as np
import polars as pl

from pilz.codegen.flagging import costs_of
from pilz.codegen.pipeline import Value
from pilz.darkwing.aggregates.checks import check_costs, count_rows
from pilz.darkwing.aggregates.score_histograms import (
    count_in_engine,
    count_in_memory,
)
from pilz.darkwing.aggregates.segments import segmented
from pilz.darkwing.out_of_sample import OutOfSample, UnknownRowsError, labelled_table, sampled
from pilz.darkwing.relation import user_sql_of
from pilz.darkwing.splits.table import LabelledTable
from pilz.darkwing.targets.question import source_rows
from pilz.errors import DataError, JobError
from pilz.evaluation.amounts.evaluation import AmountEvaluation
from pilz.evaluation.classes.counts import Counts
from pilz.evaluation.decision.thresholds import threshold_for
from pilz.evaluation.figures import (
    Evaluation,
    Measured,
    evaluation_of,
    kept_basis,
    measured_basis,
    training_basis,
)
from pilz.evaluation.intervals import design_effect
from pilz.evaluation.timed_rows import TimedRows, usual_batch
from pilz.learn.sampler import Rows
from pilz.model.base import Ints
from pilz.model.model import StoredModel
from pilz.model.predictor import probabilities
from pilz.model.training.split import Role
from pilz.settings.source import Source
from pilz.workflows.questions.labelling import with_model_labels
from pilz.workflows.scoring.recording import store_of
from pilz.workflows.session.options import JobOrData, Options
from pilz.workflows.session.run import Run, started
from pilz.workflows.training.amounts import amounts_evaluated
from pilz.workflows.training.tuning import cross_calibrated, was_tuned_on


def evaluate(
    job: JobOrData,
    *,
    on: str | Path | None = None,
    where: str | None = None,
    by: str | None = None,
    **options: Unpack[Options],
) -> Evaluation | AmountEvaluation:
    """Measure the model on rows that it never saw: the holdout, or a table or file `on`."""
    with started(job, options, on=on, where=where) as run:
        model = run.model()
        return evaluated(with_model_labels(run, model), model, by)


def evaluated(
    run: Run, model: StoredModel, by: str | None = None, *, to_share: bool = False
) -> Evaluation | AmountEvaluation:
    """An evaluation `to_share` names no value of `by` that few rows hold."""
    job, decision = run.job, run.job.decision
    if decision:
        threshold_for(decision, model)  # refuses before any scan
    if model.amount:
        return amounts_evaluated(run, model, by, batch_rows(run), to_share=to_share)
    needs_rows = bool(by or job.evaluate.source or (decision and decision.costs_by_row))
    measured = Measured(kept_basis(model))
    if needs_rows or job.source.storage == "frame" or not (model.tuning and model.tuning.on_rows):
        run.progress("Scoring labelled rows")
        try:
            measured = _measured(run, model, by)
        except UnknownRowsError:
            if needs_rows:
                raise
            measured = Measured(f"{kept_basis(model)}, as counted in training")
    if to_share and measured.counts:
        measured = replace(measured, counts=measured.counts.without_rare_segments())
    training, timed = model.training, measured.timed
    batch = (
        batch_rows(run)
        or (timed and timed.latest_batch)
        or usual_batch(decision, training.split.timeline, training.rows)
    )
    return evaluation_of(model, measured, decision, batch)


def _measured(run: Run, model: StoredModel, by: str | None) -> Measured:
    source, is_picked = run.job.evaluation_source, run.job.evaluate.source is not None
    with run.connect(source) as engine:
        section = "evaluate.source" if is_picked else "source"
        table = labelled_table(engine, model, source, section, run.job)
        parts = segmented(table, source, by) if by else None
        counts, sample, timed = counted(
            run, model, parts.table if parts else table, source, parts.value if parts else None
        )
        counts = replace(counts, bands=parts.bands) if parts else counts
    is_new = sample.is_new[sample.usable]
    if is_new.any() or is_picked or not (model.tuning and model.target.has_one_score):
        return Measured(measured_basis(model, is_new), counts, by, timed)
    sizes: Sequence[float] = model.training.class_rows
    if model.training.split.forward:  # whose rows are the latest, at a rate of their own
        sizes = (
            np.bincount(sample.rows.label, sample.rows.weight * sample.usable, 2).clip(1).tolist()
        )
    other, target = (
        r * sum(sizes) / size for r, size in zip(model.target.base_rates, sizes, strict=True)
    )
    basis, weights = f"{training_basis(model)}, weighted to the tuned base rate", (other, target)
    return Measured(
        basis, replace(counts, class_weights=weights), by, timed and timed.at_class_weights(weights)
    )


def counted(
    run: Run,
    model: StoredModel,
    table: LabelledTable,
    source: Source,
    by: Value | None = None,
    *,
    as_deployed: bool = False,
) -> tuple[Counts, OutOfSample, TimedRows | None]:
    """Return the rows that the model never saw, counted by probability, and the sample that told
    them.
    """
    engine, decision = table.engine, run.job.decision
    values = costs_of(decision, user_sql_of(source, engine.dialect))
    if decision and decision.costs_by_row:
        check_costs(engine, table.relation, values)
    *costs, segment = table.free_names(*["cost"] * len(values), "segment")
    extras = dict(zip(costs, values, strict=True))
    if by:
        extras[segment] = by
    table = replace(table, extras=extras)
    sample = sampled(table, model, is_training=run.is_training_source(source))
    sample = sample.as_deployed(model) if as_deployed else sample
    sample.refuse_if_none()
    rows, held_out_by = sample.rows.where(sample.usable), sample.held_out_by[sample.usable]
    is_tuned_on = was_tuned_on(model, rows)
    timeline = model.training.split.timeline
    timeline = timeline if timeline and timeline.time.name in rows.values else None
    is_held_out = sample.by_split and not (sample.is_new.any() or model.folds or sample.unsettled)
    is_whole = is_held_out or (sample.is_new.all() and sample.usable.all())
    counts, timed, entity = None, None, _entities(model, table, rows)
    if not rows.is_whole and is_whole and not is_tuned_on:
        role = Role.HOLDOUT if is_held_out else None
        counts = count_in_engine(table, model.predictor, role, costs, segment if by else None)
        if not (timeline or entity is not None):
            return counts, sample, None
    log_odds = model.log_odds_by_fold(rows.values, held_out_by)
    if is_tuned_on:
        log_odds = cross_calibrated(model, rows, log_odds)
    predicted, effect = probabilities(log_odds)[:, model.target.modelled], 1.0
    if entity is not None:
        effect = design_effect(entity, rows.label, predicted[:, 0], rows.weight)
    if timeline:
        timed = replace(TimedRows.of(timeline, rows, log_odds, costs), design_effect=effect)
    counts = counts or count_in_memory(rows, predicted, costs, segment if by else None)
    return counts.clustered(effect), sample, timed


def _entities(model: StoredModel, table: LabelledTable, rows: Rows) -> Ints | None:
    """Number the entity of each row, if the model knows of entities."""
    split, sketch = model.training.split, model.training.sketch
    if not (model.target.has_one_score and (split.group or split.together)):
        return None
    if table.split is split:
        return rows.split_hash
    known = sketch.entity if sketch and split.has_entities else ()
    if not known or any(column.name not in rows.values for column in known):
        return None
    frame = pl.DataFrame({str(at): rows.values[c.name] for at, c in enumerate(known)})
    return frame.hash_rows().to_numpy().view(np.int64)


def batch_rows(run: Run) -> int | None:
    """Return the size of a real batch: as the job states it, or else the scoring source's."""
    job, decision = run.job, run.job.decision
    if decision is None or decision.batch_size:
        return decision.batch_size if decision else None
    if job.asking and not job.asking.own_cutoff:
        return None  # a batch is one cutoff's rows, which the timeline knows
    try:
        with run.connect(job.scoring_source) as engine:
            rows = count_rows(engine, source_rows(engine, job.scoring_source, job.scoring_section))
    except (DataError, JobError):
        if decision.capacity:
            raise
        return None  # only a capacity depends on it, and the rows may not exist yet
    return rows or _last_batch(run)


def _last_batch(run: Run) -> int | None:
    """Return the rows of the latest run that had any, for a source that is empty today."""
    if run.job.score.output is None or run.job.score.mode == "incremental":
        return None
    with suppress(DataError, JobError), store_of(run, writable=False) as store:
        return next((each.rows for each in reversed(store.runs()) if each.rows), None)
    return None
