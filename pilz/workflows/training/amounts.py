"""Measure a model of an amount on labelled rows."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import polars as pl

from pilz.darkwing.aggregates.segments import segmented
from pilz.darkwing.out_of_sample import OutOfSample, UnknownRowsError, labelled_table, sampled
from pilz.darkwing.splits.table import LabelledTable
from pilz.evaluation.amounts.evaluation import AmountEvaluation, coverage_of, flagged_amount
from pilz.evaluation.amounts.metrics import Outcomes, amount_figures, amount_metrics
from pilz.evaluation.figures import kept_basis, measured_basis
from pilz.evaluation.timed_rows import TimedRows, usual_batch
from pilz.learn.sampler import Rows
from pilz.model.base import Mask
from pilz.model.model import StoredModel
from pilz.model.training.amounts import AmountMetrics
from pilz.model.words import FEWEST_ROWS_SHOWN, in_natural_order
from pilz.settings.source import Source
from pilz.workflows.session.run import Run
from pilz.workflows.training.tuning import cross_calibrated, was_tuned_on


def amounts_evaluated(
    run: Run, model: StoredModel, by: str | None, batch_rows: int | None, *, to_share: bool = False
) -> AmountEvaluation:
    """Measure on rows that the model never saw. A result `to_share` names no rare value of `by`."""
    job, source, kept = run.job, run.job.evaluation_source, model.training.amounts
    assert model.amount and kept
    stored = AmountEvaluation(
        model.id,
        model.target.column,
        kept_basis(model),
        model.amount.loss_name,
        kept.metrics,
        kept.periods,
    )
    needs_rows = bool(by or job.evaluate.source or job.decision or job.score.range)
    if model.tuning and not needs_rows and job.source.storage != "frame":
        return stored
    run.progress("Scoring labelled rows")
    with run.connect(source) as engine:
        table = labelled_table(
            engine, model, source, "evaluate.source" if job.evaluate.source else "source", job
        )
        parts = segmented(table, source, by) if by else None
        [segment] = table.free_names("segment")
        table = replace(parts.table, extras={segment: parts.value}) if parts else table
        try:
            sample, rows, found = outcomes_of(run, model, table, source)
        except UnknownRowsError:
            if needs_rows:
                raise
            return replace(stored, basis=f"{stored.basis}, as counted in training")
    is_new, timeline = sample.is_new[sample.usable], model.training.split.timeline
    timed, periods = None, dict[str, Mask]()
    if timeline and timeline.time.name in rows.values:
        timed = TimedRows.of(timeline, rows, found.expected[:, None], ())
        periods = timeline.periods(timeline.of(rows.values), rows.weight)
    batch_rows = batch_rows or (timed.latest_batch if timed else None)
    batch_rows = batch_rows or usual_batch(job.decision, timeline, model.training.rows)
    figures, decision, share = amount_figures(found, periods), job.decision, job.score.range
    return replace(
        stored,
        basis=measured_basis(model, is_new),
        metrics=figures.metrics,
        periods=figures.periods,
        by=by,
        segments=_segments(found, rows.values[segment], parts.bands, to_share) if parts else (),
        flagged=flagged_amount(found, decision, batch_rows, timed) if decision else None,
        coverage=coverage_of(found, model.spread_for(share), share, is_new) if share else None,
    )


def outcomes_of(
    run: Run, model: StoredModel, table: LabelledTable, source: Source, *, as_deployed: bool = False
) -> tuple[OutOfSample, Rows, Outcomes]:
    """Sample the table, and predict each row that some predictor never saw."""
    assert model.amount
    sample = sampled(table, model, is_training=run.is_training_source(source))
    sample = sample.as_deployed(model) if as_deployed else sample
    sample.refuse_if_none()
    rows = sample.rows.where(sample.usable)
    raw = model.log_odds_by_fold(rows.values, sample.held_out_by[sample.usable])
    raw = cross_calibrated(model, rows, raw) if was_tuned_on(model, rows) else raw
    return sample, rows, Outcomes.of(model.amount, rows, raw)


def _segments(
    rows: Outcomes, values: pl.Series, bands: Sequence[str], to_share: bool
) -> list[AmountMetrics]:
    names = values.fill_null("(missing)").to_numpy()
    if to_share:
        _, place, sizes = np.unique(names, return_inverse=True, return_counts=True)
        names = np.where(sizes[place] < FEWEST_ROWS_SHOWN, "(rare values)", names)
    order = dict.fromkeys((*bands, *in_natural_order(set(names))))
    return [
        amount_metrics(rows.where(names == name), name or "''") for name in order if name in names
    ]
