"""Centre a predictor on the table's rows, and measure how much each column moves it."""

from collections import Counter

import numpy as np

from pilz.learn.sampler import Rows
from pilz.model.contributions import centred, contributions, parts_a_point
from pilz.model.predictor import Predictor

_ROWS = 8000


def centre(predictor: Predictor, rows: Rows) -> tuple[Predictor, dict[str, float]]:
    """Importance is the mean absolute contribution, with every class at equal weight."""
    few = rows.thinned(_ROWS)
    balanced = few.weight / np.bincount(few.label, few.weight)[few.label]
    ensembles = tuple(centred(ensemble, few.values, few.weight) for ensemble in predictor.ensembles)
    moved: Counter[str] = Counter()
    for ensemble in ensembles:
        unit = 1000 / parts_a_point(ensemble)
        for name, parts in contributions(ensemble, few.values).items():
            moved[name] += round(float((np.abs(parts) * balanced).sum()) * unit)
    total = max(moved.total(), 1)
    shares = {name: round(amount / total, 4) for name, amount in moved.most_common()}
    return Predictor(ensembles=ensembles), shares
