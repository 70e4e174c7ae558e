"""A job's `score` and `decision` sections, in the terms that SQL needs."""

from collections.abc import Callable

from sqlglot import exp

from pilz.codegen.flagging import Flagging
from pilz.codegen.nodes import Sql, cast
from pilz.codegen.scoring import Scoring
from pilz.codegen.user_sql import UserSql
from pilz.evaluation.decision.thresholds import threshold_for
from pilz.model.model import StoredModel
from pilz.settings.decision import Decision
from pilz.settings.job import Job


def scoring_of(
    job: Job, model: StoredModel, source: exp.Select, sql: UserSql, spelt: Callable[[str, str], str]
) -> Scoring:
    """`spelt` gives a column's exact name, from the job's name for it and the key that has it."""
    flagging = None
    if decision := job.decision:
        flagging = Flagging(
            threshold_for(decision, model), decision.capacity, costs_of(decision, sql)
        )
    return Scoring(
        model,
        source,
        key=tuple(spelt(column, f"{job.scoring_section}.key") for column in job.scoring_source.key),
        keep=tuple(spelt(column, "score.keep") for column in job.score.keep),
        flagging=flagging,
        reasons=job.score.reasons,
        contributions=job.score.contributions,
    )


def costs_of(decision: Decision | None, sql: UserSql) -> tuple[Sql, ...]:
    """Of a false positive and a false negative; empty if the job has none."""
    return tuple(
        cast(sql.expression(cost, f"decision.cost.{key}"), "DOUBLE")
        if isinstance(cost, str)
        else (sql.into or sql.dialect).double(cost)
        for key, cost in (decision.cost if decision and decision.cost else ())
    )
