"""Lay out a timeline from sampled rows: which labels are final, and where each fold starts."""

import math
from dataclasses import dataclass

import numpy as np

from pilz.errors import DataError
from pilz.learn.sampler import Rows
from pilz.model.base import Floats, Ints
from pilz.model.columns import Column
from pilz.model.derived.calendar import Moment
from pilz.model.training.split import SplitSpec
from pilz.model.training.timeline import Timeline, period_starts, usual_end

_FEWEST_PERIODS = 4
_FEWEST_ROWS = 25
"""Of the second-largest class, both to train the first fold on and to test all folds on."""
_SHARES = (1.0, 0.6, 0.25)
"""Of the tested rows, those from each fold's start on. The last is short, to see what is new."""
_WITHHELD = 5
_STEPS, _MOST_LATE = 200, 0.3


@dataclass(frozen=True)
class ForwardWishes:
    """What the job and the table's size ask of the folds."""

    tested: float
    """The share of the latest rows that folds test on."""
    folds: int
    delay: float | None
    """None if the job gives none, so that late labels must be looked for."""
    now: float | None
    """When the labels were taken, if the job says."""


def plan_timeline(time: Column, rows: Rows, split: SplitSpec, wishes: ForwardWishes) -> Timeline:
    """The timeline of these rows. It has no folds if there are too few periods or target rows."""
    times = known_times(time, rows)
    is_dated = times <= usual_end(times)
    if not is_dated.any():
        raise DataError(f"The rows' time, {time.name!r}, is missing in every row.")
    order = np.flatnonzero(is_dated)[np.argsort(times[is_dated], kind="stable")]
    times, label, weight = times[order], rows.label[order], rows.weight[order]
    if wishes.delay is None:
        final = _last_complete(times, label, weight)
    else:
        final = min((times[-1] if wishes.now is None else wishes.now) - wishes.delay, times[-1])
    if not (kept := int(np.searchsorted(times, final, side="right"))):
        raise DataError("No row is old enough for its label to be final. Check target.delay.")
    timeline = Timeline(
        time=time.plain,
        first=times[0],
        final=times[kept - 1],
        latest=times[-1],
        delay=times[-1] - final if wishes.delay is None else wishes.delay,
        is_delay_guessed=wishes.delay is None and kept < len(times),
        new_only=bool(split.group),
    )
    starts = _starts(times[:kept], weight[:kept], wishes)
    for first in range(len(starts)):  # without the earliest folds, if they have too little past
        forward = timeline.model_copy(update={"starts": starts[first:]})
        if _has_enough(forward, times, label, rows.split_hash[order]):
            return _with_new_entities(forward, split, times, rows.split_hash[order])
    return timeline


def known_times(time: Column, rows: Rows) -> Floats:
    """With NaN also for a date that stands for "never"."""
    times = rows.values[time.name].to_numpy()
    seconds = Moment.of(time).seconds(rows.values) if time.kind.is_time else times
    return np.where(np.isfinite(seconds), times, np.nan)


def _starts(times: Floats, weight: Floats, wishes: ForwardWishes) -> tuple[float, ...]:
    if len(np.unique(times)) < _FEWEST_PERIODS:
        return ()
    starts = period_starts(times, weight, wishes.tested * np.array(_SHARES[: wishes.folds]))
    return tuple(start for start in starts if start > times[0])


def _has_enough(forward: Timeline, times: Floats, label: Ints, split_hash: Ints) -> bool:
    sides = forward.trains(1, times, split_hash), forward.fold_of(times) > 0
    return all(np.sort(np.bincount(label[side], minlength=2))[-2] >= _FEWEST_ROWS for side in sides)


def _with_new_entities(
    forward: Timeline, split: SplitSpec, times: Floats, split_hash: Ints
) -> Timeline:
    """Where hardly an entity arrives by itself, each fold withholds some."""
    if not split.has_entities:
        return forward
    share = forward.is_new_entity(times, split_hash)[forward.fold_of(times) > 0].mean()
    return forward.model_copy(update={"withheld": _WITHHELD * bool(share < 1 / _WITHHELD)})


def _last_complete(times: Floats, label: Ints, weight: Floats) -> float:
    """The last time before the rarer classes die away, as they do if their labels come late."""
    is_rare = label != np.bincount(label, weight).argmax()
    starts = np.array(period_starts(times, weight, np.arange(_STEPS, 0, -1) / _STEPS))
    step = np.searchsorted(starts, times, side="right") - 1
    rare, every = (np.append(0, np.bincount(step, w).cumsum()) for w in (weight * is_rare, weight))
    end, one_row = len(starts), float(weight[is_rare].mean()) if is_rare.any() else 1.0

    def rate(first: int, last: int) -> float:
        return float((rare[last] - rare[first]) / (every[last] - every[first]))

    def is_below(first: int, last: int, share: float, z: float) -> bool:
        """Whether these steps have under this share of the usual rate, beyond chance."""
        usual = rate(max(first - max(4 * (end - first), end // 5), 0), first)
        expected = usual * (every[last] - every[first]) / one_row
        missing = expected * (1 - rate(first, last) / max(usual, 1e-300))
        return bool(missing > max((1 - share) * expected, z * math.sqrt(expected)))

    earliest = max(int(np.searchsorted(every, (1 - _MOST_LATE) * every[-1])), 3)
    collapsed = [
        cut
        for cut in range(earliest, end)
        if is_below(cut, end, 0.2, 3.5)
        # A rate that has been as low before is only the weather.
        and rate(cut, end)
        < 0.5 * min(rate(at, at + end - cut) for at in range(max(2 * cut - end, 0) + 1))
    ]
    if not collapsed:
        return float(times[-1])
    cut = collapsed[0]
    # Labels may arrive gradually, so go back for as long as the rate is low.
    while (before := max(cut - (end - cut + 3) // 4, earliest)) < cut and is_below(
        before, cut, 0.8, 1.5
    ):
        cut = before
    while cut < end - 1 and not is_below(cut, cut + 1, 0.6, 0):
        cut += 1
    return float(times[step < cut][-1])
