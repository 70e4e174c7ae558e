"""A job's `score` and `decision` sections, in the terms that SQL needs."""

from collections.abc import Callable

from pilz.codegen.amounts import exposure_of
from pilz.codegen.flagging import Flagging, costs_of
from pilz.codegen.pipeline import Select
from pilz.codegen.scoring import Scoring
from pilz.codegen.user_sql import UserSql
from pilz.evaluation.decision.thresholds import threshold_for
from pilz.model.model import StoredModel
from pilz.settings.job import Job


def scoring_of(
    job: Job, model: StoredModel, source: Select, sql: UserSql, spelt: Callable[[str, str], str]
) -> Scoring:
    """`spelt` gives a column's exact name, from the job's name for it and the key that has it."""
    flagging = None
    if decision := job.decision:
        flagging = Flagging(
            threshold_for(decision, model), decision.capacity, costs_of(decision, sql)
        )
    if job.score.range:
        model.spread_for(job.score.range)
    return Scoring(
        model,
        source,
        key=tuple(spelt(column, f"{job.scoring_section}.key") for column in job.scoring_source.key),
        keep=tuple(spelt(column, "score.keep") for column in job.score.keep),
        flagging=flagging,
        exposure=exposure_of(model.amount, job.target.exposure, sql),
        range=job.score.range,
        reasons=job.score.reasons,
        contributions=job.score.contributions,
        names=display_names(job, model),
    )


def display_names(job: Job, model: StoredModel) -> dict[str, str]:
    """The job's names for the model's columns, which it may spell in any case."""
    given = job.features.display_names
    folded = {column.lower(): shown for column, shown in given.items()}
    names = {c.name: given.get(c.name) or folded.get(c.name.lower()) for c in model.columns}
    return {column: shown for column, shown in names.items() if shown}
