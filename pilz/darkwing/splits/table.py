"""The labelled rows of a source, each with its role and its place in the random order."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import polars as pl
from sqlglot import exp

from pilz.codegen import nodes
from pilz.codegen.conditions import Scope
from pilz.codegen.nodes import Sql, name, named
from pilz.codegen.pipeline import Pipeline
from pilz.darkwing.engine import Engine
from pilz.darkwing.relation import Relation
from pilz.darkwing.splits.assignment import SplitAssignment
from pilz.darkwing.targets.classes import Classes
from pilz.learn.sampler import Region, Rows
from pilz.model.base import Floats, free_name
from pilz.model.columns import Column, Kind, comparable
from pilz.model.training.split import SplitSpec

Extras = Mapping[str, Sql]


@dataclass(frozen=True)
class LabelledTable:
    """A source with its classes and its split, and the columns to fetch of it."""

    engine: Engine
    relation: Relation
    classes: Classes
    split: SplitSpec
    columns: tuple[Column, ...]
    extras: Extras = field(default_factory=dict)
    """More values to fetch, over the source's columns, by names that `free_names` gave."""
    champion: tuple[SplitSpec, str, str] | None = None
    """Another model's split, and the names under which to fetch its role and split hash."""

    def free_names(self, *wanted: str) -> list[str]:
        """Return names that no fetched value has."""
        taken = {each.lower() for each in (*(c.name for c in self.columns), *self.extras)}
        return [free_name(each, taken) for each in wanted]

    def with_columns(self, columns: Sequence[Column]) -> "LabelledTable":
        """Return the same table, fetching these columns instead."""
        return replace(self, columns=tuple(columns))

    @property
    def draw_scales(self) -> list[float]:
        """For each class, one over the mean size of its rows, or 0 if size has no say in a draw.

        A row's size is its stated weight, times its amount if that is in the upper stratum.
        """
        classes, pairs = self.classes, zip(self.classes.labels, self.classes.totals, strict=True)
        scales = [
            label.rows / total if total and classes.stated_weight else 0.0 for label, total in pairs
        ]
        if classes.amounts and classes.amounts.mean_size:
            scales[1] = (scales[1] or 1) / classes.amounts.mean_size
        return scales

    def draw_factors(self, rows: Rows) -> Floats:
        """Compute `Query.draw_factor` in memory, for each row."""
        sizes: Floats = np.array(self.draw_scales)[rows.label]
        if rows.row_weight is not None:
            sizes *= rows.row_weight
        if self.classes.amounts and self.classes.amounts.mean_size:
            sizes *= np.where(rows.label, rows.outcome[0], 1)
        return 1 + sizes

    def rows_of(self, frame: pl.DataFrame) -> Rows:
        """Make rows of `Query.row_columns`, each at its stated weight."""
        series = frame.get_columns()
        label, role, split_hash = (each.cast(pl.Int64).to_numpy() for each in series[:3])
        values = {
            column.name: comparable(_unmarked(fetched, column), _as_fetched(column)).rechunk()
            for column, fetched in zip(self.columns, series[4:], strict=False)
        }
        more = (*self.extras, *(self.champion[1:] if self.champion else ()))
        rest = series[4 + len(self.columns) :]
        values |= dict(zip(more, rest, strict=False))
        names = [*(self.classes.amounts.values if self.classes.amounts else ())]
        names += ["row_weight"] if self.classes.weight(self.engine.dialect) else []
        last = zip(names, rest[len(more) :], strict=False)
        arrays: dict[str, Any] = {key: each.cast(pl.Float64).to_numpy() for key, each in last}
        weight = arrays.get("row_weight", np.ones(len(frame))).copy()
        return Rows(values, label, weight, role, split_hash, **arrays)


