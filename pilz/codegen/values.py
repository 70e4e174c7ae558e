"""Read a source column as the model compares it, and write the values it is compared with."""

from sqlglot import exp

from pilz.codegen.dialects import Dialect
from pilz.codegen.nodes import Sql, apply, cast, divided, double, name, whole
from pilz.model.base import Level
from pilz.model.columns import Column, Kind
from pilz.model.words import moment


def read(column: Column, dialect: Dialect) -> Sql:
    """The twin of `model.columns.comparable`."""
    value = name(dialect.column_name(column.name))
    if column.kind.is_time:
        return dialect.time(value, column.kind)
    if column.is_yes_no:
        return dialect.yes_or_no(value)
    if column.kind.is_text:
        return dialect.exact_text(dialect.code(value) if column.is_code else value)
    if column.kind is Kind.BOOLEAN:
        return cast(value, "INT")
    number = dialect.number(value)
    if not column.decimals:
        return number
    scale = 10.0**column.decimals
    scaled = apply(exp.Mul, number, dialect.double(scale))
    return divided(
        exp.Floor(this=apply(exp.Add, scaled, dialect.double(0.5))), dialect.double(scale)
    )


def literal(value: Level, kind: Kind, dialect: Dialect) -> Sql:
    """The constant that a column of this kind is compared with."""
    if isinstance(value, str):
        return dialect.level(value)
    if kind.is_time:
        return dialect.moment(moment(value, kind), kind)
    return whole(int(value)) if value == int(value) and abs(value) < 2**31 else double(value)
