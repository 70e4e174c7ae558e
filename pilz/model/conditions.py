"""Tests on one feature, and the rules made of them.

A missing value passes a test only where the test says `missing`.
"""

from functools import reduce
from typing import Annotated

import numpy as np
from pydantic import Field

from pilz.model.base import Frozen, Level, Mask
from pilz.model.feature_arrays import FeatureArrays


class Range(Frozen):
    """`low <= feature < high`. An end left out is open."""

    feature: str
    low: float | None = None
    high: float | None = None
    missing: bool = False

    def holds(self, arrays: FeatureArrays) -> Mask:
        """Which rows pass."""
        values = arrays.numbers(self.feature)
        inside = values >= (-np.inf if self.low is None else self.low)
        if self.high is not None:
            inside &= values < self.high
        return inside | np.isnan(values) if self.missing else inside


class OneOf(Frozen):
    """The feature is one of `levels`. With none listed, only a missing value can pass."""

    feature: str
    levels: tuple[Level, ...]
    missing: bool = False

    def holds(self, arrays: FeatureArrays) -> Mask:
        """Which rows pass."""
        return arrays.among(self.feature, (*self.levels, None) if self.missing else self.levels)


Predicate = OneOf | Range
Rule = Annotated[tuple[Predicate, ...], Field(min_length=1)]
"""Holds where all its tests do."""
Condition = tuple[Rule, ...]
"""Holds where any of its rules does; never, if it has none."""


class Step(Frozen):
    """One turn on the way to a node: into a condition, or past it."""

    condition: Condition
    holds: bool


NodePath = tuple[Step, ...]


def condition_holds(condition: Condition, arrays: FeatureArrays) -> Mask:
    """Which rows meet any rule of the condition."""
    result = np.zeros(arrays.size, dtype=np.bool_)
    for rule in condition:
        result |= reduce(np.logical_and, (predicate.holds(arrays) for predicate in rule))
    return result


def path_holds(path: NodePath, arrays: FeatureArrays) -> Mask:
    """Which rows take this way down a tree."""
    result = np.ones(arrays.size, dtype=np.bool_)
    for step in path:
        result &= condition_holds(step.condition, arrays) == step.holds
    return result
