"""The one place where a condition becomes SQL, for training filters and export alike."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace

from sqlglot import exp

from pilz.codegen import nodes
from pilz.codegen.dialects import Dialect
from pilz.codegen.nodes import Sql, all_of, any_of, name, whole
from pilz.codegen.pipeline import Pipeline
from pilz.codegen.values import literal, read
from pilz.model.base import Level
from pilz.model.columns import Column, Kind
from pilz.model.conditions import Condition, NodePath, OneOf, Predicate, Range
from pilz.model.derived import Derived
from pilz.model.derived.lookup import Lookup
from pilz.model.training.profile import Distribution

_OFTEN, _MOST_BITS = 4, 62
_CELLS_A_COLUMN = 60
_OPERATORS: dict[str, type[exp.Binary]] = {
    "+": exp.Add,
    "-": exp.Sub,
    "*": exp.Mul,
    "/": exp.Div,
    "<": exp.LT,
}


@dataclass(frozen=True)
class Scope:
    """The features that a step can see, by their names in the model."""

    dialect: Dialect
    aliases: Mapping[str, str]
    kinds: Mapping[str, Kind]
    columns: Mapping[str, Column] = field(default_factory=dict)
    """The source's columns. A test on one that has no alias reads it from the source."""
    bits: Mapping[str, tuple[str, Mapping[Level | None, int]]] = field(default_factory=dict)
    """For some categories: a column with one bit for the row's level, and each level's bit."""
    sums: Mapping[str, Sequence[str]] = field(default_factory=dict)
    """For each derived feature, the columns that add up to it."""

    @classmethod
    def of(cls, columns: Sequence[Column], pipeline: Pipeline, dialect: Dialect) -> "Scope":
        """A scope with a fresh alias for each column."""
        aliases = {column.name: pipeline.alias(column.name) for column in columns}
        return replace(cls.of_source(columns, dialect), aliases=aliases)

    @classmethod
    def of_source(cls, columns: Sequence[Column], dialect: Dialect) -> "Scope":
        """For conditions that stand alone, in a WHERE over the source."""
        return cls(dialect, {}, {c.name: c.kind for c in columns}, {c.name: c for c in columns})

    def reads(self, columns: Iterable[Column]) -> list[Sql]:
        """The expressions that read these columns from the source, under their aliases."""
        return [nodes.named(read(c, self.dialect), self.aliases[c.name]) for c in columns]

    def with_derived(
        self, derived: Sequence[Derived], pipeline: Pipeline
    ) -> tuple["Scope", list[Sql]]:
        """A scope that also has these features, and the columns that compute them."""
        sums, columns = dict(self.sums), list[Sql]()
        for feature in derived:
            parts: Sequence[Derived] = [feature]
            if self.dialect.compiles_columns and isinstance(feature, Lookup):
                parts = feature.parts(_CELLS_A_COLUMN)
            sums[feature.name] = aliases = [pipeline.alias(feature.name) for _ in parts]
            columns += map(nodes.named, (part.sql(self) for part in parts), aliases)
        kinds = {**self.kinds, **{feature.name: Kind.NUMBER for feature in derived}}
        return replace(self, sums=sums, kinds=kinds), columns

    def with_bits(
        self, predicates: Iterable[Predicate], pipeline: Pipeline
    ) -> tuple["Scope", list[Sql]]:
        """A scope that compares often-tested text only once, and the columns that do so."""
        lists: dict[str, list[OneOf]] = {}
        for predicate in predicates:
            if (
                isinstance(predicate, OneOf)
                and predicate.levels
                and predicate.feature in self.kinds
            ):
                lists.setdefault(predicate.feature, []).append(predicate)
        bits, columns = {}, []
        for feature, tests in lists.items():
            levels = [*dict.fromkeys(level for test in tests for level in test.levels), None]
            if len(tests) >= _OFTEN and len(levels) <= _MOST_BITS:
                bit = {level: 1 << at for at, level in enumerate(levels)}
                bits[feature] = (alias := pipeline.alias(f"{feature}_bit")), bit
                whens = ((self.among(feature, [level]), whole(bit[level])) for level in levels)
                columns.append(nodes.named(nodes.case(whens, whole(0)), alias))
        return replace(self, bits=bits), columns

    def joined(self, others: Sequence["Scope"]) -> "Scope":
        """A scope with the features of all these."""
        every = (self, *others)
        aliases = {feature: alias for scope in every for feature, alias in scope.aliases.items()}
        kinds = {feature: kind for scope in every for feature, kind in scope.kinds.items()}
        sums = {feature: parts for scope in every for feature, parts in scope.sums.items()}
        return Scope(self.dialect, aliases, kinds, self.columns, sums=sums)

    def value(self, feature: str) -> Sql:
        """A feature's value."""
        if feature in self.columns and feature not in self.aliases:
            return read(self.columns[feature], self.dialect)
        if parts := self.sums.get(feature):
            whole_value = nodes.total([*map(name, parts)])
            return exp.Paren(this=whole_value) if parts[1:] else whole_value
        return name(self.aliases[feature])

    def path(self, path: NodePath) -> Sql:
        """True for the rows that take this way down a tree."""
        # A comparison with NULL is not false, so NOT alone would lose those rows.
        return all_of(
            self.condition(step.condition)
            if step.holds
            else nodes.equal(nodes.one_if(self.condition(step.condition)), whole(0))
            for step in path
        )

    def condition(self, condition: Condition) -> Sql:
        """True where any of the condition's rules holds."""
        return any_of(all_of(map(self.predicate, rule)) for rule in condition)

    def predicate(self, predicate: Predicate) -> Sql:
        """True where the predicate holds. For a missing value it may be NULL."""
        feature, kind = predicate.feature, self.kinds[predicate.feature]
        if isinstance(predicate, OneOf):
            levels = (*predicate.levels, None) if predicate.missing else predicate.levels
            if feature not in self.bits:
                return self.among(feature, levels)
            alias, bit = self.bits[feature]
            if len(levels) == 1:
                return nodes.equal(name(alias), whole(bit[levels[0]]))
            listed = whole(sum(bit[level] for level in levels))
            return nodes.below(whole(0), self.dialect.common_bits(name(alias), listed))
        ends = [
            compare(self.value(feature), literal(end, kind, self.dialect))
            for compare, end in ((nodes.at_least, predicate.low), (nodes.below, predicate.high))
            if end is not None
        ]
        inside = all_of(ends) if ends else nodes.not_null(self.value(feature))
        return any_of([inside, nodes.is_null(self.value(feature))]) if predicate.missing else inside

    def among(self, feature: str, levels: Sequence[Level | None]) -> Sql:
        """True where the feature has one of these levels. None stands for missing."""
        kind, column = self.kinds[feature], self.columns.get(feature)
        forms = column.decomposed if column else {}
        spellings = [*levels, *(forms[level] for level in levels if level in forms)]
        listed = [literal(level, kind, self.dialect) for level in spellings if level is not None]
        options = [nodes.among(self.value(feature), listed)] if listed else []
        return any_of([*options, nodes.is_null(self.value(feature))] if None in levels else options)

    def bin_of(self, feature: str, histogram: Distribution, known: Sequence[Level]) -> Sql:
        """The number of the histogram's bin that holds the value."""
        predicates: list[Predicate] = [Range(feature=feature, high=cut) for cut in histogram.cuts]
        predicates += [OneOf(feature=feature, levels=(level,)) for level in histogram.levels]
        whens = [
            (self.predicate(predicate), whole(index)) for index, predicate in enumerate(predicates)
        ]
        whens.append((nodes.is_null(self.value(feature)), whole(histogram.missing_bin)))
        if known:  # first, where DuckDB hashes a long list
            whens.insert(0, (self.is_unseen(feature, known), whole(histogram.unseen_bin)))
        return nodes.case(whens, whole(len(predicates)))

    def is_unseen(self, feature: str, known: Sequence[Level]) -> Sql:
        """Not true of a missing value."""
        if not known:
            return nodes.not_null(self.value(feature))
        return exp.Not(this=exp.Paren(this=self.among(feature, known)))

    case = staticmethod(nodes.case)
    total = staticmethod(nodes.total)
    call = staticmethod(nodes.call)

    def number(self, value: float) -> Sql:
        """With the three above and `apply`, this makes a scope a derived feature's `SqlWriter`."""
        return literal(value, Kind.NUMBER, self.dialect)

    def apply(self, operator: str, left: Sql, right: Sql) -> Sql:
        """One of + - * / <. A division by 0 is NULL."""
        divisor = exp.Nullif(this=right, expression=whole(0))
        return nodes.apply(_OPERATORS[operator], left, divisor if operator == "/" else right)

    def seconds(self, feature: str) -> Sql:
        """A date or timestamp as whole seconds since 1970."""
        return nodes.cast(self.dialect.seconds(self.value(feature), self.kinds[feature]), "DOUBLE")

    def date_part(self, part: str, feature: str) -> Sql:
        """The MONTH, DAY or HOUR of a date or timestamp, in UTC if it has a zone."""
        clock = self.dialect.clock(self.value(feature), self.kinds[feature])
        return self.dialect.date_part(part, clock)
