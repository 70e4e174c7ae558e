"""Tell whether a batch's scores cannot be right, before anyone acts on them.

Unlike `monitor`, this looks only for what no small or seasonal batch would show.
"""

import math
from collections.abc import Mapping, Sequence
from datetime import date, timedelta
from typing import NamedTuple

import numpy as np

from pilz.evaluation.sentences import percent
from pilz.model.model import StoredModel
from pilz.model.training.profile import Distribution
from pilz.model.training.score_histogram import ScoreHistogram

MATTERS = 0.1
"""The share of a model's importance whose loss spoils its scores."""
_SEVERALFOLD = 3.0
_SURPRISE = 14.0
"""Minus the logarithm of the chance of a false alarm, which is about one in a million."""
FEWEST_JUDGED = 30
_LOADING_DAYS, _USUAL_DAYS, _TRICKLE = 3, 400, 0.1
_STALE_ROWS = 0.25
_MOST_PERIODS = 12


def stopped_events(table: str, events: Mapping[int, int], cutoffs: Mapping[int, int]) -> str | None:
    """Say so if many rows look back on days with next to no events. Both are counts by day."""
    days = np.array(sorted(cutoffs))
    later = np.cumsum([cutoffs[day] for day in days[::-1]])[::-1]
    if not len(days) or not events:
        return None
    cutoff = int(days[later > _STALE_ROWS * later[0]][-1])
    if not (stop := stop_of(events, cutoff)):
        return None
    return (
        f"{table} has {stop.found:,} events from {_date(stop.day)} to {_date(cutoff)}, where no "
        f"{stop.days} days before had fewer than {stop.usual:,}. It seems to have stopped loading"
    )


class Stop(NamedTuple):
    """The day from which a table has next to no events."""

    day: int
    found: int
    """The events since."""
    usual: int
    """The fewest events that so many `days` had before."""
    days: int


