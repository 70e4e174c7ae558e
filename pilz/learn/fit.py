"""Learn a calibrated predictor from a sampler, with predictions on rows it never saw."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

from pilz.learn.booster import BoostedTree, Booster
from pilz.learn.calibration import calibrate, cross_calibrate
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
    """Each was fitted and calibrated without one fold's rows. Empty unless cross-fitted."""
    validation: Rows
    """The validation rows, or all fit rows if cross-fitted."""
    validation_log_odds: Floats
    trees: int
    leaves: int


def fit(
    sampler: Sampler,
    split: SplitSpec,
    columns: Sequence[Column],
    n_classes: int,
    settings: Train,
    on_tree: Callable[[int, int], None],
) -> Fitted:
    """Learn from these columns. `on_tree` is told the class at hand and how many trees it has."""
    folds = [Fold(split, number) for number in range(split.folds + 1)]
    ensembles: list[list[Ensemble]] = []
    trees: list[BoostedTree] = []
    for target in range(n_classes) if n_classes > 2 else [1]:
        boosters = [Booster(sampler, target, fold, columns, settings) for fold in folds]
        Schedule(boosters, columns, settings, partial(on_tree, target)).run()
        ensembles.append([booster.ensemble() for booster in boosters])
        trees += boosters[0].trees
    predictors = [Predictor(ensembles=each) for each in zip(*ensembles, strict=True)]
    size = len(trees), sum(tree.root.leaves for tree in trees)
    if split.folds:
        return Fitted(*_cross_calibrated(sampler.rows, folds, predictors), *size)
    rows = sampler.rows.where(folds[0].validation(sampler.rows))
    log_odds = predictors[0].log_odds(rows.values)
    best = calibrate(log_odds, rows.label, rows.weight, cautious=True)
    return Fitted(predictors[0].rescaled(best), (), rows, best.apply(log_odds), *size)


def _cross_calibrated(
    everything: Rows, folds: list[Fold], predictors: list[Predictor]
) -> tuple[Predictor, tuple[Predictor, ...], Rows, Floats]:
    rows = everything.where(folds[0].training(everything))
    masks = [fold.validation(rows) for fold in folds[1:]]
    raw = log_odds_by_fold(predictors, rows.values, folds[0].split.fold_of(rows.split_hash))
    others, calibrated = cross_calibrate(raw, rows, masks)
    rescaled = tuple(map(Predictor.rescaled, predictors[1:], others))
    best = calibrate(raw, rows.label, rows.weight)
    return predictors[0].rescaled(best), rescaled, rows, calibrated
