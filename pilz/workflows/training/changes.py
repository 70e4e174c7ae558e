"""Say where a training chose otherwise than the one before, which nobody may be watching."""

from pilz.darkwing.relation import Relation
from pilz.model.model import StoredModel
from pilz.model.training.choice import KEPT, NONE, Choice
from pilz.settings.job import Job
from pilz.workflows.preparation.timeline import THE_CUTOFF, THE_DELAY, THE_TIME


def changed_choices(
    current: StoredModel, new: StoredModel, job: Job, source: Relation
) -> list[str]:
    """Return a line for each choice that differs, unless it is the job that now states it."""
    before, now = ({c.subject: c for c in model.training.choices} for model in (current, new))
    lines = []
    for subject in {**now, **before}:
        old, choice = before.get(subject), now.get(subject) or before[subject]
        was = old.value if old else _unrecorded(current, choice)
        value = choice.value if subject in now else _unrecorded(new, choice)
        if subject not in now and (_is_stated(choice, job) or _is_gone(choice, source)):
            continue
        if not old and choice.is_of_column and not _was_used(current, choice):
            continue
        if was and value and was != value:
            lines.append(
                f"Changed since model {current.id}: {subject} was {was}, and is now {value}."
            )
    return lines


def _unrecorded(model: StoredModel, choice: Choice) -> str | None:
    """Tell what a model did about a subject that it has no choice on, if the model shows it."""
    split, timeline = model.training.split, model.training.split.timeline
    if choice.is_of_column:
        return KEPT
    if choice.subject in (THE_TIME, THE_CUTOFF):
        return timeline.time.name if timeline else NONE
    if choice.subject == THE_DELAY:
        return timeline.span_shown(timeline.delay) if timeline and timeline.delay else NONE
    if choice.key == "holdout.entity":
        names = [column.name for column in split.together]
        is_same = choice.setting in (names, *names[:1] * (len(names) == 1))
        return choice.value if is_same else ", ".join(names) or split.group or NONE
    return None


def _is_stated(choice: Choice, job: Job) -> bool:
    if choice.is_of_column:
        features = job.features
        named = {name.lower() for name in (*features.keep, *features.exclude, *job.source.key)}
        return bool(features.include) or choice.subject.lower() in named
    section, key = str(choice.key).split(".", 1)
    is_time = choice.subject in (THE_TIME, THE_CUTOFF)
    stated = getattr(getattr(job, section), key, None)
    return stated is not None or (
        is_time and (job.holdout.time is not None or bool(job.stated_time))
    )


def _is_gone(choice: Choice, source: Relation) -> bool:
    """Whether a column is no longer there to choose about. A related table's is taken to be so."""
    return choice.is_of_column and not source.find(choice.subject)


def _was_used(model: StoredModel, choice: Choice) -> bool:
    """Whether the model read this column, or the related table that the choice is about."""
    sections = tuple(f"features.related[{table.name}]" for table in model.related.tables)
    is_read = any(column.name == choice.subject for column in model.columns)
    return is_read or str(choice.key).startswith(sections)
