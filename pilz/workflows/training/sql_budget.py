"""Keep a model's SQL within `train.max_sql_kb`, and measure what that costs."""

from collections.abc import Callable

import numpy as np

from pilz.codegen.export import plain_size
from pilz.errors import JobError
from pilz.evaluation.amounts.metrics import Outcomes, amount_metrics
from pilz.evaluation.classes.metrics import log_loss_of, metrics_of
from pilz.learn.fit import Fitted, Learner
from pilz.model.model import StoredModel
from pilz.model.target import Amount
from pilz.model.training.score_histogram import score_histograms
from pilz.model.training.size_cut import SizeCut

_ROOM = 2500
"""Bytes for the source's name, the key and a decision."""
_A_COLUMN = 200


def within_budget(
    learner: Learner,
    kilobytes: int | None,
    n_columns: int,
    finished: Callable[[Fitted, SizeCut | None], StoredModel],
) -> StoredModel:
    """The learner only estimates its size, so a model near the budget has its SQL written out."""
    uncut = learner.fitted()
    if kilobytes is None or 2 * (learner.size + _A_COLUMN * n_columns) < kilobytes * 1000:
        return finished(uncut, None)
    most, uncut_size = kilobytes * 1000 - _ROOM, learner.size + _A_COLUMN * n_columns
    model = finished(uncut, None) if uncut_size < 1.2 * most else None
    size = uncut_size = plain_size(model) if model else uncut_size
    while model is None or size > most:
        if not learner.size:
            raise JobError(
                f"Even a model without trees needs {(size + _ROOM) / 1000:.0f} KB of SQL, and "
                f"train.max_sql_kb is {kilobytes}. Raise it."
            )
        learner.shrink(0.985 * learner.size * most / size)
        fitted = learner.fitted()
        (loss_before, before), (loss_after, after) = (
            _figures(f, learner.amount) for f in (uncut, fitted)
        )
        cut = SizeCut(
            budget_kb=kilobytes,
            uncut_kb=round((uncut_size + _ROOM) / 1000),
            log_loss=(loss_before, loss_after),
            average_precision=(before, after),
        )
        size = plain_size(model := finished(fitted, cut))
    return model


def _figures(fitted: Fitted, amount: Amount | None) -> tuple[float, float]:
    rows = fitted.validation
    if amount:
        found = amount_metrics(Outcomes.of(amount, rows, fitted.validation_log_odds), "all")
        return found.deviance, found.deviance_explained
    histograms = score_histograms(fitted.validation_log_odds, rows.label, rows.weight)
    precision = np.mean([metrics_of(each).average_precision or 0 for each in histograms])
    return round(log_loss_of(histograms), 6), round(float(precision), 6)