class Query:
    """Steps that end in a row's `label`, `role`, `split_hash`, `draw`, and its features."""

    def __init__(self, table: LabelledTable) -> None:
        self._table, engine = table, table.engine
        every = [table.split, *([table.champion[0]] if table.champion else [])]
        taken = {field.name.lower() for field in table.relation.fields}
        by_row_id = any(split.identity == "row_id" for split in every)
        row_ids = {free_name("pilz_row", taken): v for v in table.relation.row_id if by_row_id}
        source = table.relation.select.select(*(named(v.copy(), k) for k, v in row_ids.items()))
        self.pipeline = pipeline = Pipeline(source)
        self.scope = Scope.of(table.columns, pipeline, engine.dialect)
        self.assignment, *self._champions = assignments = [
            SplitAssignment(split, engine, pipeline) for split in every
        ]
        self.label = pipeline.alias("label")
        self.role, self.split_hash, self.draw = (
            self.assignment.role,
            self.assignment.split_hash,
            self.assignment.draw,
        )
        self.extras = {extra: pipeline.alias("extra") for extra in table.extras}
        inputs = [
            *self.scope.reads(table.columns),
            named(table.classes.index(engine.dialect), self.label),
            *(named(table.extras[extra].copy(), alias) for extra, alias in self.extras.items()),
            *(value for assignment in assignments for value in assignment.inputs(list(row_ids))),
        ]
        amounts = table.classes.amounts.values if table.classes.amounts else {}
        self._amounts = {key: pipeline.alias(key) for key in amounts}
        inputs += [named(amounts[key].copy(), alias) for key, alias in self._amounts.items()]
        self.weight = None
        if weight := table.classes.weight(engine.dialect):
            self.weight = pipeline.alias("weight")
            inputs.append(named(weight, self.weight))
        pipeline.add("inputs", inputs)
        for assignment in assignments:
            assignment.add_to_pipeline(self.label)

    def draw_factor(self, label: int) -> Sql | None:
        """Return how many times likelier than its stratum's rate a row of this class is to be
        drawn.

        A heavy row stands for many, and a large amount for much, so either is drawn more often.
        This is the twin of `LabelledTable.draw_factors`.
        """
        if not (scale := self._table.draw_scales[label]):
            return None
        amounts, size = self._table.classes.amounts, self._table.engine.dialect.double(scale)
        if self.weight:
            size = nodes.apply(exp.Mul, name(self.weight), size)
        if label and amounts and amounts.mean_size:
            size = nodes.apply(exp.Mul, size, name(self._amounts["amount"]))
        return nodes.apply(exp.Add, nodes.whole(1), size)

    def totals(self, inside: Sql | None = None) -> list[Sql]:
        """Aggregate the rows inside: their number, their weight and its sum of squares."""
        weight = name(self.weight) if self.weight else nodes.whole(1)
        terms = (nodes.whole(1), weight, nodes.apply(exp.Mul, weight.copy(), weight.copy()))
        among = (nodes.case([(inside.copy(), t)], nodes.whole(0)) if inside else t for t in terms)
        sums = [nodes.cast(nodes.sum_of(term), "DOUBLE") for term in among]
        return sums if self.weight else sums[:1]

    def labelled(self) -> Sql:
        """Test for the rows that have a label."""
        return nodes.not_null(name(self.label))

    def inside(self, regions: Sequence[Region]) -> list[Sql]:
        """Return a condition for each region, after a step for the features that they derive."""
        # Two classes may each have a feature of one name, so each gets a scope of its own.
        scopes, columns = {}, []
        for derived in {id(f): f for region in regions for f in region.derived}.values():
            scopes[id(derived)], computed = self.scope.with_derived([derived], self.pipeline)
            columns += computed
        self.pipeline.extend("features", columns)
        if columns:
            self.pipeline.compute_once()
        return [
            self.scope.joined([scopes[id(f)] for f in region.derived]).path(region.path)
            for region in regions
        ]

    def row_columns(self) -> list[Sql]:
        """Return what to select for `LabelledTable.rows_of`."""
        features = [self.scope.value(column.name) for column in self._table.columns]
        champion = [
            column
            for assignment in self._champions
            for column in (assignment.role, assignment.split_hash)
        ]
        last = (
            *self.extras.values(),
            *champion,
            *self._amounts.values(),
            *filter(None, [self.weight]),
        )
        first = (self.label, self.role, self.split_hash, self.draw)
        return [*map(name, first), *features, *map(name, last)]


def _as_fetched(column: Column) -> Column:
    """The engine has already made seconds of an interval or a time of day."""
    is_seconds = column.kind in (Kind.DURATION, Kind.CLOCK)
    return Column(name=column.name, kind=Kind.NUMBER) if is_seconds else column


def _unmarked(fetched: pl.Series, column: Column) -> pl.Series:
    """ClickHouse has no time without a zone, so it sends one as if it were in UTC."""
    is_marked = column.kind is Kind.TIMESTAMP and fetched.dtype == pl.Datetime
    return fetched.dt.replace_time_zone(None) if is_marked else fetched
