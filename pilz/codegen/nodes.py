"""Small constructors of sqlglot nodes.

sqlglot's own operators copy their operands at each step, which takes seconds on a model,
and it adds no parentheses to nodes built by hand.
"""

from collections.abc import Iterable, Mapping, Sequence
from functools import reduce

from sqlglot import exp

Sql = exp.Expr
_FLAT_SUM = 25
_MOST_ARGUMENTS = 100


def name(column: str) -> Sql:
    """A column, quoted."""
    return exp.Column(this=exp.Identifier(this=column, quoted=True))


def of_table(table: str, column: str) -> Sql:
    """A column of one of Pilz's own steps."""
    return qualified(name(column), table)


def passed_on(table: str, column: str) -> Sql:
    """The same, under its own name, which ClickHouse would otherwise prefix after a join."""
    return aliased(of_table(table, column), column)


def qualified(value: Sql, table: str) -> Sql:
    """Unqualified, a missing column could be taken for an alias or, in SQLite, for text."""
    for column in value.find_all(exp.Column):
        column.set("table", exp.to_identifier(table))
    return value


def named(value: Sql, alias: str) -> Sql:
    """A value under an alias."""
    if isinstance(value, exp.Column) and value.name == alias:
        return value
    return exp.Alias(this=value, alias=exp.Identifier(this=alias, quoted=True))


def text(value: str) -> Sql:
    """A text constant."""
    first, *rest = map(exp.Literal.string, value.split("\0"))
    if not rest:
        return first
    # No engine reads a NUL inside a literal.
    pieces = [piece for after in rest for piece in (call("CHR", whole(0)), after)]
    return exp.Concat(expressions=[first, *pieces])


def whole(value: int) -> Sql:
    """A whole number."""
    digits = exp.Literal(this=str(abs(value)), is_string=False)
    return exp.Neg(this=digits) if value < 0 else digits


def double(value: float) -> Sql:
    """With an exponent, since several engines read 0.1 as a decimal."""
    shortest = repr(abs(float(value))).removesuffix(".0")
    digits = exp.Literal(this=shortest if "e" in shortest else f"{shortest}e0", is_string=False)
    return exp.Neg(this=digits) if value < 0 else digits


def cast(value: Sql, to: str) -> Sql:
    """A cast to the type that sqlglot knows by this name."""
    return exp.Cast(this=value, to=exp.DataType(this=exp.DataType.Type[to]))


def call(function: str, *arguments: Sql) -> Sql:
    """A call that every dialect prints as it stands."""
    return exp.Anonymous(this=function, expressions=list(arguments))


def count_rows() -> Sql:
    """COUNT(*)."""
    return exp.Count(this=exp.Star())


def count_where(condition: Sql) -> Sql:
    """The number of rows for which the condition is true."""
    return exp.Count(this=case([(condition, whole(1))]))


def sum_of(value: Sql) -> Sql:
    """SUM(value)."""
    return exp.Sum(this=value)


def window(function: Sql, partition: Sequence[Sql] = (), order: Sequence[Sql] = ()) -> Sql:
    """In `order`, wrap a value in `descending` to reverse it."""
    ordering = exp.Order(expressions=list(order)) if order else None
    return exp.Window(this=function, partition_by=list(partition), order=ordering, over="OVER")


def running(total: Sql, partition: Sequence[Sql], order: Sequence[Sql]) -> Sql:
    """Aggregate a row with all those before it. The order must hold no NULL."""
    found = window(total, partition, order)
    frame = {"start": "UNBOUNDED", "start_side": "PRECEDING", "end": "CURRENT ROW"}
    found.set("spec", exp.WindowSpec(kind="ROWS", **frame))
    return found


def aliased(value: Sql, alias: str) -> Sql:
    """Give a value an alias, even one that it has already."""
    return exp.Alias(this=value, alias=exp.Identifier(this=alias, quoted=True))


def rows_of(rows: Sequence[Mapping[str, Sql]]) -> exp.Query:
    """Select these constants, in the one form that every engine has."""
    selects = [exp.Select(expressions=[named(v, k) for k, v in row.items()]) for row in rows]
    return exp.union(*selects, distinct=False, copy=False) if selects[1:] else selects[0]


def descending(value: Sql) -> Sql:
    """An ordering from the largest value, with NULL last."""
    return exp.Ordered(this=value, desc=True, nulls_first=False)


def one_if(condition: Sql) -> Sql:
    """1 or 0, and never NULL."""
    return case([(condition, whole(1))], whole(0))


def select_from(rows: Sql, columns: Sequence[Sql] = ()) -> exp.Select:
    """All columns, unless some are given."""
    return exp.Select(expressions=list(columns) or [exp.Star()], from_=exp.From(this=rows))


