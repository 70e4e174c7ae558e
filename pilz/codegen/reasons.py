"""Each row's reasons: the columns that raise its log-odds most."""

from collections.abc import Mapping, Sequence

from sqlglot import exp

from pilz.codegen import nodes
from pilz.codegen.nodes import Sql, apply, case, name, named, whole
from pilz.codegen.pipeline import Pipeline


def add_reasons(pipeline: Pipeline, points: Mapping[str, Sql], count: int) -> list[str | None]:
    """For each of the `count` reasons, the column of the last step to give to `picked`."""
    size = len(points)
    # Points and column in one whole number, so that the largest names its column.
    marks = {
        pipeline.alias(f"m{index}"): exp.Add(
            this=apply(exp.Mul, nodes.cast(value, "BIGINT"), whole(size)),
            expression=whole(size - 1 - index),
        )
        for index, value in enumerate(points.values())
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
        case(
            [(nodes.below(name(top), whole(size)), whole(size))],
            apply(exp.Mod, name(top), whole(size)),
        )
        for top in tops
    )
    pipeline.extend("reasons", list(map(named, remainders, numbers)))
    pipeline.compute_once()
    return [*numbers, *[None] * (count - len(tops))]


def picked(number: str | None, texts: Sequence[Sql]) -> Sql:
    """Of a text for each column, that of a reason's; NULL once no other has points above 0."""
    if number is None:
        return nodes.cast(exp.Null(), "TEXT")
    ifs = [exp.If(this=whole(at), true=text.copy()) for at, text in enumerate(reversed(texts))]
    return exp.Case(this=name(number), ifs=ifs)
