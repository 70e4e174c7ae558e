"""Learn a calibrated predictor from a sampler, with predictions on rows it never saw."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from pilz.cores import in_parallel
from pilz.learn.booster import Booster, boosters_of
from pilz.learn.boosting import Boosting
from pilz.learn.calibration import (
    calibrate,
    calibrate_amount,
    calibration_of,
    cross_calibrate,
    total_shift,
)
from pilz.learn.derived.calendar import DateFeatures
from pilz.learn.distil.student import Student
from pilz.learn.folds import Fold
from pilz.learn.losses.base import LossOf
from pilz.learn.sampler import Rows, Sampler
from pilz.learn.schedule import Stage, rival_of, stages_for
from pilz.model.base import Floats
from pilz.model.columns import Column
from pilz.model.predictor import Calibration, Predictor, log_odds_by_fold
from pilz.model.target import Amount
from pilz.model.training.split import Role
from pilz.settings.train import PointsScale, Train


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


class Learner:
    """Grows an ensemble for each class and fold, and can then shrink them to a size."""

    def __init__(
        self, sampler: Sampler, folds: Sequence[Fold], settings: Train, amount: Amount | None = None
    ) -> None:
        self.amount = amount
        self._sampler, self._split, self._settings = sampler, folds[0].split, settings
        self._folds = list(folds)
        self._rounds = 0
        self._students: list[list[Student]] = []
        self._half_lives: list[float | None] = []
        self._test_period_offsets: list[list[float]] = []

    def grow(
        self,
        columns: Sequence[Column],
        dates: DateFeatures,
        losses: Mapping[int, LossOf],
        on_tree: Callable[[int, int], None],
        *,
        has_rival: bool = False,
    ) -> None:
        """Learn from these columns. `on_tree` is told the class at hand and its trees so far.

        With `has_rival`, a second schedule is run too, and the validation rows choose.
        """
        sampler, settings = self._sampler, self._settings

        def student(booster: Booster) -> Student:
            student = Student(booster)
            if not settings.is_readable:
                student.settle()
            return student

        def grown(target: int, settings: Train, stages: Sequence[Stage]) -> Boosting:
            loss = losses[target]
            boosters = boosters_of(sampler, target, loss, self._folds, columns, dates, settings)
            run = Boosting(boosters, columns, settings, partial(on_tree, target))
            for stage in stages:
                stage(run)
            return run

        for target in losses:
            run = grown(target, settings, stages_for(settings))
            for schedule in rival_of(settings) if has_rival else ():
                run = min(run, grown(target, *schedule), key=lambda each: each.best.cost)
            boosters = run.boosters
            self._rounds += run.rounds
            self._half_lives.append(run.half_life)
            self._test_period_offsets.append([booster.test_period_offset for booster in boosters])
            self._students.append(in_parallel(student, boosters))

    @property
    def size(self) -> float:
        """About how many bytes of SQL the model's terms take."""
        return sum(by_fold[0].size for by_fold in self._students)

    def shrink(self, most_bytes: float) -> None:
        """Bring `size` down to this. The folds shrink too, so that their figures stay true."""
        sizes = sorted(by_fold[0].size for by_fold in self._students)
        # What a small class does not need goes to the larger ones.
        share = max((most_bytes - sum(sizes[:at])) / len(sizes[at:]) for at in range(len(sizes)))
        in_parallel(lambda each: each.shrink(share), (s for ss in self._students for s in ss))

    def fitted(self) -> Fitted:
        """Return the predictors as they are now, calibrated."""
        predictors = [
            Predictor(ensembles=tuple(student.ensemble().ensemble() for student in by_class))
            for by_class in zip(*self._students, strict=True)
        ]
        rows, folds, scale = self._sampler.rows, self._folds, self._settings.scale
        trees, leaves = _trees_and_leaves(predictors[0])
        # Distilling can spread one tree over several lookups.
        size = min(trees, self._rounds), leaves, min(filter(None, self._half_lives), default=None)
        if self._split.n_folds:
            offsets = np.transpose(self._test_period_offsets)
            return Fitted(
                *_cross_calibrated(rows, folds, predictors, offsets, scale, self.amount), *size
            )
        rows = rows.where(folds[0].validation(rows))
        log_odds = predictors[0].log_odds(rows.values)
        if self.amount:  # all rows together know the total far better than these few do
            known = self._sampler.rows.where(self._sampler.rows.role != Role.HOLDOUT)
            slope = calibrate_amount(self.amount, log_odds, rows).slope
            raw = slope * predictors[0].log_odds(known.values)[:, 0]
            best = Calibration(slope=slope, shifts=(total_shift(self.amount, raw, known),))
        else:
            best = calibrate(log_odds, rows.label, rows.weight, cautious=True)
        predictor = predictors[0].rescaled(best).on_scale(scale)
        log_odds = predictor.log_odds(rows.values) if scale else best.apply(log_odds)
        return Fitted(predictor, (), rows, log_odds, *size)


def _trees_and_leaves(predictor: Predictor) -> tuple[int, int]:
    """Count a feature's lookup as one tree, with a leaf for each of its cases and the rest."""
    trees = [tree for ensemble in predictor.ensembles for tree in ensemble.trees]
    effects = [effect for ensemble in predictor.ensembles for effect in ensemble.effects]
    sides = (bool(s.left_when) + bool(s.right_when) for tree in trees for s in tree.splits())
    count = len(trees) + len(effects)
    return count, count + sum(sides) + sum(len(effect.cases) for effect in effects)


def _cross_calibrated(
    everything: Rows,
    folds: list[Fold],
    predictors: list[Predictor],
    offsets: Floats,
    scale: PointsScale | None,
    amount: Amount | None,
) -> tuple[Predictor, tuple[Predictor, ...], Rows, Floats]:
    """`offsets` say how far each fold missed its period's level, through no fault of its slope."""
    number = np.sum([fold.number * fold.validation(everything) for fold in folds[1:]], axis=0)
    rows, number = everything.where(number > 0), number[number > 0]
    raw = log_odds_by_fold(predictors, rows.values, number)
    best = calibration_of(amount, level := raw + offsets[number], rows)
    masks = [number == fold.number for fold in folds[1:]]
    others = cross_calibrate(level, rows, masks, amount)[0] if masks[1:] else [best]
    for mask, calibration in zip(masks, others, strict=True):
        raw[mask] = calibration.apply(raw[mask])
    final = [
        p.rescaled(c).on_scale(scale) for p, c in zip(predictors, [best, *others], strict=True)
    ]
    raw = log_odds_by_fold(final, rows.values, number) if scale else raw
    return final[0], tuple(final[1:]), rows, raw
