"""Work out how a table relates to the source, for `init` to write down."""

import re

from sqlglot import exp

from pilz.codegen.nodes import named, of_table, select_from
from pilz.darkwing.engine import Engine
from pilz.darkwing.related.tables import can_join, related_rows, repeats_of
from pilz.darkwing.relation import Field, Relation
from pilz.errors import JobError
from pilz.inspection.screening import is_id_name
from pilz.inspection.time_column import time_candidates
from pilz.model.base import words_of
from pilz.model.columns import Kind
from pilz.settings.related import Related
from pilz.settings.source import Source

_MOST_TRIED, _FEWEST_VALUES = 4, 10


def guessed(engine: Engine, related: Related, source: Source, relation: Relation) -> Related:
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
    time = None
    if repeats_of(engine, rows, list(join)):
        dates = [field.column() for field in rows.fields if field.column().kind.is_time]
        if not dates:
            raise JobError(
                f"{related.title!r} has several rows for one {best[0].name!r}, but no date that "
                "says when each became known."
            )
        time = (time_candidates((), dates) or dates)[0].name
    names = list(join) if list(join) == list(join.values()) else None
    written = join if names is None else names if names[1:] else names[0]
    return related.model_copy(update={"join": written, "time": time})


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
    count = named(exp.Count(this=exp.Distinct(expressions=[value.copy()])), "total")
    select = select_from(rows.select.subquery("pilz_table"), [count]).where(value.isin(query=known))
    return int(engine.scan(select).item())
