"""Settle the rows' time, which of their labels are final, and the folds that go forward."""

import math
from dataclasses import dataclass
from datetime import UTC, date, datetime

import numpy as np

from pilz.darkwing.sampling.pool import Pool, whole_entities
from pilz.darkwing.sources.stated_time import time_span
from pilz.darkwing.targets.classes import Classes
from pilz.errors import DataError, JobError
from pilz.evaluation.sentences import percent
from pilz.inspection.evidence import ENOUGH, go_together, is_rare
from pilz.inspection.leaks import leaking_dates, likely_leaks
from pilz.inspection.time.forward_plan import (
    ForwardWishes,
    in_order_of_time,
    known_times,
    plan_timeline,
)
from pilz.inspection.time.label_delay import FadingTail, LabelOverlap, fading_tail, label_overlap
from pilz.inspection.time.readings import as_dates
from pilz.inspection.time.time_column import find_time
from pilz.learn.sampler import Rows
from pilz.model.columns import Column, Kind
from pilz.model.training.choice import NONE, Choice
from pilz.model.training.split import SplitSpec
from pilz.model.training.timeline import shown_time, usual_end
from pilz.settings.duration import SECONDS
from pilz.settings.job import Job
from pilz.workflows.preparation.source import TrainingSource

_TESTED_BY_FOLDS = {3: 0.36, 5: 0.5}
"""The share of the latest rows that is tested, by the shuffled folds that it replaces."""
_ROWS_OF_ENTITIES = 300_000
_MOST_UNEVENLY_DATED = 0.1
THE_TIME, THE_CUTOFF, THE_DELAY = "the rows' time", "the cutoff", "the labels' delay"


@dataclass(frozen=True)
class FinalLabels:
    """How long labels take, and the last time that has final ones, in the time's own units."""

    delay: float
    until: float
    is_guessed: bool = False


def with_found_time(source: TrainingSource, rows: Rows, job: Job) -> TrainingSource:
    """Find the rows' time or, if the job states it, find how it is spelt."""
    if stated := source.time:
        time = stated if stated.kind.is_time else as_dates(stated, rows.values[stated.name])
        if time is None and stated.kind is Kind.TEXT:
            raise JobError(
                f"The rows' time, {job.stated_time!r}, holds text that Pilz cannot read as dates. "
                "Cast it to a date in SQL."
            )
        return source.with_time(time or stated)
    if job.holdout.time is not None:
        return source
    offered, is_cutoff = source.candidates, any(each.time for each in job.related)
    dates = [column for column in offered.columns if column.kind.is_time]
    leaks = {*likely_leaks([date.name for date in dates], rows), *leaking_dates(dates, rows, ())}
    verdict = find_time(
        source.key,
        [column for column in offered.columns if column.name not in leaks],
        rows,
        joins=[join[0] for join in source.joins if not join[1:]],
        is_cutoff=is_cutoff,
    )
    if not verdict.evidence:
        return source
    name = verdict.time.name if verdict.time else None
    choice = Choice(
        subject=THE_CUTOFF if is_cutoff else THE_TIME,
        value=name or NONE,
        evidence=verdict.evidence,
        key="features.cutoff" if is_cutoff else "holdout.time",
        setting=name or False,
    )
    later = [
        Choice.left_out(each, f"it lies after the cutoff, {name}, so it may not be known by then")
        for each in verdict.later
        if each not in offered.vouched
    ]
    source = source.with_choices(choice, *later)
    return source.with_time(verdict.time) if verdict.time else source


def final_labels(
    source: TrainingSource, split: SplitSpec, pool: Pool, job: Job
) -> tuple[TrainingSource, FinalLabels]:
    """Apply the job's delay or, if it states none, look for one in the labels."""
    time, rows = source.time, pool.rows
    assert time
    refuse_uneven_times(time, rows, source.classes)
    if (stated := delay_in_units(job, time)) is not None:
        if source.question:  # which made no label that is not final
            return source, FinalLabels(stated, math.inf)
        return source, FinalLabels(stated, _labels_taken_at(source, rows, job, stated) - stated)
    order = in_order_of_time(time, rows)
    times, delay, evidence = rows.values[time.name].to_numpy()[order], 0.0, ""
    if overlap := _overlap(source, split, pool):
        delay = _rounded(overlap.delay, time)[0]
        evidence = (
            f"an entity's label stays {source.classes.labels[overlap.label].name} for at least "
            f"{overlap.shortest} snapshots in a row, in {overlap.runs:,} runs, so each outcome "
            "labels several of them"
        )
    now = _labels_taken_at(source, rows, job, delay) if delay else times[-1]
    kept = order[: max(int(np.searchsorted(times, now - delay, side="right")), 1)]
    rare = is_rare(rows)
    tail = fading_tail(times[: len(kept)], rare[kept], rows.weight[kept])
    # Amounts that are late are too small. Those that have outgrown the past are no fault.
    if tail and not (source.amount and tail.is_of_rare != rare[rows.label == 1].any()):
        now = _labels_taken_at(source, rows, job, times[-1] - times[0])
        evidence = _faded(tail, source, rows)
        needed = _rounded(now - tail.last_usual, time)
        if not tail.ends_empty:
            raise DataError(
                f"Pilz cannot tell late labels from a real change: {evidence}. Put one of these "
                f"lines under `target` in the job, or pass it as --set target.delay=...\n"
                f"  delay: {needed[1]}    # the latest labels are not final yet\n"
                f"  delay: {_rounded(delay, time)[1] if delay else 0}    # the change is real"
            )
        delay, evidence = needed[0], f"{evidence}, and none at the end, as if labels were late"
    if not delay:
        return source, FinalLabels(0.0, math.inf)
    setting = _rounded(delay, time)[1]
    choice = Choice(
        subject=THE_DELAY,
        value=str(setting),
        evidence=evidence,
        key="target.delay",
        setting=setting,
    )
    return source.with_choices(choice), FinalLabels(delay, now - delay, is_guessed=True)


