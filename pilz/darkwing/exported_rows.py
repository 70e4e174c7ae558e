"""The rows that exported SQL reads."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from sqlglot import exp

from pilz.codegen import nodes
from pilz.codegen.export import referred_rows
from pilz.codegen.layout import render
from pilz.codegen.nodes import cast, named, select_from
from pilz.codegen.related.events import OtherRows
from pilz.codegen.related.joined import JoinedTable, with_features
from pilz.codegen.related.question import QuestionSql
from pilz.codegen.user_sql import UserSql, as_of_places, table_named
from pilz.darkwing.adapters import connect
from pilz.darkwing.engine import Traffic
from pilz.darkwing.related.tables import (
    cutoff_value,
    other_table,
    settings_for,
    shared_key,
    source_of,
)
from pilz.darkwing.relation import database_rows, filtered
from pilz.darkwing.sources.files import file_relation, location_of, matching_files
from pilz.darkwing.sources.parquet import read_parquet
from pilz.darkwing.sources.schema_matching import adapted
from pilz.darkwing.targets.question import OpenQuestion, apart_from_cutoff, narrowed_by
from pilz.errors import JobError
from pilz.model.columns import Column, Kind
from pilz.model.model import StoredModel
from pilz.model.related import RelatedTable
from pilz.settings.base import is_path
from pilz.settings.job import Job
from pilz.settings.question import AT_STAKE, CUTOFF_DAY, LABEL, Labelling
from pilz.settings.related import EarlierRows, Related
from pilz.settings.source import S3, WITHOUT_TYPES, Source


def exported_rows(
    source: Source, section: str, columns: Sequence[Column], sql: UserSql
) -> exp.Select:
    """Return a SELECT of the source for the engine `sql.into`.

    Only data files are opened for it.
    """
    into = sql.into or sql.dialect
    if not source.is_file:
        return filtered(database_rows(source, section, sql), source, section, sql)
    if source.storage == "frame":
        raise JobError("SQL cannot read a frame. Pass table=, the name that the rows will have.")
    if (
        into.name != sql.dialect.name
    ):  # no other engine reads the file, so expect a table of its name
        if source.query or source.query_file:
            raise JobError(
                f"{section} is a query over a file. Make it a view there, and name that in the "
                "job or, for the rows to score, with --from."
            )
        stem = Path(source.url).name.partition(".")[0].strip("*_-") or Path(source.url).parent.name
        return filtered(
            exp.table_(source.table, quoted=True)
            if source.table
            else table_named(stem, section, into),
            source,
            section,
            sql,
        )
    is_later = is_path(source.url) and not (source.relations or matching_files(source.url))
    if source.storage == "parquet" and is_later:
        return filtered(read_parquet(location_of(source.url)), source, section, sql)
    with connect(source, Traffic()) as engine:  # only the files tell their columns and types
        if source.url.startswith(S3):
            engine.relation(source, section)  # which lets this DuckDB reach the bucket
        relation = file_relation(engine, None, source, section, columns, sql)
        if source.storage not in WITHOUT_TYPES:
            return relation.select
        select = adapted(engine, relation, columns, section).select
    # The file may hold fractions tomorrow, which a cast to a whole number would round.
    amounts = {column.name.lower() for column in columns if column.kind is Kind.NUMBER}
    for column in select.find_all(exp.Alias):
        if column.alias.lower() in amounts and column.this.is_type("bigint"):
            column.set("this", cast(column.this.this, "DOUBLE"))
    return select


def exported_with_related(
    job: Job, model: StoredModel, sql: UserSql, table: str | None, *, for_dbt: bool, as_of: bool
) -> tuple[exp.Select, list[str]]:
    """Return the rows to score with their related features, and the dbt models that those refer to.

    `table` stands in for the scoring source, and with `as_of` that date does for the cutoff.
    """
    source, into, references = job.scoring_source, sql.into or sql.dialect, list[str]()

    def referred(name: str) -> exp.Table:
        references.append(name)
        return referred_rows(len(references) - 1, model.id)

    def events_of(related: Related, columns: Sequence[Column]) -> exp.Select:
        section, place = related.section, source_of(related, job.source if table else source)
        if table and for_dbt and (related.query or related.query_file) and place.is_file:
            raise JobError(f"{section} is a query over a file. Make it a dbt model, and name that.")
        if table and for_dbt and (related.table or place.is_file):
            events = filtered(referred(related.table or related.title), place, section, sql)
            return _with_computed(events, related, sql)
        return _exported_events(related, place, columns, sql)

    def history_of(
        related: EarlierRows, trained: RelatedTable
    ) -> tuple[exp.Select, exp.Select | None]:
        """Return the source's rows and, if they lie elsewhere, those to score."""
        place, columns = source_of(related, job.source if table else source), trained.columns
        if not table:
            other, wanted = other_table(related, source), trained.unlabelled_columns
            more = _exported_events(other, other.source, wanted, sql) if other else None
            return _exported_events(related, place, columns, sql), more
        more = _with_computed(select_from(stand_in.copy()), related, sql)
        is_unreachable = place.is_file and (for_dbt or into.name != sql.dialect.name)
        if is_unreachable or place.storage == "frame" or _is_named(place, table):
            return more, None
        if for_dbt and place.table:
            return _with_computed(select_from(referred(place.table)), related, sql), more
        return _exported_events(related, place, columns, sql), more

    narrowed, later_where = apart_from_cutoff(
        _batch_of(job, table, sql) if table else source, sql.dialect
    )
    if table:
        stand_in = referred(table) if for_dbt else table_named(table, "--from", into)
        rows = filtered(stand_in, narrowed, job.scoring_section, sql)
    else:
        made = {
            *model.related_inputs.names,
            *(model.question.columns.made if model.question else ()),
        }
        own = [column for column in model.inputs if column.name not in made]
        rows = exported_rows(narrowed, job.scoring_section, own, sql)
    if job.asking and model.question:
        events = job.asking.question.measured_events
        select = None if events.happens_once else events_of(events, ())
        rows = QuestionSql(job.asking, model.question.columns, sql, select, events.pairs).select(
            rows
        )
        rows = narrowed_by(rows, later_where, sql)
    tables = []
    for each in model.related_inputs.tables:
        related = settings_for(job, each)
        if isinstance(related, EarlierRows):
            own_rows, more = history_of(related, each)
            other = OtherRows(more, shared_key(job, source)) if more and not as_of else None
            tables.append(JoinedTable(each, own_rows, related.pairs, more=other))
        else:
            tables.append(JoinedTable(each, events_of(related, each.columns), related.pairs))
    if tables:
        cutoff = cutoff_value(job, model.related_inputs, sql, as_of=as_of)
        rows = with_features(rows, cutoff, tables, into, keeps_order=not source.key)
    return rows, references


