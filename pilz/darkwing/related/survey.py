"""Look at the events that the sampled rows can see: how far back they go, and what they hold."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
from sqlglot import exp

from pilz.codegen import nodes
from pilz.codegen.nodes import Sql, of_table, whole
from pilz.codegen.related.events import (
    AGE,
    CUTOFF,
    DAY,
    TIME,
    EventRows,
    key_names,
    on_clock,
    seconds_of,
)
from pilz.codegen.values import read
from pilz.darkwing.engine import Engine
from pilz.darkwing.related.anchors import ROWS, latest_anchors
from pilz.darkwing.related.tables import OpenTable
from pilz.errors import DataError, listing
from pilz.inspection.related_features import WINDOWS, ColumnFacts, EventFacts
from pilz.model.columns import Column, composed
from pilz.model.related import RelatedTable
from pilz.model.words import FEWEST_ROWS_SHOWN

_LEAST_MATCHED = 0.002
_LEAST_SHARE = 0.0001
"""The share of the events for a value to get a look. A rare kind may be the outcome itself."""
_MOST_LEVELS = 10_000
_ONE_MOMENT_IN, _FEW_MOMENTS = 13, 0.75
_LASTING = 0.75
"""A value lasts if it occurs over this share of the events' span."""


class _Level(NamedTuple):
    """A value's share of the events, and the seconds at which it was first and last seen."""

    share: float
    first: int
    last: int


class UnmatchedError(DataError):
    """Next to no row of the source has a row in a related table."""


def survey(
    engine: Engine,
    table: OpenTable,
    described: RelatedTable,
    columns: Sequence[Column],
    anchors: exp.Select,
) -> EventFacts:
    """In two scans. No event counts that is later than its entity's last sampled cutoff."""
    events = EventRows(table.relation.select, list(table.pairs), described, engine.dialect)
    latest = latest_anchors(anchors, len(table.pairs))
    values = [of_table("pilz_before", events.value(c, read(c, engine.dialect))) for c in columns]
    age, entity = (
        of_table("pilz_before", AGE),
        engine.digest([of_table("pilz_before", k) for k in events.keys]),
    )
    # A few moments show as well as all of them whether events share theirs.
    is_tried = nodes.equal(nodes.apply(exp.Mod, age.copy(), whole(_ONE_MOMENT_IN)), whole(0))
    moment = engine.digest([of_table("pilz_before", column) for column in (*events.keys, AGE)])
    totals = [
        nodes.count_rows(),
        nodes.sum_of(nodes.cast(of_table("pilz_before", ROWS), "DOUBLE")),
        nodes.count_where(is_tried),
        nodes.count_distinct(nodes.case([(is_tried.copy(), moment)])),
        nodes.count_distinct(entity),
        nodes.count_where(nodes.equal(age.copy(), whole(0))),
        *(nodes.count_where(nodes.below(age.copy(), whole(round(days * DAY)))) for days in WINDOWS),
        *(
            nodes.count_distinct(value) if c.categorical else exp.Avg(this=_finite_size(value))
            for c, value in zip(columns, values, strict=True)
        ),
    ]
    select = nodes.select_totals(events.before(latest, ROWS), totals)
    count, pairs, tried, moments, matched, at_cutoff, *rest = engine.scan(select).row(0)
    entities = _refuse_unmatched(engine, table, latest, matched)
    sizes = [float(size or 0) for size in rest[len(WINDOWS) :]]
    few = [at for at, c in enumerate(columns) if c.categorical and 1 < sizes[at] <= _MOST_LEVELS]
    common = _common(engine, events.before(latest), [values[at] for at in few], entity, count)
    levels = dict(zip(few, common, strict=True))
    facts = [_facts(c, sizes[at], levels.get(at, {})) for at, c in enumerate(columns)]
    within = np.array(rest[: len(WINDOWS)])
    has_occasions = moments < _FEW_MOMENTS * tried
    return EventFacts(
        count, entities, within, facts, matched / entities, at_cutoff, pairs, has_occasions
    )


