"""From feature values to probabilities, in memory. The SQL must agree with this."""

from collections.abc import Sequence, Set

import numpy as np
import polars as pl
from numpy.typing import NDArray
from pydantic import Field

from pilz.model.base import Floats, Frozen, Values
from pilz.model.ensemble import Ensemble
from pilz.model.trees import Effect
from pilz.settings.train import PointsScale

MOST_LOG_ODDS = 36
"""Beyond this a double rounds the probability to 1, and some engines' EXP raises."""


class Calibration(Frozen):
    """New log-odds = slope * old + shift."""

    slope: float
    shifts: tuple[float, ...]

    def apply(self, log_odds: Floats) -> Floats:
        """The calibrated log-odds, with a column for each ensemble."""
        return self.slope * log_odds + np.array(self.shifts, dtype=np.float64)


class Predictor(Frozen):
    """One ensemble for a binary target, else one for each class."""

    ensembles: tuple[Ensemble, ...] = Field(min_length=1)

    def columns_read(self) -> set[str]:
        """The source columns that any ensemble reads."""
        return set().union(*(ensemble.columns_read() for ensemble in self.ensembles))

    def log_odds(self, values: Values) -> Floats:
        """A row for each row, and a column for each ensemble."""
        return np.stack(
            [e.intercept + e.slope * e.flat.points(values) for e in self.ensembles], axis=1
        )

    def only_on(self, columns: Set[str]) -> "Predictor":
        """The predictor as if no test on any other column ever held."""
        return Predictor(ensembles=tuple(e.only_on(columns) for e in self.ensembles))

    def for_later_rows(self, time: str | None) -> "Predictor":
        """The predictor as it scores rows that are later than all of training's."""
        return Predictor(ensembles=tuple(e.without({time}) for e in self.ensembles))

    def timeless(self, time: str | None) -> "Predictor":
        """The same, and also blind to the hour, the weekday, the day and the month."""
        parts = [{f.name for f in e.derived if f.cycle_days} for e in self.ensembles]
        return Predictor(
            ensembles=tuple(
                e.without({time, *p}) for e, p in zip(self.ensembles, parts, strict=True)
            )
        )

    def rescaled(self, calibration: Calibration) -> "Predictor":
        """The same trees, under one more calibration."""
        slope, shifts = calibration.slope, calibration.shifts
        return Predictor(
            ensembles=tuple(
                e.model_copy(
                    update={
                        "intercept": round(slope * e.intercept + shift, 6),
                        "slope": float(f"{slope * e.slope:.6e}"),
                    }
                )
                for e, shift in zip(self.ensembles, shifts, strict=True)
            )
        )

    def on_scale(self, scale: PointsScale | None) -> "Predictor":
        """An additive predictor, rounded so that its effects are a scorecard's whole points."""
        if scale is None:
            return self
        [ensemble] = self.ensembles
        factor = ensemble.slope * scale.factor
        effects = tuple(
            Effect(
                feature=effect.feature,
                cases=tuple((test, round(points * factor)) for test, points in effect.cases),
                otherwise=round(effect.otherwise * factor),
                mean=round(effect.mean * factor),
            )
            for effect in ensemble.effects
        )
        base = round(scale.offset - scale.factor * ensemble.intercept)
        intercept, slope = (scale.offset - base) / scale.factor, 1 / scale.factor
        changes = {"intercept": intercept, "slope": slope, "effects": effects}
        return Predictor(ensembles=(ensemble.model_copy(update=changes),))


def probabilities(log_odds: Floats) -> Floats:
    """A column for each class; for a binary target, non-target and then target."""
    odds = np.exp(np.clip(log_odds, -MOST_LOG_ODDS, MOST_LOG_ODDS))
    if odds.shape[1] == 1:
        odds = np.hstack([np.ones_like(odds), odds])
    result: Floats = odds / odds.sum(axis=1, keepdims=True)
    return result


def log_odds_by_fold(
    predictors: Sequence[Predictor], values: Values, numbers: NDArray[np.int64]
) -> Floats:
    """Each row's log-odds from the predictor with its number."""
    log_odds = np.empty((len(numbers), len(predictors[0].ensembles)))
    for number in np.unique(numbers).tolist():
        mask = pl.Series(numbers == number)
        predictor = predictors[number]
        read = {name: values[name].filter(mask) for name in predictor.columns_read()}
        log_odds[numbers == number] = predictor.log_odds(read or {"": mask.filter(mask)})
    return log_odds
