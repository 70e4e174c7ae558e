"""Restate a job with a question as one with a label column, a time, an entity and event tables."""

from collections.abc import Sequence

from pilz.errors import JobError
from pilz.model.model import StoredModel
from pilz.settings.job import Job
from pilz.settings.question import AT_STAKE, CUTOFF_DAY, LABEL, Asking, Events
from pilz.settings.related import Related
from pilz.workflows.questions.wording import meaning_of


def as_plain_job(job: Job) -> Job:
    """State all that follows from the question, so that no command has to guess it."""
    target, features = job.target, job.features
    if not target.events:
        return job
    events, key = target.measured_events, job.source.key or tuple(target.events.pairs.values())
    related = features.related if events.happens_once else _with_events(events, features.related)
    holdout, kept = job.holdout, (*features.keep, *features.include)
    if not features.cutoff and holdout.entity is None:
        holdout = holdout.model_copy(update={"entity": key})
    label = {
        "column": LABEL,
        "positive": 1 if target.predicted.operator else None,
        "delay": target.waiting_days,
    }
    written = (*[AT_STAKE] * bool(target.at_stake), *job.score.keep)
    return job.with_question(
        Asking(target, features.cutoff, kept),
        source=job.source.model_copy(update={"key": key}),
        target=target.model_copy(update=label),
        features=features.model_copy(
            update={"related": related, "cutoff": features.cutoff or CUTOFF_DAY}
        ),
        holdout=holdout,
        score=job.score.model_copy(update={"keep": tuple(dict.fromkeys(written))}),
    )


def _with_events(events: Events, related: Sequence[Related]) -> tuple[Related, ...]:
    """Where `related` names the events' table again, it stands for that table's other rows."""
    tables: list[Related] = [events]
    for each in related:
        if _place(each) == _place(events) and each.where in (None, events.where):
            if each.where == events.where:
                continue
            others = f"CASE WHEN ({events.where}\n) THEN 1 ELSE 0 END = 0"
            each = each.model_copy(update={"where": others})
        if each.title.lower() == events.title.lower():
            each = each.model_copy(update={"name": f"other {each.title}"})
        tables.append(each)
    return tuple(tables)


def _place(related: Related) -> tuple[object, ...]:
    names = (related.table, related.time, *related.pairs, *related.pairs.values())
    return related.url, related.query, related.query_file, id(related.frame), str(names).lower()


def refuse_another_question(job: Job, model: StoredModel) -> None:
    """Refuse a model that was trained for another question than the job now asks."""
    now, then = meaning_of(job.asking) if job.asking else {}, model.question
    if then and not now:
        raise JobError(
            f"The model answers a question, which this job does not ask: {then.sentence} Give "
            "the job's `target`, or train again."
        )
    trained = then.meaning if then else {}
    if changed := [key for key in {**now, **trained} if now.get(key) != trained.get(key)]:
        key = changed[0]
        stated, was = (repr(each[key]) if key in each else "none" for each in (now, trained))
        raise JobError(
            f"{key} is {stated}, but the model was trained with {was}, so it answers another "
            "question. Train again."
        )
