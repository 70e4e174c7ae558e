"""Propose what a training row may learn from the source's own earlier rows."""

import numpy as np

from pilz.darkwing.related.anchors import sampled_anchors
from pilz.darkwing.related.survey import UnmatchedError, survey
from pilz.darkwing.related.tables import OpenTable
from pilz.darkwing.relation import readable
from pilz.errors import DataError, JobError, listing
from pilz.inspection.evidence import LOOKED_AT, is_id_name, is_rare, roc_auc
from pilz.inspection.history_features import history_features
from pilz.inspection.leaks import likely_leaks
from pilz.inspection.related_features import measure_of, suitable_windows
from pilz.inspection.screening import screen
from pilz.learn.folds import Fold
from pilz.learn.sampler import Rows
from pilz.model.columns import Column, Kind
from pilz.model.related import Aggregate, Measure, RelatedTable
from pilz.model.training.choice import NONE, Choice
from pilz.settings.duration import SECONDS
from pilz.settings.job import Job
from pilz.settings.related import TIME
from pilz.workflows.preparation.event_tables import EventTable, label_lag
from pilz.workflows.preparation.sample import TrainingSample
from pilz.workflows.preparation.source import TrainingSource

_MOST_NUMBERS, _MOST_CATEGORIES, _MOST_LEVELS, _MOST_CLASSES = 8, 3, 12, 3


def proposed_history(
    sample: TrainingSample, opened: OpenTable, job: Job, taken: set[str]
) -> EventTable:
    """Survey one entity's earlier rows, and propose its candidates. Their names join `taken`."""
    source, entity, cutoff = sample.source, list(opened.pairs), sample.source.related.cutoff
    assert cutoff
    if source.classes.column.name in entity:
        raise JobError(f"features.history names the target, {job.target.column!r}. Remove it.")
    rows = sample.pool.rows
    rows = rows.where(Fold.earliest(sample.split).training(rows))
    doubted = (c for c in entity if c in rows.values and c not in source.candidates.vouched)
    if leaks := likely_leaks([column for column in doubted if not is_id_name(column)], rows):
        raise DataError(
            f"features.history names {listing(leaks)}, which gives the label away. Remove it "
            "or, if it is known in time, name it in features.keep."
        )
    time = readable(opened.field(TIME if source.related.is_cutoff_sql else cutoff.name, "time"))
    table = RelatedTable(
        name=opened.related.title, time=time.column(), features=(), is_running=True, is_history=True
    )
    plain = source.table(sample.split, ())
    anchors = sampled_anchors(plain, sample.pool.fetched[0].rates, opened, cutoff)
    columns = _columns(sample, opened, rows)
    try:
        facts = survey(source.engine, opened, table, columns, anchors)
    except UnmatchedError:
        raise DataError(
            f"features.history names {listing(entity)}, but next to no row has an earlier one with "
            "the same value. Name a column whose values come back, such as a customer's id."
        ) from None
    numbers = [each for each in facts.columns if not each.column.categorical]
    is_size = {measure_of(each): not (rows.values[each.column.name] < 0).any() for each in numbers}
    features = history_features(
        entity,
        suitable_windows(facts),
        is_size,
        [each for each in facts.columns if each.column.categorical],
        _labels(source, job),
        taken,
        has_occasions=facts.has_occasions,
    )
    seconds = sample.pool.rows.values.get(cutoff.name)
    days = 0 if seconds is None else int(np.ptp(seconds.drop_nulls().to_numpy()) // SECONDS["day"])
    found = {"features": features, "matched": round(facts.matched, 4), "days": days}
    return EventTable(opened, table.model_copy(update=found))


def unused_labels(source: TrainingSource, job: Job) -> list[Choice]:
    """Say why a job's history may not use the earlier labels, and what they would add."""
    if not job.features.history or job.asking:
        return []
    time, cutoff = source.time, source.related.cutoff
    if job.target.delay is None:
        key, reason = "target.delay", "only a stated delay can say when each was known"
    elif not (time and cutoff and time.name == cutoff.name):
        key, reason = (
            "holdout.time",
            "the delay counts from the rows' time, which is not the cutoff",
        )
    else:
        return []
    evidence = f"{reason}. They would add the rate of each entity's earlier labels"
    return [Choice(subject="the earlier labels", value=NONE, evidence=evidence, key=key)]


def _columns(sample: TrainingSample, opened: OpenTable, rows: Rows) -> list[Column]:
    """Take only columns that could be features, since another may hold an earlier row's label."""
    offered, few = sample.source.candidates, rows.thinned(LOOKED_AT)
    own = [
        column
        for column in sample.columns
        if opened.relation.find(column.name) and column.name not in opened.pairs
        if not is_id_name(column.name)
    ]
    usable = screen(own, rows, offered.integers, offered.vouched, sample.source.key).usable
    leaks = set(likely_leaks([column.name for column in usable], rows)) - offered.vouched
    fields = [opened.field(column.name, "") for column in usable if column.name not in leaks]
    codes = {column.name for column in usable if column.categorical}

    def lead(column: Column) -> float:
        return abs(roc_auc(few.values[column.name].to_numpy(), is_rare(few), few.weight) - 1 / 2)

    numbers = (f.column() for f in fields if f.column().kind is Kind.NUMBER and f.name not in codes)
    categories = [
        field.column().model_copy(update={"categorical": True, "as_it_reads": True})
        for field in fields
        if field.kind is Kind.TEXT and few.values[field.name].n_unique() <= _MOST_LEVELS
    ]
    return [
        *sorted(numbers, key=lead, reverse=True)[:_MOST_NUMBERS],
        *categories[:_MOST_CATEGORIES],
    ]


def _labels(source: TrainingSource, job: Job) -> dict[str, Aggregate]:
    if job.asking or unused_labels(source, job):
        return {}
    column, labels = source.classes.column, source.classes.labels
    if source.amount:
        amount = source.relation.field(column.name, "").column()
        measures = {f"mean {column.name}": Measure.of_size(amount, source.amount.unit)}
    else:
        rarest = sorted(labels, key=lambda each: each.rows)[:_MOST_CLASSES]
        measures = {
            f"rate of {column.name}{f' {each.name}' * (len(labels) > 2)}": Measure(
                column=column, spellings=each.spellings
            )
            for each in (rarest if labels[2:] else labels[1:])
        }
    lag = label_lag(job)
    return {w: Aggregate(function="mean", measure=m, lag=lag) for w, m in measures.items()}
