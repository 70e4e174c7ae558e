"""A quick, rough fit, to see which of many columns are worth a careful one."""

from collections.abc import Sequence

from pilz.learn.booster import Booster
from pilz.learn.derived.calendar import DateFeatures
from pilz.learn.folds import Fold
from pilz.learn.sampler import FixedSample, Rows
from pilz.learn.tree.grower import TreeShape
from pilz.model.columns import Column
from pilz.model.predictor import Predictor
from pilz.settings.train import Train

_STAGES = ((TreeShape(1, 1, 0.15), 80), (TreeShape(2, 2, 0.1), 30))


def rough_fit(rows: Rows, fold: Fold, columns: Sequence[Column], n_classes: int) -> Predictor:
    """A fixed number of trees on the fold's training rows, so that no other row has a say."""
    ensembles = []
    for target in range(n_classes) if n_classes > 2 else [1]:
        booster = Booster(FixedSample(rows), target, fold, columns, DateFeatures(), Train())
        shapes = [shape for shape, trees in _STAGES for _ in range(trees)]
        booster.refit_levels()
        for number, shape in enumerate(shapes):
            booster.boost(shape, number, shape.depth == 1)
        ensembles.append(booster.ensemble())
    return Predictor(ensembles=tuple(ensembles))
