"""Work out how a table relates to the source, for `init` to write down."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from sqlglot import exp

from pilz.codegen import nodes
from pilz.codegen.nodes import Sql, cast, name, named, of_table, select_from
from pilz.codegen.related.events import day_of, on_clock, seconds_of
from pilz.darkwing.engine import Engine
from pilz.darkwing.related.tables import OpenTable, can_join, related_rows, repeats_of
from pilz.darkwing.relation import Field, Relation
from pilz.errors import JobError
from pilz.inspection.evidence import is_id_name
from pilz.model.base import words_of
from pilz.model.columns import Column, Kind
from pilz.model.training.choice import Choice
from pilz.settings.related import Related
from pilz.settings.source import Source

_MOST_TRIED, _FEWEST_VALUES = 4, 10
_FILLED = 0.99


def guessed(
    engine: Engine, related: Related, source: Source, relation: Relation
) -> tuple[Related, list[Choice]]:
    """With the join that matches most values and, if a value has several rows, with a time."""
    rows = related_rows(engine, related, source)
    pairs = [
        (theirs, ours)
        for theirs in rows.fields
        for ours in relation.fields
        if theirs.kind in (Kind.CODE, Kind.TEXT)
        and can_join(theirs, ours)
        and (
            _may_be_one(theirs.name, ours.name, source, related)
            # An `id` that repeats cannot be numbering its own table's rows.
            or (theirs.name == ours.name in source.key and repeats_of(engine, rows, [theirs.name]))
        )
    ]
    pairs.sort(key=lambda pair: (pair[1].name not in source.key, not is_id_name(pair[0].name)))
    matched = {pair: _matched(engine, rows, relation, *pair) for pair in pairs[:_MOST_TRIED]}
    best = max(matched, key=lambda pair: matched[pair], default=None)
    # Of a key of several parts, all that the table shares belong to the join.
    join = {
        a.name: b.name
        for a, b in matched
        if matched[a, b] and ((a, b) == best or b.name in source.key)
    }
    if not best or (len(join) < 2 and matched[best] < _FEWEST_VALUES):
        raise JobError(
            f"No column of {related.title!r} has the name, type and many values of one of the "
            "source's. Run `init` without it, and write its features.related entry by hand."
        )
    time, choices = None, list[Choice]()
    if repeats_of(engine, rows, list(join)):
        dates = [field.column() for field in rows.fields if field.column().kind.is_time]
        wider = _identifying(engine, rows, join, {a.name: b.name for a, b in pairs})
        if wider and not (dates and repeats_of(engine, relation, list(wider.values()))):
            join = wider
        elif dates:
            time, choices = _known_at(engine, related, rows, list(join), dates)
        else:
            raise JobError(
                f"{related.title!r} has several rows for one {best[0].name!r}, but no date that "
                "says when each became known."
            )
    names = list(join) if list(join) == list(join.values()) else None
    written = join if names is None else names if names[1:] else names[0]
    return related.model_copy(update={"join": written, "time": time}), choices


def _identifying(
    engine: Engine, rows: Relation, join: dict[str, str], shared: dict[str, str]
) -> dict[str, str] | None:
    """Add to the join the fewest shared columns that leave one row for each of its values."""
    wider = join | shared
    if wider == join or repeats_of(engine, rows, list(wider)):
        return None
    for column in [each for each in shared if each not in join]:
        fewer = {theirs: ours for theirs, ours in wider.items() if theirs != column}
        if not repeats_of(engine, rows, list(fewer)):
            wider = fewer
    return wider


@dataclass(frozen=True)
class _EventDate:
    """What the events show of one of their dates. Times are in seconds."""

    name: str
    filled: int
    varies: bool
    """Whether one entity's events differ in it, as they do not in a copied sign-up date."""
    first: float
    mean: float


