"""Aggregate events by running totals, whose cost does not depend on how many one entity holds.

The events go into one stream, with a marker for each anchor at each edge of a window. A window's
total is then the running total at its near edge, less that at its far edge.
"""

from collections.abc import Callable, Mapping

from sqlglot import exp

from pilz.codegen import nodes
from pilz.codegen.nodes import Sql, apply, case, cast, of_table, select_from, whole
from pilz.codegen.related.events import (
    AGE,
    CUTOFF,
    DAY,
    SECONDS,
    TIME,
    Ages,
    EventRows,
    EventTotals,
    grouped,
    or_zero,
    seconds_of,
)
from pilz.model.columns import Kind

_PLACE, _EDGE, _MOMENT = "pilz_place", "pilz_edge", "pilz_moment"
_EVENT = 0
"""In the column of the edges' numbers."""
_LARGEST = 1e12
"""A value is cut off at a million times its usual size, or it would blunt every later total."""

Function = Callable[..., Sql]


class RunningTotals(EventTotals):
    """Has counts and sums over any window, and extremes over all time."""

    def __init__(self, events: EventRows, alias: str) -> None:
        super().__init__(events, alias)
        self._parts: dict[tuple[Function, str], str] = {}
        self._edges: dict[int, int] = {}

    def _total(self, function: Function, column: str, ages: Ages) -> Sql:
        if function in (exp.Min, exp.Max):
            assert not ages.days, "an extreme cannot be subtracted"
            total = self._extreme(function, column, ages.lag)
        else:
            part = function, column
            if column == AGE:
                part = (exp.Count, SECONDS) if function is exp.Count else (exp.Sum, _MOMENT)
            total = or_zero(self._at(*part, ages.lag))
            if ages.days:
                far = self._at(*part, ages.lag + round(ages.days * DAY))
                total = apply(exp.Sub, total, or_zero(far))
        fresh = f"pilz_total{len(self._totals)}", total
        return self._read(self._totals.setdefault((function, column, ages), fresh)[0])

    def _extreme(self, function: Function, column: str, lag: int) -> Sql:
        if column != AGE:
            return self._at(function, column, lag)
        then = self._at(exp.Max if function is exp.Min else exp.Min, SECONDS, lag)
        now = seconds_of(of_table("pilz_marked", CUTOFF), self._dialect)
        return apply(exp.Sub, exp.Max(this=now), then)

    def _at(self, function: Function, column: str, age: int) -> Sql:
        """Aggregate an anchor's markers to the total of the events that are at least this old."""
        table = self._events.table
        age = max(age, int(table.before_cutoff))
        # The numbers also order a marker and the events of its very moment.
        number = -1 if table.is_history and not age else len(self._edges) + 1
        is_edge = nodes.equal(
            of_table("pilz_marked", _EDGE), whole(self._edges.setdefault(age, number))
        )
        part = self._parts.setdefault((function, column), f"pilz_part{len(self._parts)}")
        return exp.Max(this=case([(is_edge, of_table("pilz_marked", part))]))

    def table(self, anchors: exp.Select) -> exp.Subquery:
        """A row for each anchor, with the totals asked for so far."""
        keys = self._events.keys
        stream = exp.union(self._moments(anchors), self._markers(anchors), distinct=False)
        columns = {key: of_table("pilz_stream", key) for key in (*keys, _EDGE)}
        columns[CUTOFF] = of_table("pilz_stream", TIME)
        for (function, _), part in self._parts.items():
            combined = exp.Sum if function is exp.Count else function
            columns[part] = nodes.running(
                combined(this=of_table("pilz_stream", part)),
                [of_table("pilz_stream", key) for key in keys],
                [of_table("pilz_stream", column) for column in (_PLACE, TIME, _EDGE)],
            )
        running = _selected(stream.subquery("pilz_stream", copy=False), columns)
        marked = select_from(running.subquery("pilz_running", copy=False))
        marked.where(apply(exp.NEQ, of_table("pilz_running", _EDGE), whole(_EVENT)), copy=False)
        totals = dict(self._totals.values())
        select = grouped(marked.subquery("pilz_marked", copy=False), (*keys, CUTOFF), totals)
        return select.subquery(self._alias, copy=False)

    def _moments(self, anchors: exp.Select) -> exp.Select:
        """Select the events of the anchors' entities, in one row a moment if those are counted."""
        events, by_moment = self._events, (exp.Sum, _MOMENT) in self._parts
        keys = {key: of_table("pilz_events", key) for key in events.keys}
        seconds, time = of_table("pilz_events", SECONDS), of_table("pilz_events", TIME)
        columns = {**keys, _PLACE: nodes.times(seconds, 2), TIME: time, _EDGE: whole(_EVENT)}
        for (function, column), part in self._parts.items():
            value = self._value(function, column)
            if by_moment and column != _MOMENT:
                value = (exp.Sum if function is exp.Count else function)(this=value)
            columns[part] = cast(value, "DOUBLE")
        select = _selected(events.events(), columns).where(nodes.not_null(time.copy()), copy=False)
        wanted = {key: of_table("pilz_anchors", key) for key in keys}
        entities = _selected(anchors.subquery("pilz_anchors"), wanted).distinct()
        same = events.same_keys("pilz_entities")
        select.join(entities.subquery("pilz_entities"), on=same, join_type="INNER", copy=False)
        return select.group_by(*keys.values(), seconds, time) if by_moment else select

    def _value(self, function: Function, column: str) -> Sql:
        value, number = of_table("pilz_events", column), self._dialect.double
        if column == _MOMENT:
            return whole(1)
        if function is exp.Count:
            return nodes.one_if(nodes.not_null(value))
        if function is not exp.Sum:
            return value
        too_far = [
            (nodes.below(number(_LARGEST), value.copy()), number(_LARGEST)),
            (nodes.below(value.copy(), number(-_LARGEST)), number(-_LARGEST)),
        ]
        return case(too_far, value)

    def _markers(self, anchors: exp.Select) -> exp.Select:
        """A marker at an edge in the past follows all events of its second."""
        cutoff, age = of_table("pilz_anchors", CUTOFF), of_table("pilz_edges", AGE)
        seconds, time = seconds_of(cutoff.copy(), self._dialect), self._events.table.time
        if time and time.kind is Kind.DATE:  # it may have happened later that day than the cutoff
            is_daytime = apply(exp.NEQ, apply(exp.Mod, seconds.copy(), whole(DAY)), whole(0))
            is_unsure = nodes.all_of([is_daytime, nodes.below(age.copy(), whole(DAY))])
            age = case([(is_unsure, whole(DAY))], age)
        place = nodes.times(apply(exp.Sub, seconds, age), 2)
        columns = {
            **{key: of_table("pilz_anchors", key) for key in self._events.keys},
            _PLACE: apply(exp.Add, place, nodes.one_if(nodes.below(whole(0), age.copy()))),
            TIME: cutoff,
            _EDGE: of_table("pilz_edges", _EDGE),
            **{part: cast(exp.Null(), "DOUBLE") for part in self._parts.values()},
        }
        edges = nodes.rows_of(
            [{_EDGE: whole(number), AGE: whole(age)} for age, number in self._edges.items()]
        )
        select = nodes.select_totals(anchors.subquery("pilz_anchors"), [*columns.values()])
        select.join(edges.subquery("pilz_edges"), join_type="CROSS", copy=False)
        return select.where(nodes.not_null(cutoff.copy()), copy=False)


def _selected(rows: exp.Subquery, columns: Mapping[str, Sql]) -> exp.Select:
    return select_from(
        rows, [nodes.aliased(value.copy(), alias) for alias, value in columns.items()]
    )
