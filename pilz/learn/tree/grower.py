"""Grow one three-way tree, a level at a time, from a fresh sample at every node."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace

import numpy as np

from pilz.cores import in_parallel
from pilz.learn.kernels import subseed
from pilz.learn.tree.monotone import pool_violators
from pilz.learn.tree.node import FlatTree, TreeNode, leaf_order
from pilz.learn.tree.node_sample import NodeRows, node_sample
from pilz.learn.tree.splitting import Splitter
from pilz.model.trees import POINTS_PER_LOG_ODDS
from pilz.settings.train import FIRST_SAMPLE_ROWS

LeafValue = Callable[[float, float, float], float]
"""It gives a branch's step, from its parent's and from its two gradient sums."""
Trail = tuple[tuple[TreeNode, int], ...]
"""Each ancestor of a node, and the branch taken there."""


@dataclass(frozen=True)
class TreeShape:
    """How deep and how wide a tree may be, and how far its leaves are shrunk."""

    depth: int
    n_dims: int
    learning_rate: float
    sample_rows: int = FIRST_SAMPLE_ROWS
    """Most rows sampled of each side at a node."""


@dataclass(frozen=True)
class Place:
    """A node of a growing tree, with its rows."""

    trail: Trail
    seed: int
    rows: NodeRows
    step: float | None = None
    """How far the trees so far are off here."""

    @property
    def points(self) -> int:
        """Of a leaf."""
        parent, branch = self.trail[-1]
        points = parent.children[branch]
        assert isinstance(points, int)
        return points


@dataclass
class GrownTree:
    """A tree, if any split was found, and where the rows went."""

    root: TreeNode | None = None
    searched: list[Place] = field(default_factory=list)
    """The nodes at which a split was sought."""
    leaves: list[Place] = field(default_factory=list)


def grow_tree(
    rows: NodeRows,
    splitter: Splitter,
    shape: TreeShape,
    leaf_value: LeafValue,
    seed: int,
    fetch: Callable[[Trail, int], NodeRows] | None = None,
) -> GrownTree:
    """Grow a tree from its arguments alone, none of which it changes.

    With `fetch`, each node gets rows from there, given its trail and seed, and not from `rows`.
    """

    def split(place: Place) -> tuple[TreeNode | None, list[Place]]:
        node = _best_split(place, splitter, shape)
        return node, _branches(place, node, shape, leaf_value) if node else []

    tree, level = GrownTree(), [Place((), seed, rows)]
    for _ in range(shape.depth):
        level = [replace(p, rows=fetch(p.trail, p.seed)) for p in level] if fetch else level
        tree.searched += level
        below: list[Place] = []
        for place, (node, branches) in zip(level, in_parallel(split, level), strict=True):
            if node is None:
                tree.leaves.append(place)
                continue
            if place.trail:
                parent, branch = place.trail[-1]
                parent.children[branch] = node
            tree.root = tree.root or node
            below += branches
        level = below
    tree.leaves += level
    if tree.root and any(grouping.direction for grouping in splitter.groupings):
        _put_in_order(tree.root, tree.leaves, splitter)
    return tree


def _put_in_order(root: TreeNode, leaves: list[Place], splitter: Splitter) -> None:
    """Pool the leaves that go against a feature's direction."""
    nodes, flat = list(root.nodes()), FlatTree.of(root)
    number = {id(node): at for at, node in enumerate(nodes)}
    values, hessian = flat.points.astype(np.float64), np.zeros(len(flat.points))
    for leaf in leaves:
        (parent, branch), (_, gradient, members, _) = leaf.trail[-1], leaf.rows
        hessian[3 * number[id(parent)] + branch] = sum(gradient[side].sum() for side in members)
    hessian += 1e-9 * hessian.mean() + 1e-300  # later rows may reach a leaf that has none now
    pool_violators(values, hessian, flat.below == 0, leaf_order(root, splitter.groupings))
    for place in np.flatnonzero(flat.below == 0).tolist():
        nodes[place // 3].children[place % 3] = round(values[place])


def _best_split(place: Place, splitter: Splitter, shape: TreeShape) -> TreeNode | None:
    settings = splitter.settings
    if not splitter.groupings or min(map(len, place.rows.members)) < settings.min_eval_fit:
        return None
    sample = node_sample(place.rows, settings, shape.sample_rows, place.seed)
    table = splitter.best_table(sample, shape.n_dims)
    return TreeNode.of(table, splitter.groupings) if table else None


def _branches(place: Place, node: TreeNode, shape: TreeShape, leaf_value: LeafValue) -> list[Place]:
    """Give each branch its points, and return those that a row can take."""
    rows = place.rows
    by_branch, sums = rows.data.partition(rows.members, node.router, rows.gradient)
    sums = [*map(rows.sums, by_branch)] if rows.sums else sums
    parent, branches = place.step, []
    if parent is None:
        parent = leaf_value(0.0, sum(t for t, _ in sums), sum(o for _, o in sums))
    for branch, (target, other) in enumerate(sums):
        step = leaf_value(parent, target, other)
        node.children[branch] = round(step * shape.learning_rate * POINTS_PER_LOG_ODDS)
        if branch in node.router.branches.tobytes():
            trail, seed = (*place.trail, (node, branch)), subseed(place.seed, 3 + branch)
            branches.append(Place(trail, seed, rows._replace(members=by_branch[branch]), step))
    return branches