def _known_at(
    engine: Engine, related: Related, rows: Relation, join: Sequence[str], dates: Sequence[Column]
) -> tuple[str, list[Choice]]:
    """Take the latest date, since an earlier one would let a row see events not yet written."""
    if not dates[1:]:
        return dates[0].name, []
    found = _looked_at(engine, rows, join, dates)
    fullest = max(date.filled for date in found)
    usable = [date for date in found if date.filled >= _FILLED * fullest]
    usable = [date for date in usable if date.varies] or usable
    # The time of a bulk load says nothing of when the events were known.
    usable = [d for d in usable if d.first <= min(o.mean for o in usable)]
    best = max(usable, key=lambda date: date.mean)
    choice = Choice(
        subject=f"the time of {related.title}",
        value=best.name,
        evidence=f"it is the latest date that each event has of its own, and by "
        f"{' or '.join(d.name for d in found if d is not best)} an event might not have been known",
        key=f"{related.section}.time",
        setting=best.name,
    )
    return best.name, [choice]


def _looked_at(
    engine: Engine, rows: Relation, join: Sequence[str], dates: Sequence[Column]
) -> list[_EventDate]:
    def distinct(*values: Sql) -> Sql:
        return nodes.count_distinct(engine.digest([*map(name, join), *values]))

    totals, dialect = [distinct()], engine.dialect
    for date in dates:
        clock = on_clock(name(date.name), date.kind, dialect)
        seconds = cast(seconds_of(clock, dialect), "DOUBLE")
        totals += [exp.Count(this=name(date.name)), distinct(seconds.copy())]
        totals += [exp.Min(this=seconds.copy()), exp.Avg(this=seconds)]
    entities, *rest = engine.totals(rows.select, *totals)
    return [
        _EventDate(date.name, filled, pairs > entities, first or 0, mean or 0)
        for date, (filled, pairs, first, mean) in zip(
            dates, zip(*[iter(rest)] * 4, strict=True), strict=True
        )
    ]


def _may_be_one(theirs: str, ours: str, source: Source, related: Related) -> bool:
    """By name: `customer_id` is `CustomerID`, and may be the `id` of either table."""
    first, second = (words_of(name).replace(" ", "") for name in (theirs, ours))
    if "id" not in (first, second) or (first == second and ours in source.key[1:]):
        return first == second
    # An `id` numbers its own table's rows, so the other column must name that table.
    owner, other = (
        (source.table or source.url, first) if second == "id" else (related.title, second)
    )
    thing = re.sub("id$", "", other)[:-1]
    return (
        bool(thing)
        and other.endswith("id")
        and thing in words_of(owner.rpartition("/")[2]).replace(" ", "")
    )


def _matched(engine: Engine, rows: Relation, relation: Relation, theirs: Field, ours: Field) -> int:
    value = of_table("pilz_table", theirs.name)
    known = select_from(relation.select.subquery("pilz_rows"), [of_table("pilz_rows", ours.name)])
    select = nodes.select_totals(rows.select.subquery("pilz_table"), [nodes.count_distinct(value)])
    return int(engine.scan(select.where(value.isin(query=known))).item())


def start_date(engine: Engine, source: Relation, events: OpenTable | Column) -> str | None:
    """Find the latest date that next to every row has, and that none of its events lies before."""
    dialect, rows = engine.dialect, source.select.subquery("pilz_rows")

    def day(table: str, column: Column) -> Sql:
        return day_of(on_clock(of_table(table, column.name), column.kind, dialect), dialect)

    dates = [f.column() for f in source.fields if f.column().kind.is_time and not f.doubt]
    dates = [date for date in dates if date != events]
    select = select_from(rows)
    if isinstance(events, OpenTable):
        first = day("pilz_events", events.field(str(events.related.time), "time").column())
        pairs = events.pairs.items()
        same = (nodes.equal(of_table("pilz_events", a), of_table("pilz_rows", b)) for a, b in pairs)
        select.join(
            events.relation.select.subquery("pilz_events"), on=nodes.all_of(same), copy=False
        )
    else:
        first = day("pilz_rows", events)
    totals: list[Sql] = [exp.Count(this=first.copy())]
    for start in (day("pilz_rows", date) for date in dates):
        totals += [
            nodes.count_where(nodes.at_least(first.copy(), start)),
            exp.Avg(this=start.copy()),
        ]
    select.set("expressions", [named(total, f"total{at}") for at, total in enumerate(totals)])
    count, *found = engine.scan(select).row(0)
    fitting = {
        date.name: mean
        for date, before, mean in zip(dates, found[::2], found[1::2], strict=True)
        if before and before >= _FILLED * count
    }
    return max(fitting, key=fitting.__getitem__, default=None)
