"""Record how the training rows are distributed."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import polars as pl

from pilz.inspection.evidence import ENOUGH, LOOKED_AT, bins_of
from pilz.learn.encoding.grouping import MOST_LEVELS
from pilz.learn.encoding.target_encoding import FEWEST_ROWS
from pilz.learn.sampler import Rows
from pilz.model.base import Floats, Ints
from pilz.model.columns import Column
from pilz.model.predictor import MOST_LOG_ODDS, Predictor
from pilz.model.target import TrainedTarget
from pilz.model.training.profile import Distribution, Profile
from pilz.model.training.timeline import Timeline

_BINS = 10
_LEVELS = 20
_ROWS = 40_000


def profile_of(
    predictor: Predictor,
    columns: Sequence[Column],
    rows: Rows,
    recent: Rows,
    timeline: Timeline | None,
) -> Profile:
    """The distribution of each column over `rows`, and of the scores that `recent` rows get."""
    few, time = rows.thinned(_ROWS), timeline.time.name if timeline else None
    recent, timeless = recent.thinned(_ROWS), predictor.timeless(time)
    return Profile(
        rows=round(float(recent.weight.sum() ** 2 / np.square(recent.weight).sum())),
        columns={
            c.name: _levels(c, rows) if c.categorical else _column_ranges(c, few) for c in columns
        },
        log_odds=_score_distributions(predictor.for_later_rows(time), recent),
        timeless=_score_distributions(timeless, recent) if timeless != predictor else (),
    )


def _score_distributions(predictor: Predictor, rows: Rows) -> tuple[Distribution, ...]:
    # Off the values themselves, which an engine may round the other way.
    return tuple(
        _ranges(each, rows, _deciles(each, rows.weight) - 1e-7)
        for each in _log_odds(predictor, rows).T
    )


def likeliest_base_rate(profile: Profile, predictor: Predictor, rows: Rows) -> float | None:
    """The mix of training's two classes that these rows' scores resemble most.

    It is their base rate if they are the population that training was a sample of, and
    training's if only their labels have changed.
    """
    if not (profile.log_odds and profile.log_odds[0].by_class):
        return None
    then, few = profile.log_odds[0], rows.thinned(_ROWS)
    now = _ranges(_log_odds(predictor, few)[:, 0], few, np.array(then.cuts))
    other, target = np.array(then.by_class)
    apart = target - other
    rate = (np.array(now.shares) - other) @ apart / max(apart @ apart, 1e-12)
    return float(np.clip(rate, 0, 1))


def _log_odds(predictor: Predictor, rows: Rows) -> Floats:
    log_odds = predictor.log_odds(rows.values or {"": pl.Series(rows.label)})
    return np.clip(log_odds, -MOST_LOG_ODDS, MOST_LOG_ODDS)


def _column_ranges(column: Column, rows: Rows) -> Distribution:
    values = rows.values[column.name].to_numpy()
    if not column.kind.is_time:
        return _ranges(values, rows, _deciles(values, rows.weight))
    # Dates may move on, so all that can be wrong is a date from before training's.
    sane = values[np.abs(values) < (7e5 if column.kind == "date" else 6e10)]
    return _ranges(values, rows, np.sort(sane)[:1])


def _deciles(values: Floats, weight: Floats) -> Floats:
    """Values that start a bin. A frequent value gets a bin to itself."""
    finite = np.isfinite(values)
    distinct, place = np.unique(values[finite], return_inverse=True)
    reached = np.cumsum(np.bincount(place, weight[finite]))
    if len(distinct) <= _BINS:
        return distinct
    marks = np.searchsorted(reached, reached[-1] * np.arange(1, _BINS) / _BINS)
    frequent = np.flatnonzero(np.diff(reached, prepend=0) > reached[-1] / _BINS)
    starts = np.unique(np.concatenate([marks, frequent + 1]))
    cuts: Floats = distinct[starts[starts < len(distinct)]]
    return cuts


def _ranges(values: Floats, rows: Rows, cuts: Floats) -> Distribution:
    place = np.where(np.isnan(values), len(cuts) + 2, np.searchsorted(cuts, values, side="right"))
    return Distribution(cuts=tuple(cuts.tolist()), **_shares(place, len(cuts) + 3, rows))


def _levels(column: Column, rows: Rows) -> Distribution:
    series, weight = rows.values[column.name], rows.weight / rows.weight.sum()
    # Whole numbers, because a sum of floats depends on how threads share the rows.
    frame = pl.DataFrame({"level": series, "share": (weight * 2**50).astype(np.int64)})
    totals = frame.drop_nulls().group_by("level").agg(pl.col("share").sum(), pl.len())
    # A fresh row's level is unseen about as often as leaving one row out would lose it.
    fewest = FEWEST_ROWS if len(totals) > MOST_LEVELS else 1
    known = pl.Series(column.levels, dtype=series.dtype).implode()
    lasting = totals.filter(pl.col("level").is_in(known), pl.col("len") > fewest)
    levels = lasting.sort("share", "level", descending=True)["level"]
    top = min(len(levels), _LEVELS)
    bins = np.minimum(np.arange(len(levels)), top)
    place = series.replace_strict(levels, bins, default=top + 1, return_dtype=pl.Int64).to_numpy()
    place = np.where(series.is_null().to_numpy(), top + 2, place)
    return Distribution(levels=tuple(levels[:top]), **_shares(place, top + 3, rows))


def _shares(place: Ints, bins: int, rows: Rows) -> dict[str, Any]:
    def shares(weight: Floats) -> tuple[float, ...]:
        return tuple((np.bincount(place, weight, bins) / weight.sum()).round(6).tolist())

    classes = np.unique(rows.label).tolist()
    by_class = [shares(rows.weight * (rows.label == c)) for c in classes if classes == [0, 1]]
    return {"shares": shares(rows.weight), "by_class": tuple(by_class)}


def mean_ranges(
    predictor: Predictor, rows: Rows, timeline: Timeline | None, target: TrainedTarget
) -> tuple[tuple[float, float], ...]:
    """Find how far the calendar alone moves the mean probability; see `Profile.mean_ranges`."""
    rows = rows.thinned(LOOKED_AT)
    log_odds = _log_odds(predictor, rows)
    by_class = (target.predicted(log_odds) / [each or 1 for each in target.usual])[
        :, -log_odds.shape[1] :
    ]
    calendar = {f.name: f for e in predictor.ensembles for f in e.derived if f.cycle_days}
    parts = [np.zeros(len(rows)), *(f.compute(rows.values).to_numpy() for f in calendar.values())]
    if timeline:
        times = timeline.of(rows.values)
        parts += [timeline.days(times), bins_of(times, 2 * ENOUGH) * 1.0]
    means = [np.average(by_class, axis=0, weights=rows.sampling_weight), np.ones(by_class.shape[1])]
    for part in parts:
        place = np.unique(part, return_inverse=True)[1]
        sums = np.array([np.bincount(place, rows.weight * each) for each in by_class.T])
        means += [*(sums / np.bincount(place, rows.weight)).T[np.bincount(place) >= ENOUGH]]
    low, high = (end(means, axis=0).round(4).tolist() for end in (np.min, np.max))
    return tuple(zip(low, high, strict=True))
