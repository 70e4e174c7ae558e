"""What `pilz explain` shows."""

from dataclasses import dataclass

from pilz.evaluation.amounts.sentences import quantity
from pilz.evaluation.classes.scorecard import Card
from pilz.evaluation.intervals import Estimate
from pilz.evaluation.sentences import percent


@dataclass(frozen=True)
class CountedRule:
    """A rule in words, with the rows that it picks and their rate."""

    predicts: str
    words: str
    in_full: str
    """The same, with no list cut short."""
    sql: str | None
    """A condition on the source that picks the same rows, unless it needs a derived feature."""
    rows: int
    support: float
    rate: Estimate | None
    lift: float | None


@dataclass(frozen=True)
class Pair:
    """Two columns that the model tests together."""

    columns: tuple[str, str]
    share: float
    """Of all movement in log-odds, the share made by testing the two at once."""


@dataclass(frozen=True)
class PairCell:
    """One combination of two columns' groups, and its rate."""

    first: str
    second: str
    rows: float
    rate: float
    is_thin: bool
    """Whether so few rows were seen that the rate is rough."""


@dataclass(frozen=True)
class EffectBin:
    """The rows with some values of a column."""

    words: str
    rows: float
    rate: Estimate | None
    probability: float
    """What the model would give on average, if every row had a typical value of this bin."""


@dataclass(frozen=True)
class EffectCurve:
    """Which way a column pushes a class's probability."""

    column: str
    predicts: str
    is_ordered: bool
    bins: list[EffectBin]


@dataclass(frozen=True)
class PairTable:
    """A class's rate over the groups of two columns."""

    columns: tuple[str, str]
    predicts: str
    groups: tuple[list[str], list[str]]
    cells: list[PairCell]


@dataclass(frozen=True)
class TreeLine:
    """One branch of a tree that is shown whole."""

    predicts: str
    depth: int
    words: str
    is_leaf: bool
    probability: float | None
    """At a leaf of a binary model."""
    rows: int
    rate: Estimate | None


@dataclass(frozen=True)
class Explanation:
    """What a model goes by."""

    model_id: str
    basis: str
    """Which rows were counted."""
    importances: dict[str, float]
    pairs: list[Pair]
    rules: list[CountedRule]
    tables: list[PairTable]
    tree: list[TreeLine]
    """The whole model, if it is one tree for each class."""
    effects: list[EffectCurve]
    scorecard: Card | None
    names: dict[str, str]
    """The job's display names, by column."""
    is_amount: bool = False
    exposure: str | None = None
    """If given, each mean amount is for one unit of it."""
    """Then each rate and probability is a mean amount, for one unit of any exposure."""

    def shown(self, value: float | None) -> str:
        """Word a rate or a probability."""
        return quantity(value) if self.is_amount else percent(value)

    def shown_range(self, rate: Estimate | None) -> str:
        """Word one with its interval."""
        return (
            "-"
            if rate is None
            else f"{self.shown(rate.value)} ({self.shown(rate.low)} to {self.shown(rate.high)})"
        )

    def name(self, column: str) -> str:
        """What a reader calls a column."""
        return self.names.get(column, column)
