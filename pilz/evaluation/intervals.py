"""Estimates with 95% intervals."""

import math
import statistics
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from pilz.model.base import Floats, Ints, Mask

Z = 1.96


@dataclass(frozen=True)
class Estimate:
    """A value and its interval."""

    value: float
    low: float
    high: float

    def times(self, factor: float) -> "Estimate":
        """The estimate of a multiple of the value."""
        return Estimate(self.value * factor, self.low * factor, self.high * factor)

    @property
    def error(self) -> float:
        """About one standard error."""
        return (self.high - self.low) / 2 / Z


def share(
    part: float, rest: float, weights: tuple[float, float] = (1, 1), z: float = Z
) -> Estimate | None:
    """Wilson's interval. `weights` are what one sampled row of each kind stands for."""
    if part + rest <= 0:
        return None
    value = part / (part + rest)
    rows = (part + rest) / ((1 - value) * weights[0] + value * weights[1])
    middle = (value + z**2 / 2 / rows) / (1 + z**2 / rows)
    reach = z * math.sqrt(value * (1 - value) / rows + z**2 / 4 / rows**2) / (1 + z**2 / rows)
    return Estimate(
        value, max(min(middle - reach, value), 0.0), min(max(middle + reach, value), 1.0)
    )


def share_of_sums(weight: Sequence[float], squares: Sequence[float]) -> Estimate | None:
    """From the weights of the part and of the rest, and the sums of their squares."""
    pooled = sum(squares) / max(sum(weight), 1e-300)
    part, rest = (s / w if w else pooled for w, s in zip(weight, squares, strict=True))
    return share(float(weight[0]), float(weight[1]), (float(part), float(rest)))


def weighted_share(is_part: Mask, weight: Floats) -> Estimate | None:
    """The share of these rows that are in the part."""
    sums = ([float(w[is_part].sum()), float(w[~is_part].sum())] for w in (weight, weight**2))
    return share_of_sums(*sums)


def amount(value: float, variance: float) -> Estimate:
    """A normal interval around a value."""
    reach = Z * math.sqrt(max(variance, 0.0))
    return Estimate(value, value - reach, value + reach)


def widened(estimate: Estimate, by_period: Sequence[float]) -> Estimate:
    """Add the variation between periods, as far as their own sampling errors do not explain it."""
    count = len(by_period)
    if count < 2:
        return estimate
    between = max(statistics.variance(map(float, by_period)) - count * estimate.error**2, 0.0)
    reach = Z * math.sqrt(between * (1 + 1 / count))
    value = estimate.value
    below, above = (math.hypot(value - end, reach) for end in (estimate.low, estimate.high))
    return Estimate(value, value - below, value + above)


def design_effect(entity: Ints, label: Ints, probability: Floats, weight: Floats) -> float:
    """Return the factor on a figure's variance, where an entity has several rows.

    A precision varies with the rows' errors, and a recall with the target rows' probabilities.
    """
    place, is_target = np.unique(entity, return_inverse=True)[1], label == 1
    if not is_target.any() or place.max() + 1 == len(place):
        return 1.0
    of_targets = is_target * (probability - np.average(probability, weights=weight * is_target))
    errors = is_target - probability
    factor = 1.0
    for error in (errors - np.average(errors, weights=weight), of_targets):
        apart = np.square(weight * error).sum()
        together = np.square(np.bincount(place, weight * error)).sum()
        factor = max(factor, float(together / apart) if apart else 1.0)
    return round(factor, 3)
