"""`pilz labels`."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import date, datetime
from itertools import groupby
from typing import Unpack

from pilz.darkwing.aggregates.checks import count_rows
from pilz.darkwing.exported_rows import labels_text
from pilz.darkwing.targets.question import CutoffCount, count_by_cutoff, open_question
from pilz.errors import DataError, JobError
from pilz.settings.question import Labelling
from pilz.workflows.questions.cutoffs import final_cutoffs, refuse_short_history
from pilz.workflows.questions.labelling import (
    history_in,
    nobody_qualifies,
    surplus_of,
    training_labels,
)
from pilz.workflows.questions.wording import sentence_of
from pilz.workflows.session.options import JobOrData, Options
from pilz.workflows.session.run import started

_MOST_LISTED = 400
"""Cutoffs. Some engines take no more parts in a UNION."""
_MOST_PAIRS = 20_000_000
"""Of a row and a cutoff. Beyond this the figures come from a sample."""


@dataclass(frozen=True)
class CutoffLabels:
    """The rows of one cutoff or, where each row has its own, of one month."""

    cutoff: date
    rows: int
    rate: float
    """The mean of their labels."""
    trains: bool


@dataclass(frozen=True)
class Labels:
    """What `labels` returns."""

    question: str
    cutoffs: list[CutoffLabels]
    known_until: datetime
    is_by_month: bool
    one_in: int
    """Above 1, the figures are estimated from one in so many of the source's rows."""
    is_amount: bool
    sql: str | None


def labels(job: JobOrData, *, sql: bool = False, **options: Unpack[Options]) -> Labels:
    """Count the rows and the rate at each cutoff of the job's question, or give their SELECT."""
    with started(job, options) as run, run.connect(run.job.source) as engine:
        if not (asking := run.job.asking):
            raise JobError(
                f"The job's labels are the column {run.job.target.column!r}. `pilz labels` is for "
                "a job that asks a question with target.predict."
            )
        source = run.job.source.asked(asking)
        opened, sentence = open_question(engine, source, "source"), sentence_of(asking, source)
        history = history_in(opened, source.as_of)
        training = labelling = training_labels(opened, history) if asking.own_cutoff else None
        if labelling is None:
            every = final_cutoffs(asking.question, history)
            refuse_short_history(every[:1] and [every[0], date.max], asking.question, history)
            labelling = Labelling(tuple(every[-_MOST_LISTED:]), history.until)
        if sql:
            text = labels_text(opened, labelling)
            return Labels(
                sentence,
                [],
                history.until,
                bool(asking.own_cutoff),
                1,
                run.job.target.is_stated_amount,
                text,
            )
        with suppress(DataError):  # a history too short to train on still has labels
            training = training or training_labels(opened, history)
        if not asking.own_cutoff and (surplus := surplus_of(opened, labelling)) > 1:
            pairs = count_rows(engine, opened.rows) * len(labelling.cutoffs)
            labelling = replace(labelling, one_in=surplus if pairs > _MOST_PAIRS else 1)
        if not (counts := count_by_cutoff(opened, labelling)):
            raise nobody_qualifies(asking, labelling)
    lines = _lines(counts, labelling, training)
    return Labels(
        sentence,
        lines,
        history.until,
        bool(asking.own_cutoff),
        labelling.one_in,
        run.job.target.is_stated_amount,
        None,
    )


def _lines(
    counts: Sequence[CutoffCount], labelling: Labelling, training: Labelling | None
) -> list[CutoffLabels]:
    lines = []
    for day, group in groupby(
        counts, lambda c: c.day if labelling.cutoffs else c.day.replace(day=1)
    ):
        rows, total = map(sum, zip(*((each.rows, each.total) for each in group), strict=True))
        trains = bool(training and (day in training.cutoffs or not labelling.cutoffs))
        lines.append(CutoffLabels(day, rows * labelling.one_in, total / rows, trains))
    return lines
