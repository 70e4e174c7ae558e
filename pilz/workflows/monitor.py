"""`pilz monitor`."""

import json
from collections.abc import Sequence
from dataclasses import replace
from datetime import UTC, date, datetime
from typing import Unpack

from pilz.codegen.flagging import costs_of
from pilz.codegen.pipeline import Select, Value
from pilz.darkwing.aggregates.batches import count_batch, has_key_in, probability_bins
from pilz.darkwing.aggregates.checks import count_rows
from pilz.darkwing.aggregates.feature_histograms import feature_bins, log_odds_bins
from pilz.darkwing.engine import Engine
from pilz.darkwing.out_of_sample import UnknownRowsError, labelled_table, sampled, weighted_classes
from pilz.darkwing.related.tables import uses_as_of, with_related
from pilz.darkwing.relation import Relation, mentions_as_of, user_sql_of
from pilz.darkwing.sources.schema_matching import adapted
from pilz.darkwing.sources.stated_time import time_span
from pilz.darkwing.splits.table import LabelledTable
from pilz.darkwing.stores.base import Store
from pilz.darkwing.stores.ledger import Entry
from pilz.darkwing.targets.column import has_labels
from pilz.darkwing.targets.question import source_rows
from pilz.darkwing.targets.weights import or_one, weight_of
from pilz.errors import DataError, JobError, listing
from pilz.evaluation.amounts.metrics import Outcomes
from pilz.evaluation.classes.counts import Counts
from pilz.evaluation.monitoring.drift import (
    Shift,
    as_probabilities,
    expected_histogram,
    log_odds_histogram,
    probability_histogram,
)
from pilz.evaluation.monitoring.findings import Monitoring, label_checks, shifts
from pilz.evaluation.monitoring.performance import Check, amount_checks
from pilz.model.model import StoredModel
from pilz.model.training.profile import Distribution
from pilz.settings.source import Source
from pilz.workflows.evaluate import counted
from pilz.workflows.questions.labelling import labelled_batch
from pilz.workflows.scoring.recording import store_of
from pilz.workflows.session.options import JobOrData, Options
from pilz.workflows.session.run import Run, started
from pilz.workflows.training.amounts import outcomes_of

_MANY_LEAVES = 100
"""With fewer, the folds' scores are not like the model's own."""


def monitor(
    job: JobOrData, *, as_of: date | str | None = None, **options: Unpack[Options]
) -> Monitoring:
    """Compare the scoring source as it is now, or the batch `as_of`, with training."""
    with started(job, options, as_of=as_of) as run:
        source, batches = run.job.scoring_source, dict[date | None, Entry]()
        if as_of is not None and run.job.score.mode == "append":
            with store_of(run, writable=False) as store:
                batches = {e.as_of: e for e in store.runs() if e.status == "succeeded" and e.bins}
            if entry := batches.get(source.as_of):
                model = run.given_model or run.history.load(entry.model_id)
                with store_of(run, writable=False) as store:
                    return _past_batch(run, store, entry, model)
        model = run.model()
        with run.connect(source) as engine:
            relation = source_rows(engine, source, run.job.scoring_section, model.columns)
            relation = with_related(engine, relation, model.related_inputs, run.job, source)
            if as_of is not None and not (
                uses_as_of(relation.select) or mentions_as_of(source, engine.dialect)
            ):
                known = (
                    f"The batches are {listing(map(str, reversed(batches)), 5)}." if batches else ""
                )
                raise JobError(
                    f"No batch {source.as_of} was appended, and the source's SQL has no :as_of "
                    f"to find its rows by. {known}"
                )
            return _source_now(run, engine, model, relation)


