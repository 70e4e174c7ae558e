"""`pilz backtest`."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Unpack

import numpy as np

from pilz.codegen.flagging import costs_of
from pilz.darkwing.aggregates.checks import check_costs
from pilz.darkwing.relation import user_sql_of
from pilz.errors import DataError, JobError
from pilz.evaluation.amounts.evaluation import AmountBacktest, AmountPeriod, flagged_amount
from pilz.evaluation.amounts.metrics import Outcomes, amount_metrics
from pilz.evaluation.backtest import Backtest, BacktestPeriod, backtest_of
from pilz.evaluation.decision.operating_point import outcome_over_time
from pilz.evaluation.decision.thresholds import threshold_for
from pilz.evaluation.timed_rows import TimedRows, usual_batch
from pilz.inspection.evidence import rarer_class_rows
from pilz.learn.sampler import FixedSample, Rows
from pilz.model.base import free_name
from pilz.model.model import StoredModel
from pilz.model.training.split import SplitSpec
from pilz.model.training.timeline import Timeline, period_starts
from pilz.settings.decision import Decision
from pilz.workflows.evaluate import batch_rows
from pilz.workflows.preparation.columns import screened_columns
from pilz.workflows.preparation.prepare import sampled_source
from pilz.workflows.preparation.sample import TrainingSample
from pilz.workflows.preparation.scored_rows import scoring_rows
from pilz.workflows.preparation.source import TrainingSource, open_source, planned_split
from pilz.workflows.preparation.timeline import FinalLabels, with_timeline
from pilz.workflows.questions.labelling import with_training_labels
from pilz.workflows.session.options import JobOrData, Options
from pilz.workflows.session.run import Run, started
from pilz.workflows.training.fitting import fit_model

_MOST_PERIODS = 36
_REPLAYED = 0.5
"""The share of the latest rows that the periods cover."""
_FEWEST_ROWS = 10
"""Of each class, for a model to be trained."""


def backtest(
    job: JobOrData, *, periods: int = 6, **options: Unpack[Options]
) -> Backtest | AmountBacktest:
    """Train at each of some past moments on what was known then, and measure what came next.

    It writes nothing. All models learn from one sample, so no period costs a scan.
    """
    if not 1 <= periods <= _MOST_PERIODS:
        raise JobError(f"--periods is {periods}. It must lie between 1 and {_MOST_PERIODS}.")
    with started(job, options) as run:
        batch, to_score = batch_rows(run), scoring_rows(run)
        with run.connect(run.job.source) as engine:
            run = with_training_labels(run, engine)
            source = _with_costs(run, open_source(run.job, engine))
            planned = planned_split(source, run.job)
            sample = sampled_source(run, source, planned, to_score)
            return _replayed(run, planned, sample, periods, batch)


def _with_costs(run: Run, source: TrainingSource) -> TrainingSource:
    decision, engine = run.job.decision, source.engine
    costs = costs_of(decision, user_sql_of(run.job.source, engine.dialect))
    if decision and decision.costs_by_row:
        check_costs(engine, source.relation, costs)
    taken = {field.name.lower() for field in source.relation.fields}
    return replace(source, extras={free_name("pilz_cost", taken): cost for cost in costs})


def _replayed(
    run: Run, planned: SplitSpec, sample: TrainingSample, periods: int, batch: int | None
) -> Backtest | AmountBacktest:
    source = sample.source
    timeline, labels = _forward_timeline(sample.split), source.classes.labels
    if run.job.decision and len(labels) > 2:
        raise JobError("A `decision` needs two classes. Set target.positive, or remove it.")
    rows = sample.pool.rows.where(timeline.of(sample.pool.rows.values) <= timeline.final)
    times, rarest = timeline.of(rows.values), int(np.argmin([each.rows for each in labels]))
    batch = batch or usual_batch(run.job.decision, timeline, rows.sampling_weight.sum())
    starts = _starts(timeline, rows, periods, len(labels))
    number = np.searchsorted(starts, times, side="right") - 1
    by_model: list[list[Any]] = []
    for at, start in enumerate(starts):
        run.progress(f"Training as of {timeline.shown(start)}")
        known = rows.where(timeline.is_known_at(start, times))
        model = _trained_then(run, planned, sample, known)
        measured: list[BacktestPeriod | AmountPeriod] = []
        for later in range(at, len(starts)):
            inside = rows.where(number == later).read_as(model.inputs)
            log_odds = model.log_odds_by_fold(inside.values, np.zeros_like(inside.label))
            timed = TimedRows.of(timeline, inside, log_odds, list(source.extras))
            if model.amount:
                found, decision = Outcomes.of(model.amount, inside, log_odds), run.job.decision
                flagged = flagged_amount(found, decision, batch, timed) if decision else None
                metrics = amount_metrics(found, timeline.shown(starts[later]))
                measured.append(AmountPeriod(metrics, round(known.sampling_weight.sum()), flagged))
                continue
            figures = timed.figures(timeline.shown(starts[later]), rarest if labels[2:] else 0)
            period = BacktestPeriod(figures, round(known.sampling_weight.sum()))
            measured.append(_decided(period, timed, model, run.job.decision, batch))
        by_model.append(measured)
    time = str(run.job.stated_time) if timeline.is_sql else timeline.time.name
    if source.amount:
        return AmountBacktest.of(source.amount.column, time, by_model)
    positive = labels[rarest if labels[2:] else 1].name
    return backtest_of(source.classes.column.name, positive, time, by_model)


def _forward_timeline(split: SplitSpec) -> Timeline:
    if not split.timeline:
        raise JobError("A backtest needs the rows' time. Name it in holdout.time.")
    if not split.forward:
        raise DataError(
            f"{split.timeline.time.name!r} has too few periods or target rows for a backtest."
        )
    return split.forward


def _starts(timeline: Timeline, rows: Rows, periods: int, classes: int) -> Sequence[float]:
    """Return the moments to train at: those at which every class had enough final labels."""
    times, shares = timeline.of(rows.values), _REPLAYED * np.arange(periods, 0, -1) / periods
    dated = np.isfinite(times)

    def has_past(start: float) -> bool:
        known = rows.label[timeline.is_known_at(start, times)]
        return len(np.unique(known)) == classes and rarer_class_rows(known) >= _FEWEST_ROWS

    starts = period_starts(timeline.days(times[dated]), rows.weight[dated], shares)
    if not (usable := [*filter(has_past, starts)]):
        raise DataError("At none of the past moments had every class enough rows to train on.")
    return usable


def _trained_then(run: Run, planned: SplitSpec, sample: TrainingSample, known: Rows) -> StoredModel:
    """The columns too are screened by the rows known then, so that nothing later has a say."""
    job, source, timeline = run.job, sample.source, _forward_timeline(sample.split)
    entities = {"together": sample.split.together, "common": sample.split.common}
    labels = FinalLabels(timeline.delay, math.inf)
    split = with_timeline(source, planned.model_copy(update=entities), known, job, labels)
    assert split.timeline
    kept = {"is_cutoff": timeline.is_cutoff, "is_absent_later": timeline.is_absent_later}
    split = split.model_copy(update={"timeline": split.timeline.model_copy(update=kept)})
    if not split.forward:  # the sample has no held-out rows, so shuffled folds must serve
        split = split.model_copy(update={"holdout": 0.0, "validation": 0.0, "folds": 3})
    screened = screened_columns(source, split, sample.columns, known, job)
    sampler = FixedSample(known.read_as(screened.usable))
    return fit_model(source, split, sampler, screened, job, len)


def _decided(
    period: BacktestPeriod,
    timed: TimedRows,
    model: StoredModel,
    decision: Decision | None,
    batch: int | None,
) -> BacktestPeriod:
    if decision is None:
        return period
    try:
        threshold = threshold_for(decision, model)
    except JobError as error:  # a floor that so few rows could not promise
        return replace(period, no_decision=str(error))
    outcome = outcome_over_time(timed, decision, threshold, batch)
    return replace(
        period,
        flagged=round(outcome.true_positives + outcome.false_positives),
        precision=outcome.precision.value if outcome.precision else None,
        saving=outcome.saving_against_nobody.value if outcome.saving_against_nobody else None,
    )
