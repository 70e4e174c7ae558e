"""Plan the labels of a job's question, for training and for measuring."""

import math
from collections.abc import Collection
from dataclasses import replace
from datetime import date, datetime, time

from pilz.darkwing.aggregates.checks import count_rows
from pilz.darkwing.engine import Engine
from pilz.darkwing.relation import Relation, readable
from pilz.darkwing.sources.keys import is_key, refuse_repeats
from pilz.darkwing.targets.column import LabelCounts
from pilz.darkwing.targets.question import OpenQuestion, count_by_cutoff, open_question
from pilz.errors import DataError
from pilz.model.model import StoredModel
from pilz.model.training.question import TrainedQuestion
from pilz.settings.duration import Span
from pilz.settings.question import CUTOFF_DAY, LABEL, Asking, Labelling
from pilz.settings.source import Source
from pilz.workflows.questions.cutoffs import (
    EventHistory,
    final_cutoffs,
    has_gap,
    history_of,
    refuse_short_history,
    spaced,
)
from pilz.workflows.questions.plain_job import refuse_another_question
from pilz.workflows.questions.wording import meaning_of, sentence_of
from pilz.workflows.session.run import Run

_ENOUGH_ROWS, _ENOUGH_RARE = 200_000, 25_000
"""A larger question is asked of a sample of its rows, since each costs a pass over its events."""
_FEWEST_CUTOFFS = 12


def with_training_labels(run: Run, engine: Engine) -> Run:
    """Return the run with the labelled rows that training learns from, if it has a question."""
    if not (asking := run.job.asking):
        return run
    run.progress("Making labels")
    opened = open_question(engine, run.job.stated_source.asked(asking), "source")
    key = [readable(opened.rows.field(part, "source.key")).name for part in opened.source.key]
    if not asking.own_cutoff and not is_key(engine, opened.rows, key):
        refuse_repeats(engine, opened.rows, key)  # a NULL is refused as the labels are counted
    return _with(run, training_labels(opened, history_in(opened, opened.source.as_of)))


def history_in(opened: OpenQuestion, as_of: date | None) -> EventHistory:
    """Find the time that the question's events cover."""
    return history_of(opened.events_by_day(), as_of, opened.sql.asking.question)


