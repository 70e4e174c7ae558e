"""Two models on rows that neither saw, with an interval on each difference."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from pilz.evaluation.amounts.metrics import Outcomes
from pilz.evaluation.intervals import Estimate, amount
from pilz.model.base import Floats, Ints, Mask

_ROUNDING = 1e-5
"""A smaller share of the loss is no win: the same trees, tuned and untuned, differ by it."""
_DRAW = 0.005
"""The share of the loss by which two trainings on like rows may differ."""
_BLOCKS, _BUCKETS = 50, 500


@dataclass(frozen=True)
class Paired:
    """One figure of both models."""

    first: float
    second: float
    difference: Estimate
    """The second's, less the first's."""


@dataclass(frozen=True)
class Comparison:
    """The current or first model against the new or second one, on the same rows."""

    current_id: str
    new_id: str
    rows: int
    current_log_loss: float
    new_log_loss: float
    gain: Estimate
    """By how much the new one's log loss is lower."""
    figures: dict[str, Paired]
    replaced: bool = False
    loss: str = "log loss"
    """For an amount, the three fields of the log loss hold the deviance."""

    def judged(self, *, is_fresher: bool) -> "Comparison":
        """A model that `is_fresher` knows later rows than any fold can show, so a draw will do."""
        loss = self.current_log_loss
        is_no_worse = self.gain.high > -_DRAW * loss
        wins = is_no_worse if is_fresher else self.gain.low > _ROUNDING * loss
        return replace(self, replaced=wins)


def compared(
    ids: tuple[str, str], predicted: tuple[Floats, Floats], label: Ints, weight: Floats, owner: Ints
) -> Comparison:
    """`predicted` has each model's probabilities by class. Rows of one `owner` go together.

    Intervals come from leaving out each of some blocks of owners in turn.
    """
    block, every = owner // 7919 % _BLOCKS, np.arange(len(label))
    rest = _without_each(np.bincount(block, weight, _BLOCKS))
    losses = (-np.log(np.maximum(each[every, label], 1e-16)) * weight for each in predicted)
    found = {"log_loss": [_without_each(np.bincount(block, x, _BLOCKS)) / rest for x in losses]}
    classes = [c for c in np.unique(label).tolist() if c or predicted[0].shape[1] > 2]
    ranked = [
        np.mean([_ranking(each[:, c], label == c, weight, block) for c in classes], axis=0)
        for each in predicted
    ]
    found |= {"average_precision": [r[0] for r in ranked], "roc_auc": [r[1] for r in ranked]}
    figures = {name: _paired(*both) for name, both in found.items()}
    loss = figures["log_loss"]
    gain = Estimate(-loss.difference.value, -loss.difference.high, -loss.difference.low)
    return Comparison(*ids, len(label), loss.first, loss.second, gain, figures)


def compared_amounts(ids: tuple[str, str], first: Outcomes, expected: Floats) -> Comparison:
    """Do the same for an amount. The second model has these `expected` amounts."""
    block = first.entity // 7919 % _BLOCKS
    rest = _without_each(np.bincount(block, first.weight, _BLOCKS))

    def paired(figure: Callable[[Floats], Floats]) -> Paired:
        sums = (
            np.bincount(block, first.weight * figure(each), _BLOCKS)
            for each in (first.expected, expected)
        )
        return _paired(*(_without_each(each) / rest for each in sums))

    loss = paired(first.deviances)
    figures = {"deviance": loss, "mean_absolute_error": paired(lambda e: np.abs(first.amount - e))}
    gain = Estimate(-loss.difference.value, -loss.difference.high, -loss.difference.low)
    return Comparison(*ids, len(block), loss.first, loss.second, gain, figures, loss="deviance")


def _without_each(by_block: Floats | Ints) -> Floats:
    """The sum over all blocks, and then that sum without each block."""
    total = by_block.sum(axis=0, keepdims=True)
    sums: Floats = np.maximum(np.concatenate([total, total - by_block]), 1e-300)
    return sums


def _ranking(probability: Floats, is_target: Mask, weight: Floats, block: Ints) -> Floats:
    """Average precision and ROC AUC, each as `_without_each` orders them."""
    odds = np.clip(probability, 1e-16, 1 - 1e-16)
    buckets, line = np.unique(-np.floor(np.log(odds / (1 - odds)) * _BUCKETS), return_inverse=True)
    slot, size = block * len(buckets) + line, _BLOCKS * len(buckets)
    target, other = (
        _without_each(np.bincount(slot, weight * side, size).reshape(_BLOCKS, -1))
        for side in (is_target, ~is_target)
    )
    hits, alarms = target.cumsum(axis=1), other.cumsum(axis=1)
    precision = (target * (hits / (hits + alarms))).sum(axis=1) / hits[:, -1]
    auc = (other * (hits - target / 2)).sum(axis=1) / hits[:, -1] / alarms[:, -1]
    return np.stack([precision, auc])


def _paired(first: Floats, second: Floats) -> Paired:
    difference = second - first
    variance = float(difference[1:].var()) * (_BLOCKS - 1)
    return Paired(float(first[0]), float(second[0]), amount(float(difference[0]), variance))
