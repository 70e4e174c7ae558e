"""Lay out a timeline from sampled rows: which labels are final, and where each fold starts."""

from dataclasses import dataclass

import numpy as np

from pilz.errors import DataError
from pilz.inspection.evidence import rarer_class_rows
from pilz.learn.sampler import Rows
from pilz.model.base import Floats, Ints
from pilz.model.columns import Column
from pilz.model.derived.calendar import Moment
from pilz.model.training.split import SplitSpec
from pilz.model.training.timeline import Timeline, period_starts, usual_end

FEWEST_PERIODS = 4
_FEWEST_ROWS = 25
"""Of the second-largest class, both to train the first fold on and to test all folds on."""
_SHARES = (1.0, 0.6, 0.25)
"""Of the tested rows, those from each fold's start on. The last is short, to see what is new."""
_WITHHELD = 5


@dataclass(frozen=True)
class ForwardWishes:
    """What the job and the table's size ask of the folds."""

    tested: float
    """The share of the latest rows that folds test on."""
    folds: int
    delay: float
    final: float
    """Later rows have no final label."""
    at_cutoffs: bool = False
    """Whether each time is one cutoff of a question."""


def plan_timeline(time: Column, rows: Rows, split: SplitSpec, wishes: ForwardWishes) -> Timeline:
    """The timeline of these rows. It has no folds if there are too few periods or target rows."""
    order = in_order_of_time(time, rows)
    times = rows.values[time.name].to_numpy()[order]
    label, weight = rows.label[order], rows.weight[order]
    if not (kept := int(np.searchsorted(times, wishes.final, side="right"))):
        raise DataError("No row is old enough for its label to be final. Check target.delay.")
    timeline = Timeline(
        time=time.plain,
        first=times[0],
        final=times[kept - 1],
        latest=times[-1],
        delay=wishes.delay,
        new_only=bool(split.group),
        at_cutoffs=wishes.at_cutoffs,
    )
    # A question's weight says how many rows a sampled one stands for.
    counts = weight if wishes.at_cutoffs else rows.sampling_weight[order]
    size = _snapshot_rows(timeline, times[:kept], counts[:kept])
    timeline = timeline.model_copy(update={"snapshot_rows": size})
    starts = _starts(times[:kept], weight[:kept], wishes)
    for first in range(len(starts)):  # without the earliest folds, if they have too little past
        forward = timeline.model_copy(update={"starts": starts[first:]})
        if _has_enough(forward, times, label, rows.split_hash[order]):
            return _with_new_entities(forward, split, times, rows.split_hash[order])
    return timeline


def in_order_of_time(time: Column, rows: Rows) -> Ints:
    """Return the places of the rows that have a sound time, earliest first."""
    times = known_times(time, rows)
    is_dated = times <= usual_end(times)
    if not is_dated.any():
        raise DataError(f"The rows' time, {time.name!r}, is missing in every row.")
    return np.flatnonzero(is_dated)[np.argsort(times[is_dated], kind="stable")]


def _snapshot_rows(timeline: Timeline, times: Floats, weight: Floats) -> int:
    days, day = np.unique(timeline.days(times), return_inverse=True)
    kind = timeline.time.kind
    if timeline.at_cutoffs:
        return round(float(np.bincount(day, weight)[-1]))
    if len(days) < 2 or (kind.is_time and np.median(np.diff(days)) <= kind.ticks_a_day):
        return 0
    return round(float(np.bincount(day, weight)[-FEWEST_PERIODS:].mean()))


def known_times(time: Column, rows: Rows) -> Floats:
    """With NaN also for a date that stands for "never"."""
    times = rows.values[time.name].to_numpy()
    seconds = Moment.of(time).seconds(rows.values) if time.kind.is_time else times
    return np.where(np.isfinite(seconds), times, np.nan)


def _starts(times: Floats, weight: Floats, wishes: ForwardWishes) -> tuple[float, ...]:
    if len(np.unique(times)) < FEWEST_PERIODS and not wishes.at_cutoffs:
        return ()
    starts = period_starts(times, weight, wishes.tested * np.array(_SHARES[: wishes.folds]))
    starts = tuple(start for start in starts if start > times[0])
    return starts or ((times[-1],) if wishes.at_cutoffs else ())


def _has_enough(forward: Timeline, times: Floats, label: Ints, split_hash: Ints) -> bool:
    sides = forward.trains(1, times, split_hash), forward.fold_of(times) > 0
    return all(rarer_class_rows(label[side]) >= _FEWEST_ROWS for side in sides)


def _with_new_entities(
    forward: Timeline, split: SplitSpec, times: Floats, split_hash: Ints
) -> Timeline:
    """Where hardly an entity arrives by itself, each fold withholds some."""
    if not split.has_entities or forward.at_cutoffs:  # a question is asked of known entities
        return forward
    share = forward.is_new_entity(times, split_hash)[forward.fold_of(times) > 0].mean()
    return forward.model_copy(update={"withheld": _WITHHELD * bool(share < 1 / _WITHHELD)})
