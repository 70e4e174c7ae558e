"""Look over the rows to score, in one scan, before anything is written."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date

from sqlglot import exp

from pilz.codegen import nodes
from pilz.codegen.conditions import Scope
from pilz.codegen.dialects import Dialect
from pilz.codegen.nodes import Sql, double, name, named, whole
from pilz.codegen.pipeline import Pipeline
from pilz.codegen.scoring import Scoring
from pilz.codegen.values import read
from pilz.darkwing.engine import Engine
from pilz.darkwing.relation import Field, Relation
from pilz.darkwing.sources.keys import key_value, null_key, refuse_repeats
from pilz.errors import DataError
from pilz.model.columns import Column, Kind
from pilz.model.model import unsound_exposure

_MOST_WATCHED = 100


@dataclass(frozen=True)
class Checked:
    """What the look found that is worth telling, but no reason to stop."""

    rows: int
    unseen: dict[str, int]
    """Rows with a value that training did not learn from, by column."""
    filled: dict[str, int]
    """The rows with a value, for each of the most important features."""
    asked_on: date | None = None
    """The day on which a question was put to the rows."""


def check_rows(engine: Engine, relation: Relation, scoring: Scoring) -> Checked:
    """Refuse bad keys and costs, and count the values that training never saw."""
    dialect, pipeline, key = engine.dialect, Pipeline(relation.select), scoring.key
    categories = [column for column in scoring.model.inputs if column.categorical]
    scope = Scope.of(categories, pipeline, dialect)
    watched = [c for c in scoring.model.inputs if relation.find(c.name)]
    watched.sort(key=lambda column: -scoring.model.training.importances.get(column.name, 0))
    watched = watched[:_MOST_WATCHED]
    filled = {pipeline.alias("filled"): _unless_missing(column, dialect) for column in watched}
    faults = {
        pipeline.alias("keyless"): nodes.one_if(
            nodes.any_of(nodes.is_null(name(part)) for part in key)
        ),
        pipeline.alias("costless"): _without_cost(
            [scoring.exposure] if scoring.exposure else scoring.costs
        ),
        pipeline.alias("identity"): key_value(engine, key),
    }
    pipeline.add(
        "inputs",
        [*scope.reads(categories), *(named(v, alias) for alias, v in (faults | filled).items())],
    )
    # In a step of their own, where DuckDB hashes a long list; inside a COUNT it does not.
    strange = {
        pipeline.alias("unseen"): nodes.one_if(scope.is_unseen(c.name, c.levels))
        for c in categories
    }
    pipeline.extend("unseen", [named(value, alias) for alias, value in strange.items()])
    keyless, costless, hashed = map(name, faults)
    totals = [
        nodes.count_rows(),
        nodes.sum_of(keyless),
        nodes.sum_of(costless),
        engine.count_distinct(hashed, relation, key),
        *(exp.Count(this=name(alias)) for alias in filled),
        *(nodes.sum_of(name(alias)) for alias in strange),
    ]
    rows, nulls, bad_costs, distinct, *counts = engine.scan(pipeline.grouped([], totals)).row(0)
    if nulls:
        raise null_key(key, int(nulls))
    if key and distinct < rows:
        refuse_repeats(engine, relation, key)
    if bad_costs:
        raise (unsound_exposure if scoring.exposure else _bad_costs)(int(bad_costs))
    unseen = zip(categories, counts[len(watched) :], strict=True)
    present = {column.name: int(count) for column, count in zip(watched, counts, strict=False)}
    return Checked(rows, {column.name: int(count) for column, count in unseen if count}, present)


def _unless_missing(column: Column, dialect: Dialect) -> Sql:
    """Read the column, with NULL for empty text too unless training had such text."""
    value = read(column.model_copy(update={"blank": None, "as_it_reads": False}), dialect)
    if column.kind is not Kind.TEXT or "" in column.levels:
        return value if column.blank != "empty" else whole(1)
    return exp.Nullif(this=value, expression=dialect.level(""))


def count_rows(engine: Engine, relation: Relation) -> int:
    """The number of the relation's rows."""
    return int(engine.totals(relation.select, nodes.count_rows())[0])


def check_costs(engine: Engine, relation: Relation, costs: Sequence[Sql]) -> None:
    """Refuse costs that are NULL, negative or infinite in any row."""
    if bad := engine.totals(relation.select, nodes.sum_of(_without_cost(costs)))[0]:
        raise _bad_costs(int(bad))


def _without_cost(costs: Sequence[Sql]) -> Sql:
    sound = nodes.all_of(
        nodes.all_of(
            [nodes.at_least(cost.copy(), whole(0)), nodes.below(cost.copy(), double(1e150))]
        )
        for cost in costs
    )
    return nodes.case([(sound, whole(0))], whole(1))


def _bad_costs(rows: int) -> DataError:
    return DataError(
        f"decision.cost is NULL, negative or infinite in {rows:,} rows. Give every row a cost, "
        "for example with COALESCE(3 * monthly_price, 100)."
    )


def count_filled(
    engine: Engine, relation: Relation, most: int | None, *, but_zeros: bool = False
) -> tuple[int, dict[str, int]]:
    """Count the rows, or the first `most` of them, and those in which each column has a value.

    With `but_zeros`, only columns of numbers are counted, and 0 is no value.
    """
    fields = [field for field in relation.fields if field.kind and not field.doubt]
    fields = [field for field in fields if not but_zeros or field.column().kind is Kind.NUMBER]
    select = relation.select.limit(most) if most else relation.select

    def filled(field: Field) -> Sql:
        value = read(field.column(), engine.dialect)
        if field.kind is Kind.TEXT:
            return nodes.count_where(nodes.apply(exp.NEQ, value, engine.dialect.level("")))
        if but_zeros:
            return nodes.count_where(nodes.apply(exp.NEQ, value, nodes.whole(0)))
        return exp.Count(this=value)

    rows, *counts = engine.totals(select, nodes.count_rows(), *map(filled, fields))
    return rows, {field.name.lower(): count for field, count in zip(fields, counts, strict=True)}
