"""Whether a batch is distributed as training was."""

import math
from dataclasses import dataclass

import numpy as np

from pilz.evaluation.intervals import share
from pilz.evaluation.sentences import percent
from pilz.model.base import Floats
from pilz.model.training.amounts import AmountFigures
from pilz.model.training.profile import Distribution
from pilz.model.training.score_histogram import ScoreHistogram

BEYOND_CHANCE = 4.5
"""Standard errors: one false alarm in 100,000 checks, as each night has many."""
_RATE_STEP = 0.05
"""The least change in the missing or unseen share that is an alert by itself."""
_RAREST = 1e-4
_SMOOTHING_ROWS = 5


@dataclass(frozen=True)
class Shift:
    """How one column's distribution differs from training's."""

    column: str
    psi: float
    """Population stability index: 0 for the same distribution; 0.25 is a large shift."""
    missing: float
    missing_in_training: float
    unseen: float
    unseen_in_training: float
    alert: str | None


def shift_of(
    column: str, then: Distribution, then_rows: float, counts: Floats, most: float
) -> Shift:
    """Compare a batch's counts with training's shares. A PSI beyond `most` is an alert."""
    rows, expected = float(counts.sum()), np.array(then.shares)
    missing, unseen = then.missing_bin, then.unseen_bin
    # Fewer unseen values than expected is no fault.
    spare = max(expected[unseen] - counts[unseen] / rows, 0.0)
    expected[unseen - 1 : unseen + 1] += (spare, -spare)
    expected = np.maximum(expected, _RAREST)
    found = (counts + _SMOOTHING_ROWS * expected) / (rows + _SMOOTHING_ROWS)
    psi = float(((found - expected) * np.log(found / expected)).sum())
    alerts = [
        f"{word} in {percent(counts[place] / rows)} of rows, against {percent(then.shares[place])} "
        "in training"
        for word, place in (("missing", missing), ("unseen values", unseen))
        if _rate_moved(counts[place], rows, then.shares[place], then_rows, place == missing)
    ]
    if psi > most + _chi_square(len(counts) - 1) * (1 / rows + 1 / then_rows):
        alerts.append(f"its distribution has shifted (PSI {psi:.2f})")
    return Shift(
        column=column,
        psi=psi,
        missing=float(counts[missing] / rows),
        missing_in_training=then.shares[missing],
        unseen=float(counts[unseen] / rows),
        unseen_in_training=then.shares[unseen],
        alert=alerts[0] if alerts else None,
    )


def _rate_moved(
    count: float, rows: float, before: float, before_rows: float, or_fell: bool
) -> bool:
    now = share(count, rows - count, z=BEYOND_CHANCE)
    then = share(before * before_rows, (1 - before) * before_rows, z=BEYOND_CHANCE / 2)
    if not (now and then):
        return False
    return now.low > then.high + _RATE_STEP or (or_fell and now.high < then.low - _RATE_STEP)


def _chi_square(freedom: int) -> float:
    """The value that chance passes that rarely (Wilson and Hilferty's approximation)."""
    spread = 2 / (9 * freedom)
    return freedom * (1 - spread + BEYOND_CHANCE * math.sqrt(spread)) ** 3


def probability_histogram(histogram: ScoreHistogram) -> Distribution:
    """Tenths of the counted rows, by their probability."""
    weight = np.add(histogram.target, histogram.other)[::-1]
    tenth = ((np.cumsum(weight) - weight / 2) / weight.sum() * 10).astype(int)
    _, first, place = np.unique(tenth, return_index=True, return_inverse=True)
    # Midway between two lines, so that a frequent probability lies clear of every cut.
    probability = np.array(histogram.probability)[::-1]
    cuts = (probability[first[1:]] + probability[first[1:] - 1]) / 2
    shares = np.bincount(place, weight) / weight.sum()
    return Distribution(cuts=tuple(cuts.tolist()), shares=(*shares.tolist(), 0.0, 0.0))


def log_odds_histogram(histogram: ScoreHistogram) -> Distribution:
    """The same tenths, cut in log-odds."""
    tenths = probability_histogram(histogram)
    return tenths.model_copy(update={"cuts": tuple(math.log(p / (1 - p)) for p in tenths.cuts)})


def as_probabilities(log_odds: Distribution) -> Distribution:
    """A binary model's distribution of log-odds, cut in probabilities."""
    cuts = tuple(1 / (1 + math.exp(-cut)) for cut in log_odds.cuts)
    return log_odds.model_copy(update={"cuts": cuts})


def expected_histogram(figures: AmountFigures) -> Distribution:
    """Return the bands of the expected amounts, which hold like numbers of the measured rows."""
    bands = len(figures.spread.percentiles)
    return Distribution(cuts=figures.spread.cuts, shares=(*[1 / bands] * bands, 0.0, 0.0))
