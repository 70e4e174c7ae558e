"""The rate of a class, or the mean amount, among some sampled rows."""

import numpy as np

from pilz.evaluation.intervals import Estimate, amount, weighted_share
from pilz.learn.sampler import Rows
from pilz.model.base import Mask
from pilz.model.target import Amount, TrainedTarget


def rate_among(rows: Rows, inside: Mask, target: TrainedTarget, label: int) -> Estimate | None:
    """Return it with its interval. An amount's is for one unit of any exposure that is stated."""
    weight = rows.weight[inside]
    if not isinstance(target, Amount):
        return weighted_share(rows.label[inside] == label, weight)
    if not inside.any():
        return None
    amounts, exposure = (each[inside] for each in rows.outcome)
    mean = float(weight @ amounts / (weight @ exposure))
    variance = np.square(weight * (amounts - mean * exposure)).sum() / (weight @ exposure) ** 2
    return amount(mean, float(variance))


def predicted_name(target: TrainedTarget, label: int) -> str:
    """Return the name of this class or, if an amount is predicted, of that."""
    return target.column if isinstance(target, Amount) else target.classes[label]
