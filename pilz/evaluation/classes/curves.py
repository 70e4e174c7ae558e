"""Curves and tables of one class against the rest."""

from dataclasses import dataclass

import numpy as np

from pilz.evaluation.classes.ranking import Ranking
from pilz.evaluation.intervals import Estimate, share
from pilz.evaluation.timed_rows import TimedRows
from pilz.model.base import Floats

_POINTS = 100
_LIFT_AT = (0.001, 0.01, 0.05, 0.1, 0.2, 0.5)
_RELIABILITY_BINS = 10


@dataclass(frozen=True)
class CurvePoint:
    """A point of the precision-recall curve, the ROC curve and the cost curve."""

    threshold: float
    flagged_share: float
    precision: float
    recall: float
    false_positive_rate: float
    cost: float


@dataclass(frozen=True)
class ReliabilityBin:
    """Rows of similar probability, and their true rate."""

    rows: float
    mean_probability: float
    rate: Estimate


@dataclass(frozen=True)
class Lift:
    """What flagging a share of the rows from the top would catch."""

    top_share: float
    precision: float
    recall: float
    lift: float


def curve(ranking: Ranking, through: float | None = None) -> list[CurvePoint]:
    """Evenly spread in recall and in volume, and with a point at the threshold `through`."""
    hits, alarms = np.cumsum(ranking.target.weight), np.cumsum(ranking.other.weight)
    recall, fallout = hits / max(hits[-1], 1e-300), alarms / max(alarms[-1], 1e-300)
    cost = ranking.target.cost.sum() - np.cumsum(ranking.saving)
    marks = np.linspace(0, 1, _POINTS + 1)
    lines = {*np.searchsorted(recall, marks), *np.searchsorted(fallout, marks), len(hits) - 1}
    if through is not None:
        lines.add(max(int((ranking.score >= through).sum()) - 1, 0))
    columns = [ranking.score, (hits + alarms) / (hits + alarms)[-1], hits / (hits + alarms)]
    table = np.stack([*columns, recall, fallout, cost], axis=1)
    return [CurvePoint(*table[line].tolist()) for line in sorted(lines) if line < len(hits)]


def reliability(ranking: Ranking, timed: TimedRows | None = None) -> list[ReliabilityBin]:
    """Rising. Each bin expects as many target rows: equal sizes would hide the rare ones."""
    expected = ranking.score * ranking.weight
    middle = (np.cumsum(expected) - expected / 2) / expected.sum()
    place = np.minimum(middle * _RELIABILITY_BINS, _RELIABILITY_BINS - 1).astype(int)
    bins, lines = [], timed.ranking() if timed else ranking
    # Each row's line is the one whose score is nearest.
    place_of = place[np.searchsorted(-(ranking.score[1:] + ranking.score[:-1]) / 2, -lines.score)]
    for number in np.unique(place)[::-1]:
        inside = (place == number).astype(np.float64)
        rows = float(inside @ ranking.weight)
        rate, among = _rate(ranking, inside), place_of == number
        if timed:
            rate = timed.across_periods(rate, among * lines.target.weight, among * lines.weight)
        if rate:
            bins.append(ReliabilityBin(rows, float(inside @ expected) / rows, rate))
    return bins


def lift(ranking: Ranking) -> list[Lift]:
    """The lift of each usual share that holds at least ten rows."""
    total, everything = float(ranking.target.weight.sum()), float(ranking.weight.sum())
    table = []
    for top in _LIFT_AT:
        if total and top * everything >= 10:
            hits = float(ranking.flagged(ranking.top(top)) @ ranking.target.weight)
            table.append(Lift(top, hits / top / everything, hits / total, hits / total / top))
    return table


def _rate(ranking: Ranking, inside: Floats) -> Estimate | None:
    target, other = ranking.target, ranking.other
    weights = (target.row_weight(inside), other.row_weight(inside))
    return share(float(inside @ target.weight), float(inside @ other.weight), weights)
