"""Aggregate a table's events for each anchor: a distinct pair of join values and a cutoff.

Each step is a derived table, since an engine may store every row of a CTE that is read twice.
"""

import unicodedata
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

from sqlglot import exp

from pilz.codegen import nodes
from pilz.codegen.dialects import Dialect
from pilz.codegen.nodes import Sql, apply, case, cast, named, of_table, select_from, whole
from pilz.codegen.values import literal, read
from pilz.model.columns import Kind
from pilz.model.related import Aggregate, Measure, RelatedTable

CUTOFF, AGE, TIME, SECONDS = "pilz_cutoff", "pilz_age", "pilz_time", "pilz_seconds"
DAY = 86_400


def key_names(count: int) -> list[str]:
    """What the join columns are called in anchors and in totals."""
    return [f"pilz_key{at}" for at in range(count)]


def on_clock(value: Sql, kind: Kind, dialect: Dialect) -> Sql:
    """Any date or timestamp in one type: a date is its midnight, and an instant is in UTC."""
    typed = dialect.time(value, kind)
    return (
        typed
        if kind is Kind.TIMESTAMP
        else dialect.time(dialect.clock(typed, kind), Kind.TIMESTAMP)
    )


def seconds_of(clock: Sql, dialect: Dialect) -> Sql:
    """A result of `on_clock` in whole seconds."""
    return cast(dialect.seconds(clock, Kind.TIMESTAMP), "BIGINT")


def days_since(then: Sql, now: Sql, dialect: Dialect) -> Sql:
    """Return the days between two results of `on_clock`, or NULL if the first is the later."""
    seconds = apply(exp.Sub, seconds_of(now.copy(), dialect), seconds_of(then.copy(), dialect))
    return case([(nodes.at_least(now, then), nodes.divided(seconds, dialect.double(DAY)))])


def day_of(clock: Sql, dialect: Dialect) -> Sql:
    """Return a result of `on_clock` in whole days since 1970."""
    days = nodes.divided(seconds_of(clock, dialect), nodes.double(DAY))
    return cast(exp.Floor(this=days), "BIGINT")


def measured(measure: Measure, dialect: Dialect) -> Sql:
    """One related row's value. A number becomes a whole one, of units of its last digit."""
    value = read(measure.column, dialect)
    if measure.spellings:
        listed = [literal(each, measure.column.kind, dialect) for each in measure.spellings]
        return case([(nodes.not_null(value.copy()), nodes.one_if(nodes.among(value, listed)))])
    if measure.level is not None:
        forms = [measure.level, unicodedata.normalize("NFD", measure.level)]
        spellings = dict.fromkeys(forms if measure.column.as_it_reads else forms[:1])
        return nodes.one_if(nodes.among(value, [*map(dialect.level, spellings)]))
    if measure.column.categorical:
        return value
    scaled = apply(exp.Mul, value, dialect.double(10.0**measure.digits))
    return exp.Floor(this=apply(exp.Add, scaled, dialect.double(0.5)))


class OtherRows(NamedTuple):
    """The table of the rows to score, which adds to a history if it is not the source."""

    rows: exp.Select
    key: Sequence[str] = ()
    """It tells a row that the source has too. Without one, the row's moment does."""
    has_labels: bool = False


