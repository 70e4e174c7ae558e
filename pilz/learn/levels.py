"""The level of the rate in each period, and the level that the future takes.

Trees never split on the rows' time, or the future would get whatever its last bin happened to
hold. Instead each stretch of the past has a level of its own, which keeps a rise or fall of the
rate out of the other features. The model keeps these as one lookup on the time, and later
rows get a faded average of the recent ones.
"""

import math

import numpy as np

from pilz.learn.encoding.cuts import quantile_cuts
from pilz.learn.sampler import Rows
from pilz.model.base import Floats, Ints, Values
from pilz.model.conditions import Range
from pilz.model.training.timeline import Timeline
from pilz.model.trees import POINTS_PER_LOG_ODDS, Effect

_PERIODS, _MANY_PERIODS = 48, 20
_LEAST_Z = 3.5
_HALF_LIVES = (math.inf, 1 / 3, 1 / 6, 1 / 12, 1 / 24)
"""As shares of the periods."""
_LEAST_CHANGE = 2.5
"""Standard errors by which the recent level must differ from that of all time to count."""
_HORIZON = 0.2
"""The share of the periods that a forecast of the level must serve."""


class PeriodLevels:
    """One booster's levels. After its periods come the rows without a time, and the future."""

    def __init__(self, timeline: Timeline, rows: Rows) -> None:
        """Place the periods by the booster's training rows."""
        self._timeline, time = timeline, timeline.time
        self.last = float(np.nanmax(np.append(timeline.of(rows.values), timeline.first)))
        cuts = quantile_cuts(rows.values[time.name], rows.weight, time.kind, _PERIODS)
        is_whole = time.kind.is_time or self.last.is_integer()
        self._ends = (*(c for c in cuts if c <= self.last), self.last + (1 if is_whole else 1e-6))
        self.points = np.zeros(len(self._ends) + 2, dtype=np.int64)
        self._sums = np.ones((3, len(self._ends)))

    def codes(self, values: Values) -> Ints:
        """Return each row's place in `points`."""
        times, periods = self._timeline.of(values), len(self._ends)
        codes = np.searchsorted(self._ends, times, side="right")
        return np.where(np.isnan(times), periods, np.where(codes < periods, codes, periods + 1))

    def points_of(self, values: Values) -> Ints:
        """Return the level of each row's period."""
        return self.points.take(self.codes(values))

    def refit(self, sums: Floats, prior: float) -> Ints:
        """Refit to each code's two gradient sums and their variance, and return the change."""
        periods = len(self._ends)
        half = np.exp(self.points[:periods] / POINTS_PER_LOG_ODDS / 2)
        # As they would be without any level.
        self._sums = sums[:, :periods] * np.stack([half, 1 / half, np.ones(periods)])
        before = self.points.copy()
        for first, last in self._stretches(0, periods):
            target, other, _ = self._sums[:, first:last].sum(axis=1)
            self.points[first:last] = _points(target + prior, other + prior)
        return self.points - before

    def _stretches(self, first: int, last: int) -> list[tuple[int, int]]:
        """Cut these periods where the level changes most, as long as it does beyond chance."""
        below = self._sums[:, first : last - 1].cumsum(axis=1)
        above = self._sums[:, first:last].sum(axis=1, keepdims=True) - below
        target, other, variance = self._sums[:, first:last].sum(axis=1)
        if last - first < 2 or not target * other:
            return [(first, last)]
        share = (below[0] / target + below[1] / other) / 2
        excess = below[0] / target - below[1] / other
        z = np.abs(excess) / np.sqrt(
            np.maximum(share * (1 - share) * variance / (target * other), 1e-300)
        )
        z[np.minimum(below[:2].sum(axis=0), above[:2].sum(axis=0)) <= 0] = 0
        if z.max() < _LEAST_Z:
            return [(first, last)]
        cut = first + 1 + int(z.argmax())
        return self._stretches(first, cut) + self._stretches(cut, last)

    def recent(self, prior: float) -> int:
        """Return the future's points: the faded average that would have foretold the past levels
        best.
        """
        target, other = _smooth_outlier_periods(*self._sums), self._sums[1]
        since = self._stretches(0, len(target))[-1][0]
        if len(target) - since >= _HORIZON * len(target):  # a step that has lasted is the new level
            target, other = target[since:], other[since:]
        periods, ahead = len(target), max(round(_HORIZON * len(target)), 1)

        def level(now: int, half_life: float) -> int:
            fade = 0.5 ** (np.arange(now)[::-1] / (half_life * periods))
            return _points(float(fade @ target[:now] + prior), float(fade @ other[:now] + prior))

        def loss(half_life: float) -> float:
            total = 0.0
            for now in range(max(periods // 3, 2), periods):
                half = math.exp(level(now, half_life) / POINTS_PER_LOG_ODDS / 2)
                total += (target / half + other * half)[now : now + ahead].mean()
            return total

        best = min(_HALF_LIVES, key=loss)
        steady, faded = level(periods, math.inf), level(periods, best)
        # The latest rows always differ a little, so follow them only beyond what chance explains.
        fade = 0.5 ** (np.arange(periods)[::-1] / (best * periods))
        variance = other * self._sums[2].sum() / max(self._sums[1].sum(), 1e-300)
        noise = np.square(fade / (fade @ other + prior) - 1 / (other.sum() + prior)) @ variance
        noise *= other.sum() / max(target.sum(), 1e-300)
        change = (faded - steady) / POINTS_PER_LOG_ODDS
        doubt = _LEAST_CHANGE**2 * noise / change**2 if change else 1
        return steady + round((faded - steady) * max(1 - doubt**2, 0))

    def effect(self, recent: int) -> Effect | None:
        """Return how each stretch of the past differs from the future, if the stretches differ at
        all.
        """
        name, points = self._timeline.time.name, self.points[: len(self._ends)].tolist()
        cases = tuple(
            (Range(feature=name, high=end), level - recent)
            for end, level, following in zip(self._ends, points, [*points[1:], None], strict=True)
            if level != following
        )
        is_kept = len(cases) > 1 and self._timeline.is_scored_with
        return Effect(feature=name, cases=cases, otherwise=0) if is_kept else None


def _smooth_outlier_periods(target: Floats, other: Floats, variance: Floats) -> Floats:
    """Spread over all periods what a lone one has beyond its neighbours."""
    if len(target) < _MANY_PERIODS or not (target.sum() and other.all()):
        return target
    around = np.lib.stride_tricks.sliding_window_view(np.pad(target / other, 2, mode="reflect"), 5)
    usual = np.median(around, axis=1) * other
    error = math.sqrt(len(target) * variance.sum() / (target.sum() * other.sum()))
    reach = (
        usual / 2 + _LEAST_Z * error * np.sqrt(np.maximum(usual / target.mean(), 1)) * target.mean()
    )
    kept = np.where(np.abs(target - usual) > reach, usual, target)
    return np.asarray(kept * target.sum() / kept.sum()) if kept.any() else target


def _points(target: float, other: float) -> int:
    return round(math.log(target / other) * POINTS_PER_LOG_ODDS)