def case(whens: Iterable[tuple[Sql, Sql]], otherwise: Sql | None = None) -> Sql:
    """The value of the first condition to hold."""
    ifs = [exp.If(this=condition, true=value) for condition, value in whens]
    return exp.Case(ifs=ifs, default=otherwise) if ifs else otherwise or exp.Null()


def apply(operator: type[exp.Binary], left: Sql, right: Sql) -> Sql:
    """A binary operator, with parentheses around operands that need them."""
    return operator(this=_operand(left), expression=_operand(right))


def times(value: Sql, factor: int) -> Sql:
    """A whole multiple of a value."""
    return apply(exp.Mul, value, whole(factor))


def divided(left: Sql, double: Sql) -> Sql:
    """A quotient, whose divisor must be a double."""
    quotient = apply(exp.Div, left, double)
    quotient.set("typed", True)  # so that sqlglot adds no cast
    return quotient


def _operand(value: Sql) -> Sql:
    return exp.Paren(this=value) if isinstance(value, exp.Binary | exp.In | exp.Not) else value


def equal(left: Sql, right: Sql) -> Sql:
    """left = right."""
    return exp.EQ(this=left, expression=right)


def below(left: Sql, right: Sql) -> Sql:
    """left < right."""
    return exp.LT(this=left, expression=right)


def at_least(left: Sql, right: Sql) -> Sql:
    """left >= right."""
    return exp.GTE(this=left, expression=right)


def is_null(value: Sql) -> Sql:
    """value IS NULL."""
    return exp.Is(this=value, expression=exp.Null())


def not_null(value: Sql) -> Sql:
    """value IS NOT NULL."""
    return exp.Not(this=is_null(value))


def among(value: Sql, options: Sequence[Sql]) -> Sql:
    """True where the value is one of the options; never, if there are none."""
    if len(options) == 1:
        return equal(value, options[0])
    return exp.In(this=value, expressions=list(options)) if options else exp.false()


def all_of(conditions: Iterable[Sql]) -> Sql:
    """The conditions joined by AND; true, if there are none."""
    parts = [exp.Paren(this=c) if isinstance(c, exp.Or) else c for c in conditions]
    return reduce(lambda a, b: exp.And(this=a, expression=b), parts) if parts else exp.true()


def any_of(conditions: Iterable[Sql]) -> Sql:
    """The conditions joined by OR; false, if there are none."""
    parts = list(conditions)
    if len(parts) > 1:
        parts = [exp.Paren(this=c) if isinstance(c, exp.And) else c for c in parts]
    return reduce(lambda a, b: exp.Or(this=a, expression=b), parts) if parts else exp.false()


def greatest(values: Sequence[Sql]) -> Sql:
    """Of values that are never NULL."""
    if len(values) > _MOST_ARGUMENTS:
        return greatest([greatest(values[:_MOST_ARGUMENTS]), *values[_MOST_ARGUMENTS:]])
    first, *rest = values
    return exp.Greatest(this=first, expressions=rest, ignore_nulls=True) if rest else first


def of_largest(columns: Sequence[str], values: Sequence[Sql]) -> Sql:
    """The value that belongs to the largest column; to the first of them, in a tie."""
    whens = (
        (at_least(name(column), greatest([*map(name, columns[at + 1 :])])), values[at])
        for at, column in enumerate(columns[:-1])
    )
    return case(whens, values[-1])


def total(terms: Sequence[Sql]) -> Sql:
    """A sum; a long one is balanced, as engines plan a flat one slowly or not at all."""
    if len(terms) > _FLAT_SUM:
        middle = len(terms) // 2
        return apply(exp.Add, total(terms[:middle]), total(terms[middle:]))
    return reduce(lambda a, b: exp.Add(this=a, expression=b), terms) if terms else whole(0)


def count_distinct(value: Sql) -> Sql:
    """Count the different values, NULL aside."""
    return exp.Count(this=exp.Distinct(expressions=[value.copy()]))


def every_column(table: str) -> Sql:
    """Select all columns of one of Pilz's own steps."""
    return exp.Column(this=exp.Star(), table=exp.to_identifier(table))


def select_named(rows: Sql, columns: Mapping[str, Sql]) -> exp.Select:
    """Select these values, each under its name."""
    return select_from(rows, [named(value, alias) for alias, value in columns.items()])


def select_totals(rows: Sql, totals: Sequence[Sql]) -> exp.Select:
    """Select values whose names do not matter."""
    return select_named(rows, {f"total{at}": total for at, total in enumerate(totals)})
