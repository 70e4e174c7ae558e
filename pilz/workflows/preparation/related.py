"""Widen a training sample by the candidate features of the job's related tables."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from pilz.codegen.related.joined import JoinedTable
from pilz.darkwing.related.anchors import sampled_anchors, training_anchors
from pilz.darkwing.related.kinds import with_telling_levels
from pilz.darkwing.related.label_columns import label_columns
from pilz.darkwing.related.survey import UnmatchedError, survey, survey_joined
from pilz.darkwing.related.tables import OpenTable, joined_relation, open_table
from pilz.darkwing.relation import Field, readable
from pilz.darkwing.sampling.budget import plan_budget
from pilz.darkwing.sampling.pool import Pool, sample_of
from pilz.darkwing.sources.stated_time import with_stated_time
from pilz.darkwing.targets.weights import columns_in
from pilz.errors import DataError, JobError
from pilz.inspection.event_leaks import EventLeaks, Probes, probes_of
from pilz.inspection.evidence import LOOKED_AT, is_id_name
from pilz.inspection.related_features import (
    EventFacts,
    event_features,
    joined_features,
    suitable_windows,
)
from pilz.inspection.screening import Reason
from pilz.learn.folds import Fold
from pilz.model.columns import Column, Kind
from pilz.model.related import RelatedTable, RelatedTables
from pilz.settings.duration import Span
from pilz.settings.job import Job
from pilz.settings.question import Events
from pilz.settings.related import TIME, Related
from pilz.workflows.preparation.candidates import MOST_FEATURES, feature_column
from pilz.workflows.preparation.event_tables import (
    EventTable,
    is_kept,
    leaks_of,
    with_final_labels,
    with_ids_as_codes,
    without_leaking_columns,
    without_leaking_events,
    without_statuses,
    without_todays_values,
)
from pilz.workflows.preparation.history import proposed_history, unused_labels
from pilz.workflows.preparation.sample import TrainingSample
from pilz.workflows.preparation.timeline import refuse_uneven_times

_POOL_ROWS, _POOL_CELLS = 200_000, 40_000_000
"""Fewer rows than otherwise, since each costs a pass over its events."""
_MOST_LATER, _MOST_PAIRS, _FEW_VALUES = 0.01, 150, 50


def with_candidates(sample: TrainingSample, job: Job) -> TrainingSample:
    """Draw the sample again, with every candidate. Only its rows get their true values."""
    sample = _with_cutoff(sample, job)
    source, engine = sample.source, sample.source.engine
    opened = [
        open_table(engine, each, job.source, source.relation) for each in job.features.related
    ]
    time = job.stated_cutoff if source.related.is_cutoff_sql else None
    histories = [
        open_table(engine, each.timed_by(time), job.source, source.relation)
        for each in job.histories
    ]
    engine.expect_joins()
    taken = {field.name.lower() for field in source.relation.fields}
    tables = [_proposed(sample, table, job, taken) for table in opened]
    if source.question and source.question.cutoffs:
        tables = [without_todays_values(each, job) for each in tables]
    tables += [proposed_history(sample, each, job, taken) for each in histories]
    if (count := sum(len(each.table.features) for each in tables)) > MOST_FEATURES:
        raise DataError(
            f"The related tables give {count:,} candidate features; the limit is "
            f"{MOST_FEATURES:,}. Choose their columns with `include`, or fewer `windows`."
        )
    pool, tables = _without_leaks(sample, tables, job, taken)
    rows = pool.rows.where(Fold.earliest(sample.split).training(pool.rows))
    tables = [with_ids_as_codes(each, rows) for each in tables]
    if source.related.cutoff:
        tables = [without_statuses(each, rows, job) for each in tables]
    related = source.related.model_copy(update={"tables": tuple(each.table for each in tables)})
    added = [column for column in pool.columns if column.name in related.names]
    unused = {column for table in opened for column in table.pairs.values()}
    unused |= {related.cutoff.name} if related.cutoff else set()
    # An id would be learned by heart, while a country is a feature in its own right.
    ids = {column for table in histories for column in table.pairs} - source.candidates.vouched
    unused |= {n for n in ids if n in rows.values and rows.values[n].n_unique() > _FEW_VALUES}
    own = [column for column in sample.columns if column.name not in unused]
    joined = [(each, f) for each in tables if not each.table.time for f in each.table.features]
    offered = replace(
        source.candidates,
        integers=source.candidates.integers
        | {
            f.name
            for each, f in joined
            if each.opened.field(str(f.column), "").kind is Kind.CODE and f.of.function == "value"
        },
        vouched=source.candidates.vouched
        | {
            feature.name
            for each, feature in joined
            if each.opened.related.include or is_kept(job, each.table.name, feature.column)
        },
    )
    made = (choice for each in tables for choice in each.choices)
    choices = (*source.choices, *made, *unused_labels(source, job))
    source = replace(source, related=related, candidates=offered, choices=choices)
    return replace(sample, source=source, pool=pool, columns=(*own, *added))


def _without_leaks(
    sample: TrainingSample, tables: Sequence[EventTable], job: Job, taken: set[str]
) -> tuple[Pool, list[EventTable]]:
    """Fetch the candidates, and fetch them again if some events have to go."""

    def leaks_in(pool: Pool, tables: Sequence[EventTable]) -> list[EventLeaks]:
        rows = pool.rows.where(Fold(sample.split, 0).training(pool.rows))
        return [leaks_of(each, rows, job) for each in tables]

    pool, dialect = _fetched(sample, tables, job), sample.source.engine.dialect
    first = last = leaks_in(pool, tables)
    tables = [replace(each, probes=Probes()) for each in tables]
    cleaned = [
        without_leaking_events(each, leaks, job, dialect, taken)
        for each, leaks in zip(tables, first, strict=True)
    ]
    if not all(map(EventTable.is_computed_like, cleaned, tables)):
        last = leaks_in(pool := _fetched(sample, cleaned, job), cleaned)
    elif cleaned != tables:
        last = leaks_in(pool, cleaned)
    final = []
    for table, clean, before, after in zip(tables, cleaned, first, last, strict=True):
        # If the gap that they leave is a leak in turn, ordinary events were overwritten.
        is_overwritten = before.levels and None in after.columns - before.columns
        table, leaks = (table, before) if is_overwritten else (clean, after)
        final.append(without_leaking_columns(table, leaks.columns))
    if not all(map(EventTable.is_computed_like, final, cleaned)):
        pool = _fetched(sample, final, job)
    return pool, final


def _fetched(sample: TrainingSample, tables: Sequence[EventTable], job: Job) -> Pool:
    source, plain = sample.source, sample.source.table(sample.split, ())
    wanted = [
        each.table.model_copy(update={"features": (*each.table.features, *each.probes.features)})
        for each in tables
    ]
    related = source.related.model_copy(update={"tables": tuple(wanted)})
    most = min(_POOL_ROWS, _POOL_CELLS // (len(related.names) + len(sample.columns) + 1))
    settings = job.train.model_copy(update={"refills": 0, "pool_rows": job.train.pool_rows or most})
    budget = plan_budget(plain, settings)
    joined = [
        JoinedTable(
            table,
            each.opened.relation.select,
            each.opened.pairs,
            sampled_anchors(plain, budget.rates, each.opened, related.cutoff),
        )
        for table, each in zip(wanted, tables, strict=True)
        if table.features
    ]
    relation = joined_relation(source.engine, source.relation, related, joined, job, job.source)
    added = (feature_column(relation.field(n, ""), as_category=False) for n in related.names)
    wide = replace(source.table(sample.split, (*sample.columns, *added)), relation=relation)
    return Pool(wide, budget, settings)


def _with_cutoff(sample: TrainingSample, job: Job) -> TrainingSample:
    source, split, stated = sample.source, sample.split, job.features.cutoff
    cutoff, is_sql = source.time, source.is_time_sql
    if stated and stated != job.stated_time:
        relation, cutoff = with_stated_time(
            source.engine, source.relation, job.source, stated, "features.cutoff"
        )
        source, is_sql = replace(source, relation=relation), relation is not source.relation
        rows = sample_of(source.table(split, (cutoff,)), LOOKED_AT)
        if cutoff.kind.is_time:
            refuse_uneven_times(cutoff, rows, source.classes)
    if cutoff and cutoff.kind.is_time and not cutoff.spelling:
        source = replace(source, related=RelatedTables(cutoff=cutoff.plain, is_cutoff_sql=is_sql))
        if (
            split.timeline
            and split.timeline.time.name == cutoff.name
            and not split.timeline.at_cutoffs
        ):
            timeline = split.timeline.model_copy(update={"is_cutoff": True})
            split = split.model_copy(update={"timeline": timeline})
    elif stated or any(related.time for related in job.related):
        found = f"{cutoff.name!r} is stored as text or a number" if cutoff else "Pilz finds none"
        raise JobError(
            "Events and histories need a cutoff, the date or timestamp up to which they count, and "
            f"{found}. Name such a column in features.cutoff, or give SQL that makes one."
        )
    return replace(sample, source=source, split=split)


def _proposed(sample: TrainingSample, opened: OpenTable, job: Job, taken: set[str]) -> EventTable:
    """Survey a table, and propose its candidates. Their names join `taken`."""
    source, related, fields = sample.source, opened.related, _usable(opened)
    plain, cutoff = source.table(sample.split, ()), source.related.cutoff
    anchors = sampled_anchors(plain, rates := sample.pool.fetched[0].rates, opened, cutoff)
    if not related.time:
        columns = [c for c in map(Field.column, fields) if cutoff or not c.kind.is_time]
        dates = [column for column in columns if column.kind.is_time]
        matched, later = survey_joined(source.engine, opened, dates, anchors)
        features = joined_features(related.title, columns, taken)
        table = RelatedTable(name=related.title, features=features, matched=round(matched, 4))
        joined = EventTable(opened, table)
        for date, share in zip(dates, later, strict=True):
            # That such a date is not yet there would itself tell of the future.
            if share > _MOST_LATER and not is_kept(job, related.title, date.name):
                evidence = f"it lies after the cutoff in {share:.0%} of the rows, as if overwritten"
                joined = joined.without_column(date.name, evidence)
        return joined
    is_sql = not opened.relation.find(related.time) and opened.relation.find(TIME)
    time = readable(opened.field(TIME if is_sql else related.time, "time"))
    parts = columns_in(related.time, source.engine, opened.relation) if is_sql else ()
    if not time.column().kind.is_time:
        raise JobError(
            f"{related.section}.time names {related.time!r}, which holds {time.type}. It must "
            "hold dates or timestamps. It may also be SQL, such as to_timestamp(seen)."
        )
    # An event's other dates, such as when it was shipped, may have been filled in later.
    columns = [
        c
        for field in fields
        if not (field.column().kind.is_time or field.name in parts)
        for c in _readings(field, is_kept(job, related.title, field.name))
    ]
    table = RelatedTable(name=related.title, time=time.column(), features=())
    try:
        facts = survey(source.engine, opened, table, columns, anchors)
    except UnmatchedError:
        if not isinstance(related, Events):
            raise
        # The labels have shown that the join is right. Nobody buys before installing.
        return EventTable(opened, table)
    personal = [
        each.column.name
        for each in facts.columns
        if each.is_personal and not is_kept(job, related.title, each.column.name)
    ]
    windows = _windows(related, facts, job)
    known = training_anchors(plain, rates, opened, cutoff, _last_trained_on(sample))
    facts = with_telling_levels(source.engine, opened, table, facts, windows, known)
    features, is_running = (
        event_features(related.title, facts, windows, taken),
        _runs(sample, facts),
    )
    table = RelatedTable(
        name=related.title,
        time=time.column(),
        features=tuple(f for f in features if f.can_run or not is_running),
        matched=round(facts.matched, 4),
        before_cutoff=related.at_cutoff is False,
        is_running=is_running,
    )
    events = EventTable(
        opened, table, codes=frozenset(c.name for c in columns if c.kind is Kind.CODE)
    )
    for column in personal:
        events = events.without_column(column, Reason.PERSONAL.value)
    labels = set[str | None]()
    if not job.asking:  # whose labels are in no table
        labels = label_columns(opened, job, source.relation, source.engine.dialect)
    for label in sorted(labels & {feature.column for feature in table.features}, key=str):
        events = with_final_labels(events, label, job, taken)
    return replace(events, probes=probes_of(facts, events.table.features, taken))


def _runs(sample: TrainingSample, facts: EventFacts) -> bool:
    """A join needs no sort, so it is the faster way while it makes few pairs of each event."""
    rows = sample.pool.rows
    total = rows.sampling_weight.sum()
    return bool(facts.pairs * total / len(rows) > _MOST_PAIRS * (facts.events + total))


def _last_trained_on(sample: TrainingSample) -> float:
    """Return the time of the last row that no fold tests on."""
    split, rows = sample.split, sample.pool.rows
    if not split.timeline:
        return math.inf
    is_training = Fold.earliest(split).training(rows)
    return float(np.nanmax(split.timeline.of(rows.values)[is_training]))


def _windows(related: Related, facts: EventFacts, job: Job) -> list[float]:
    """The events of a question are also counted over its own lengths of time."""
    if related.windows or not isinstance(related, Events):
        return related.window_days or suitable_windows(facts)
    own = {Span.of(length).days for length in (job.target.within, job.target.active) if length}
    others = (
        days for days in suitable_windows(facts) if all(not 0.7 < days / o < 1.4 for o in own)
    )
    return sorted({*own, *others})


def _usable(table: OpenTable) -> list[Field]:
    related = table.related
    included, excluded = (
        {table.field(column, key).name for column in getattr(related, key)}
        for key in ("include", "exclude")
    )
    wanted = (
        f for f in table.relation.fields if f.kind and f.name not in {*excluded, *table.pairs}
    )
    return [readable(field) for field in wanted if field.name in included or not included]


def _readings(field: Field, is_wanted: bool) -> list[Column]:
    """A number that is named as an id is offered both ways, and the rows decide."""
    is_text = field.kind is Kind.TEXT
    column = field.column().model_copy(update={"categorical": is_text, "as_it_reads": is_text})
    if column.kind is Kind.NUMBER and is_id_name(field.name) and not is_wanted:
        return [Column(name=field.name, kind=Kind.CODE, categorical=True), column]
    return [column]
