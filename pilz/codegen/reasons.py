"""Each row's reasons: the columns that raise its log-odds most."""

from collections.abc import Mapping, Sequence

from sqlglot import exp

from pilz.codegen import nodes
from pilz.codegen.dialects import Dialect
from pilz.codegen.nodes import Sql, apply, case, name, named, whole
from pilz.codegen.pipeline import Pipeline


def add_reasons(
    pipeline: Pipeline, points: Mapping[str, Sql], count: int, dialect: Dialect
) -> list[Sql]:
    """The `count` columns with the most points, or NULL once no other has any above 0."""
    columns, size = list(points), len(points)
    # Points and column in one whole number, so that the largest names its column.
    marks = {
        pipeline.alias(f"mark_{column}"): exp.Add(
            this=apply(exp.Mul, nodes.cast(value, "BIGINT"), whole(size)),
            expression=whole(size - 1 - index),
        )
        for index, (column, value) in enumerate(points.items())
    }
    pipeline.extend(
        "marks",
        [named(mark, alias) for alias, mark in marks.items()],
        "A column's points times the number of columns, plus its own number.",
    )
    pipeline.compute_once()
    tops: list[str] = []
    for place in range(1, min(count, size) + 1):
        rest = [
            case([(nodes.below(name(mark), name(tops[-1])), name(mark))], whole(0))
            if tops
            else name(mark)
            for mark in marks
        ]
        tops.append(pipeline.alias(f"top_{place}"))
        pipeline.extend(f"reason_{place}", [named(nodes.greatest(rest), tops[-1])])
        pipeline.compute_once()
    numbers = [pipeline.alias("column_number") for _ in tops]
    remainders = (
        case([(nodes.at_least(name(top), whole(size)), apply(exp.Mod, name(top), whole(size)))])
        for top in tops
    )
    pipeline.extend("reasons", list(map(named, remainders, numbers)))
    pipeline.compute_once()
    none_left = [nodes.cast(exp.Null(), "TEXT") for _ in range(count - len(tops))]
    return [*(_column_of(number, columns, dialect) for number in numbers), *none_left]


def _column_of(number: str, columns: Sequence[str], dialect: Dialect) -> Sql:
    return case(
        (nodes.equal(name(number), whole(index)), dialect.string(column))
        for index, column in enumerate(reversed(columns))
    )
