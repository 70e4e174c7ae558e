"""Choose, by the sampled rows, the columns that a model learns from."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import polars as pl

from pilz.cores import in_parallel
from pilz.errors import JobError
from pilz.inspection.explaining.importance import centre
from pilz.inspection.leaks import leaking_dates, likely_leaks, settles
from pilz.inspection.screening import Reason, Screened, screen
from pilz.inspection.time.time_column import positions_in_time
from pilz.learn.folds import Fold
from pilz.learn.losses.base import LossOf
from pilz.learn.sampler import Rows
from pilz.learn.selection import rough_fit
from pilz.model.columns import Column
from pilz.model.related import RelatedTables
from pilz.model.training.choice import Choice
from pilz.model.training.split import SplitSpec
from pilz.settings.job import Job
from pilz.workflows.preparation.candidates import constrained, no_features
from pilz.workflows.preparation.source import TrainingSource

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
    """Return the columns that are worth learning from, by these rows' values."""
    timeline, related, offered = split.timeline, set(source.related.names), source.candidates
    events = related - set(source.related.without_events.names)
    fit_rows, tried = rows.where(Fold(split, 0).training(rows)), list(columns)
    is_in_key = timeline and timeline.time in source.key and timeline.time.kind.is_time
    if timeline and is_in_key and timeline.is_scored_with and not job.features.include:
        tried.append(timeline.time)  # for its calendar; the date itself is never cut
    screened = screen(tried, fit_rows, offered.integers, offered.vouched, source.key)
    if timeline:
        free = [column for column in screened.usable if column.name not in offered.vouched]
        positions = positions_in_time(free, timeline.of(fit_rows.values), fit_rows)
        screened = screened.without([*map(Reason.POSITION.choice, positions)])
    if source.question and not source.question.cutoffs:
        screened = _without_statuses(screened, related, fit_rows)
    # An aggregate with one value says only that there was an event, which a count says better.
    idle = {name for name in events if _has_one_value(fit_rows.values[name])}
    screened = replace(screened, usable=[c for c in screened.usable if c.name not in idle])
    if keep_leaks:
        screened = replace(screened, vouched={column.name for column in tried})
    screened = _without_leaks(screened, events, fit_rows, timeline.time if timeline else None)
    # Of so many aggregates, some are bound to be constant or empty, which is not worth a line.
    choices = [_placed(c, source.related) for c in screened.choices if c.subject not in events]
    screened = _earning_their_place(
        replace(screened, choices=choices), related, split, rows, source.losses
    )
    if not screened.usable:
        raise no_features([*source.choices, *choices])
    usable = constrained(screened.usable, columns, job)
    if timeline and any(c.direction and c.name == timeline.time.name for c in usable):
        raise JobError(
            f"features.monotone names {timeline.time.name!r}, the rows' time. Remove it."
        )
    for name in job.features.display_names.keys() - related:
        source.relation.field(name, "features.display_names")
    return replace(screened, usable=usable)


def _without_leaks(
    screened: Screened, events: set[str], rows: Rows, time: Column | None
) -> Screened:
    """A leak stays if the job wants it, or if nothing else is left. Events have been seen to."""
    leaks = likely_leaks([c.name for c in screened.usable if c.name not in events], rows)
    screened = replace(screened, leaks=leaks)
    if len(leaks) < len(screened.usable):
        unwanted = [name for name in leaks if name not in screened.vouched]
        screened = screened.without([*map(Reason.LEAK.choice, unwanted)])
    dates = [c for c in screened.usable if c.kind.is_time and c.name not in leaks]
    dates.sort(key=lambda date: date != time)
    culprits = leaking_dates(dates, rows, [time.name] if time else [])
    return without_pairs(screened, culprits)


def _has_one_value(series: pl.Series) -> bool:
    return series.has_nulls() and series.min() == series.max()


def _without_statuses(screened: Screened, related: set[str], rows: Rows) -> Screened:
    """A question's source holds today's values, and its outcome may have overwritten some."""
    evidence = "a common value of it never has one of the answers, as if the outcome overwrote it"
    own = (c.name for c in screened.usable if c.name not in {*related, *screened.vouched})
    return screened.without(
        [Choice.left_out(n, evidence) for n in own if settles(rows.values[n], rows)]
    )


def without_pairs(screened: Screened, culprits: Mapping[str, str]) -> Screened:
    """Leave out the columns that `leaking_pairs` found, unless the job wants them."""
    choices = [
        Choice.left_out(name, f"set against {other}, it gives the label away")
        for name, other in culprits.items()
        if name not in screened.vouched
    ]
    return replace(screened.without(choices), leaks=[*dict.fromkeys([*screened.leaks, *culprits])])


def _placed(choice: Choice, related: RelatedTables) -> Choice:
    """Point the choice about a joined table's column to that table's own `exclude`."""
    for table in related.tables:
        for feature in table.features:
            if feature.name == choice.subject and choice.key == "features.exclude":
                key = f"features.related[{table.name}].exclude"
                return choice.model_copy(update={"key": key, "setting": feature.column})
    return choice


def _earning_their_place(
    screened: Screened,
    related: set[str],
    split: SplitSpec,
    rows: Rows,
    losses: Mapping[int, LossOf],
) -> Screened:
    """Keep the related columns that move a rough model most, with no say for any test row."""
    offered = [column for column in screened.usable if column.name in related]
    if len(offered) <= MOST_RELATED:
        return screened
    columns = [column for column in screened.usable if not column.kind.is_time]
    rows = rows.read_as(columns)

    def chosen_by(fold: Fold) -> set[str]:
        predictor = rough_fit(rows, fold, columns, losses)
        _, shares = centre(predictor, rows.where(fold.training(rows)))
        best = sorted(offered, key=lambda column: -shares.get(column.name, 0))[:MOST_RELATED]
        return {column.name for column in best} | (related & set(screened.vouched))

    # No forward fold tests on the first one's training rows, so one choice serves them all.
    numbers = [1] if split.forward else range(split.n_folds + 1)
    chosen = in_parallel(chosen_by, [Fold(split, number) for number in numbers])
    wanted = set[str]().union(*chosen)
    return replace(
        screened,
        usable=[c for c in screened.usable if c.name in wanted or c.name not in related],
        hidden={n: frozenset(wanted - own) for n, own in zip(numbers, chosen, strict=True)},
    )