def labels_text(opened: OpenQuestion, labelling: Labelling) -> str:
    """Return the SELECT of each labelled row's key, cutoff and label."""
    sql, asking = opened.sql.sql, replace(opened.sql.asking, labelling=labelling)
    source, events = (
        apart_from_cutoff(opened.source, sql.dialect)[0],
        asking.question.measured_events,
    )
    rows = exported_rows(source, "source", (), sql)
    select = None
    if not events.happens_once:
        select = _exported_events(events, source_of(events, source), (), sql)
    own = [field.name for field in opened.rows.fields if field.name.lower() != LABEL]
    rows = replace(opened.sql, asking=asking, events=select).select(rows, own)
    columns = {part: nodes.name(opened.rows.field(part, "source.key").name) for part in source.key}
    cutoff = nodes.name(CUTOFF_DAY)
    if asking.own_cutoff:
        found = opened.rows.find(asking.own_cutoff)
        cutoff = (
            nodes.name(found.name)
            if found
            else sql.expression(asking.own_cutoff, "features.cutoff")
        )
    columns |= {CUTOFF_DAY: cutoff, LABEL: nodes.name(LABEL)}
    if asking.question.at_stake:
        columns[AT_STAKE] = nodes.name(AT_STAKE)
    rows = narrowed_by(rows, opened.later_where, sql)
    labelled = nodes.select_named(rows.subquery("pilz_labels"), columns)
    labelled = labelled.where(nodes.not_null(nodes.name(LABEL)))
    return " ".join(filter(None, [render(labelled, sql.dialect), sql.dialect.suffix]))


def _exported_events(
    related: Related, place: Source, columns: Sequence[Column], sql: UserSql
) -> exp.Select:
    section = related.section
    if related.frame is not None:  # expect a table of its name
        table = table_named(related.title, section, sql.into or sql.dialect)
        return _with_computed(filtered(table, place, section, sql), related, sql)
    stored = [column for column in columns if column.name not in related.computed]
    return _with_computed(exported_rows(place, section, stored, sql), related, sql)


def _with_computed(events: exp.Select, related: Related, sql: UserSql) -> exp.Select:
    dialect = sql.into or sql.dialect
    added = [
        named(sql.expression(text, related.section), dialect.column_name(column))
        for column, text in related.computed.items()
    ]
    return select_from(events.subquery("pilz_rows"), [exp.Star(), *added]) if added else events


def _batch_of(job: Job, table: str, sql: UserSql) -> Source:
    """Return the scoring source, without a `where` that only picks another table's rows to train
    on.
    """
    source = job.scoring_source
    if (
        job.score.source
        or job.asking
        or _is_named(source, table)
        or as_of_places(source.where or "", sql.dialect)
    ):
        return source
    return source.model_copy(update={"where": None})


def _is_named(source: Source, table: str) -> bool:
    return source.table_parts[-1:] == [table.rpartition(".")[2].strip('"` ').lower()]
