"""How good the predictions of an amount are, and how widely outcomes spread around them."""

import numpy as np

from pilz.model.base import Floats, Frozen

NARROWEST_RANGE, WIDEST_RANGE = 0.1, 0.98
SPREAD_SHARES = np.linspace(0, 1, 101)


class Tenth(Frozen):
    """A tenth of the rows by their predictions."""

    rows: float
    expected: float
    actual: float
    error: float
    """The standard error of the actual mean."""


class Merits(Frozen):
    """The figures of one way to predict."""

    deviance: float
    deviance_explained: float
    mean_absolute_error: float
    top_tenth_share: float | None
    """Of the total, in the tenth with the highest predictions. None for amounts of either sign."""


class AmountMetrics(Merits):
    """The model's figures on some rows, beside those of simpler ways to predict."""

    name: str = ""
    """Of the period or the segment."""
    rows: int
    mean: float
    mean_expected: float
    error: float
    """The standard error of the mean's distance from the expected one."""
    constant: Merits
    last_period: Merits | None = None
    """For a question: each row's own amount in the period before its cutoff."""
    tenths: tuple[Tenth, ...] = ()


class Spread(Frozen):
    """For each band of predictions, the percentiles of the outcomes around them."""

    cuts: tuple[float, ...]
    percentiles: tuple[tuple[float, ...], ...]
    is_ratio: bool
    """Whether they are multiples of the prediction, and not distances from it."""

    def ends(self, share: float) -> list[tuple[float, float]]:
        """Return for each band the two ends that hold this share of its outcomes."""
        ends = []
        for band in self.percentiles:
            below = (1 - share) / 2
            if np.interp(below, SPREAD_SHARES, band) == band[0]:  # as where many amounts are 0
                below = 0.0
            low, high = np.interp([below, below + share], SPREAD_SHARES, band).tolist()
            ends.append((float(f"{low:.6g}"), float(f"{high:.6g}")))
        return ends

    def around(self, expected: Floats, share: float) -> tuple[Floats, Floats]:
        """Return the low and the high end of each row's range."""
        low, high = np.array(self.ends(share))[np.searchsorted(self.cuts, expected, "right")].T
        return (
            (expected * low, expected * high)
            if self.is_ratio
            else (expected + low, expected + high)
        )


class AmountFigures(Frozen):
    """What a model of an amount keeps of the rows that it never saw."""

    metrics: AmountMetrics
    periods: tuple[AmountMetrics, ...] = ()
    spread: Spread
