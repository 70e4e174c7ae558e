"""The rows that exported SQL reads."""

from pathlib import Path

from sqlglot import exp

from pilz.codegen.nodes import cast
from pilz.codegen.user_sql import UserSql, table_named
from pilz.darkwing.adapters import connect
from pilz.darkwing.engine import Traffic
from pilz.darkwing.relation import database_rows, filtered
from pilz.darkwing.sources.files import location_of, matching_files
from pilz.darkwing.sources.parquet import parquet_table, read_parquet
from pilz.darkwing.sources.schema_matching import adapted
from pilz.errors import JobError
from pilz.model.columns import Kind
from pilz.model.model import StoredModel
from pilz.settings.source import Source


def exported_rows(source: Source, section: str, model: StoredModel, sql: UserSql) -> exp.Select:
    """A SELECT of the source for the engine `sql.into`. Only data files are opened for it."""
    into = sql.into or sql.dialect
    if not source.is_file:
        return filtered(database_rows(source, section, sql), source, section, sql)
    if source.storage == "frame":
        raise JobError("SQL cannot read a frame. Pass table=, the name that the rows will have.")
    if into is not sql.dialect:  # no other engine reads the file, so expect a table of its name
        stem = Path(source.url).name.partition(".")[0].strip("*_-") or Path(source.url).parent.name
        return filtered(table_named(stem, section, into), source, section, sql)
    if source.storage == "parquet" and not matching_files(source.url):
        return filtered(read_parquet(location_of(source.url)), source, section, sql)
    with connect(source, Traffic()) as engine:  # only the files tell their columns and types
        if source.storage == "parquet":
            rows, _ = parquet_table(engine, location_of(source.url), matching_files(source.url))
            return filtered(rows, source, section, sql)
        relation = engine.relation(source, section, model.columns)
        select = adapted(engine, relation, model.inputs, section).select
    # The file may hold fractions tomorrow, which a cast to a whole number would round.
    amounts = {column.name.lower() for column in model.inputs if column.kind is Kind.NUMBER}
    for column in select.find_all(exp.Alias):
        if column.alias.lower() in amounts and column.this.is_type("bigint"):
            column.set("this", cast(column.this.this, "DOUBLE"))
    return select
