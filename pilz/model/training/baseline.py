"""The best single feature, which a model has to beat to be worth its trees."""

from typing import Literal

from pilz.model.base import Frozen


class Baseline(Frozen):
    """Its figures are on the model's own measured rows, and are means over the classes."""

    feature: str
    roc_auc: float
    average_precision: float
    verdict: Literal["better", "no better", "chance"]
    """How the model compares: better than this feature, no better, or no better than chance."""
