"""The labelled rows of a source, each with its role and its place in the random order."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import polars as pl

from pilz.codegen import nodes
from pilz.codegen.conditions import Scope
from pilz.codegen.nodes import Sql, name, named
from pilz.codegen.pipeline import Pipeline
from pilz.darkwing.engine import Engine
from pilz.darkwing.relation import Relation
from pilz.darkwing.sources.labels import Classes
from pilz.darkwing.splits.assignment import SplitAssignment
from pilz.learn.sampler import Region, Rows
from pilz.model.base import free_name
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
        """Names that no fetched value has."""
        taken = {each.lower() for each in (*(c.name for c in self.columns), *self.extras)}
        return [free_name(each, taken) for each in wanted]

    def with_columns(self, columns: Sequence[Column]) -> "LabelledTable":
        """The same table, fetching these columns instead."""
        return replace(self, columns=tuple(columns))

    def rows_of(self, frame: pl.DataFrame) -> Rows:
        """From `Query.row_columns`, each at weight 1."""
        series = frame.get_columns()
        label, role, split_hash = (each.cast(pl.Int64).to_numpy() for each in series[:3])
        values = {
            column.name: comparable(fetched, _as_fetched(column)).rechunk()
            for column, fetched in zip(self.columns, series[4:], strict=False)
        }
        more = (*self.extras, *(self.champion[1:] if self.champion else ()))
        values |= dict(zip(more, series[4 + len(self.columns) :], strict=False))
        return Rows(values, label, np.ones(len(frame)), role, split_hash)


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
        pipeline.add("inputs", inputs)
        for assignment in assignments:
            assignment.add_to_pipeline(self.label)

    def labelled(self) -> Sql:
        """True for the rows that have a label and a role."""
        return nodes.all_of([nodes.not_null(name(self.label)), nodes.not_null(name(self.role))])

    def inside(self, regions: Sequence[Region]) -> list[Sql]:
        """A condition for each region, after a step for the features that they derive."""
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
        """What to select for `LabelledTable.rows_of`."""
        features = [self.scope.value(column.name) for column in self._table.columns]
        champion = [
            column
            for assignment in self._champions
            for column in (assignment.role, assignment.split_hash)
        ]
        first = (self.label, self.role, self.split_hash, self.draw)
        return [*map(name, first), *features, *map(name, (*self.extras.values(), *champion))]


def _as_fetched(column: Column) -> Column:
    """The engine has already made seconds of an interval or a time of day."""
    is_seconds = column.kind in (Kind.DURATION, Kind.CLOCK)
    return Column(name=column.name, kind=Kind.NUMBER) if is_seconds else column