def training_labels(opened: OpenQuestion, history: EventHistory) -> Labelling:
    """Choose the cutoffs that train and, of a large source, the share of its rows."""
    question = opened.sql.asking.question
    if opened.sql.asking.own_cutoff:
        start = history.first if history.starts_abruptly else None
        return Labelling((), history.until, start, is_dated=history.is_dated)
    every = final_cutoffs(question, history)
    skipped = tuple(day for day in every if has_gap(day, question, history))
    every = [day for day in every if day not in skipped]
    refuse_short_history(every, question, history)
    cutoffs = spaced(every, question)
    if not question.is_final(cutoffs[0], datetime.combine(cutoffs[-1], time())):
        cutoffs = (every[0], *cutoffs)
    surplus = surplus_of(opened, Labelling(cutoffs, history.until))
    sparser = max(min(surplus, len(cutoffs) // _FEWEST_CUTOFFS), 1)
    cutoffs = spaced(every, question, sparser) if sparser > 1 else cutoffs
    one_in = max(surplus // sparser, 1)
    return Labelling(cutoffs, history.until, None, one_in, skipped, history.is_dated)


def surplus_of(opened: OpenQuestion, labelling: Labelling) -> int:
    """Estimate, from a small sample, how many times more rows these labels have than are needed."""
    pairs = count_rows(opened.engine, opened.rows) * len(labelling.cutoffs)
    if pairs < 2 * _ENOUGH_ROWS or opened.source.weight:
        return 1
    pilot = replace(labelling, one_in=math.ceil(2 * pairs / _ENOUGH_ROWS))
    found = count_by_cutoff(opened, pilot)
    rows, marked = (
        pilot.one_in * sum(getattr(c, key) for c in found) for key in ("rows", "marked")
    )
    rare = min(marked, rows - marked) if opened.sql.asking.question.predicted.operator else marked
    return max(int(min(rows / _ENOUGH_ROWS, rare / _ENOUGH_RARE)), 1)


def with_model_labels(run: Run, *models: StoredModel, only_later: bool = False) -> Run:
    """Return the run with labels at the models' cutoffs, and at those that are final since.

    With `only_later`, the models' own cutoffs are left out, if there are any others.
    """
    if not (asking := run.job.asking):
        return run
    for model in models:
        refuse_another_question(run.job, model)
    trained = max((m.question for m in models if m.question), key=lambda each: each.cutoffs[-1:])
    question, history = asking.question, _measured_history(run)
    start = history.first if asking.own_cutoff and history.starts_abruptly else None
    own = tuple(day for day in trained.cutoffs if question.is_final(day, history.until))
    cutoffs = own
    if trained.cutoffs:
        every = final_cutoffs(question, replace(history, origin=trained.cutoffs[-1]))
        ends = (
            (d, datetime.combine(d, time())) for d in every if not has_gap(d, question, history)
        )
        later = spaced(
            [d for d, at in ends if question.is_final(trained.cutoffs[-1], at)], question
        )
        if not (cutoffs := later if later and only_later else own + later):
            raise DataError(f"No label is final by {history.until.date()}, where the events end.")
    labelling = Labelling(cutoffs, history.until, start, trained.one_in)
    is_other_table = not run.job.evaluation_source.same_table(run.job.stated_source)
    return _with(
        run,
        replace(labelling, cutoffs=own or cutoffs),
        replace(labelling, one_in=1) if is_other_table else labelling,
    )


def labelled_batch(run: Run, engine: Engine, day: date) -> Source | None:
    """Return the rows that were scored on this day with their labels, once those are final."""
    source, asking = run.job.scoring_source, run.job.asking
    assert asking
    history = history_in(open_question(engine, source, run.job.scoring_section), None)
    if not asking.question.is_final(day, history.until):
        return None
    labelling = Labelling((day,), history.until, batch=day)
    return source.asked(replace(asking, labelling=labelling), as_of=day)


def _measured_history(run: Run) -> EventHistory:
    """Only training is held to `source.as_of`. Measuring takes every label that is final."""
    source, stated = run.job.evaluation_source.asked(run.job.asking), run.job.evaluate.source
    with run.connect(source) as engine:
        opened = open_question(engine, source, "evaluate.source" if stated else "source")
        return history_in(opened, stated.as_of if stated else None)


def _with(run: Run, training: Labelling, measuring: Labelling | None = None) -> Run:
    job, asking = run.job, run.job.asking
    assert asking

    def labelled(source: Source, labelling: Labelling) -> Source:
        key = source.key if asking.own_cutoff else (*source.key, CUTOFF_DAY)
        weight = source.weight or (str(labelling.one_in) if training.one_in > 1 else None)
        return source.asked(replace(asking, labelling=labelling), key=key, weight=weight)

    sources = (
        labelled(job.stated_source, training),
        labelled(job.evaluation_source, measuring or training),
    )
    return replace(run, job=job.with_labels(*sources))


def nobody_qualifies(asking: Asking, labelling: Labelling) -> DataError:
    """Return the error for a question that has no labelled row."""
    if asking.own_cutoff:
        return DataError(
            f"No row qualifies whose window of {Span.of(asking.question.within)} after "
            f"features.cutoff had ended by {labelling.until.date()}. Check target.within, "
            "features.cutoff and source.where."
        )
    return DataError(
        f"No row qualifies at any cutoff from {labelling.cutoffs[0]} to {labelling.cutoffs[-1]}. "
        "Check source.where, target.active, target.since, and the `join` and `where` of "
        "target.events."
    )


def refuse_idle_question(source: Source, counts: LabelCounts) -> None:
    """Refuse a question that is asked of nobody, or whose answer is always the same."""
    asking: Asking = source.asking
    if not counts.labels:
        assert asking.labelling
        raise nobody_qualifies(asking, asking.labelling)
    if len(counts.labels) == 1:
        [label] = counts.labels.values()
        raise DataError(
            f"The answer is always the same: {'yes' if label.name == '1' else 'no'} in all "
            f"{label.rows:,} rows. {sentence_of(asking, source)} Check target.predict, "
            "target.within, source.where, and the `join` and `where` of target.events."
        )


def trained_question(
    source: Source, relation: Relation, features: Collection[str]
) -> TrainedQuestion | None:
    """Record the question that was put to this source, which has offered these features."""
    if not (asking := source.asking) or not relation.asked:
        return None
    known = {*source.key, *asking.question.events.pairs.values(), *features, LABEL}
    known |= {*asking.question.past_tallies}
    known |= {column.name for column in (*relation.asked.dates, relation.asked.time)}
    unused = [
        f.name for f in relation.fields if f.kind and f.name.lower() not in map(str.lower, known)
    ]
    is_dated = asking.labelling.is_dated and not asking.question.events.happens_once
    return TrainedQuestion(
        sentence=sentence_of(asking, source),
        meaning=meaning_of(asking),
        columns=relation.asked.model_copy(update={"is_dated": is_dated}),
        skipped=asking.labelling.skipped,
        cutoffs=asking.labelling.cutoffs,
        one_in=asking.labelling.one_in,
        unused=() if asking.own_cutoff else tuple(unused),
    )