def _source_now(run: Run, engine: Engine, model: StoredModel, relation: Relation) -> Monitoring:
    job, source, section = run.job, run.job.scoring_source, run.job.scoring_section
    run.progress("Counting features")
    relation = adapted(engine, relation, model.inputs, section)
    then = model.training.profile.log_odds or tuple(
        map(log_odds_histogram, model.training.held_out)
    )
    weight = _batch_weight(run, engine, model, relation)
    scores = log_odds_bins(engine, relation.select, model.inputs, model.predictor, then, weight)
    if not (rows := count_rows(engine, relation) if weight else sum(scores[0])):
        raise DataError(f"{section} has no rows to compare with training. Check it and `where`.")
    counts: Counts | Outcomes | None = None
    labelled = (
        source if not job.asking and has_labels(engine, relation, model.target.column) else None
    )
    if job.asking and source.as_of:
        labelled = labelled_batch(run, engine, source.as_of)
    if labelled:
        run.progress("Scoring labelled rows")
        try:
            table = labelled_table(engine, model, labelled, section, job)
            counts = _as_deployed(run, model, table, labelled)
        except UnknownRowsError:  # rows that it may have trained on prove nothing
            counts = None
    shifted = _score_shifts(run, model, then, scores)
    if any(shift.alert for shift in shifted) and not _is_alarming(
        run, engine, model, relation, weight
    ):
        shifted = [replace(shift, alert=None) for shift in shifted]
    return _findings(
        run, model, rows, feature_bins(engine, relation.select, model, weight), shifted, counts
    )


def _as_deployed(
    run: Run, model: StoredModel, table: LabelledTable, source: Source
) -> Counts | Outcomes:
    if model.amount:
        return outcomes_of(run, model, table, source, as_deployed=True)[2]
    return counted(run, model, table, source, as_deployed=True)[0]


def _batch_weight(run: Run, engine: Engine, model: StoredModel, relation: Relation) -> Value | None:
    """Rows that were sampled as training's were must be weighted as those were."""
    job, source, section = run.job, run.job.scoring_source, run.job.scoring_section
    if model.training.class_factors and has_labels(engine, relation, model.target.column):
        classes = weighted_classes(engine, relation, model, source, section, job)
        weight = classes.weight(engine.dialect)
    else:
        weight = weight_of(engine, relation, source, section, job, model)
    return or_one(weight) if weight else None


def _score_shifts(
    run: Run,
    model: StoredModel,
    then: Sequence[Distribution],
    now: Sequence[Sequence[int]],
    *,
    alerting: bool = True,
) -> list[Shift]:
    binned = zip(model.target.score_columns, zip(then, now, strict=True), strict=True)
    return shifts(model, run.job, dict(binned), alerting=alerting)


def _is_alarming(
    run: Run, engine: Engine, model: StoredModel, relation: Relation, weight: Value | None
) -> bool:
    """Tell whether scores that differ from training's do so for more than the batch's place in
    time.

    One Sunday's rows rightly score unlike a whole week's, and last spring's unlike today's.
    """
    profile, timeline = model.training.profile, model.training.split.timeline
    if not profile.log_odds:  # then other predictors' scores stood in for the model's
        return False
    if not profile.timeless:
        return True
    time = timeline.time.name if timeline else None
    timeless = model.predictor.timeless(time)
    now = log_odds_bins(engine, relation.select, model.inputs, timeless, profile.timeless, weight)
    if any(shift.alert for shift in _score_shifts(run, model, profile.timeless, now)):
        return True
    derived = [feature for ensemble in model.predictor.ensembles for feature in ensemble.derived]
    for column in (column for column in model.inputs if column.kind.is_time):
        cycle = max((f.cycle_days for f in derived if column.name in f.sources), default=0)
        first, last = time_span(engine, relation, column) or (0, 0)
        is_past = timeline and column.name == time and first <= timeline.final
        if is_past or last - first < (cycle - 1) * column.kind.ticks_a_day:
            return False
    return True


def _past_batch(run: Run, store: Store, entry: Entry, model: StoredModel) -> Monitoring:
    """Judge a batch by the model that scored it, and as its rows were then."""
    if (scores := store.batch(entry.as_of)) is None or not entry.rows:
        raise DataError(f"{store.name} holds no rows of the batch {entry.as_of}.")
    profile, training = model.training.profile, model.training
    is_own = bool(profile.log_odds) and model.target.has_one_score and bool(training.split.forward)
    then = (
        [as_probabilities(each) for each in profile.log_odds]
        if is_own
        else [probability_histogram(each) for each in training.held_out]
    )
    if training.amounts:
        then = [expected_histogram(training.amounts)]
    now = probability_bins(store.writer, scores, model, then)
    if not sum(now[0]):
        raise DataError(f"{store.name} no longer holds the batch {entry.as_of}.")
    # One day's scores follow its calendar, and other predictors made the out-of-fold ones.
    is_like = is_own or (training.leaves > _MANY_LEAVES and not training.split.forward)
    comparable = bool(profile.log_odds) and not (profile.timeless or model.amount) and is_like
    shifted = _score_shifts(run, model, then, now, alerting=comparable)
    counts = _arrived_labels(run, store, model, scores, entry.as_of)
    return _findings(run, model, entry.rows, json.loads(entry.bins or "{}"), shifted, counts)


