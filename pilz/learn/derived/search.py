"""Give a booster new features, where its residuals show that they are worth having."""

from collections.abc import Callable, Sequence

from pilz.learn.booster import Booster
from pilz.learn.encoding.columns import derived_bins
from pilz.learn.encoding.grouping import Grouping
from pilz.learn.kernels import subseed
from pilz.model.base import Mask
from pilz.model.columns import Column

Finder = Callable[[Booster, Sequence[Column], Mask, set[str], int], list[Grouping]]
"""Proposes features from a booster, its columns and training rows, the taken names and a seed."""


def calendar_parts(
    booster: Booster, columns: Sequence[Column], training: Mask, taken: set[str], seed: int
) -> list[Grouping]:
    """The `Finder` of the calendar parts with long cycles."""
    return derived_bins(booster.dates.on_trial, booster.residuals.rows, training, booster.target)


def derive_features(
    booster: Booster, columns: Sequence[Column], number: int, finders: Sequence[Finder]
) -> bool:
    """Add the features that these finders propose. Returns whether there were any."""
    residuals = booster.residuals
    if booster.scarce_rows < booster.settings.min_eval_fit:
        return False
    training = booster.fold.training(residuals.rows)
    taken = {each.name.lower() for each in (*columns, *booster.groupings, *booster.dates.on_trial)}
    seed = subseed(booster.seed, number, 7)
    # No formula could keep to a column's direction.
    free = [c for c in columns if not c.direction and c.name not in booster.fold.hidden]
    found = [feature for find in finders for feature in find(booster, free, training, taken, seed)]
    booster.use_features((*booster.groupings, *found))
    return bool(found)
