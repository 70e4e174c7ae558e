"""Check that a source has the columns a model reads, and present them as training saw them."""

import re
from collections.abc import Sequence

from sqlglot import exp

from pilz.codegen.nodes import Sql, case, cast, name, named, whole
from pilz.codegen.values import says
from pilz.darkwing.engine import Engine
from pilz.darkwing.relation import Field, Relation, readable
from pilz.errors import DataError, did_you_mean, listing
from pilz.model.columns import Column, Kind, exact_up_to

_TYPES = {Kind.NUMBER: "DOUBLE", Kind.BOOLEAN: "INT", Kind.CODE: "TEXT", Kind.TEXT: "TEXT"}
_TYPES |= {Kind.DURATION: "INTERVAL", Kind.CLOCK: "TIME"}


def adapted(
    engine: Engine, relation: Relation, columns: Sequence[Column], section: str
) -> Relation:
    """The relation with these columns as training had them, or an error that names one."""
    found = {column.name: (column, relation.find(column.name)) for column in reversed(columns)}
    if absent := [wanted for wanted, (_, field) in reversed(found.items()) if field is None]:
        hint = did_you_mean(absent[0], [field.name for field in relation.fields], "columns")
        raise DataError(f"{section} lacks {listing(absent)}, which the model reads. {hint}")
    pairs = [(column, field) for column, field in found.values() if field]
    unfit = [(c, field) for c, field in pairs if field.doubt or not c.accepts(field.kind)]
    _refuse_unless_empty(engine, relation, unfit)
    _refuse_inexact(engine, relation, [(c, f) for c, f in pairs if c.is_code])
    changed = {field.name: named(_null(engine, column), column.name) for column, field in unfit}
    for column, field in pairs:
        if field.name not in changed and (value := _converted(engine, column, field)):
            changed[field.name] = named(value, column.name)
    if not changed:
        return relation
    select = relation.select.copy()
    select.set("expressions", [changed.get(f.name) or name(f.name) for f in relation.fields])
    described = zip(engine.describe(select), relation.fields, strict=True)
    fields = tuple(new if old.name in changed else old for new, old in described)
    return Relation(select, fields, relation.row_id)


def _refuse_unless_empty(
    engine: Engine, relation: Relation, unfit: Sequence[tuple[Column, Field]]
) -> None:
    """A column that is always NULL has whatever type its loader guessed."""
    if not unfit:
        return
    counts = engine.totals(relation.select, *(exp.Count(this=name(f.name)) for _, f in unfit))
    for (column, field), filled in zip(unfit, counts, strict=True):
        if filled:
            raise column.refusal(readable(field).type)


def _refuse_inexact(
    engine: Engine, relation: Relation, codes: Sequence[tuple[Column, Field]]
) -> None:
    """A long code has lost its last digits in a floating-point type."""
    floats = [(c, f) for c, f in codes if re.match("float|real|double", f.type.lower())]
    if not floats:
        return
    sizes = [exp.Max(this=exp.Abs(this=engine.dialect.number(name(f.name)))) for _, f in floats]
    for (column, field), size in zip(floats, engine.totals(relation.select, *sizes), strict=True):
        if size and size > exact_up_to(field.type.lower().startswith("double")):
            raise column.refusal(f"{field.type} values too large to be exact")


def _null(engine: Engine, column: Column) -> Sql:
    column = column.stored
    if column.kind.is_time:
        return engine.dialect.time(exp.Null(), column.kind)
    return cast(exp.Null(), _TYPES[column.kind])


def _converted(engine: Engine, column: Column, field: Field) -> Sql | None:
    value = name(field.name)
    if field.kind is Kind.TEXT and column.kind is Kind.BOOLEAN:
        whens = [(says(truth, value, engine.dialect), whole(int(truth))) for truth in (True, False)]
        return case(whens, cast(value, "INT"))  # which fails on any other word
    if field.kind is Kind.BOOLEAN and column.kind is Kind.NUMBER:
        return cast(value, "INT")
    return value if field.name != column.name else None
