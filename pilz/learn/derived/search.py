"""Give a booster new features, where its residuals show that they are worth having."""

from collections.abc import Sequence

from pilz.learn.booster import Booster
from pilz.learn.derived import arithmetic, crosses
from pilz.learn.kernels import subseed
from pilz.model.columns import Column


def derive_features(booster: Booster, columns: Sequence[Column], number: int) -> bool:
    """Add the promising crosses and formulas. Returns whether there were any."""
    residuals = booster.residuals
    if min(map(len, residuals.training)) < booster.settings.min_eval_fit:
        return False
    rows = residuals.rows.where(booster.fold.training(residuals.rows))
    taken = {named.name.lower() for named in (*columns, *booster.groupings)}
    seed = subseed(booster.seed, number, 7)
    finders = (crosses.find, arithmetic.find)
    found = [feature for find in finders for feature in find(booster, columns, rows, taken, seed)]
    booster.add_features(found)
    return bool(found)
