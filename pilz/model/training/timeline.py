"""The rows' time: which labels were final, and how folds go forward from past to future."""

import math
from dataclasses import dataclass
from datetime import UTC, datetime

import numpy as np

from pilz.model.base import Floats, Frozen, Ints, Mask, Values
from pilz.model.columns import Column
from pilz.model.words import moment

SEEN_BY_ALL = -1
"""In place of a fold's number, for a row on which no predictor can be judged."""
_PERIODS = 6
_FEW_DAYS = 24


class Timeline(Frozen):
    """All times are in the units in which the column is compared."""

    time: Column
    is_sql: bool = False
    """Whether the column is not the source's, but made from the job's `holdout.time`."""
    is_cutoff: bool = False
    """Whether it is the cutoff of related tables, which rows to score need not have."""
    is_absent_later: bool = False
    """Whether the rows to be scored lack it."""
    first: float
    final: float
    """Later rows were left out, since their labels were not final."""
    latest: float
    delay: float = 0
    is_delay_guessed: bool = False
    starts: tuple[float, ...] = ()
    """Where each fold's test period starts. Empty if there were too few rows to go forward."""
    withheld: int = 0
    """Each fold trains without one in so many entities, so that it meets some new ones."""
    new_only: bool = False
    """Whether figures come only from entities that are new to their fold."""

    snapshot_rows: int = 0
    """If the rows come in snapshots, more than a day apart: the rows in a recent one."""
    at_cutoffs: bool = False
    """Whether each time is one cutoff of a question, and so one batch."""

    @property
    def is_scored_with(self) -> bool:
        """Whether scoring can read it."""
        return not (self.is_sql or self.is_cutoff or self.is_absent_later or self.time.spelling)

    def usual_batch(self, rows: float) -> int:
        """Return the size of one snapshot, or else of an average day of so many rows."""
        days = (self.final - self.first) / self.time.kind.ticks_a_day * self.time.kind.is_time
        return self.snapshot_rows or max(round(rows / (days + 1)), 1)

    def of(self, values: Values) -> Floats:
        """Return each row's time, with NaN for none."""
        return values[self.time.name].to_numpy()

    def shown(self, time: float) -> str:
        """Word a time as a person would write it."""
        return shown_time(time, self.time)

    def span_shown(self, span: float) -> str:
        """Word a length of time as a person would write it."""
        if not self.time.kind.is_time:
            return f"{span:.3g} of {self.time.name}"
        days = span / self.time.kind.ticks_a_day
        return f"{days:.0f} days" if days >= 1.5 else f"{days * 24:.2g} hours"

    def days(self, times: Floats) -> Floats:
        """Return each time at the start of its day, unless the rows span only a few."""
        day = self.time.kind.ticks_a_day if self.time.kind.is_time else math.inf
        return np.floor(times / day) * day if self.latest - self.first > _FEW_DAYS * day else times

    def periods(self, times: Floats, weight: Floats) -> dict[str, Mask]:
        """Return a few periods with like numbers of these rows, each named by its start."""
        days, is_dated = self.days(times), np.isfinite(times)
        if not is_dated.any():
            return {}
        shares = np.arange(_PERIODS, 0, -1) / _PERIODS
        starts = period_starts(days[is_dated], weight[is_dated], shares)
        number = np.searchsorted(starts, days, side="right")
        return {self.shown(start): is_dated & (number == at) for at, start in enumerate(starts, 1)}

    def present(self) -> float | None:
        """Return the time as it is now, or None if the rows' time is a plain number."""
        kind = self.time.kind
        return datetime.now(UTC).timestamp() / 86_400 * kind.ticks_a_day if kind.is_time else None

    def fold_of(self, times: Floats) -> Ints:
        """Return the fold that tests on each row, counted from 1, or `SEEN_BY_ALL`."""
        number = np.searchsorted(self.starts, times, side="right")
        return np.where((number > 0) & (times <= self.final), number, SEEN_BY_ALL)

    def trains(self, number: int, times: Floats, split_hash: Ints) -> Mask:
        """Return the rows whose labels were final when this fold's period began."""
        is_known = self.is_known_at(self.starts[number - 1], times)
        return is_known & ~self._is_withheld(number, split_hash)

    def is_known_at(self, moment: float, times: Floats) -> Mask:
        """Mark the rows that lie before this moment, and whose labels were final by then."""
        return (times < moment) & (times + self.delay <= moment)

    def is_new_entity(self, times: Floats, split_hash: Ints) -> Mask:
        """Tell whether each row's entity is new to the fold that tests on it, among these."""
        fold, is_new = self.fold_of(times), np.zeros(len(times), dtype=np.bool_)
        for number in range(1, len(self.starts) + 1):
            known = split_hash[self.trains(number, times, split_hash)]
            is_new[fold == number] = ~np.isin(split_hash[fold == number], known)
        return is_new

    def _is_withheld(self, number: int, split_hash: Ints) -> Mask:
        withheld: Mask = split_hash % (self.withheld or 1) == (number - 1 if self.withheld else -1)
        return withheld


@dataclass(frozen=True)
class SliceFigures:
    """The main figures on a part of the measured rows, such as one period."""

    name: str
    rows: int
    base_rate: float
    mean_probability: float
    average_precision: float | None
    roc_auc: float | None


def shown_time(time: float, column: Column) -> str:
    """Write a value of this column as a person would."""
    if not column.kind.is_time:
        return f"{time:.12g}"
    return moment(time, column.kind).removesuffix(" 00:00:00")


def period_starts(times: Floats, weight: Floats, shares: Floats) -> tuple[float, ...]:
    """Return for each share the time from which about that much of the weight lies, once each."""
    distinct, place = np.unique(times, return_inverse=True)
    sizes = np.bincount(place, weight)
    from_here = np.cumsum(sizes[::-1])[::-1] / sizes.sum()
    nearest = np.rint(np.interp(-shares, -from_here, np.arange(len(distinct)))).astype(int)
    return tuple(np.unique(distinct[nearest]).tolist())


def usual_end(times: Floats) -> float:
    """Return a time a little beyond the bulk of the rows.

    The odd one after it is a slip, such as 2042.
    """
    times = times[np.isfinite(times)]
    if not len(times):
        return math.inf
    first, last = (
        np.quantile(times, 0.002, method="lower"),
        np.quantile(times, 0.998, method="higher"),
    )
    return float(last + 0.1 * (last - first))
