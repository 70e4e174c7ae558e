"""Turn tree nodes into the model's trees, merging cells into rules that a person can read."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import groupby, product

import numpy as np

from pilz.learn.encoding.grouping import MISSING, Grouping
from pilz.learn.tree.histogram import CODES, LEFT, NEUTRAL, RIGHT
from pilz.learn.tree.node import TreeNode
from pilz.learn.tree.splitting import Axis, SplitTable
from pilz.model.base import Ints
from pilz.model.conditions import Condition, Range, Step
from pilz.model.trees import Effect, Split

Cell = tuple[int, ...]
Box = list[list[int]]
"""For each axis, the groups that a rule allows."""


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


def condition(table: SplitTable, branch: int, groupings: Sequence[Grouping]) -> Condition:
    """Cover a branch's cells with few rules, each as wide as it can be."""
    cells = {tuple(cell) for cell in np.argwhere(table.branches == branch).tolist()}
    chosen = [groupings[axis.feature] for axis in table.axes]
    boxes: list[Box] = []
    for cell in sorted(cells):
        if not any(cell in product(*box) for box in boxes):
            boxes.append(_widest_box(cell, cells, table.axes, chosen))
    for box in list(boxes):
        if set(product(*box)) <= {cell for b in boxes if b is not box for cell in product(*b)}:
            boxes.remove(box)
    return tuple(
        tuple(
            grouping.predicate(_codes(axis, groups, grouping))
            for axis, groups, grouping in zip(table.axes, box, chosen, strict=True)
            if len(groups) < axis.size
        )
        for box in boxes
    )


def _widest_box(cell: Cell, cells: set[Cell], axes: Sequence[Axis], chosen: list[Grouping]) -> Box:
    box = [[group] for group in cell]
    # Whole axes first, since that drops a test from the rule.
    for whole in (True, False):
        for index, (axis, grouping) in enumerate(zip(axes, chosen, strict=True)):
            fitting = [
                group
                for group in range(axis.size)
                if cells.issuperset(product(*box[:index], [group], *box[index + 1 :]))
            ]
            if len(fitting) == axis.size or not whole:
                box[index] = _one_run(fitting, cell[index], axis, grouping)
    return box


def _one_run(groups: list[int], start: int, axis: Axis, grouping: Grouping) -> list[int]:
    """Of an ordered feature, only neighbouring groups and missing make one test."""
    if not grouping.ordered:
        return groups
    missing = [g for g in groups if grouping.has_missing and g == axis.groups[MISSING]]
    ranged = [group for group in groups if group not in missing]
    runs = [[g for _, g in run] for _, run in groupby(enumerate(ranged), lambda p: p[1] - p[0])]
    return next((run for run in runs if start in run), runs[0] if runs else []) + missing


def _codes(axis: Axis, groups: list[int], grouping: Grouping) -> list[int]:
    first = MISSING if grouping.has_missing else 1
    owners = axis.groups[first : grouping.unseen].tolist()
    return [code for code, group in enumerate(owners, first) if group in groups]


def merged(
    stumps: Sequence[TreeNode], groupings: Sequence[Grouping], corrections: Mapping[int, Ints]
) -> Iterator[Effect]:
    """One effect for each feature: the sum of its one-split trees and its correction."""
    points = np.zeros((len(groupings), CODES), dtype=np.int64)
    for feature, correction in corrections.items():
        points[feature] += correction
    for stump in stumps:
        router = stump.router
        branches = router.branches[router.offsets[0]]
        points[router.features[0]] += np.array(stump.children, dtype=np.int64)[branches]
    for feature in np.flatnonzero(points.any(axis=1)).tolist():
        yield _effect(groupings[feature], points[feature].tolist())


def _effect(grouping: Grouping, points: list[int]) -> Effect:
    codes = list(range(MISSING if grouping.has_missing else 1, grouping.unseen))
    if not grouping.ordered:
        codes.sort(key=lambda code: -points[code])
    runs = [(list(run), value) for value, run in groupby(codes, lambda code: points[code])]
    cases = [(grouping.predicate(run), value) for run, value in runs]
    # The first test to hold counts, so a range needs only its upper end.
    short = [
        (predicate.model_copy(update={"low": None}), value)
        if isinstance(predicate, Range) and predicate.high is not None
        else (predicate, value)
        for predicate, value in cases
    ]
    return Effect(feature=grouping.name, cases=tuple(short), otherwise=points[grouping.unseen])
