"""What `pilz evaluate` and `pilz backtest` show of an amount."""

from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import Any, Self

import numpy as np
from pydantic_core import to_jsonable_python

from pilz.evaluation.amounts.metrics import Outcomes, spread_of
from pilz.evaluation.timed_rows import TimedRows
from pilz.model.base import Mask
from pilz.model.training.amounts import AmountMetrics, Spread
from pilz.settings.decision import Decision


@dataclass(frozen=True)
class FlaggedAmount:
    """What a decision picks among the measured rows."""

    share_of_rows: float
    share_of_total: float | None
    mean: float | None
    mean_expected: float | None


@dataclass(frozen=True)
class Coverage:
    """The share of the outcomes that a range is to hold, and the share that it held."""

    promised: float
    found: float


@dataclass(frozen=True)
class AmountEvaluation:
    """How good the expected amounts are, on rows that the model never saw."""

    model_id: str
    target: str
    basis: str
    loss: str
    metrics: AmountMetrics
    periods: Sequence[AmountMetrics]
    by: str | None = None
    segments: Sequence[AmountMetrics] = ()
    flagged: FlaggedAmount | None = None
    coverage: Coverage | None = None

    def as_dict(self) -> dict[str, Any]:
        """Return it as `--json` prints it, with the main figures at the top."""
        everything: dict[str, Any] = to_jsonable_python(self)
        return {**everything.pop("metrics"), **everything}


@dataclass(frozen=True)
class AmountPeriod:
    """One period of a backtest, under the model of its start."""

    figures: AmountMetrics
    trained_on: int
    flagged: FlaggedAmount | None


@dataclass(frozen=True)
class AmountBacktest:
    """A job of an amount, replayed."""

    target: str
    time: str
    periods: list[AmountPeriod]
    staleness: list[float]
    """For each period of age, how a model's deviance explained differs from a fresh one's."""

    @classmethod
    def of(cls, target: str, time: str, by_model: Sequence[Sequence[AmountPeriod]]) -> Self:
        """`by_model` has, for each model, its own period and then all later ones."""
        explained = [[each.figures.deviance_explained for each in own] for own in by_model]
        staleness = [
            fmean(own[age] - explained[at + age][0] for at, own in enumerate(explained[:-age]))
            for age in range(1, len(by_model))
        ]
        return cls(target, time, [own[0] for own in by_model], staleness)

    def as_dict(self) -> dict[str, Any]:
        """Return it as `--json` prints it."""
        everything: dict[str, Any] = to_jsonable_python(self)
        for period in everything["periods"]:
            period |= {"start": period["figures"].pop("name"), **period.pop("figures")}
        return everything


def flagged_amount(
    rows: Outcomes, decision: Decision, batch_rows: int | None, timed: TimedRows | None
) -> FlaggedAmount:
    """Apply a decision. With the same rows as `timed`, a capacity holds for each batch in turn."""
    flagged = np.ones(len(rows.amount))
    if decision.threshold is not None:
        flagged *= rows.expected >= decision.threshold
    if decision.capacity and batch_rows and timed:
        inside = timed.within_capacity(rows.expected[timed.order], decision.capacity, batch_rows)
        flagged[timed.order] *= inside
    elif decision.capacity and batch_rows:
        flagged *= rows.top_share(rows.expected, decision.capacity / batch_rows)
    share, total = rows.mean_of(flagged), rows.mean_of(rows.amount)
    actual, expected = (rows.mean_of(flagged * each) for each in (rows.amount, rows.expected))
    return FlaggedAmount(
        share_of_rows=share,
        share_of_total=actual / total if rows.target.power and total > 0 else None,
        mean=actual / share if share else None,
        mean_expected=expected / share if share else None,
    )


def coverage_of(rows: Outcomes, spread: Spread, share: float, is_new: Mask) -> Coverage:
    """Measure a range. Rows that set its ends are judged by those that the other half would set."""
    inside, half = np.zeros(len(is_new)), rows.entity // 13 % 2 == 0
    parts = [(is_new, spread)]
    for mask in (half, ~half):
        others = ~is_new & ~mask
        parts.append((~is_new & mask, spread_of(rows.where(others)) if others.any() else spread))
    for mask, ends in parts:
        low, high = ends.around(rows.expected[mask], share)
        inside[mask] = (low <= rows.amount[mask]) & (rows.amount[mask] <= high)
    return Coverage(share, rows.mean_of(inside))