def stop_of(events: Mapping[int, int], cutoff: int) -> Stop | None:
    """Find whether the events, which are counted by day, stop some days before the cutoff."""
    if not (known := [day for day in events if day <= cutoff]):
        return None
    first = max(min(known), max(known) - 2 * _USUAL_DAYS)
    daily = np.array([events.get(day, 0) for day in range(first, cutoff + 1)])
    totals = np.append(0, daily.cumsum())
    for start in range(2, len(daily) - _LOADING_DAYS):
        # The table's first days are passed over, since it may have started slowly.
        since = max(start - _USUAL_DAYS, start // 4)
        size = min(len(daily) - start, start - since)
        quietest = (totals[since + size : start + 1] - totals[since : start + 1 - size]).min()
        found = totals[-1] - totals[start]
        has_stopped = daily[start] * size < _TRICKLE * quietest
        if has_stopped and found < _TRICKLE * quietest and quietest - found > _SURPRISE:
            return Stop(first + start, int(found), int(quietest), size)
    return None


def _date(day: int) -> date:
    return date(1970, 1, 1) + timedelta(days=day)


def missing_features(model: StoredModel, rows: int, filled: Mapping[str, int]) -> str | None:
    """Say so if features that matter have lost most of their values."""
    training, lost = model.training, {}
    for column, count in filled.items():
        usual = 1 - training.profile.columns[column].shares[-1]
        if 2 * count < usual * rows and (usual * rows - count) ** 2 > _SURPRISE * usual * rows:
            lost[column] = f"{column} in {percent(count / rows)}, against {percent(usual)}"
    if sum(training.importances.get(column, 0) for column in lost) < MATTERS:
        return None
    return (
        "Features that matter have a value in far fewer rows than in training: "
        f"{'; '.join(lost.values())}"
    )


def odd_mean(
    model: StoredModel, rows: int, means: Sequence[float], earlier: float | None
) -> str | None:
    """Say so if a class's mean probability is severalfold beyond all that is known to be usual.

    `earlier` is the mean of the last batch that was published.
    """
    training, target = model.training, model.target
    if not training.profile.mean_ranges and (training.split.timeline or training.profile.timeless):
        return None  # an earlier format, which does not say how far the calendar moves it
    for at, (label, mean) in enumerate(zip(target.modelled, means, strict=True)):
        rate, histogram = target.base_rates[label], training.held_out[at]
        ranges = training.profile.mean_ranges
        usual = [rate, *(rate * end for end in (ranges[at] if ranges else ()))]
        usual += [_mean_of_table(model, at), *filter(None, [earlier])]
        nearest = min(max(mean, min(usual)), max(usual))
        is_judged = target.has_one_score or 2 * rate * len(means) > 1
        is_off = not nearest / _SEVERALFOLD < mean < nearest * _SEVERALFOLD
        if is_judged and is_off and _surprise(histogram, rows, mean / nearest) > _SURPRISE:
            of_class = target.suffix(label)
            return (
                f"The mean probability{of_class} is {mean:.3g}. The base rate is {rate:.3g}, and "
                f"no period of the training rows went {'above' if mean > nearest else 'below'} "
                f"{nearest:.3g}"
            )
    return None


def odd_amount(model: StoredModel, rows: int, mean: float, earlier: float | None) -> str | None:
    """Say so if the mean amount is severalfold beyond the usual, and no choice of rows explains it.

    With a stated exposure only an earlier batch says what is usual, as rows may be quoted per day.
    """
    target, figures = model.amount, model.training.amounts
    assert target and figures
    [ends], usual = model.training.profile.mean_ranges, [*filter(None, [earlier])]
    if target.largest or not target.exposure:
        usual += [figures.metrics.mean_expected * end for end in ends]
        usual += [period.mean_expected for period in figures.periods]
    if not (target.power and usual and rows >= FEWEST_JUDGED):
        return None
    nearest = min(max(mean, min(usual)), max(usual))
    noise = np.std([each.expected for each in figures.metrics.tenths]) / math.sqrt(rows)
    is_usual = nearest / _SEVERALFOLD < mean < nearest * _SEVERALFOLD
    if is_usual or (mean - nearest) ** 2 < 2 * _SURPRISE * noise**2:
        return None
    side = "above" if mean > nearest else "below"
    return f"The mean expected amount is {mean:.4g}, where none before was {side} {nearest:.4g}"


def _mean_of_table(model: StoredModel, ensemble: int) -> float:
    """The training table's own rows, unweighted, may hold the classes in other shares."""
    histogram, training = model.training.held_out[ensemble], model.training
    share = training.class_rows[model.target.modelled[ensemble]] / training.rows
    target, other = (
        np.dot(histogram.probability, side) / max(sum(side), 1e-300)
        for side in (histogram.target, histogram.other)
    )
    return float(share * target + (1 - share) * other)


def _surprise(histogram: ScoreHistogram, rows: int, ratio: float) -> float:
    """Chernoff's bound for the mean of so many rows like training's to be off by this ratio."""
    weight, probability = np.add(histogram.target, histogram.other), np.array(histogram.probability)
    relative = probability / np.average(probability, weights=weight)
    tilts = np.geomspace(1e-4, 30, 60)[:, None] * np.sign(ratio - 1)
    moments = np.logaddexp.reduce(tilts * relative + np.log(weight / weight.sum()), axis=1)
    return float(rows * (tilts[:, 0] * ratio - moments).max()) * (rows >= FEWEST_JUDGED)


def with_parts(model: StoredModel) -> StoredModel:
    """Give each small count that could be a month or a weekday a bin for each of its values."""
    columns, periods = dict(model.training.profile.columns), np.arange(1.0, _MOST_PERIODS + 2)
    for column in (column for column in model.inputs if not column.categorical):
        then = columns[column.name]
        is_cycle = bool(then.cuts) and set(then.cuts) <= set(periods)
        places = np.searchsorted(then.cuts, periods[:-1], side="right")
        # A column that has died reads as 0 or as missing, and so names no part.
        by_class = [(0, *np.take(each, places), 0, 0, 0) for each in then.by_class if is_cycle]
        shares = (0,) * (len(periods) + 3)
        columns[column.name] = Distribution(
            cuts=tuple(periods), shares=shares, by_class=tuple(by_class)
        )
    profile = model.training.profile.model_copy(update={"columns": columns})
    return model.model_copy(
        update={"training": model.training.model_copy(update={"profile": profile})}
    )


def is_a_part(model: StoredModel, bins: Mapping[str, Sequence[int]], mean: float) -> bool:
    """Whether the batch is a part of the population, such as one month or plan, with that rate."""
    rate = model.target.base_rates[-1]
    for column, counts in bins.items():
        if not (then := model.training.profile.columns[column]).by_class:
            continue
        other, target = np.array(then.by_class) * [[1 - rate], [rate]]
        rates = np.where(target + other > 0, target / (target + other).clip(1e-300), rate)
        rates[then.unseen_bin :] = rate
        if 1 / 2 < mean / max(np.average(rates, weights=counts), 1e-300) < 2:
            return True
    return False


def short_history(table: str, by_day: Mapping[int, int], usual_days: int) -> str | None:
    """Say so if a history reaches back so little that most rows would pass for first ones."""
    days = max(by_day, default=0) - min(by_day, default=0) + 1
    if _SEVERALFOLD * days >= usual_days:
        return None
    return (
        f"The {table} spans {days:,} days, against {usual_days:,} in training. The source must "
        "hold the earlier rows too, and score.source.where can pick the new ones"
    )
