"""How good the expected amounts are, from a weighted sample of rows."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Protocol

import numpy as np

from pilz.model.base import Floats, Ints, Mask
from pilz.model.target import Amount
from pilz.model.training.amounts import (
    SPREAD_SHARES,
    AmountFigures,
    AmountMetrics,
    Merits,
    Spread,
    Tenth,
)

_TENTHS, _ROWS_A_BAND = 10, 300


@dataclass(frozen=True)
class Outcomes:
    """Rows with their true and their expected amounts."""

    target: Amount
    amount: Floats
    expected: Floats
    exposure: Floats
    weight: Floats
    entity: Ints
    last_period: Floats | None

    @classmethod
    def of(cls, target: Amount, rows: "AmountRows", raw: Floats) -> "Outcomes":
        """`raw` has the sums that predictors which never saw these rows gave them."""
        amount, exposure = rows.outcome
        expected = exposure * target.rate(raw[:, 0])
        exposure = np.ones(len(amount)) if target.largest else exposure  # no constant knows that
        return cls(
            target, amount, expected, exposure, rows.weight, rows.split_hash, rows.last_period
        )

    def where(self, mask: Mask) -> "Outcomes":
        """Return those where the mask is true."""
        arrays = {k: v[mask] for k, v in vars(self).items() if isinstance(v, np.ndarray)}
        return replace(self, **arrays)  # type: ignore[arg-type]

    def mean_of(self, values: Floats) -> float:
        """Average these values, one for each row, over the table."""
        return float(self.weight @ values / self.weight.sum())

    def error_of(self, gaps: Floats) -> float:
        """Return the standard error of the mean of these values, with each entity as one draw."""
        place = np.unique(self.entity, return_inverse=True)[1]
        sums = np.bincount(place, self.weight * (gaps - self.mean_of(gaps)))
        return float(np.sqrt(sums @ sums) / self.weight.sum())

    def deviances(self, predicted: Floats) -> Floats:
        """Return each row's deviance from these predictions."""
        power, rate, mean = (
            self.target.power,
            self.amount / self.exposure,
            predicted / self.exposure,
        )
        if power:  # a refund, or a prediction of 0, has no finite deviance
            least = 1e-3 * self.mean_of(np.abs(rate)) + 1e-300
            rate, mean = np.maximum(rate, least * 1e-6 * (power == 2)), np.maximum(mean, least)
        return self.exposure * unit_deviance(rate, mean, power)

    def top_share(self, predicted: Floats, share: float = 1 / _TENTHS) -> Floats:
        """Return how much of each row lies in that share with the highest predictions."""
        place = np.unique(-predicted, return_inverse=True)[1]
        sizes = np.bincount(place, self.weight)
        room = self.weight.sum() * share - (sizes.cumsum() - sizes)
        return np.asarray(np.clip(room / sizes, 0, 1)[place])


class AmountRows(Protocol):
    """A sample of rows with amounts."""

    @property
    def outcome(self) -> tuple[Floats, Floats]:
        """Their amounts and exposures."""

    @property
    def weight(self) -> Floats:
        """How many rows of the table each stands for."""

    @property
    def split_hash(self) -> Ints:
        """The same for all rows of an entity."""

    @property
    def last_period(self) -> Floats | None:
        """Their amounts before the cutoff."""


def unit_deviance(actual: Floats, mean: Floats, power: float) -> Floats:
    """Return the Tweedie deviance of each row, for a power of 0, 1, 1.5 or 2."""
    if power == 0:
        return np.square(actual - mean)
    if power == 1.5:
        return np.asarray(4 * np.square(np.sqrt(actual) - np.sqrt(mean)) / np.sqrt(mean))
    logarithm = np.log(np.maximum(actual / mean, 1e-300))
    half = actual * logarithm - actual + mean if power == 1 else actual / mean - 1 - logarithm
    return np.asarray(2 * half)


