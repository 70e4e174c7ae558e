"""Read a source column as the model compares it, and write the values it is compared with."""

from sqlglot import exp

from pilz.codegen.dialects import Dialect
from pilz.codegen.nodes import (
    Sql,
    among,
    apply,
    call,
    case,
    cast,
    divided,
    double,
    equal,
    is_null,
    name,
    whole,
)
from pilz.model.base import Level
from pilz.model.columns import FALSE_WORDS, TRUE_WORDS, Column, Kind
from pilz.model.words import moment


def read(column: Column, dialect: Dialect) -> Sql:
    """The twin of `model.columns.comparable`."""
    column = column.stored
    value = name(dialect.column_name(column.name))
    if column.kind.is_time:
        return dialect.time(value, column.kind)
    if column.kind.is_text:
        return _text(value, column, dialect)
    if column.kind is Kind.DURATION:
        return dialect.duration(value)
    if column.kind is Kind.CLOCK:
        return dialect.time_of_day(value)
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


def _text(value: Sql, column: Column, dialect: Dialect) -> Sql:
    whens = []
    if column.as_it_reads:
        value = dialect.trimmed(dialect.code_text(value))
    if column.is_yes_no:
        spelt = column.spellings
        whens += [(says(truth, value, dialect), dialect.level(spelt[truth])) for truth in spelt]
    spelling = call("RTRIM", dialect.code_text(value.copy())) if column.padded else value.copy()
    exact = dialect.exact_text(dialect.code(spelling) if column.is_code else spelling)
    if column.blank == "empty":
        whens.append((is_null(value), dialect.level("")))
    elif column.blank:
        whens.append((equal(exact.copy(), dialect.level("")), exp.Null()))
    return case(whens, exact)


def says(truth: bool, value: Sql, dialect: Dialect) -> Sql:
    """True where a boolean, or a word in any case, says this."""
    words = sorted(TRUE_WORDS if truth else FALSE_WORDS)
    return among(exp.Lower(this=dialect.code_text(value.copy())), [*map(dialect.string, words)])


def literal(value: Level, kind: Kind, dialect: Dialect) -> Sql:
    """The constant that a column of this kind is compared with."""
    if isinstance(value, str):
        return dialect.level(value)
    if kind.is_time:
        return dialect.moment(moment(value, kind), kind)
    return whole(int(value)) if value == int(value) and abs(value) < 2**31 else double(value)
