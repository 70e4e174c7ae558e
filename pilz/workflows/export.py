"""`pilz export`."""

from dataclasses import dataclass
from pathlib import Path
from typing import Unpack

from pilz.atomic import write_text
from pilz.codegen.dialects import dialect_named
from pilz.codegen.export import Form, exported
from pilz.codegen.user_sql import UserSql, table_named
from pilz.darkwing.adapters import dialect_of
from pilz.darkwing.exported_rows import exported_with_related
from pilz.darkwing.related.tables import lacks_cutoff
from pilz.errors import JobError
from pilz.evaluation.classes.scorecard import card_of
from pilz.model.model import StoredModel
from pilz.model.words import Words
from pilz.workflows.scoring.decision import display_names, scoring_of
from pilz.workflows.session.guard import guard_written
from pilz.workflows.session.options import JobOrData, Options
from pilz.workflows.session.run import Run, started


@dataclass(frozen=True)
class Exported:
    """What `export` returns. As text, it is the SQL."""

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
    exact_names: bool = False,
    **options: Unpack[Options],
) -> Exported:
    """The SQL that scores `table`, or else the job's scoring source.

    `format` is 'select', 'view' (called `view`), 'dbt' or, for a scorecard's table, 'csv'. The
    dialect is the source's unless given. `exact_names` is for a Snowflake table whose columns
    were created in quotes.
    """
    with started(job, options) as run:
        guard_written(run.job, {"--out": out})
        source, model = run.job.scoring_source, run.model()
        if format == "csv":
            return _card(run, model, out)
        native = dialect_of(source, run.data)
        into = dialect_named(dialect) if dialect else native
        # What a model learned on the engine itself, it has in that engine's spelling.
        own = [c.name for c in model.inputs if c.name not in model.related_inputs.names]
        if exact_names or (into is native and own != [*map(into.column_name, own)]):
            into = into.with_exact_names()
        sql = UserSql(native, source.as_of, into)
        as_of = cutoff_is_as_of(run, model, needs_source=not table)
        rows, references = exported_with_related(
            run.job, model, sql, table, for_dbt=format == "dbt", as_of=as_of
        )
        named = view or f"{run.job.file.stem if run.job.file else 'pilz'}_scored"
        form = Form(
            format,
            view=table_named(named, "--view", into),
            references=references,
            within_limits=not ignore_limits,
        )
        text = exported(scoring_of(run.job, model, rows, sql, lambda name, _: name), into, form)
        if out:
            write_text(Path(out), text)
        return Exported(model.id, into.name, text)


def _card(run: Run, model: StoredModel, out: str | Path | None) -> Exported:
    derived, names = model.predictor.ensembles[0].derived, display_names(run.job, model)
    if not (card := card_of(model, Words(model.columns, derived, None, names))):
        raise JobError("--format csv writes a scorecard. Set train.scorecard, and train again.")
    if out:
        write_text(Path(out), card.as_csv())
    return Exported(model.id, "csv", card.as_csv())


def cutoff_is_as_of(run: Run, model: StoredModel, *, needs_source: bool = True) -> bool:
    """Whether the scoring source lacks the cutoff's column. Only then must it be opened."""
    job, source = run.job, run.job.scoring_source
    if (
        not model.related_inputs.tables
        or model.related_inputs.is_cutoff_sql
        or model.question
        or not (needs_source or job.score.source)
    ):
        return False
    with run.connect(source) as engine:
        return lacks_cutoff(engine.relation(source, job.scoring_section), model.related_inputs)