def _overlap(source: TrainingSource, split: SplitSpec, pool: Pool) -> LabelOverlap | None:
    if not (split.group or split.together) or (source.amount and source.amount.threshold):
        return None  # a size that changes slowly has long runs too
    assert source.time
    rows = pool.rows
    if not pool.is_whole:  # a run of labels shows only among all of an entity's rows
        rows = whole_entities(source.table(split, ()), _ROWS_OF_ENTITIES)
    return label_overlap(rows.split_hash, known_times(source.time, rows), rows.label)


def _faded(tail: FadingTail, source: TrainingSource, rows: Rows) -> str:
    assert source.time
    labels, commonest = source.classes.labels, int(np.bincount(rows.label, rows.weight).argmax())
    rest = f"is {labels[1 - commonest].name}" if len(labels) == 2 else "has a rarer class"
    side = rest if tail.is_of_rare else f"is {labels[commonest].name}"
    return (
        f"{source.classes.column.name} {side} in {percent(tail.usual)} of the rows up to "
        f"{shown_time(tail.last_usual, source.time)}, but in {percent(tail.now)} of the latest"
    )


def _rounded(delay: float, time: Column) -> tuple[float, str | float]:
    """Round a delay up to what a job can state, and return both."""
    if not time.kind.is_time:
        return delay, int(delay) if delay.is_integer() else delay
    days = delay / time.kind.ticks_a_day
    unit, count = ("day", days) if days >= 1 else ("hour", days * 24)
    count = math.ceil(round(count, 6))
    rounded = count * SECONDS[unit] / SECONDS["day"] * time.kind.ticks_a_day
    return rounded, f"1 {unit}" if count == 1 else f"{count} {unit}s"


def refuse_uneven_times(time: Column, rows: Rows, classes: Classes) -> None:
    """Refuse a time that one class has far more often, as a date of the outcome itself is."""
    is_dated = ~np.isnan(known_times(time, rows))
    totals, dated = (np.bincount(rows.label, rows.weight * mask) for mask in (True, is_dated))
    shares = np.where(np.bincount(rows.label) >= ENOUGH, dated / totals.clip(1e-300), np.nan)
    if np.isnan(shares).all() or np.nanmax(shares) - np.nanmin(shares) <= _MOST_UNEVENLY_DATED:
        return
    most, least = int(np.nanargmax(shares)), int(np.nanargmin(shares))
    if go_together(is_dated.astype(np.float64), rows.label == most):
        raise DataError(
            f"{time.name!r} has a value in {shares[most]:.0%} of the rows of class "
            f"{classes.labels[most].name!r}, but in {shares[least]:.0%} of those of class "
            f"{classes.labels[least].name!r}. As the rows' time or cutoff, it would give the label "
            "away. Name a time that every row has, whatever its outcome."
        )


def _labels_taken_at(source: TrainingSource, rows: Rows, job: Job, delay: float) -> float:
    """An extract's labels stop where its rows do, the unlabelled ones included."""
    assert source.time
    if job.source.as_of and source.time.kind.is_time:
        return float((job.source.as_of - date(1970, 1, 1)).days * source.time.kind.ticks_a_day)
    kind, today = source.time.kind, datetime.now(UTC).timestamp() / SECONDS["day"]
    return _latest_row(
        source, rows, delay, int(today * kind.ticks_a_day) if kind.is_time else math.inf
    )


def _latest_row(source: TrainingSource, rows: Rows, delay: float, until: float = math.inf) -> float:
    assert source.time
    times = known_times(source.time, rows)
    bound = min(usual_end(times) + delay, until)
    if rows.is_whole and not source.label_counts.unlabelled and (times <= bound).any():
        return float(times[times <= bound].max())
    span = time_span(source.engine, source.relation, source.time, bound)
    return span[1] if span else float(np.nanmax(times))


def with_timeline(
    source: TrainingSource, split: SplitSpec, rows: Rows, job: Job, labels: FinalLabels
) -> SplitSpec:
    """Give the split folds that go forward, if these rows allow."""
    assert source.time
    # The fewer target rows there are, the more of them the folds need.
    tested = job.holdout.fraction or (
        _TESTED_BY_FOLDS[split.folds] if split.folds else split.holdout
    )
    at_cutoffs = bool(source.question and source.question.cutoffs)
    wishes = ForwardWishes(tested, 3 if split.folds else 1, labels.delay, labels.until, at_cutoffs)
    facts = {"is_sql": source.is_time_sql, "is_delay_guessed": labels.is_guessed}
    timeline = plan_timeline(source.time, rows, split, wishes).model_copy(update=facts)
    return (for_forward_folds(split) if timeline.starts else split).model_copy(
        update={"timeline": timeline}
    )


def for_forward_folds(split: SplitSpec) -> SplitSpec:
    """Make every row a fit row, since its time alone says which folds may see it."""
    return split.model_copy(update={"holdout": 0.0, "validation": 0.0, "folds": 0})


def delay_in_units(job: Job, time: Column) -> float | None:
    """Return the job's delay, if it has one. A bare number is days, or a numeric time's units."""
    if job.target.delay is None:
        return None
    number, seconds = job.target.delay_parts
    if time.kind.is_time:
        unit = seconds or (time.spelling.unit_seconds if time.spelling else SECONDS["day"])
        return number * unit / SECONDS["day"] * time.kind.ticks_a_day
    if seconds:
        raise JobError(
            f"target.delay is {job.target.delay!r}, but the rows' time is a plain number. Give the "
            "delay as a number in the same units."
        )
    return number
