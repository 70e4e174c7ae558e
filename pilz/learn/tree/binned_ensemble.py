"""An ensemble over bin codes, before it is turned into conditions on values."""

from dataclasses import dataclass

from pilz.learn.encoding.grouping import Grouping
from pilz.learn.tree.conditions import effect_of, split_of
from pilz.learn.tree.node import TreeNode
from pilz.model.base import Ints
from pilz.model.ensemble import Ensemble
from pilz.model.trees import POINTS_PER_LOG_ODDS, Effect


@dataclass(frozen=True)
class BinnedEnsemble:
    """One class against the rest, on one fold."""

    groupings: tuple[Grouping, ...]
    start: float
    recent: float
    """The log-odds that later rows get on top of `start`."""
    past: Effect | None
    """How each stretch of the past differs from that."""
    effects: Ints
    """The points of each feature's codes."""
    trees: tuple[TreeNode, ...]

    def ensemble(self) -> Ensemble:
        """As the model stores it, before calibration."""
        pairs = zip(self.groupings, self.effects, strict=True)
        effects = [effect_of(g, points.tolist()) for g, points in pairs if points.any()]
        effects += [self.past] if self.past else []
        trees = tuple(split_of(tree, self.groupings) for tree in self.trees)
        names = {effect.feature for effect in effects}
        names |= {predicate.feature for tree in trees for predicate in tree.predicates()}
        derived = (grouping.derived for grouping in self.groupings if grouping.name in names)
        return Ensemble(
            intercept=round(self.start + self.recent, 9),
            slope=1 / POINTS_PER_LOG_ODDS,
            derived=tuple(filter(None, derived)),
            effects=tuple(effects),
            trees=trees,
        )
