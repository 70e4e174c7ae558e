"""Measure the best single feature, on the very rows that a model is measured on."""

from collections.abc import Sequence

import numpy as np

from pilz.evaluation.classes.metrics import ranking_figures
from pilz.inspection.evidence import ENOUGH, LOOKED_AT
from pilz.learn.sampler import Rows
from pilz.model.base import Floats, Ints, Mask
from pilz.model.columns import Column

_TRIED = 3


def best_single_feature(
    columns: Sequence[Column],
    rows: Rows,
    folds: Sequence[tuple[Mask, Mask]],
    classes: Sequence[int],
) -> tuple[str, float, float] | None:
    """Return its name, its ROC AUC and its average precision. `folds` are training and test rows.

    A feature ranks rows by its value, or by the rate that its bin had in training.
    """
    first = rows.where(folds[0][0]).thinned(LOOKED_AT // 2)
    is_half = np.arange(len(first)) % 2 == 0
    halves = [(is_half, ~is_half), (~is_half, is_half)]
    options = [(c, by_value) for c in columns for by_value in {False, not c.categorical}]
    merits = [_figures(c, by_value, first, halves, classes)[0] for c, by_value in options]
    shortlist = [options[at] for at in np.argsort(merits, kind="stable")[::-1][:_TRIED]]
    measured = [(c.name, *_figures(c, by_value, rows, folds, classes)) for c, by_value in shortlist]
    return max(measured, key=lambda each: each[1], default=None)


def _figures(
    column: Column,
    by_value: bool,
    rows: Rows,
    folds: Sequence[tuple[Mask, Mask]],
    classes: Sequence[int],
) -> tuple[float, float]:
    codes = rows.ranked(column.name).codes
    if not (by_value or column.categorical):
        reached = np.bincount(codes).cumsum()
        codes = ((reached * ENOUGH // (len(rows) + 1) + 1) * (np.arange(len(reached)) > 0))[codes]
    size, figures = int(codes.max()) + 1, []
    for each in classes:
        lines = []
        for training, test in folds:
            target, other = _totals(codes, size, rows, each, training)
            rate = target.sum() / max(target.sum() + other.sum(), 1e-300)
            if by_value:
                score = np.arange(size) * np.sign(ranking_figures(target, other)[0] - 1 / 2)
            else:  # a code of few rows keeps close to the rate of all
                prior = ENOUGH * float(rows.weight.mean())
                score = (target + prior * rate) / (target + other + prior)
            lines.append((score, *_totals(codes, size, rows, each, test)))
        score, target, other = map(np.concatenate, zip(*lines, strict=True))
        place = np.unique(score, return_inverse=True)[1]
        figures.append(ranking_figures(np.bincount(place, target), np.bincount(place, other)))
    auc, precision = np.mean(figures, axis=0).tolist()
    return auc, precision


def _totals(codes: Ints, size: int, rows: Rows, label: int, among: Mask) -> tuple[Floats, Floats]:
    """Sum the weights of this class's rows for each code, and those of the other rows."""
    both = np.bincount(2 * codes + (rows.label == label), rows.weight * among, 2 * size)
    return both[1::2].astype(np.float64), both[::2].astype(np.float64)
