"""The rows that exported SQL reads."""

from collections.abc import Sequence
from pathlib import Path

from sqlglot import exp

from pilz.codegen.export import referred_rows
from pilz.codegen.nodes import cast, named, select_from
from pilz.codegen.related.joined import JoinedTable, with_features
from pilz.codegen.user_sql import UserSql, as_of_places, table_named
from pilz.darkwing.adapters import connect
from pilz.darkwing.engine import Traffic
from pilz.darkwing.related.tables import TIME, cutoff_value, section_of, settings_for, source_of
from pilz.darkwing.relation import database_rows, filtered
from pilz.darkwing.sources.files import file_relation, location_of, matching_files
from pilz.darkwing.sources.parquet import read_parquet
from pilz.darkwing.sources.schema_matching import adapted
from pilz.errors import JobError
from pilz.model.columns import Column, Kind
from pilz.model.model import StoredModel
from pilz.settings.base import is_path
from pilz.settings.job import Job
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

    if table:
        stand_in = referred(table) if for_dbt else table_named(table, "--from", into)
        rows = filtered(stand_in, _batch_of(job, table, sql), job.scoring_section, sql)
    else:
        own = [column for column in model.inputs if column.name not in model.related_inputs.names]
        rows = exported_rows(source, job.scoring_section, own, sql)
    tables = []
    for each in model.related_inputs.tables:
        related = settings_for(job, each)
        section, place = section_of(related), source_of(related, job.source if table else source)
        if table and for_dbt and (related.query or related.query_file) and place.is_file:
            raise JobError(f"{section} is a query over a file. Make it a dbt model, and name that.")
        if table and for_dbt and (related.table or place.is_file):
            events = filtered(referred(related.table or related.title), place, section, sql)
        elif related.frame is not None:  # expect a table of its name
            events = filtered(table_named(related.title, section, into), place, section, sql)
        else:
            events = exported_rows(place, section, [c for c in each.columns if c.name != TIME], sql)
        if related.time and each.time and each.time.name == TIME:
            time = named(sql.expression(related.time, f"{section}.time"), TIME)
            events = select_from(events.subquery("pilz_rows"), [exp.Star(), time])
        tables.append(JoinedTable(each, events, related.pairs))
    if tables:
        cutoff = cutoff_value(job, model.related_inputs, sql, as_of=as_of)
        rows = with_features(rows, cutoff, tables, into, keeps_order=not source.key)
    return rows, references


def _batch_of(job: Job, table: str, sql: UserSql) -> Source:
    """Return the scoring source, without a `where` that only picks another table's rows to train
    on.
    """
    source = job.scoring_source
    is_same_table = source.table_parts[-1:] == [table.rpartition(".")[2].strip('"` ').lower()]
    if job.score.source or is_same_table or as_of_places(source.where or "", sql.dialect):
        return source
    return source.model_copy(update={"where": None})
