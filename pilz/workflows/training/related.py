"""Widen a training sample by the candidate features of the job's related tables."""

import re
from dataclasses import replace

from pilz.codegen.related.joined import JoinedTable
from pilz.darkwing.related.anchors import sampled_anchors
from pilz.darkwing.related.survey import survey, survey_joined
from pilz.darkwing.related.tables import OpenTable, joined_relation, open_table, section_of
from pilz.darkwing.relation import Field, readable
from pilz.darkwing.sampling.budget import plan_budget
from pilz.darkwing.sampling.pool import Pool
from pilz.darkwing.sources.stated_time import with_stated_time
from pilz.errors import DataError, JobError
from pilz.inspection.related_features import event_features, joined_features
from pilz.inspection.screening import Reason, is_id_name
from pilz.model.base import words_of
from pilz.model.columns import Column, Kind
from pilz.model.related import RelatedTable, RelatedTables
from pilz.settings.job import Job
from pilz.workflows.training.candidates import MOST_FEATURES, feature_column
from pilz.workflows.training.sample import TrainingSample, TrainingSource

_POOL_ROWS, _POOL_CELLS = 200_000, 40_000_000
"""Fewer rows than otherwise, since each costs a pass over its events."""
_MOST_LATER = 0.01
_CODE = re.compile(r"^id |\b(no|nr|code|sku|zip|postcode)$")


def with_candidates(
    source: TrainingSource, sample: TrainingSample, job: Job
) -> tuple[TrainingSource, TrainingSample]:
    """The sample drawn again, with every candidate. Only its rows get their true values."""
    engine, (source, related) = source.engine, _with_cutoff(source, sample, job)
    tables = [
        open_table(engine, each, job.source, source.relation) for each in job.features.related
    ]
    engine.expect_joins()
    plain, taken = source.table(sample.split, ()), {f.name.lower() for f in source.relation.fields}
    left_out = dict(source.candidates.left_out)
    proposed = [
        _proposed(source, sample, table, related.cutoff, taken, left_out) for table in tables
    ]
    related = related.model_copy(update={"tables": tuple(proposed)})
    if len(related.names) > MOST_FEATURES:
        raise DataError(
            f"The related tables give {len(related.names):,} candidate features; the limit is "
            f"{MOST_FEATURES:,}. Choose their columns with `include`, or fewer `windows`."
        )
    never = {column for table in tables for column in table.pairs.values()}
    never |= {related.cutoff.name} if related.cutoff else set()
    own = tuple(column for column in sample.columns if column.name not in never)
    most = min(_POOL_ROWS, _POOL_CELLS // (len(related.names) + len(sample.columns) + 1))
    settings = job.train.model_copy(update={"refills": 0, "pool_rows": job.train.pool_rows or most})
    budget = plan_budget(plain, settings)
    joined = [
        JoinedTable(
            features,
            table.relation.select,
            table.pairs,
            sampled_anchors(plain, budget.rates, table, related.cutoff),
        )
        for features, table in zip(proposed, tables, strict=True)
        if features.features
    ]
    relation = joined_relation(engine, source.relation, related, joined, job, job.source)
    fields = [relation.field(name, "") for name in related.names]
    added = tuple(feature_column(field, as_category=False) for field in fields)
    integers = source.candidates.integers | {f.name for f in fields if f.kind is Kind.CODE}
    source = replace(
        source,
        related=related,
        candidates=replace(source.candidates, integers=integers, left_out=left_out),
    )
    wide = replace(source.table(sample.split, (*sample.columns, *added)), relation=relation)
    split = sample.split
    if (
        (timeline := split.timeline)
        and related.cutoff
        and timeline.time.name == related.cutoff.name
    ):
        split = split.model_copy(
            update={"timeline": timeline.model_copy(update={"is_cutoff": True})}
        )
    return source, TrainingSample(split, sample.table, Pool(wide, budget, settings), (*own, *added))


def _with_cutoff(
    source: TrainingSource, sample: TrainingSample, job: Job
) -> tuple[TrainingSource, RelatedTables]:
    timeline, stated = sample.split.timeline, job.features.cutoff
    cutoff, is_sql = (timeline.time, timeline.is_sql) if timeline else (None, False)
    if stated and stated != job.stated_time:
        relation, cutoff = with_stated_time(
            source.engine, source.relation, job.source, stated, "features.cutoff"
        )
        source, is_sql = replace(source, relation=relation), relation is not source.relation
    if cutoff and cutoff.kind.is_time:
        return source, RelatedTables(cutoff=cutoff.plain, is_cutoff_sql=is_sql)
    if stated or any(related.time for related in job.features.related):
        raise JobError(
            "Events need a cutoff, the date or timestamp up to which each row may see them, and "
            f"{'the one given is a plain number' if cutoff else 'Pilz finds none'}. Name a column "
            "or SQL in features.cutoff."
        )
    return source, RelatedTables()


def _proposed(
    source: TrainingSource,
    sample: TrainingSample,
    table: OpenTable,
    cutoff: Column | None,
    taken: set[str],
    left_out: dict[str, str],
) -> RelatedTable:
    """A table's candidates. Their names join `taken`, and any column refused joins `left_out`."""
    related, engine, fields = table.related, source.engine, _usable(table)
    plain = source.table(sample.split, ())
    anchors = sampled_anchors(plain, sample.pool.fetched[0].rates, table, cutoff)
    if not related.time:
        columns = [c for c in map(Field.column, fields) if cutoff or not c.kind.is_time]
        dates = [column for column in columns if column.kind.is_time]
        matched, later = survey_joined(engine, table, dates, anchors)
        # That such a date is not yet there would itself tell of the future.
        kept_up = [date for date, share in zip(dates, later, strict=True) if share > _MOST_LATER]
        left_out |= {f"{date.name} of {related.title}": Reason.LATER for date in kept_up}
        features = joined_features(related.title, [c for c in columns if c not in kept_up], taken)
        return RelatedTable(name=related.title, features=features, matched=round(matched, 4))
    time = readable(table.field(related.time, "time"))
    if not time.column().kind.is_time:
        raise JobError(
            f"{section_of(related)}.time names {time.name!r}, which holds {time.type}. It must "
            "hold dates or timestamps."
        )
    # An event's other dates, such as when it was shipped, may have been filled in later.
    columns = [_event_column(field) for field in fields if not field.column().kind.is_time]
    facts = survey(engine, table, time.column(), columns, anchors)
    features = event_features(related.title, facts, related.window_days, taken)
    return RelatedTable(
        name=related.title, time=time.column(), features=features, matched=round(facts.matched, 4)
    )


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


def _event_column(field: Field) -> Column:
    """An id is counted, and never summed."""
    if field.kind in (Kind.CODE, Kind.NUMBER) and (
        is_id_name(field.name) or _CODE.search(words_of(field.name))
    ):
        return Column(name=field.name, kind=Kind.CODE, categorical=True)
    return field.column().model_copy(update={"categorical": field.kind is Kind.TEXT})
