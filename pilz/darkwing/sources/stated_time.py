"""The rows' time as a job states it: a column, or SQL over the columns."""

import math
import re

from sqlglot import exp

from pilz.codegen.conditions import Scope
from pilz.codegen.nodes import apply, at_least, call, case, divided, named, select_from, whole
from pilz.codegen.pipeline import Pipeline
from pilz.codegen.values import literal, read
from pilz.darkwing.engine import Engine
from pilz.darkwing.relation import Field, Relation, user_sql_of
from pilz.errors import JobError
from pilz.model.base import free_name
from pilz.model.columns import Column, Kind, comparable
from pilz.model.date_spelling import COUNTS
from pilz.model.derived.calendar import Moment
from pilz.settings.source import Source


def with_stated_column(
    engine: Engine,
    relation: Relation,
    source: Source,
    stated: str,
    key: str,
    alias: str,
    *,
    keeps_row_id: bool = False,
) -> tuple[Relation, Field]:
    """The column that the setting `key` names or, if it is SQL, one that is added as `alias`."""
    if relation.find(stated) or re.fullmatch(r"\w+", stated):
        return relation, relation.field(stated, key)
    value = user_sql_of(source, engine.dialect).expression(stated, key)
    added = named(value, free_name(alias, {field.name.lower() for field in relation.fields}))
    # A table's hidden row ids cannot be seen from outside its own SELECT.
    row_id = relation.row_id if keeps_row_id else ()
    select = (
        relation.select.select(added)
        if row_id
        else select_from(relation.select.subquery("pilz_rows"), [exp.Star(), added])
    )
    field = engine.describe(select)[-1]
    return Relation(select, (*relation.fields, field), row_id), field


def with_stated_time(
    engine: Engine, relation: Relation, source: Source, stated: str, key: str = "holdout.time"
) -> tuple[Relation, Column]:
    """The relation, with one more column if the time is SQL, and the time's column."""
    relation, field = with_stated_column(engine, relation, source, stated, key, "pilz_time")
    column = field.column()
    if field.doubt or not (column.kind.is_time or column.kind in (Kind.NUMBER, Kind.TEXT)):
        problem = field.doubt or f"holds {field.type}. It must hold dates, timestamps or numbers"
        raise JobError(f"{key} names a column that {problem}.")
    return relation, column


def time_span(
    engine: Engine, relation: Relation, time: Column, until: float = math.inf
) -> tuple[float, float] | None:
    """The earliest and the latest time of all rows up to `until`, if any has one."""
    value = read(time, engine.dialect)
    if time.spelling:  # which the engine cannot put in order
        length = whole(len("September 30, 2025") if "%B" in time.spelling.form else 11)
        day = call("SUBSTRING", value, whole(1), length) if time.spelling.is_text else value
        if time.spelling.form in COUNTS:
            ticks = engine.dialect.double(max(3600 / COUNTS[time.spelling.form][0], 1))
            day = apply(exp.Mul, exp.Floor(this=divided(value, ticks)), ticks.copy())
        times = comparable(
            engine.scan(Pipeline(relation.select).grouped([day], [])).to_series(), time
        )
        known = times.filter(times <= until).sort()
        return (known[0], known[-1]) if len(known) else None
    if time.kind.is_time:
        scope = Scope.of_source([time], engine.dialect)
        value = scope.case([(scope.predicate(Moment.of(time).usable), value)])
    if math.isfinite(until):
        bound = literal(
            math.floor(until) if time.kind.is_time else until, time.kind, engine.dialect
        )
        value = case([(at_least(bound, value.copy()), value)])
    ends = engine.scan(
        Pipeline(relation.select).grouped([], [exp.Min(this=value), exp.Max(this=value.copy())])
    )
    first, last = (comparable(end, time)[0] for end in ends)
    return None if first is None else (first, last)
