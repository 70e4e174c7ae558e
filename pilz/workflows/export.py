"""`pilz export`."""

from dataclasses import dataclass
from pathlib import Path
from typing import Unpack

from sqlglot import exp

from pilz.atomic import write_text
from pilz.codegen.dialects import Dialect, dialect_named
from pilz.codegen.export import Form, exported
from pilz.codegen.nodes import cast, select_from
from pilz.codegen.user_sql import UserSql, table_named
from pilz.darkwing.adapters import dialect_of
from pilz.darkwing.relation import database_rows, filtered
from pilz.darkwing.sources.files import location_of, matching_files
from pilz.darkwing.sources.parquet import parquet_table, read_parquet
from pilz.darkwing.sources.schema_matching import adapted
from pilz.errors import JobError
from pilz.model.columns import Kind
from pilz.model.model import StoredModel
from pilz.workflows.scoring.decision import scoring_of
from pilz.workflows.session.guard import guard_written
from pilz.workflows.session.options import JobOrData, Options
from pilz.workflows.session.run import Run, started


@dataclass(frozen=True)
class Exported:
    model_id: str
    dialect: str
    sql: str

    def __str__(self) -> str:
        return self.sql


def export(
    job: JobOrData,
    dialect: str | None = None,
    *,
    table: str | None = None,
    format: str = "select",
    view: str | None = None,
    out: str | Path | None = None,
    ignore_limits: bool = False,
    **options: Unpack[Options],
) -> Exported:
    """The SQL that scores `table`, or else the job's scoring source.

    `format` is 'select', 'view' (called `view`) or 'dbt'. The dialect is the source's unless given.
    """
    with started(job, options) as run:
        guard_written(run.job, {"--out": out})
        source, model = run.job.scoring_source, run.model()
        native = dialect_of(source, run.data)
        into = dialect_named(dialect) if dialect else native
        sql = UserSql(native, source.as_of, into)
        rows = (
            select_from(table_named(table, "--from", into))
            if table
            else _rows(run, model, sql, into)
        )
        named = view or f"{run.job.file.stem if run.job.file else 'pilz'}_scored"
        form = Form(
            format,
            view=table_named(named, "--view", into),
            reference=table if format == "dbt" else None,
            within_limits=not ignore_limits,
        )
        text = exported(scoring_of(run.job, model, rows, sql, lambda name, _: name), into, form)
        if out:
            write_text(Path(out), text)
        return Exported(model.id, into.name, text)


def _rows(run: Run, model: StoredModel, sql: UserSql, into: Dialect) -> exp.Select:
    source, section = run.job.scoring_source, run.job.scoring_section
    if not source.is_file:
        return filtered(database_rows(source, section, sql), source, section, sql)
    if source.storage == "frame":
        raise JobError("SQL cannot read a frame. Pass table=, the name that the rows will have.")
    if into is not sql.dialect:  # no other engine reads the file, so expect a table of its name
        stem = Path(source.url).name.partition(".")[0].strip("*_-") or Path(source.url).parent.name
        return filtered(table_named(stem, section, into), source, section, sql)
    if source.storage == "parquet" and not matching_files(source.url):
        return filtered(read_parquet(location_of(source.url)), source, section, sql)
    with run.connect(source) as engine:  # only the files tell their columns and types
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