def _facts(column: Column, size: float, levels: Mapping[str, _Level]) -> ColumnFacts:
    first = min((each.first for each in levels.values()), default=0)
    last = max((each.last for each in levels.values()), default=0)
    lasting = (
        k for k, each in levels.items() if each.last - each.first >= _LASTING * (last - first)
    )
    shares = {level: each.share for level, each in levels.items()}
    return ColumnFacts(column, size, shares, frozenset(lasting))


def survey_joined(
    engine: Engine, table: OpenTable, dates: Sequence[Column], anchors: exp.Select
) -> tuple[float, list[float]]:
    """For a table without a time: the share of rows matched, and of each date after the cutoff."""
    keys = key_names(len(table.pairs))
    same = nodes.all_of(
        nodes.equal(of_table("pilz_anchors", key), of_table("pilz_table", column))
        for key, column in zip(keys, table.pairs, strict=True)
    )
    clocks = (on_clock(of_table("pilz_table", d.name), d.kind, engine.dialect) for d in dates)
    later = [nodes.count_where(nodes.below(of_table("pilz_anchors", CUTOFF), c)) for c in clocks]
    select = nodes.select_totals(anchors.subquery("pilz_anchors"), [nodes.count_rows(), *later])
    select.join(table.relation.select.subquery("pilz_table"), on=same, copy=False)
    matched, *counts = engine.scan(select).row(0)
    rows = _refuse_unmatched(engine, table, anchors, matched)
    return matched / rows, [count / matched for count in counts]


def _refuse_unmatched(engine: Engine, table: OpenTable, entities: exp.Select, matched: int) -> int:
    [total] = engine.totals(entities, nodes.count_rows())
    if matched <= _LEAST_MATCHED * total:
        in_time = " at or before their cutoff" if table.related.time else ""
        raise UnmatchedError(
            f"{table.related.section} has rows for only {matched:,} of {total:,} values of "
            f"{listing(list(table.pairs.values()))}{in_time}. Check its `join`"
            f"{', its `time` and features.cutoff' if in_time else ''}."
        )
    return int(total)


def _common(
    engine: Engine, rows: exp.Subquery, values: Sequence[Sql], entity: Sql, events: int
) -> list[dict[str, _Level]]:
    """Each column's frequent values, with their shares. One of few entities may name them."""
    found: list[dict[str, _Level]] = [{} for _ in values]
    if not values:
        return found
    ends = (end(this=of_table("pilz_before", TIME)) for end in (exp.Min, exp.Max))
    totals = [nodes.count_rows(), *(seconds_of(end, engine.dialect) for end in ends)]
    select = nodes.select_totals(rows, [*(value.copy() for value in values), *totals])
    sets = [exp.Tuple(expressions=[value.copy()]) for value in values]
    select.set("group", exp.Group(expressions=[exp.GroupingSets(expressions=sets)]))
    is_common = [
        nodes.at_least(nodes.count_rows(), nodes.double(_LEAST_SHARE * events)),
        nodes.at_least(nodes.count_distinct(entity), whole(FEWEST_ROWS_SHOWN)),
    ]
    select.having(nodes.all_of(is_common), copy=False)
    for *levels, count, first, last in engine.scan(select).rows():
        for known, level in zip(found, levels, strict=True):
            if level is not None:
                other = known.get(composed(level), _Level(0, first, last))
                known[composed(level)] = _Level(
                    other.share + count / events, min(other.first, first), max(other.last, last)
                )
    return found


def _finite_size(value: Sql) -> Sql:
    """The logarithm of a number's size, so that one huge value does not blunt all others."""
    size = exp.Abs(this=nodes.cast(value.copy(), "DOUBLE"))
    is_sound = [nodes.below(whole(0), size.copy()), nodes.below(size.copy(), nodes.double(1e300))]
    return nodes.case([(nodes.all_of(is_sound), exp.Ln(this=size))])
