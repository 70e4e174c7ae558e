"""A quick, rough fit, to see which of many columns are worth a careful one."""

from collections.abc import Mapping, Sequence

from pilz.learn.booster import boosters_of
from pilz.learn.derived.calendar import DateFeatures
from pilz.learn.folds import Fold
from pilz.learn.losses.base import LossOf
from pilz.learn.sampler import FixedSample, Rows
from pilz.learn.tree.grower import TreeShape
from pilz.model.columns import Column
from pilz.model.predictor import Predictor
from pilz.settings.train import Train

_STUMPS, _STUMP_RATE = 80, 0.15
_TREES, _SHAPE = 30, TreeShape(2, 2, 0.1)


def rough_fit(
    rows: Rows, fold: Fold, columns: Sequence[Column], losses: Mapping[int, LossOf]
) -> Predictor:
    """A fixed number of trees on the fold's training rows, so that no other row has a say."""
    ensembles = []
    for target, loss in losses.items():
        [booster] = boosters_of(
            FixedSample(rows), target, loss, [fold], columns, DateFeatures(), Train()
        )
        booster.refit_levels()
        for number in range(0, _STUMPS, 2):  # few to a sample, as many columns are nearly alike
            booster.boost_stumps(_STUMP_RATE, number, 2)
        for number in range(_STUMPS, _STUMPS + _TREES):
            booster.boost(_SHAPE, number)
        ensembles.append(booster.grown().ensemble())
    return Predictor(ensembles=tuple(ensembles))
