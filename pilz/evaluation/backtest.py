"""What a replay of a job shows: each period's figures, and what a model loses as it ages."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from pilz.model.training.timeline import SliceFigures


@dataclass(frozen=True)
class BacktestPeriod:
    """One period under one model. The decision's figures are None without a decision."""

    figures: SliceFigures
    trained_on: int
    """The rows whose labels were final when the model was trained."""
    flagged: int | None = None
    precision: float | None = None
    saving: float | None = None
    """Against flagging nobody."""
    no_decision: str | None = None
    """Why that model could not meet the job's decision."""

    @property
    def merits(self) -> tuple[float | None, ...]:
        """The figures of `Staleness`, in its order."""
        return self.figures.average_precision, self.figures.roc_auc, self.saving


@dataclass(frozen=True)
class Staleness:
    """The mean change of each figure, from a fresh model to one that is so many periods old."""

    periods_old: int
    compared: int
    average_precision: float | None
    roc_auc: float | None
    saving: float | None


@dataclass(frozen=True)
class Backtest:
    """A job, replayed."""

    target: str
    positive: str
    """The class that is measured: with several, the rarest."""
    time: str
    periods: list[BacktestPeriod]
    staleness: list[Staleness]
    per_period: Staleness | None
    """The change for each period of age: the slope of a line through all comparisons."""

    def as_dict(self) -> dict[str, Any]:
        """As `--json` prints it. A period's figures stand beside its decision's."""
        everything = asdict(self)
        for period in everything["periods"]:
            period |= {"start": period["figures"].pop("name"), **period.pop("figures")}
        return everything


def backtest_of(
    target: str, positive: str, time: str, by_model: Sequence[Sequence[BacktestPeriod]]
) -> Backtest:
    """`by_model` has, for each model, its own period and then all later ones."""
    fresh = [periods[0] for periods in by_model]
    pairs = [
        (age, np.array(stale.merits, dtype=float) - np.array(fresh[at + age].merits, dtype=float))
        for at, periods in enumerate(by_model)
        for age, stale in enumerate(periods)
        if age
    ]
    ages, changes = np.array([age for age, _ in pairs]), np.array([change for _, change in pairs])

    def fitted(periods_old: int, by: np.ndarray) -> Staleness:
        """The least-squares factor on `by`, for each figure that is known."""
        squares = np.square(by) @ np.isfinite(changes)
        sums = zip(by @ np.nan_to_num(changes), squares, strict=True)
        precision, auc, saving = (float(total / size) if size else None for total, size in sums)
        return Staleness(periods_old, int(np.count_nonzero(by)), precision, auc, saving)

    staleness = [fitted(age, (ages == age) * 1.0) for age in range(1, len(fresh))]
    return Backtest(target, positive, time, fresh, staleness, fitted(1, ages) if pairs else None)
