"""The classes of a target, and the SQL that gives each row its class and its weight."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

from sqlglot import exp

from pilz.codegen import nodes
from pilz.codegen.dialects import Dialect
from pilz.codegen.nodes import Sql, case, whole
from pilz.codegen.values import literal, read
from pilz.darkwing.engine import Engine
from pilz.darkwing.relation import Relation
from pilz.errors import JobError
from pilz.model.base import Level
from pilz.model.columns import Column
from pilz.model.target import Amount


@dataclass(frozen=True)
class Label:
    """One value of the target, in all its spellings."""

    name: str
    spellings: tuple[Level, ...]
    rows: int
    weight: float = 0
    """The sum of its rows' stated weights, or their number."""


@dataclass(frozen=True)
class Amounts:
    """An amount as a table holds it."""

    target: Amount
    values: Mapping[str, Sql]
    """The SQL of `amount`, and of `exposure` and `last_period` if it has those."""
    mean_size: float
    """Roughly, of an amount in the upper stratum."""

    def stratum(self, dialect: Dialect) -> Sql:
        """Return 1 for a large amount, 0 for another, and NULL for a row that tells nothing."""
        amount, exposure = self.values["amount"], self.values.get("exposure")
        is_known = [nodes.not_null(amount.copy())]
        is_known += [nodes.below(whole(0), exposure.copy())] if exposure else []
        is_large = nodes.below(dialect.double(self.target.threshold), amount.copy())
        return case([(nodes.all_of(is_known), nodes.one_if(is_large))])


@dataclass(frozen=True)
class Classes:
    """The classes that a model tells apart, in the order of their numbers."""

    column: Column
    labels: tuple[Label, ...]
    """For a binary target: the rest, then the positive value."""
    stated_weight: Sql | None = None
    factors: tuple[float, ...] = ()
    """For each class, what its rows' weights are multiplied by to reach `target.base_rate`."""
    amounts: Amounts | None = None
    """If an amount is predicted, the two classes are only the strata that it is sampled from."""

    def weight(self, dialect: Dialect) -> Sql | None:
        """Return how many rows a row stands for, or None if each stands for itself."""
        stated = self.stated_weight.copy() if self.stated_weight else None
        if not self.factors:
            return stated
        is_target = nodes.equal(self.index(dialect), whole(1))
        factor = case(
            [(is_target, dialect.double(self.factors[1]))], dialect.double(self.factors[0])
        )
        return nodes.apply(exp.Mul, stated, factor) if stated else factor

    @property
    def totals(self) -> list[float]:
        """The weight of each class."""
        factors = self.factors or [1.0] * len(self.labels)
        return [label.weight * factor for label, factor in zip(self.labels, factors, strict=True)]

    def at_base_rate(self, rate: float | None) -> "Classes":
        """Weight up the class that the table has too few of, as if it had been sampled."""
        if rate is None:
            return self
        if len(self.labels) > 2:
            raise JobError("target.base_rate needs two classes. Set target.positive, or remove it.")
        other, target = (label.weight for label in self.labels)
        ratio = float(f"{rate / (1 - rate) * other / target:.9g}")
        return replace(self, factors=(1.0, ratio) if ratio > 1 else (1 / ratio, 1.0))

    def index(self, dialect: Dialect) -> Sql:
        """Return the number of a row's class, or NULL if it has no label."""
        whens = []
        for index, label in enumerate(self.labels):
            listed = [literal(value, self.column.kind, dialect) for value in label.spellings]
            whens.append((nodes.among(read(self.column, dialect), listed), whole(index)))
        number = self.amounts.stratum(dialect) if self.amounts else case(whens)
        counts = nodes.below(whole(0), self.stated_weight.copy()) if self.stated_weight else None
        return case([(counts, number)]) if counts else number


def without_label(engine: Engine, relation: Relation, classes: Classes) -> Relation:
    """Narrow the relation to its rows that have no label."""
    rows = nodes.select_from(relation.select.subquery("pilz_rows"))
    return replace(relation, select=rows.where(nodes.is_null(classes.index(engine.dialect))))
