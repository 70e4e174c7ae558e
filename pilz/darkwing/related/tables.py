"""Open a job's related tables, check that they fit the source, and add a model's features."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import date

from sqlglot import exp

from pilz.codegen import nodes
from pilz.codegen.nodes import Sql, name, of_table, select_from
from pilz.codegen.pipeline import Pipeline
from pilz.codegen.related.events import OtherRows, day_of, key_names, on_clock
from pilz.codegen.related.joined import USES_AS_OF, JoinedTable, with_features
from pilz.codegen.user_sql import UserSql
from pilz.darkwing.engine import Engine
from pilz.darkwing.relation import Field, Relation, readable, user_sql_of
from pilz.darkwing.sources.schema_matching import adapted
from pilz.darkwing.sources.stated_time import with_stated_column
from pilz.errors import DataError, JobError, did_you_mean, listing
from pilz.model.columns import Column, Kind
from pilz.model.related import RelatedTable, RelatedTables
from pilz.settings.base import FRAME_URL
from pilz.settings.job import Job
from pilz.settings.related import TIME, EarlierRows, Related
from pilz.settings.source import Source

_ENOUGH_TO_TELL, _LEAST_OF_USUAL = 30, 0.05


@dataclass(frozen=True)
class OpenTable:
    """A related table in an engine, with the source's join column for each of its own."""

    related: Related
    relation: Relation
    pairs: Mapping[str, str]

    def field(self, column: str, key: str) -> Field:
        """Return the column that one of its settings names."""
        return _field(self.related, self.relation, column, key)


def source_of(related: Related, beside: Source) -> Source:
    """Return where its rows are, for an engine that reads `beside`."""
    if isinstance(related, EarlierRows):
        if not (related.source.same_table(beside) or related.source.within_reach_of(beside)):
            raise JobError(
                "features.history needs the source's earlier rows, which the engine of these rows "
                "cannot read. Put both in one database, or both in files."
            )
        return related.source.model_copy(update={"as_of": beside.as_of})
    is_own_file = bool(related.url) or related.frame is not None
    if beside.is_file and not (is_own_file or (beside.storage == "excel" and related.table)):
        raise JobError(
            f"{related.section} is in a database, but these rows are not. Put them in that "
            "database, or give the related table a `url` that names a data file."
        )
    if is_own_file and beside.storage == "server":
        raise JobError(f"{related.section} must be on the source's server. Give it a `table`.")
    keys = related.model_dump(include={"table", "query", "query_file", "where", "csv"})
    return Source(
        url=related.url or (FRAME_URL if is_own_file else beside.url), as_of=beside.as_of, **keys
    )


def related_rows(
    engine: Engine, related: Related, beside: Source, trained: Sequence[Column] = ()
) -> Relation:
    """Return its rows, with the columns that the job gives as SQL."""
    source, section = source_of(related, beside), related.section
    if related.frame is not None:
        rows = engine.frame_relation(related.frame, source, section, trained)
    else:
        rows = engine.relation(source, section, trained)
    for column, text in related.computed.items():
        key = f"{section}.time" if column == TIME else "target"
        rows = with_stated_column(engine, rows, source, text, key, column)[0]
    return rows


def other_table(related: Related, beside: Source) -> EarlierRows | None:
    """For a history, return the table of these rows too, unless that is the source's."""
    if not isinstance(related, EarlierRows) or related.source.same_table(beside):
        return None
    return related.model_copy(update={"source": beside.asked(None, where=None)})


def shared_key(job: Job, beside: Source) -> tuple[str, ...]:
    """Return the key that the source has in common with these rows, if it has one."""
    return beside.key if beside.key == job.source.key else ()


def open_table(
    engine: Engine,
    related: Related,
    source: Source,
    relation: Relation,
    trained: Sequence[Column] = (),
) -> OpenTable:
    """Refuses a join of unlike types and, without a `time`, a table that would multiply rows."""
    section, pairs = related.section, {}
    key = section if isinstance(related, EarlierRows) else f"{section}.join"
    ours = {own: readable(relation.field(c, key)) for own, c in related.pairs.items()}
    rows = related_rows(engine, related, source, trained)
    for own, field in ours.items():
        theirs = readable(_field(related, rows, own, "join"))
        if not can_join(field, theirs):
            raise DataError(
                f"{section} cannot be joined: its {theirs.name!r} holds {theirs.type}, and the "
                f"joining rows' {field.name!r} holds {field.type}. Cast one of them in a `query`."
            )
        pairs[theirs.name] = field.name
    if not related.time and repeats_of(engine, rows, list(pairs)):
        raise DataError(
            f"{section} has several rows for one {listing(list(pairs))}. If they are events, name "
            "their `time`. Otherwise pick one row for each with `where` or a `query`."
        )
    return OpenTable(related, rows, pairs)


