"""About how many bytes of SQL each part of an ensemble takes, as `codegen` lays it out."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from pilz.learn.encoding.grouping import MISSING, Bins, Grouping
from pilz.learn.encoding.target_encoding import TargetEncoding
from pilz.learn.tree.conditions import rules_of
from pilz.learn.tree.histogram import CODES
from pilz.learn.tree.splitting import Axis, SplitTable
from pilz.model.base import Floats

_LONGEST_NAME = 48
_SIDE, _RULE, _CASE, _EFFECT = 30, 8, 30, 60


class SqlSizes:
    """For one booster's features."""

    def __init__(self, groupings: Sequence[Grouping]) -> None:
        self._groupings = groupings
        names = np.array([min(len(g.name.encode()), _LONGEST_NAME) + 2.0 for g in groupings])
        self._names = names.tolist()
        self.levels = np.zeros((len(groupings), CODES))
        """What each level of a category adds to a list."""
        for sizes, grouping in zip(self.levels, groupings, strict=True):
            if not isinstance(grouping, Bins):
                listed = [len(str(level).encode()) + 4 for level in grouping.levels]
                sizes[: grouping.unseen] = [len(grouping.name) + 14, *listed]
        self.cases: Floats = names + _CASE
        """Of each case of a feature's effect."""
        self.effects: Floats = 2 * names + _EFFECT
        """Of having an effect at all."""

    def side(self, table: SplitTable, branch: int) -> float:
        """A split's condition for one branch; 0 if it has none."""
        rules = rules_of(table, branch, self._groupings)
        tests = sum(self._test(axis, bits) for rule in rules for axis, bits in rule)
        return tests + _RULE * len(rules) + _SIDE * bool(rules)

    def _test(self, axis: Axis, bits: int) -> float:
        grouping, name = self._groupings[axis.feature], self._names[axis.feature]
        if not grouping.ordered:
            listed = bits >> axis.groups.astype(np.int64) & 1
            return float(name + 9 + self.levels[axis.feature] @ listed)
        missing = bits >> int(axis.groups[MISSING]) & 1 if grouping.has_missing else 0
        last = axis.size - 1 - grouping.has_missing
        ranged = bits & (2 << last) - 1
        ends = (not ranged & 1) + (not ranged >> last) if ranged else 0
        return float((name + 13) * ends + (name + 14) * missing)


def key_sizes(encoding: TargetEncoding) -> Floats:
    """What listing each key adds. A cross has a branch for each prefix, and few keys share one."""
    *_, last = parts = [
        part.cast(pl.String).str.len_bytes().fill_null(4).to_numpy() + 4.0
        for part in encoding.keys.get_columns()
    ]
    sizes: Floats = last - 4 * encoding.keys.dtypes[-1].is_float()
    grades = encoding.grades[:, -1]
    for depth, column in enumerate(encoding.columns if parts[1:] else ()):
        is_last = depth == len(parts) - 1
        prefix = encoding.keys[:, : depth + 1 - is_last].hash_rows().to_numpy()
        _, branch = np.unique(prefix + grades.astype(np.uint64) * is_last, return_inverse=True)
        sharing = np.maximum(np.bincount(branch, grades != 0), 1)[branch]
        sizes = sizes + (len(column) + 28 + (0 if is_last else parts[depth] + 14)) / sharing
    return sizes
