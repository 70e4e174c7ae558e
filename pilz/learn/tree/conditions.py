"""Turn tree nodes into the model's trees, merging cells into rules that a person can read."""

from collections.abc import Sequence
from itertools import groupby

import numpy as np

from pilz.learn.encoding.grouping import MISSING, Grouping
from pilz.learn.tree.boxes import UNORDERED, cover
from pilz.learn.tree.histogram import LEFT, NEUTRAL, RIGHT
from pilz.learn.tree.node import TreeNode
from pilz.learn.tree.splitting import Axis, SplitTable
from pilz.model.conditions import Condition, Predicate, Range, Step
from pilz.model.trees import Effect, Split

Tested = tuple[Axis, int]


def split_of(tree_node: TreeNode, groupings: Sequence[Grouping]) -> Split:
    """The node and all below it, as the model stores them."""
    left, neutral, right = (
        split_of(child, groupings) if isinstance(child, TreeNode) else child
        for child in tree_node.children
    )
    left_when, right_when = (condition(tree_node.table, side, groupings) for side in (LEFT, RIGHT))
    return Split(
        left_when=left_when,
        right_when=right_when,
        left=left if left_when else 0,
        neutral=neutral,
        right=right if right_when else 0,
    )


def step_into(table: SplitTable, branch: int, groupings: Sequence[Grouping]) -> Step:
    """The step that takes a row into one branch of a table."""
    if branch != NEUTRAL:
        return Step(condition=condition(table, branch, groupings), holds=True)
    either = condition(table, LEFT, groupings) + condition(table, RIGHT, groupings)
    return Step(condition=either, holds=False)


def rules_of(table: SplitTable, branch: int, groupings: Sequence[Grouping]) -> list[list[Tested]]:
    """A branch's rules. Each has some axes, with a bit for each group that it allows there."""
    missing = np.full(3, UNORDERED)
    for at, axis in enumerate(table.axes):
        if (grouping := groupings[axis.feature]).ordered:
            missing[at] = int(axis.groups[MISSING]) if grouping.has_missing else -1
    cells = table.branches.reshape(*table.branches.shape, *[1] * (3 - len(table.axes)))
    return [
        [(a, bits) for a, bits in zip(table.axes, box, strict=False) if bits != 2**a.size - 1]
        for box in cover(cells, branch, missing).tolist()
    ]


def condition(table: SplitTable, branch: int, groupings: Sequence[Grouping]) -> Condition:
    """True for the rows that take a branch."""
    return tuple(
        tuple(_predicate(axis, bits, groupings[axis.feature]) for axis, bits in rule)
        for rule in rules_of(table, branch, groupings)
    )


def _predicate(axis: Axis, bits: int, grouping: Grouping) -> Predicate:
    first = MISSING if grouping.has_missing else 1
    passing = np.flatnonzero(bits >> axis.groups[first : grouping.unseen].astype(np.int64) & 1)
    return grouping.predicate((passing + first).tolist())


def effect_of(grouping: Grouping, points: list[int]) -> Effect:
    """The lookup that gives each code its points."""
    codes = list(range(MISSING if grouping.has_missing else 1, grouping.unseen))
    otherwise = points[grouping.unseen]
    if not grouping.ordered:
        codes = sorted((c for c in codes if points[c] != otherwise), key=lambda c: -points[c])
    runs = [(list(run), value) for value, run in groupby(codes, lambda code: points[code])]
    cases = [(grouping.predicate(run), value) for run, value in runs]
    # The first test to hold counts, so a range needs only its upper end.
    short = [
        (predicate.model_copy(update={"low": None}), value)
        if isinstance(predicate, Range) and predicate.high is not None
        else (predicate, value)
        for predicate, value in cases
    ]
    return Effect(feature=grouping.name, cases=tuple(short), otherwise=otherwise)