class EventRows:
    """A table's events, each beside every anchor whose cutoff is not before it."""

    def __init__(
        self,
        rows: exp.Select,
        keys: Sequence[str],
        table: RelatedTable,
        dialect: Dialect,
        more: OtherRows | None = None,
    ) -> None:
        assert table.time
        self._more = more
        self._rows, self._keys, self.table, self._time = rows, keys, table, table.time
        self.dialect = dialect
        self.keys = key_names(len(keys))
        self._values: dict[object, tuple[str, Sql]] = {}

    def value(self, identity: object, value: Sql) -> str:
        """The name under which `before` gives this value of each event."""
        return self._values.setdefault(identity, (f"pilz_value{len(self._values)}", value))[0]

    def events(self) -> exp.Subquery:
        """Their join columns, their time, and all values asked for so far."""
        own = dict(self._values.values())
        if self._more is None:
            return self._read(self._rows, own).subquery("pilz_events", copy=False)
        labels = [] if self._more.has_labels else self.table.label_columns
        values = {
            alias: exp.Null() if isinstance(of, Measure) and of.column in labels else value
            for of, (alias, value) in self._values.items()
        }
        own, values = ({k: cast(v, "DOUBLE") for k, v in each.items()} for each in (own, values))
        parts = (nodes.name(self.dialect.column_name(part)) for part in self._more.key)
        key = {f"pilz_id{at}": part for at, part in enumerate(parts)}
        ours, theirs = self._read(self._rows, own), self._read(self._more.rows, values | key)
        # A row that the source has too must not count twice.
        columns = [of_table("pilz_events", column) for column in ours.named_selects]
        new = nodes.select_totals(theirs.subquery("pilz_events"), columns)
        same = (
            nodes.equal(of_table("pilz_known", column), of_table("pilz_events", column))
            for column in (*self.keys, *(key or [TIME]))
        )
        known = self._read(self._rows, key).subquery("pilz_known")
        new.join(known, on=nodes.all_of(same), join_type="LEFT", copy=False)
        new.where(nodes.is_null(of_table("pilz_known", self.keys[0])), copy=False)
        return exp.union(ours, new, distinct=False, copy=False).subquery("pilz_events", copy=False)

    def _read(self, rows: exp.Select, values: Mapping[str, Sql]) -> exp.Select:
        dialect = self.dialect
        clock = on_clock(nodes.name(dialect.column_name(self._time.name)), self._time.kind, dialect)
        keys = (nodes.name(dialect.column_name(column)) for column in self._keys)
        columns = {
            **dict(zip(self.keys, keys, strict=True)),
            TIME: clock,
            SECONDS: seconds_of(clock.copy(), dialect),
            **{alias: value.copy() for alias, value in values.items()},
        }
        qualified = [named(nodes.qualified(v, "pilz_table"), k) for k, v in columns.items()]
        select = select_from(rows.subquery("pilz_table"), qualified)
        for measure in self.table.without:
            is_other = nodes.equal(measured(measure, dialect), whole(0))
            select.where(nodes.qualified(is_other, "pilz_table"), copy=False)
        return select

    def before(self, anchors: exp.Select, *carried: str) -> exp.Subquery:
        """The anchor's keys, cutoff and `carried` columns, and the event's age, time and values."""
        cutoff = of_table("pilz_anchors", CUTOFF)
        age = apply(
            exp.Sub, seconds_of(cutoff.copy(), self.dialect), of_table("pilz_events", SECONDS)
        )
        own = [TIME, *(alias for alias, _ in self._values.values())]
        columns = [
            *(nodes.passed_on("pilz_anchors", column) for column in (*self.keys, CUTOFF, *carried)),
            named(age, AGE),
            *(nodes.passed_on("pilz_events", column) for column in own),
        ]
        select = select_from(anchors.subquery("pilz_anchors"), columns)
        select.join(self.events(), on=self.same_keys("pilz_anchors"), join_type="INNER", copy=False)
        select.where(nodes.at_least(cutoff, of_table("pilz_events", TIME)), copy=False)
        if self.table.before_cutoff or self.table.is_history:
            select.where(nodes.below(whole(0), age.copy()), copy=False)
        if self._time.kind is Kind.DATE:  # it may have happened later that day than the cutoff
            is_sure = [nodes.equal(age.copy(), whole(0)), nodes.at_least(age.copy(), whole(DAY))]
            select.where(exp.Paren(this=nodes.any_of(is_sure)), copy=False)
        return select.subquery("pilz_before", copy=False)

    def same_keys(self, other: str) -> Sql:
        """True where an event and a row of the other table have the same join values."""
        return nodes.all_of(
            nodes.equal(of_table(other, key), of_table("pilz_events", key)) for key in self.keys
        )


class Ages(NamedTuple):
    """The ages at which an event counts: from `lag` seconds on, for `days` or for ever."""

    lag: int
    days: float | None


