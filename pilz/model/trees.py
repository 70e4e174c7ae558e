"""Three-way trees, and the lookups that one-split trees merge into.

Leaves hold whole points. Integers add up the same in any order on any engine, so
two rows tie in SQL exactly when they tie in memory.
"""

from collections.abc import Iterator, Set

from pilz.model.base import Frozen
from pilz.model.conditions import Condition, NodePath, Predicate, Step

POINTS_PER_LOG_ODDS = 1000


class Split(Frozen):
    """Rows go left, right, or else to neutral. The two conditions never overlap."""

    left_when: Condition = ()
    right_when: Condition = ()
    left: "int | Split" = 0
    neutral: "int | Split" = 0
    right: "int | Split" = 0
    mean: int = 0
    """The mean points of the table's rows that arrive here."""

    @property
    def features(self) -> tuple[str, ...]:
        """What this one split tests."""
        rules = self.left_when + self.right_when
        return tuple(dict.fromkeys(predicate.feature for rule in rules for predicate in rule))

    @property
    def children(self) -> tuple["int | Split", "int | Split", "int | Split"]:
        """Left, neutral and right."""
        return self.left, self.neutral, self.right

    @property
    def moves(self) -> list[int]:
        """How far each of them moves a row's expected points."""
        return [(c if isinstance(c, int) else c.mean) - self.mean for c in self.children]

    def branches(self) -> Iterator[tuple[Step, "int | Split"]]:
        """Yield each branch that a row can take, with the step into it."""
        if self.left_when:
            yield Step(condition=self.left_when, holds=True), self.left
        if self.right_when:
            yield Step(condition=self.right_when, holds=True), self.right
        yield Step(condition=self.left_when + self.right_when, holds=False), self.neutral

    def splits(self) -> Iterator["Split"]:
        """Yield this split, and then those below it."""
        yield self
        for child in self.children:
            if not isinstance(child, int):
                yield from child.splits()

    def predicates(self) -> Iterator[Predicate]:
        """Yield every predicate from here down."""
        return (p for s in self.splits() for rule in s.left_when + s.right_when for p in rule)

    def only_on(self, features: Set[str]) -> "Split":
        """Drop the rules that test any other feature. Their rows go to neutral."""
        left, neutral, right = (
            child.only_on(features) if isinstance(child, Split) else child
            for child in self.children
        )
        left_when, right_when = (
            tuple(rule for rule in when if all(predicate.feature in features for predicate in rule))
            for when in (self.left_when, self.right_when)
        )
        return Split(
            left_when=left_when,
            right_when=right_when,
            left=left if left_when else 0,
            neutral=neutral,
            right=right if right_when else 0,
        )

    def leaves(self, path: NodePath = ()) -> Iterator[tuple[NodePath, int]]:
        """Yield the path to each leaf, and its points."""
        for step, child in self.branches():
            if isinstance(child, Split):
                yield from child.leaves((*path, step))
            else:
                yield (*path, step), child


class Effect(Frozen):
    """The sum of all one-split trees on a single feature. The first test to hold counts."""

    feature: str
    cases: tuple[tuple[Predicate, int], ...]
    otherwise: int
    mean: int = 0

    def predicates(self) -> Iterator[Predicate]:
        """Yield the predicate of each case."""
        return (predicate for predicate, _ in self.cases)


Term = Effect | Split
