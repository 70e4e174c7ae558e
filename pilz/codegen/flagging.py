"""A decision in SQL: the expected saving, the rank and the flag."""

from collections.abc import Sequence
from dataclasses import dataclass

from sqlglot import exp

from pilz.codegen import nodes
from pilz.codegen.dialects import Dialect
from pilz.codegen.nodes import Sql, apply, case, cast, name, named, whole
from pilz.codegen.pipeline import Pipeline
from pilz.codegen.user_sql import UserSql
from pilz.settings.decision import Decision


@dataclass(frozen=True)
class Flagging:
    """A decision with its threshold worked out."""

    threshold: float | None = None
    capacity: int | None = None
    costs: tuple[Sql, ...] = ()
    """Of a false positive and a false negative, over the source's columns."""

    @property
    def by_saving(self) -> bool:
        """Whether costs differ by row, so that no one threshold serves."""
        return bool(self.costs) and self.threshold is None


def expected_saving(probability: str, costs: Sequence[str]) -> Sql:
    """What flagging a row is expected to save, from the columns of these names."""
    false_positive, false_negative = map(name, costs)
    gain = apply(exp.Mul, name(probability), false_negative)
    loss = apply(exp.Mul, apply(exp.Sub, whole(1), name(probability)), false_positive)
    return exp.Sub(this=gain, expression=loss)


def worth_flagging(
    flagging: Flagging, probability: str, costs: Sequence[str], dialect: Dialect
) -> list[Sql]:
    """What a row must meet, capacity aside."""
    if flagging.by_saving:
        return [nodes.below(whole(0), expected_saving(probability, costs))]
    if flagging.threshold is None:
        return []
    return [nodes.at_least(name(probability), dialect.double(flagging.threshold))]


def add_decision(
    pipeline: Pipeline,
    flagging: Flagging,
    probability: str,
    costs: Sequence[str],
    ties: Sequence[str],
    dialect: Dialect,
) -> dict[str, Sql]:
    """The output's columns. `ties` order rows that are otherwise equal."""
    conditions = worth_flagging(flagging, probability, costs, dialect)
    columns = {"expected_saving": expected_saving(probability, costs)} if costs else {}
    if flagging.capacity:
        rank = pipeline.alias("rank")
        score = expected_saving(probability, costs) if flagging.by_saving else name(probability)
        ranked = nodes.window(exp.RowNumber(), order=[nodes.descending(score), *map(name, ties)])
        pipeline.extend("ranks", [named(ranked, rank)], "Best first; ties go by key, or row order.")
        conditions.append(exp.LTE(this=name(rank), expression=whole(flagging.capacity)))
        columns["rank"] = name(rank)
    flagged = case([(nodes.all_of(conditions), dialect.truth(True))], dialect.truth(False))
    return {"flagged": flagged, **columns}


def costs_of(decision: Decision | None, sql: UserSql) -> tuple[Sql, ...]:
    """Of a false positive and a false negative; empty if the job has none."""
    return tuple(
        cast(sql.expression(cost, f"decision.cost.{key}"), "DOUBLE")
        if isinstance(cost, str)
        else (sql.into or sql.dialect).double(cost)
        for key, cost in (decision.cost if decision and decision.cost else ())
        if key != "unit"
    )
