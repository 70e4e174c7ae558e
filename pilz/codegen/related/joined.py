"""A source's rows with their related features beside them."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

from sqlglot import exp

from pilz.codegen import nodes
from pilz.codegen.dialects import Dialect
from pilz.codegen.nodes import Sql, apply, named, of_table, select_from
from pilz.codegen.related.events import (
    CUTOFF,
    EventRows,
    EventTotals,
    OtherRows,
    days_since,
    key_names,
    measured,
    on_clock,
    quotient,
)
from pilz.codegen.related.running import RunningTotals
from pilz.codegen.values import read
from pilz.model.base import free_name
from pilz.model.related import Aggregate, Measure, RelatedFeature, RelatedTable

POSITION, USES_AS_OF = "position", "uses_as_of"
"""In the `meta` of the SELECT: the column with the source's order, and how the cutoff was found."""
_ROWS = "pilz_anchored"


@dataclass(frozen=True)
class JoinedTable:
    """A related table's features, its rows, and the source's join column for each of its own."""

    table: RelatedTable
    rows: exp.Select
    pairs: Mapping[str, str]
    anchors: exp.Select | None = None
    """If only these rows of the source need their features."""
    more: OtherRows | None = None


def with_features(
    source: exp.Select,
    cutoff: Sql | None,
    tables: Sequence[JoinedTable],
    dialect: Dialect,
    *,
    columns: Sequence[str] | None = None,
    keeps_order: bool = False,
) -> exp.Select:
    """`cutoff` is from `on_clock`. Of the source it passes on these `columns`, or else all."""
    taken = {column.lower() for column in columns or ()}
    moment, position = free_name("pilz_rows_cutoff", taken), free_name("pilz_position", taken)
    added = [named(cutoff.copy(), moment)] if cutoff else []

    def rows(*more: Sql) -> exp.Subquery:
        own = source.subquery("pilz_rows")
        every = [nodes.every_column("pilz_rows"), *added, *more]
        return select_from(own, [column.copy() for column in every]).subquery(_ROWS, copy=False)

    # A join may reorder rows, and without a key their order is all that names them.
    select = select_from(rows(*[named(dialect.position(), position)] * keeps_order))
    passed: list[Sql] = [nodes.every_column(_ROWS)]
    if columns is not None:
        passed = [nodes.passed_on(_ROWS, c) for c in (*columns, *[position] * keeps_order)]
    for number, joined in enumerate(tables):
        alias = f"pilz_related{number}"
        ours = [of_table(_ROWS, dialect.column_name(column)) for column in joined.pairs.values()]
        if joined.table.time:
            events = EventRows(joined.rows, list(joined.pairs), joined.table, dialect, joined.more)
            totals = (RunningTotals if joined.table.is_running else EventTotals)(events, alias)
            passed += [
                _feature(feature, totals.value, dialect) for feature in joined.table.features
            ]
            ours, theirs = [*ours, of_table(_ROWS, moment)], [*key_names(len(ours)), CUTOFF]
            every = select_from(
                rows(), [named(v.copy(), k) for k, v in zip(theirs, ours, strict=True)]
            )
            related = totals.table((joined.anchors or every).distinct())
        else:
            passed += [
                named(_as_it_is(f.of, alias, moment, dialect), dialect.column_name(f.name))
                for f in joined.table.features
            ]
            related, theirs = joined.rows.subquery(alias), [*map(dialect.column_name, joined.pairs)]
        same = (nodes.equal(a, of_table(alias, b)) for a, b in zip(ours, theirs, strict=True))
        select.join(related, on=nodes.all_of(same), join_type="LEFT", copy=False)
    select.set("expressions", passed)
    result = select_from(select.subquery("pilz_featured", copy=False))
    result.meta[POSITION] = position if keeps_order else None
    return result


def _feature(
    feature: RelatedFeature, value_of: Callable[[Aggregate], Sql], dialect: Dialect
) -> Sql:
    own = feature.of.measure
    if own and feature.of.function == "own":
        value = nodes.qualified(read(own.column, dialect), _ROWS)
    elif own and feature.of.function == "alike":
        levels = (Measure(column=own.column, level=level) for level in feature.of.levels)
        value = nodes.case(
            (
                nodes.equal(nodes.qualified(measured(each, dialect), _ROWS), nodes.whole(1)),
                value_of(Aggregate(function="mean", measure=each)),
            )
            for each in levels
        )
    else:
        value = value_of(feature.of)
    if feature.divided_by:
        value = quotient(value, value_of(feature.divided_by))
    if feature.minus:
        value = apply(exp.Sub, value, value_of(feature.minus))
    return named(value, dialect.column_name(feature.name))


def _as_it_is(aggregate: Aggregate, table: str, moment: str, dialect: Dialect) -> Sql:
    """A date becomes its age at the cutoff, and is missing if it lies later."""
    assert aggregate.measure
    column = aggregate.measure.column
    value = of_table(table, dialect.column_name(column.name))
    if aggregate.function == "value":
        return value
    return days_since(on_clock(value, column.kind, dialect), of_table(_ROWS, moment), dialect)
