"""One-split trees on single features, which merge into one lookup a feature."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from pilz.learn.tree.histogram import CODES
from pilz.model.base import Ints


class Stumps(NamedTuple):
    """The feature of each, which no other of them has, and the points of each of its codes."""

    features: Ints
    points: Ints


def merged(stumps: Iterable[Stumps], n_features: int) -> Ints:
    """Sum the points of all these stumps, for each feature and code."""
    tables = np.zeros((n_features, CODES), dtype=np.int64)
    for each in stumps:
        tables[each.features] += each.points
    return tables
