"""Choose, by the sampled rows, the columns that a model learns from."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from pilz.errors import JobError
from pilz.inspection.explaining.importance import centre
from pilz.inspection.leaks import likely_leaks
from pilz.inspection.screening import Reason, Screened, screen
from pilz.inspection.time_column import positions_in_time
from pilz.learn.folds import Fold
from pilz.learn.sampler import Rows
from pilz.learn.selection import rough_fit
from pilz.model.columns import Column
from pilz.model.related import RelatedTables
from pilz.model.training.split import SplitSpec
from pilz.settings.job import Job
from pilz.workflows.training.candidates import constrained, no_features
from pilz.workflows.training.sample import TrainingSource

MOST_RELATED = 40


def screened_columns(
    source: TrainingSource,
    split: SplitSpec,
    columns: Sequence[Column],
    rows: Rows,
    job: Job,
    *,
    keep_leaks: bool = False,
) -> Screened:
    """The columns that are worth learning from, by these rows' values."""
    timeline, forced, related = (
        split.timeline,
        bool(job.features.include),
        set(source.related.names),
    )
    fit_rows, integers = rows.where(Fold(split, 0).training(rows)), source.candidates.integers
    own = [column for column in columns if column.name not in related]
    if (
        timeline
        and timeline.time in source.key
        and timeline.time.kind.is_time
        and not (forced or timeline.is_cutoff)
    ):
        own.append(timeline.time)  # for its calendar; the date itself is never cut

    def sifted(columns: Sequence[Column], forced: bool) -> Screened:
        found = screen(columns, fit_rows, integers, forced=forced, keep_leaks=keep_leaks)
        if forced or not timeline:
            return found
        positions = positions_in_time(found.usable, timeline.of(fit_rows.values), fit_rows)
        usable = [column for column in found.usable if column.name not in positions]
        return Screened(
            usable, found.left_out | dict.fromkeys(positions, Reason.POSITION), found.leaks
        )

    screened = sifted(own, forced)
    usable, left_out, leaks = (
        screened.usable,
        source.candidates.left_out | screened.left_out,
        screened.leaks,
    )
    if related:
        offered, stated = [c for c in columns if c.name in related], _included(source.related, job)
        found = sifted([column for column in offered if column.name not in stated], False)
        found.leaks.extend(_leaks_of_one_class(source.related, found.usable, fit_rows))
        more = _without_leaks(source.related, found)
        more.usable.extend(sifted([c for c in offered if c.name in stated], True).usable)
        left_out, leaks = left_out | more.left_out, leaks + more.leaks
        usable = _earning_their_place(source, split, rows, usable, more.usable)
    if not (usable or (job.features.related and not related)):  # `init` has no candidates yet
        raise no_features(left_out)
    if related or not job.features.related:
        usable = constrained(usable, columns, job)
        if timeline and any(c.direction and c.name == timeline.time.name for c in usable):
            raise JobError(
                f"features.monotone names {timeline.time.name!r}, the rows' time. Remove it."
            )
        for name in job.features.display_names.keys() - related:
            source.relation.field(name, "features.display_names")
    return Screened(usable, left_out, leaks)


def _included(related: RelatedTables, job: Job) -> set[str]:
    """The columns of tables without a time that the job names, and so vouches for."""
    named = {table.title for table in job.features.related if table.include}
    return {f.name for t in related.without_events.tables if t.name in named for f in t.features}


def _leaks_of_one_class(related: RelatedTables, columns: Sequence[Column], rows: Rows) -> list[str]:
    """Among several classes, the count of one kind of event can give away only one of them."""
    joined, classes = set(related.without_events.names), np.unique(rows.label).tolist()
    events = [column for column in columns if column.name not in joined]
    against_rest = (replace(rows, label=(rows.label == each).astype(np.int64)) for each in classes)
    return (
        [name for each in against_rest for name in likely_leaks(events, each)]
        if classes[2:]
        else []
    )


def _without_leaks(related: RelatedTables, found: Screened) -> Screened:
    """Where one aggregate gives the label away, others of the same column or table do together."""
    joined, dropped = related.without_events.names, set[str]()
    # Of so many aggregates, some are bound to be constant or empty, which is not worth a line.
    left_out = {
        name: why.replace("features.include", "its table's `include`")
        for name, why in found.left_out.items()
        if name in joined
    }
    for table in (table for table in related.tables if table.time):
        reads = {f.name: f.of.measure.column.name if f.of.measure else None for f in table.features}
        leaking = {reads[name] for name in found.leaks if name in reads}
        dropped |= {name for name, column in reads.items() if leaking & {column, None}}
        what = [table.name] if None in leaking else [f"{c} of {table.name}" for c in leaking]
        left_out |= dict.fromkeys(sorted(what), Reason.EVENT_LEAK)
    leaks = [
        name for name, why in left_out.items() if name in found.leaks or why is Reason.EVENT_LEAK
    ]
    return Screened([c for c in found.usable if c.name not in dropped], left_out, leaks)


def _earning_their_place(
    source: TrainingSource, split: SplitSpec, rows: Rows, own: list[Column], related: list[Column]
) -> list[Column]:
    """The source's own columns, and the related ones that move a rough model most."""
    if len(related) <= MOST_RELATED:
        return own + related
    # No forward fold tests on the first one's training rows, so the choice flatters none.
    fold, columns = (
        Fold(split, int(bool(split.forward))),
        [c for c in own if not c.kind.is_time] + related,
    )
    rows = rows.read_as(columns)
    predictor = rough_fit(rows, fold, columns, len(source.classes.labels))
    _, shares = centre(predictor, rows.where(fold.training(rows)))
    best = sorted(related, key=lambda column: -shares.get(column.name, 0))[:MOST_RELATED]
    return own + [column for column in related if column in best]
