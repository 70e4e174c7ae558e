"""Grow one three-way tree, a level at a time, from a fresh sample at every node."""

import math
from dataclasses import dataclass

from pilz.learn.booster import Booster
from pilz.learn.kernels import Sides, subseed
from pilz.learn.sampler import Region
from pilz.learn.tree.binned_data import BinnedData
from pilz.learn.tree.conditions import step_into
from pilz.learn.tree.node import TreeNode
from pilz.learn.tree.node_sample import node_sample
from pilz.model.trees import POINTS_PER_LOG_ODDS


@dataclass(frozen=True)
class TreeShape:
    depth: int
    n_dims: int
    learning_rate: float


@dataclass
class _Node:
    trail: tuple[tuple[TreeNode, int], ...]
    """Each ancestor, and the branch taken there."""
    seed: int
    data: BinnedData
    members: Sides
    log_odds: float | None = None
    """How far the trees so far are off in this node."""


class Grower:
    def __init__(self, booster: Booster, shape: TreeShape, number: int) -> None:
        self._booster, self._shape, self._sampler = booster, shape, booster.sampler
        self._leaves: list[_Node] = []
        self.root: TreeNode | None = None
        data = booster.data
        level = [_Node((), subseed(booster.seed, number), data, data.training)]
        for _ in range(shape.depth):
            self._supply(level)
            level = [child for node in level for child in self._split(node)]
        self._leaves += level

    def commit(self) -> None:
        """Add the tree to the rows' scores."""
        data = self._booster.data
        if self.root is None:
            return
        self.root.add_to(data, data.validation)
        if any(leaf.data is not data for leaf in self._leaves):
            self.root.add_to(data, data.training)
            return
        for leaf in self._leaves:
            data.add(leaf.members, self._points(leaf))

    def _supply(self, level: list[_Node]) -> None:
        """Get the level's rows from the engine, where there is no pool or it runs thin."""
        booster, sampler = self._booster, self._sampler
        if not sampler.pooled:
            for node in level:
                rows = sampler.fetch(booster.target, self._region(node), node.seed)
                node.data = booster.data_of(rows, None)
                node.members = node.data.training
        # Folds use the rows that the model itself asks for.
        elif booster.fold.number == 0:
            thin = [n for n in level if n.trail and sampler.is_thin(n.members)]
            if thin:
                sampler.refill(booster.target, [self._region(node) for node in thin])
                for node in level:
                    node.data, node.members = booster.data, booster.data.training
                    for tree_node, branch in node.trail:
                        node.members = node.data.partition(node.members, tree_node.router)[0][
                            branch
                        ]

    def _region(self, node: _Node) -> Region:
        groupings = self._booster.groupings
        return self._booster.region(
            tuple(step_into(tree_node.table, branch, groupings) for tree_node, branch in node.trail)
        )

    def _split(self, node: _Node) -> list[_Node]:
        booster, settings = self._booster, self._booster.settings
        table = None
        if booster.groupings and min(map(len, node.members)) >= settings.min_eval_fit:
            sample = node_sample(self._sampler, node.data, node.members, settings, node.seed)
            table = booster.splitter.best_table(sample, self._shape.n_dims)
        if table is None:
            self._leaves.append(node)
            return []
        tree_node = TreeNode.of(table, booster.groupings)
        if node.trail:
            parent, branch = node.trail[-1]
            parent.children[branch] = tree_node
        else:
            self.root = tree_node
        return self._children(node, tree_node)

    def _children(self, node: _Node, tree_node: TreeNode) -> list[_Node]:
        members, gradients = node.data.partition(node.members, tree_node.router)
        above = (
            self._correction(0.0, *gradients.sum(axis=0))
            if node.log_odds is None
            else node.log_odds
        )
        children = []
        for branch, (target, other) in enumerate(gradients.tolist()):
            child = _Node(
                (*node.trail, (tree_node, branch)),
                subseed(node.seed, 3 + branch),
                node.data,
                members[branch],
                self._correction(above, target, other),
            )
            tree_node.children[branch] = self._points(child)
            if branch in tree_node.router.branches:
                children.append(child)
        return children

    def _correction(self, above: float, target: float, other: float) -> float:
        """The log-odds that would balance a branch's pulls, weighted back to the table.

        For small errors this is Newton's step, sum(w g) / sum(w h). For large ones, such
        as the first tree's on a rare event, it stays exact where Newton's overshoots.
        """
        prior, half = self._booster.leaf_prior, math.exp(above / 2)
        return above + math.log((target / half + prior) / (other * half + prior))

    def _points(self, leaf: _Node) -> int:
        return round((leaf.log_odds or 0.0) * self._shape.learning_rate * POINTS_PER_LOG_ODDS)
