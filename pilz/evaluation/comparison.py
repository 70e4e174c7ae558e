"""Whether a new model beats the current one, on rows that neither saw."""

from dataclasses import dataclass

import numpy as np

from pilz.evaluation.intervals import Estimate, amount
from pilz.model.base import Floats

_ROUNDING = 1e-5
"""A smaller share of the loss is no win: the same trees, tuned and untuned, differ by it."""
_DRAW = 0.005
"""The share of the loss by which two trainings on like rows may differ."""


@dataclass(frozen=True)
class Comparison:
    """Two models' log losses on the same rows, and whether the new one won."""

    current_id: str
    new_id: str
    rows: int
    current_log_loss: float
    new_log_loss: float
    gain: Estimate
    replaced: bool


def compare(
    ids: tuple[str, str],
    predicted: tuple[Floats, Floats],
    weight: Floats,
    *,
    is_fresher: bool = False,
) -> Comparison:
    """`predicted` are what the current and the new model gave each row's own class.

    A model that `is_fresher` knows later rows than any fold can show, so a draw is enough.
    """
    current, new = (-np.log(np.maximum(given, 1e-16)) for given in predicted)
    share = weight / weight.sum()
    gain = float(share @ (current - new))
    estimate = amount(gain, float(np.square(share * (current - new - gain)).sum()))
    loss = float(share @ current)
    return Comparison(
        *ids,
        rows=len(weight),
        current_log_loss=loss,
        new_log_loss=float(share @ new),
        gain=estimate,
        replaced=estimate.high > -_DRAW * loss if is_fresher else gain > _ROUNDING * loss,
    )
