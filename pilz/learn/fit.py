"""Learn a calibrated predictor from a sampler, with predictions on rows it never saw."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

from pilz.learn.booster import Booster
from pilz.learn.calibration import calibrate, cross_calibrate
from pilz.learn.encoding.columns import column_groupings
from pilz.learn.folds import Fold
from pilz.learn.sampler import Rows, Sampler
from pilz.learn.schedule import Schedule
from pilz.model.base import Floats
from pilz.model.columns import Column
from pilz.model.predictor import Predictor, log_odds_by_fold
from pilz.model.trees import Ensemble
from pilz.settings.train import Train


@dataclass(frozen=True)
class Fitted:
    predictor: Predictor
    folds: tuple[Predictor, ...]
    """Each was fitted and calibrated without one fold's rows. Empty unless cross-fitted."""
    validation: Rows
    """The validation rows, or all fit rows if cross-fitted."""
    validation_log_odds: Floats
    trees: int
    leaves: int


@dataclass(frozen=True)
class LearningTask:
    columns: Sequence[Column]
    n_classes: int
    n_folds: int
    """0 if the sampler has validation rows."""
    settings: Train
    seed: int


def fit(sampler: Sampler, problem: LearningTask, on_tree: Callable[[int, int], None]) -> Fitted:
    """`on_tree` is told the class being learned and how many trees it has."""
    folds = [Fold(number, problem.n_folds) for number in range(problem.n_folds + 1)]
    ensembles: list[list[Ensemble]] = []
    trees = leaves = 0
    for target in range(problem.n_classes) if problem.n_classes > 2 else [1]:
        boosters = [_booster(sampler, problem, target, fold) for fold in folds]
        report = partial(on_tree, target)
        boosting = Schedule(boosters, problem.columns, problem.settings, report)
        rounds = boosting.run()
        ensembles.append([booster.ensemble(rounds) for booster in boosters])
        kept = [tree for tree in boosters[0].trees if tree.round < rounds]
        trees, leaves = trees + len(kept), leaves + sum(tree.tree_node.leaves for tree in kept)
    predictors = [Predictor(ensembles=each) for each in zip(*ensembles, strict=True)]
    if not problem.n_folds:
        rows = sampler.rows.where(folds[0].validation(sampler.rows))
        log_odds = predictors[0].log_odds(rows.values)
        best = calibrate(log_odds, rows.label, rows.weight, cautious=True)
        predictor = predictors[0].rescaled(best)
        return Fitted(predictor, (), rows, best.apply(log_odds), trees, leaves)
    return Fitted(*_cross_calibrated(sampler.rows, folds, predictors), trees, leaves)


def _booster(sampler: Sampler, problem: LearningTask, target: int, fold: Fold) -> Booster:
    rows = sampler.rows.where(fold.training(sampler.rows))
    groupings = column_groupings(problem.columns, rows, target)
    return Booster(sampler, target, fold, groupings, problem.settings, problem.seed)


def _cross_calibrated(
    everything: Rows, folds: list[Fold], predictors: list[Predictor]
) -> tuple[Predictor, tuple[Predictor, ...], Rows, Floats]:
    rows = everything.where(folds[0].training(everything))
    masks = [fold.validation(rows) for fold in folds[1:]]
    raw = log_odds_by_fold(predictors, rows.values, rows.split_hash % len(masks) + 1)
    others, calibrated = cross_calibrate(raw, rows, masks)
    rescaled = tuple(map(Predictor.rescaled, predictors[1:], others))
    best = calibrate(raw, rows.label, rows.weight)
    return predictors[0].rescaled(best), rescaled, rows, calibrated