class EventTotals:
    """The totals behind some aggregates, each computed once, in a table called `alias`."""

    def __init__(self, events: EventRows, alias: str) -> None:
        self._events, self._alias, self._dialect = events, alias, events.dialect
        self._totals: dict[object, tuple[str, Sql]] = {}
        self._lasts: dict[object, tuple[str, Sql]] = {}

    def value(self, aggregate: Aggregate) -> Sql:
        """As a double, over the totals. A row without events has no totals, so all are NULL."""
        function, measure = aggregate.function, aggregate.measure
        ages = Ages(aggregate.lag, aggregate.days)
        if measure is None:
            return self._of_events(function, ages)
        column = self._events.value(measure, measured(measure, self._dialect))
        if function == "distinct":
            return or_zero(self._total(_distinct, column, ages))
        if function == "mean" and measure.level is not None:  # which is never NULL
            value = quotient(self._total(exp.Sum, column, ages), self._total(exp.Count, AGE, ages))
        elif function in ("mean", "last"):
            total, count = (
                self._total(each, column, ages) if function == "mean" else self._last(each, column)
                for each in (exp.Sum, exp.Count)
            )
            value = quotient(total, count)
        else:
            value = self._total(
                {"sum": exp.Sum, "min": exp.Min}.get(function, exp.Max), column, ages
            )
        if measure.digits:
            value = nodes.divided(value, self._dialect.double(10.0**measure.digits))
        return or_zero(value) if function == "sum" else value

    def _of_events(self, function: str, ages: Ages) -> Sql:
        if function in _COUNTS:
            return or_zero(self._total(_COUNTS[function], AGE, ages))
        if function == "first":
            count = self._total(exp.Count, AGE, ages)
            is_first = cast(nodes.one_if(nodes.equal(count.copy(), whole(0))), "DOUBLE")
            return case([(nodes.not_null(count), is_first)])
        if function in ("gap", "occasion_gap"):
            span = apply(exp.Sub, self._total(exp.Max, AGE, ages), self._total(exp.Min, AGE, ages))
            count = self._total(exp.Count if function == "gap" else _distinct, AGE, ages)
            seconds = quotient(span, apply(exp.Sub, count, whole(1)))
        else:
            seconds = self._total(exp.Min if function == "recency" else exp.Max, AGE, ages)
        return nodes.divided(seconds, self._dialect.double(DAY))

    def _total(self, function: Callable[..., Sql], column: str, ages: Ages) -> Sql:
        value = of_table("pilz_before", column)
        age, inside = of_table("pilz_before", AGE), []
        if ages.lag:
            inside.append(nodes.at_least(age.copy(), whole(ages.lag)))
        if ages.days:
            inside.append(nodes.below(age, whole(ages.lag + round(ages.days * DAY))))
        if inside:
            value = case([(nodes.all_of(inside), value)])
        fresh = f"pilz_total{len(self._totals)}", function(this=value)
        return self._read(self._totals.setdefault((function, column, ages), fresh)[0])

    def _last(self, function: Callable[..., Sql], column: str) -> Sql:
        fresh = f"pilz_last{len(self._lasts)}", function(this=of_table("pilz_events", column))
        return self._read(self._lasts.setdefault((function, column), fresh)[0])

    def _read(self, total: str) -> Sql:
        return cast(of_table(self._alias, total), "DOUBLE")

    def table(self, anchors: exp.Select) -> exp.Subquery:
        """A row for each anchor that has events, with the totals asked for so far."""
        events, keys = self._events, (*self._events.keys, CUTOFF)
        totals = dict(self._totals.values())
        if self._lasts:
            totals["pilz_latest"] = exp.Max(this=of_table("pilz_before", TIME))
        select = grouped(events.before(anchors), keys, totals)
        if self._lasts:  # by a second join, since few engines have an aggregate for it
            kept: dict[str, Sql] = {
                total: exp.Max(this=of_table("pilz_totals", total))
                for total, _ in self._totals.values()
            }
            select = grouped(
                select.subquery("pilz_totals", copy=False), keys, kept | dict(self._lasts.values())
            )
            is_latest = nodes.equal(
                of_table("pilz_totals", "pilz_latest"), of_table("pilz_events", TIME)
            )
            on = nodes.all_of([events.same_keys("pilz_totals"), is_latest])
            select.join(events.events(), on=on, join_type="INNER", copy=False)
        return select.subquery(self._alias, copy=False)


def quotient(above: Sql, below: Sql) -> Sql:
    """Of two doubles; NULL where the second is 0."""
    return nodes.divided(above, exp.Nullif(this=below, expression=whole(0)))


def grouped(rows: exp.Subquery, keys: Sequence[str], totals: Mapping[str, Sql]) -> exp.Select:
    """Select these totals for each value of the keys."""
    columns = [nodes.passed_on(rows.alias, key) for key in keys]
    select = select_from(
        rows, [*columns, *(named(total, alias) for alias, total in totals.items())]
    )
    return select.group_by(*(of_table(rows.alias, key) for key in keys), copy=False)


def or_zero(value: Sql) -> Sql:
    """Take NULL for 0."""
    return exp.Coalesce(this=value, expressions=[whole(0)])


def _distinct(this: Sql) -> Sql:
    return nodes.count_distinct(this)


def _distinct_days(this: Sql) -> Sql:
    return _distinct(exp.Floor(this=nodes.divided(this, nodes.double(DAY))))


_COUNTS: dict[str, Callable[..., Sql]] = {
    "count": exp.Count,
    "occasions": _distinct,
    "active_days": _distinct_days,
}