def _is_settled(model: StoredModel, as_of: date | None) -> bool:
    """Tell whether a batch is old enough for all its labels to have arrived."""
    timeline = model.training.split.timeline
    if not (timeline and timeline.time.kind.is_time and timeline.delay and as_of):
        return True
    return (
        datetime.now(UTC).date() - as_of
    ).days * timeline.time.kind.ticks_a_day >= timeline.delay


def _arrived_labels(
    run: Run, store: Store, model: StoredModel, scores: Select, day: date | None
) -> Counts | Outcomes | None:
    """Take them from evaluate.source if the job has one, else the scoring or training source."""
    job, key = run.job, run.job.scoring_source.key
    scored = job.scoring_source
    places = {job.scoring_section: scored, "source": job.source}
    if job.asking and day:
        labelled = labelled_batch(run, store.reader, day)
        places = {job.scoring_section: labelled} if labelled else {}
    elif not _is_settled(model, day):
        return None
    elif job.evaluate.source:
        places = {"evaluate.source": job.evaluation_source}
    for section, source in places.items():
        if not (key and source.within_reach_of(scored) and store.reader is store.writer):
            if job.evaluate.source:
                raise JobError(
                    "A batch's labels are joined to its scores by source.key, so evaluate.source "
                    "and the output must be in the scoring source's database, or be local files."
                )
            continue
        engine = store.reader
        relation = source_rows(engine, source, section)
        if all(map(relation.find, key)) and has_labels(engine, relation, model.target.column):
            try:
                if counts := _if_trained_on(run, engine, model, source, section, scores):
                    return counts
            except UnknownRowsError:
                return None
            if model.amount:
                continue
            classes = weighted_classes(engine, relation, model, source, section, job)
            costs = costs_of(job.decision, user_sql_of(source, engine.dialect))
            counts = count_batch(engine, scores, model, (relation, classes), key, costs)
            if not counts.lines.is_empty():
                return counts
    return None


def _if_trained_on(
    run: Run, engine: Engine, model: StoredModel, source: Source, section: str, scores: Select
) -> Counts | Outcomes | None:
    """A stored score of a training row would flatter the model, so such a batch is scored anew."""
    in_batch = has_key_in(engine, scores, run.job.scoring_source.key)
    try:
        table = labelled_table(engine, model, source, section, run.job, in_batch)
    except DataError:  # labels alone, or none for this batch
        return None
    needs_scoring = model.amount or sampled(table, model).has_copies
    return _as_deployed(run, model, table, source) if needs_scoring else None


def _findings(
    run: Run,
    model: StoredModel,
    rows: int,
    bins: dict[str, list[int]],
    scores: list[Shift],
    counts: Counts | Outcomes | None,
) -> Monitoring:
    histograms = model.training.profile.columns
    labelled, checks = 0.0, list[Check]()
    if isinstance(counts, Outcomes) and model.training.amounts:
        labelled = counts.weight.sum()
        checks = amount_checks(model.training.amounts, counts, run.job.monitor.max_gap)
    elif isinstance(counts, Counts):
        labelled = counts.by_probability(model.target.modelled[0]).ranking.weight.sum()
        checks = label_checks(model, run.job, counts, rows)
    return Monitoring(
        model_id=model.id,
        target=model.target.column,
        as_of=run.job.scoring_source.as_of,
        rows=rows,
        features=shifts(model, run.job, {c: (histograms[c], binned) for c, binned in bins.items()}),
        scores=scores,
        labelled_rows=round(labelled),
        checks=checks,
    )