def can_join(first: Field, second: Field) -> bool:
    """Tell whether engines compare the two without a cast that could fail, or miss."""
    return first.column().kind is second.column().kind


def repeats_of(engine: Engine, relation: Relation, columns: Sequence[str]) -> bool:
    """Tell whether two rows have the same values here, none of them NULL."""
    pipeline = Pipeline(relation.select)
    is_repeat = nodes.below(nodes.whole(1), nodes.count_rows())
    keys = [pipeline.alias("key") for _ in columns]
    pipeline.add("keys", [nodes.named(name(c), key) for c, key in zip(columns, keys, strict=True)])
    pipeline.keep("filled", nodes.all_of(nodes.not_null(name(key)) for key in keys))
    repeats = pipeline.select([nodes.named(nodes.whole(1), "found")]).group_by(*map(name, keys))
    return not engine.scan(pipeline.finish(repeats.having(is_repeat).limit(1))).is_empty()


def _field(related: Related, rows: Relation, column: str, key: str) -> Field:
    if field := rows.find(column):
        return field
    hint = did_you_mean(column, [field.name for field in rows.fields], "columns")
    raise JobError(f"{related.section}.{key} names {column!r}, but it has no such column. {hint}")


def settings_for(job: Job, table: RelatedTable) -> Related:
    """Return the job's entry for one of a model's related tables."""
    related = next((each for each in job.related if each.title == table.name), None)
    if isinstance(related, EarlierRows) and table.time:
        return related.timed_by(job.stated_cutoff if table.time.name == TIME else None)
    if table.is_history:
        raise JobError(
            f"The model reads the {table.name}, but features.history has no such entry. Add it, "
            "or train again."
        )
    if related is None:
        raise JobError(
            f"The model reads the related table {table.name!r}, but features.related has none of "
            "that name. Add it, or train again."
        )
    if not (related.time and table.time and table.time.name == TIME):
        _refuse_changed(f"{related.section}.time", related.time, table.time)
    return related


def _refuse_changed(key: str, stated: str | None, trained: Column | None) -> None:
    if (stated or "").lower() != (trained.name if trained else "").lower():
        raise JobError(
            f"{key} is {stated!r}, but the model was trained with {trained and trained.name!r}. "
            "Train again or, if the column was only renamed, give it its old name in a `query`."
        )


def lacks_cutoff(relation: Relation, related: RelatedTables) -> bool:
    """Tell whether `:as_of` must stand in for the cutoff's column."""
    return bool(
        related.cutoff and not (related.is_cutoff_sql or relation.find(related.cutoff.name))
    )


def cutoff_value(job: Job, related: RelatedTables, sql: UserSql, *, as_of: bool) -> Sql | None:
    """Return each row's cutoff, on the clock. With `as_of`, that date's first moment."""
    dialect, cutoff = sql.into or sql.dialect, related.cutoff
    if cutoff is None:
        return None
    if job.features.cutoff and not related.is_cutoff_sql:
        _refuse_changed("features.cutoff", job.features.cutoff, cutoff)
    if as_of:
        today = dialect.moment(str(sql.as_of), Kind.DATE) if sql.as_of else exp.CurrentDate()
        return on_clock(today, Kind.DATE, dialect)
    if not related.is_cutoff_sql:
        value = nodes.of_table("pilz_rows", dialect.column_name(cutoff.name))
    elif job.stated_cutoff:
        value = sql.expression(job.stated_cutoff, "features.cutoff")
    else:
        raise JobError("The model's cutoff is SQL, but the job has no features.cutoff. Add it.")
    return on_clock(value, cutoff.kind, dialect)


def with_related(
    engine: Engine,
    relation: Relation,
    related: RelatedTables,
    job: Job,
    source: Source,
    *,
    is_labelled: bool = False,
) -> Relation:
    """Return the relation with a model's related features as more columns.

    If it `is_labelled`, its own final labels count in a history, as the source's do.
    """
    if not related.tables:
        return relation
    engine.expect_joins()
    tables = []
    for table in related.tables:
        settings = settings_for(job, table)
        opened = open_table(engine, settings, source, relation, table.columns)
        rows = adapted(engine, opened.relation, table.columns, settings.section).select
        found = nodes.select_totals(rows.subquery("pilz_rows"), [nodes.whole(1)]).limit(1)
        if engine.run(found).is_empty():
            what = "The source" if table.is_history else settings.section
            raise DataError(f"{what} has no rows, so no feature of it would be true.")
        other, more = other_table(settings, source), None
        if other or not table.is_history:
            _refuse_lost_join(engine, relation, opened, table.matched)
        if other and not lacks_cutoff(relation, related):
            wanted = table.columns if is_labelled else table.unlabelled_columns
            batch = adapted(
                engine, related_rows(engine, other, source, wanted), wanted, "The batch"
            )
            more = OtherRows(batch.select, shared_key(job, source), is_labelled)
        relation = adapted(engine, relation, table.own_columns, "The batch")
        tables.append(JoinedTable(table, rows, opened.pairs, more=more))
    return joined_relation(engine, relation, related, tables, job, source)


