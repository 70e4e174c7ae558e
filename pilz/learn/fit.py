"""Learn a calibrated predictor from a sampler, with predictions on rows it never saw."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from pilz.learn.booster import BoostedTree, Booster
from pilz.learn.calibration import calibrate, cross_calibrate
from pilz.learn.derived.calendar import DateFeatures
from pilz.learn.folds import Fold
from pilz.learn.sampler import Rows, Sampler
from pilz.learn.schedule import Schedule
from pilz.model.base import Floats
from pilz.model.columns import Column
from pilz.model.predictor import Predictor, log_odds_by_fold
from pilz.model.training.split import SplitSpec
from pilz.model.trees import Ensemble
from pilz.settings.train import Train


@dataclass(frozen=True)
class Fitted:
    """A calibrated predictor, and the rows on which it was validated."""

    predictor: Predictor
    folds: tuple[Predictor, ...]
    """Each was fitted and calibrated without one fold's rows. Empty if there are no folds."""
    validation: Rows
    """The validation rows, or all fit rows if cross-fitted."""
    validation_log_odds: Floats
    trees: int
    leaves: int
    half_life: float | None


def fit(
    sampler: Sampler,
    split: SplitSpec,
    columns: Sequence[Column],
    dates: DateFeatures,
    n_classes: int,
    settings: Train,
    on_tree: Callable[[int, int], None],
) -> Fitted:
    """Learn from these columns. `on_tree` is told the class at hand and how many trees it has."""
    folds = [Fold(split, number) for number in range(split.n_folds + 1)]
    ensembles: list[list[Ensemble]] = []
    trees: list[BoostedTree] = []
    half_lives, hindsight = [], []
    for target in range(n_classes) if n_classes > 2 else [1]:
        boosters = [Booster(sampler, target, fold, columns, dates, settings) for fold in folds]
        half_lives.append(Schedule(boosters, columns, settings, partial(on_tree, target)).run())
        hindsight.append([booster.hindsight for booster in boosters])
        ensembles.append([booster.ensemble() for booster in boosters])
        trees += boosters[0].trees
    predictors = [Predictor(ensembles=each) for each in zip(*ensembles, strict=True)]
    size = (
        len(trees),
        sum(tree.root.leaves for tree in trees),
        min(filter(None, half_lives), default=None),
    )
    if split.n_folds:
        return Fitted(
            *_cross_calibrated(sampler.rows, folds, predictors, np.transpose(hindsight)), *size
        )
    rows = sampler.rows.where(folds[0].validation(sampler.rows))
    log_odds = predictors[0].log_odds(rows.values)
    best = calibrate(log_odds, rows.label, rows.weight, cautious=True)
    return Fitted(predictors[0].rescaled(best), (), rows, best.apply(log_odds), *size)


def _cross_calibrated(
    everything: Rows, folds: list[Fold], predictors: list[Predictor], hindsight: Floats
) -> tuple[Predictor, tuple[Predictor, ...], Rows, Floats]:
    """`hindsight` is how far each fold missed its period's level, through no fault of its slope."""
    number = np.sum([fold.number * fold.validation(everything) for fold in folds[1:]], axis=0)
    rows, number = everything.where(number > 0), number[number > 0]
    raw = log_odds_by_fold(predictors, rows.values, number)
    best = calibrate(level := raw + hindsight[number], rows.label, rows.weight)
    masks = [number == fold.number for fold in folds[1:]]
    others = cross_calibrate(level, rows, masks)[0] if masks[1:] else [best]
    for mask, calibration in zip(masks, others, strict=True):
        raw[mask] = calibration.apply(raw[mask])
    rescaled = tuple(map(Predictor.rescaled, predictors[1:], others))
    return predictors[0].rescaled(best), rescaled, rows, raw