def amount_metrics(rows: Outcomes, name: str = "") -> AmountMetrics:
    """Measure the model, a constant and the last period's amounts. A named part has no tenths."""
    mean = rows.mean_of(rows.amount)
    constant = rows.exposure * mean / rows.mean_of(rows.exposure)
    of_constant = rows.mean_of(rows.deviances(constant)) if np.ptp(rows.amount) else 0

    def merits(predicted: Floats) -> Merits:
        deviance, top = rows.mean_of(rows.deviances(predicted)), None
        if rows.target.power and mean > 0:
            top = _short(rows.mean_of(rows.top_share(predicted) * rows.amount) / mean)
        return Merits(
            deviance=_short(deviance),
            deviance_explained=_short(1 - deviance / of_constant) if of_constant > 0 else 0,
            mean_absolute_error=_short(rows.mean_of(np.abs(rows.amount - predicted))),
            top_tenth_share=top,
        )

    before = None if rows.last_period is None else np.nan_to_num(rows.last_period, nan=mean)
    return AmountMetrics(
        **merits(rows.expected).model_dump(),
        name=name,
        rows=round(rows.weight.sum()),
        mean=_short(mean),
        mean_expected=_short(rows.mean_of(rows.expected)),
        error=_short(rows.error_of(rows.amount - rows.expected)),
        constant=merits(constant),
        last_period=None if before is None else merits(before),
        tenths=() if name else tuple(map(_tenth, _bands(rows, _TENTHS)[1])),
    )


def spread_of(rows: Outcomes) -> Spread:
    """Record how outcomes lie around their predictions, which differs with the prediction."""
    cuts, bands = _bands(rows, int(np.clip(len(rows.amount) // _ROWS_A_BAND, 1, _TENTHS)))
    # As a multiple of a small prediction, a refund would be of any size.
    has_refunds = any(
        band.mean_of(np.where(band.amount < 0, 1.0, 0)) >= SPREAD_SHARES[1] for band in bands
    )
    percentiles, is_ratio = [], bool(rows.target.power) and not has_refunds
    for band in bands:
        gaps = band.amount / band.expected if is_ratio else band.amount - band.expected
        found = np.quantile(gaps, SPREAD_SHARES, weights=band.weight, method="inverted_cdf")
        percentiles.append(tuple(float(f"{each:.5g}") for each in found))
    return Spread(cuts=cuts, percentiles=tuple(percentiles), is_ratio=is_ratio)


def _bands(rows: Outcomes, count: int) -> tuple[tuple[float, ...], list[Outcomes]]:
    """Part the rows by their predictions. No cut lies on one, which engines might round apart."""
    values, place = np.unique(rows.expected.astype(np.float32), return_inverse=True)
    sizes = np.bincount(place, rows.weight)
    band = ((sizes.cumsum() - sizes / 2) / sizes.sum() * count).astype(int)
    _, first, band = np.unique(band, return_index=True, return_inverse=True)
    cuts = (values[first[1:]].astype(float) + values[first[1:] - 1]) / 2
    return tuple(cuts.tolist()), [rows.where(band[place] == at) for at in range(len(first))]


def _tenth(rows: Outcomes) -> Tenth:
    return Tenth(
        rows=round(rows.weight.sum()),
        expected=_short(rows.mean_of(rows.expected)),
        actual=_short(rows.mean_of(rows.amount)),
        error=_short(rows.error_of(rows.amount - rows.expected)),
    )


def _short(value: float) -> float:
    """Round a figure, so that the last bits of a sum cannot change a model's id."""
    return float(f"{value:.7g}")


def amount_figures(rows: Outcomes, periods: Mapping[str, Mask]) -> AmountFigures:
    """Return all that a model keeps of these rows."""
    by_period = (amount_metrics(rows.where(m), start) for start, m in periods.items() if m.any())
    return AmountFigures(
        metrics=amount_metrics(rows), periods=tuple(by_period), spread=spread_of(rows)
    )
