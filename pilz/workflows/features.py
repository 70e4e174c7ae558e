"""`pilz features`."""

from dataclasses import dataclass
from typing import Unpack

from pilz.codegen.export import features_text
from pilz.codegen.user_sql import UserSql
from pilz.darkwing.adapters import dialect_of
from pilz.darkwing.exported_rows import exported_with_related
from pilz.workflows.export import cutoff_is_as_of
from pilz.workflows.session.options import JobOrData, Options
from pilz.workflows.session.run import started


@dataclass(frozen=True)
class UsedFeature:
    """One column that the trees read."""

    name: str
    table: str | None
    """The related table that it comes from; None for one of the source's own columns."""
    importance: float


@dataclass(frozen=True)
class UsedFeatures:
    """What `features` returns."""

    model_id: str
    features: list[UsedFeature]
    sql: str | None


def features(job: JobOrData, *, sql: bool = False, **options: Unpack[Options]) -> UsedFeatures:
    """The model's features, most important first. With `sql`, also their SELECT for each row."""
    with started(job, options) as run:
        model, source, text = run.model(), run.job.scoring_source, None
        tables = {f.name: table.name for table in model.related.tables for f in table.features}
        shares = {c.name: model.training.importances.get(c.name, 0.0) for c in model.inputs}
        names = sorted(shares, key=lambda name: -shares[name])
        if sql:
            user_sql, as_of = (
                UserSql(dialect_of(source, run.data), source.as_of),
                cutoff_is_as_of(run, model),
            )
            rows, _ = exported_with_related(
                run.job, model, user_sql, None, for_dbt=False, as_of=as_of
            )
            text = features_text(rows, [*dict.fromkeys((*source.key, *names))], user_sql.dialect)
        return UsedFeatures(
            model.id, [UsedFeature(n, tables.get(n), shares[n]) for n in names], text
        )
