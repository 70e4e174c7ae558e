"""Find out how long labels take: from snapshots whose labels overlap, and from the latest rows."""

import math
from dataclasses import dataclass

import numpy as np

from pilz.inspection.evidence import BEYOND_CHANCE, falls_short
from pilz.model.base import Floats, Ints, Mask
from pilz.model.training.timeline import period_starts

_STEPS = 200
_SEVERALFOLD = 5
_SHORTFALL = 0.8


@dataclass(frozen=True)
class LabelOverlap:
    """One outcome labels several of an entity's snapshots in a row."""

    label: int
    runs: int
    shortest: int
    """The fewest snapshots in any of those runs."""
    step: float
    """The time from one snapshot to the next."""

    @property
    def delay(self) -> float:
        """A window that always holds so many snapshots may be almost one step longer."""
        return (self.shortest + 1) * self.step


def label_overlap(entity: Ints, times: Floats, label: Ints) -> LabelOverlap | None:
    """Find a class that has no short runs, among all the rows of some entities.

    If a label can change from each snapshot to the next, the commonest run has one. If it looks
    ahead over several, each outcome is repeated by all of them.
    """
    order = np.lexsort((times, entity))
    order = order[np.isfinite(times[order])]
    order = order[
        (np.diff(entity[order], prepend=-1) != 0) | (np.diff(times[order], prepend=0) != 0)
    ]
    entity, times, label = entity[order], times[order], label[order]
    gaps, is_same = np.diff(times), np.diff(entity) == 0
    if not is_same.any():
        return None
    step = float(np.median(gaps[is_same]))
    follows = np.r_[False, is_same & (gaps < step + step / 2), False]
    starts = np.flatnonzero(~follows[:-1] | (np.diff(label, prepend=-1) != 0))
    ends = np.append(starts[1:], len(label))
    # An outcome such as a cancellation ends the entity's rows, and with them its run.
    has_left = ~np.append(is_same, False)[ends - 1] & (times[ends - 1] + step < times.max())
    found = [
        LabelOverlap(each, len(lengths), shortest, step)
        for is_closed in (follows[ends], has_left)
        for each in np.unique(label).tolist()
        for lengths in [(ends - starts)[follows[starts] & is_closed & (label[starts] == each)]]
        if (shortest := _unlikely_minimum(lengths))
    ]
    return min(found, key=lambda overlap: overlap.shortest, default=None)


def _unlikely_minimum(lengths: Ints) -> int:
    """Return the shortest run, mistaken labels aside, if chance would have given shorter ones."""
    if not len(lengths) or lengths.mean() == 1:
        return 0
    # By chance each length is rarer than the one before it, so a leap is a window's mark.
    counts = np.bincount(lengths)[1:]
    leaps = np.diff(counts) / np.sqrt(counts[1:] + counts[:-1] + 1)
    if leaps.max() > BEYOND_CHANCE:
        return int(np.argmax(leaps > BEYOND_CHANCE)) + 2
    shortest = int(lengths.min())
    surprise = -len(lengths) * (shortest - 1) * math.log(1 - 1 / lengths.mean())
    return shortest if surprise > BEYOND_CHANCE**2 else 0


@dataclass(frozen=True)
class FadingTail:
    """The latest rows, in which one side of the label has all but gone."""

    last_usual: float
    """The last time before it began to."""
    is_of_rare: bool
    """Whether the rare classes fade. Otherwise the commonest one does."""
    usual: float
    now: float
    """These two are that side's shares of the rows, before and since."""
    ends_empty: bool
    """Whether none at all is left at the end, which no real rate does."""


def fading_tail(times: Floats, rare: Mask, weight: Floats) -> FadingTail | None:
    """Look at the end of these rows, which are in the order of their times."""
    starts = np.array(period_starts(times, weight, np.arange(_STEPS, 0, -1) / _STEPS))
    step = np.searchsorted(starts, times, side="right") - 1
    every = np.append(0, np.bincount(step, weight).cumsum())
    for is_of_rare, side in ((True, rare), (False, ~rare)):
        if not side.any():
            return None
        # In sampled rows of this side, so that the counts are as uncertain as they look.
        hits = np.append(0, np.bincount(step, weight * side).cumsum()) / weight[side].mean()
        if not (collapse := _collapse(hits, every)):
            continue
        cut, usual = collapse
        onset = _onset(hits, every, usual)
        # The rate before the collapse was already on its way down.
        usual = max(usual, _rate_before(hits, every, onset))
        onset = _onset(hits, every, usual)
        after_last = float(weight[times > times[side][-1]].sum())
        scale = float(weight[side].mean())
        return FadingTail(
            last_usual=float(times[step < onset][-1]),
            is_of_rare=is_of_rare,
            usual=usual * scale,
            now=(hits[-1] - hits[max(cut, onset)]) / (every[-1] - every[max(cut, onset)]) * scale,
            ends_empty=falls_short(0, usual * after_last),
        )
    return None


def _collapse(hits: Floats, every: Floats) -> tuple[int, float] | None:
    """From running totals, find the longest tail that is severalfold below the rate before it."""
    end = len(hits) - 1
    for cut in range(max(int(np.searchsorted(every, every[-1] / _SEVERALFOLD)), 2), end):
        size = end - cut
        usual = _rate_before(hits, every, cut)
        found, rows = hits[end] - hits[cut], every[end] - every[cut]
        if found * _SEVERALFOLD >= usual * rows or not falls_short(found, usual * rows):
            continue
        # Ignore a drop that lies within the earlier range.
        size = min(size, cut)
        earlier = (hits[size : cut + 1] - hits[: cut + 1 - size]) / (
            every[size : cut + 1] - every[: cut + 1 - size]
        )
        if found / rows < earlier.min() / 2:
            return cut, float(usual)
    return None


def _rate_before(hits: Floats, every: Floats, cut: int) -> float:
    end = len(hits) - 1
    first = max(cut - max(2 * (end - cut), end // _SEVERALFOLD), 0)
    return float((hits[cut] - hits[first]) / (every[cut] - every[first]))


def _onset(hits: Floats, every: Floats, usual: float) -> int:
    """Find the step from which most is missing, against a little under the usual rate."""
    missing = _SHORTFALL * usual * (every[-1] - every) - (hits[-1] - hits)
    return 1 + int(missing[1:-1].argmax())
