"""The sum of some trees and lookups."""

from collections.abc import Iterable, Set
from functools import cached_property
from typing import TYPE_CHECKING

from pilz.model.base import Frozen
from pilz.model.derived import Derived
from pilz.model.trees import Effect, Split, Term

if TYPE_CHECKING:
    from pilz.model.flat.ensemble import FlatEnsemble


class Ensemble(Frozen):
    """One class against the rest: log-odds = intercept + slope * points."""

    intercept: float
    slope: float
    derived: tuple[Derived, ...]
    effects: tuple[Effect, ...]
    trees: tuple[Split, ...]

    @property
    def terms(self) -> tuple[Term, ...]:
        """Everything that gives points."""
        return *self.effects, *self.trees

    def columns_of(self, features: Iterable[str]) -> tuple[str, ...]:
        """Return the columns behind these features."""
        sources = {feature.name: feature.sources for feature in self.derived}
        return tuple(dict.fromkeys(c for name in features for c in sources.get(name, (name,))))

    @cached_property
    def features(self) -> frozenset[str]:
        """The columns and derived features that any term tests."""
        return frozenset(p.feature for term in self.terms for p in term.predicates())

    def columns_read(self) -> set[str]:
        """Return the source columns that any term needs."""
        return set(self.columns_of(self.features))

    def only_on(self, columns: Set[str]) -> "Ensemble":
        """Drop all that it learned of other columns."""
        others = self.columns_read() - columns
        return self.without(others | {f.name for f in self.derived if others & set(f.sources)})

    def without(self, features: Set[str | None]) -> "Ensemble":
        """Act as if no predicate on these features ever held."""
        used = self.features
        if used.isdisjoint(features):
            return self
        dropped = sum(effect.otherwise for effect in self.effects if effect.feature in features)
        return Ensemble(
            intercept=round(self.intercept + self.slope * dropped, 6),
            slope=self.slope,
            derived=tuple(feature for feature in self.derived if feature.name not in features),
            effects=tuple(effect for effect in self.effects if effect.feature not in features),
            trees=tuple(tree.only_on(used - features) for tree in self.trees),
        )

    @cached_property
    def flat(self) -> "FlatEnsemble":
        """The form that scores in memory."""
        from pilz.model.flat.ensemble import FlatEnsemble  # so that SQL alone needs no Numba

        return FlatEnsemble(self.derived, self.effects, self.trees)