def _refuse_lost_join(engine: Engine, relation: Relation, table: OpenTable, usual: float) -> None:
    """Keys that are spelt anew would otherwise score every row as if nothing had happened to it."""
    keys = key_names(len(table.pairs))

    def distinct(rows: exp.Select, columns: Iterable[str], alias: str) -> exp.Subquery:
        values = {k: of_table("pilz_rows", c) for c, k in zip(columns, keys, strict=True)}
        return nodes.select_named(rows.subquery("pilz_rows"), values).distinct().subquery(alias)

    totals = [nodes.count_rows(), exp.Count(this=of_table("pilz_theirs", keys[0]))]
    ours = distinct(relation.select, table.pairs.values(), "pilz_ours")
    select = nodes.select_totals(ours, totals)
    same = nodes.all_of(
        nodes.equal(of_table("pilz_ours", k), of_table("pilz_theirs", k)) for k in keys
    )
    theirs = distinct(table.relation.select, table.pairs, "pilz_theirs")
    total, found = engine.scan(select.join(theirs, on=same, join_type="LEFT", copy=False)).row(0)
    if usual * total >= _ENOUGH_TO_TELL and found < _LEAST_OF_USUAL * usual * total:
        raise DataError(
            f"{table.related.section} has rows for only {found:,} of {total:,} values of "
            f"{listing(list(table.pairs.values()))}, against {usual:.0%} in training. Check that "
            "it is loaded, and that both tables spell those values alike."
        )


def joined_relation(
    engine: Engine,
    relation: Relation,
    related: RelatedTables,
    tables: Sequence[JoinedTable],
    job: Job,
    source: Source,
) -> Relation:
    """Do the same for tables that are open."""
    as_of, names = lacks_cutoff(relation, related), {each.lower() for each in related.names}
    related = _as_found(relation, related)
    cutoff = cutoff_value(job, related, user_sql_of(source, engine.dialect), as_of=as_of)
    own = [field for field in relation.fields if field.name.lower() not in names]
    select = with_features(
        relation.select,
        cutoff,
        tables,
        engine.dialect,
        columns=[f.name for f in own],
        keeps_order=not source.key,
    )
    select.meta[USES_AS_OF] = as_of
    return replace(
        relation, select=select, fields=(*own, *engine.describe(select)[len(own) :]), row_id=()
    )


def uses_as_of(select: exp.Select) -> bool:
    """Tell whether these rows' related features are as of the batch's date."""
    return bool(select.meta.get(USES_AS_OF))


def counts_by_day(
    engine: Engine, rows: Relation, related: RelatedTables, job: Job, source: Source
) -> tuple[dict[int, int], dict[str, dict[int, int]]]:
    """Count these rows by the day of their cutoff, and each table's events by their own day."""

    def by_day(select: exp.Select, clock: Sql) -> dict[int, int]:
        day = day_of(clock, engine.dialect)
        days = select_from(select.subquery("pilz_rows"), [nodes.named(day, "pilz_day")])
        found = engine.scan(Pipeline(days).grouped([name("pilz_day")], [nodes.count_rows()]))
        return {day: count for day, count in found.iter_rows() if day is not None}

    events = {}
    for table in related.tables:
        assert table.time
        settings, counts = settings_for(job, table), dict[int, int]()
        other = None if lacks_cutoff(rows, related) else other_table(settings, source)
        for each in filter(None, (other, settings)):
            relation = related_rows(engine, each, source, table.columns)
            time = relation.field(table.time.name, "time")
            clock = on_clock(of_table("pilz_rows", time.name), table.time.kind, engine.dialect)
            counts |= by_day(relation.select, clock)
        events[table.name] = counts
    sql, as_of = user_sql_of(source, engine.dialect), lacks_cutoff(rows, related)
    if as_of and sql.as_of:
        return {(sql.as_of - date(1970, 1, 1)).days: 1}, events
    cutoff = cutoff_value(job, _as_found(rows, related), sql, as_of=False)
    assert cutoff
    return by_day(rows.select, cutoff), events


def _as_found(relation: Relation, related: RelatedTables) -> RelatedTables:
    """Take the cutoff's column as these rows spell and type it, if they have it."""
    if not related.cutoff or related.is_cutoff_sql or lacks_cutoff(relation, related):
        return related
    field = readable(relation.field(related.cutoff.name, "features.cutoff"))
    if not field.column().kind.is_time:
        raise DataError(f"The cutoff {field.name!r} holds {field.type}, and not dates.")
    return related.model_copy(update={"cutoff": field.column()})
