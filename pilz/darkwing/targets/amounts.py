"""Survey an amount in the engine: which loss suits it, and where its two strata part."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from sqlglot import exp

from pilz.codegen import nodes
from pilz.codegen.amounts import own_exposure, stated_exposure
from pilz.codegen.nodes import Sql, case, named
from pilz.codegen.pipeline import Pipeline
from pilz.darkwing.engine import Engine
from pilz.darkwing.relation import Field, Relation, readable
from pilz.darkwing.targets.classes import Amounts, Classes, Label
from pilz.darkwing.targets.column import LabelCounts, count_labels
from pilz.darkwing.targets.weights import or_one, stated_number
from pilz.errors import DataError
from pilz.model.columns import Kind
from pilz.model.target import Amount
from pilz.settings.job import Target
from pilz.settings.question import LAST_PERIOD, USUAL
from pilz.settings.source import Source

STRATA = ("small", "large")
_MANY_ZEROS, _FEW_REFUNDS, _SMALL_REFUNDS = 0.3, 0.1, 0.25
_MANY_AMOUNTS, _LEAST_SPREAD, _HUGE = 100, 0.1, 1e100


class _Facts(NamedTuple):
    """Sums over the rows that have an amount. Those of exposures and amounts are weighted."""

    rows: float
    infinite: float
    unexposed: float
    positive: float
    negative: float
    fractions: float
    ones: float
    logarithms: float
    exposure: float
    gains: float
    losses: float
    squares: float
    weight: float
    highest: float
    """The largest size of one amount, unweighted as the next is."""
    sizes: float


def learnable_amounts(
    engine: Engine, relation: Relation, target: Target, source: Source, weight: Sql | None
) -> Amounts:
    """Choose the loss by what the amounts are: counts, sizes, sizes or nothing, or any numbers."""
    field = _amount_field(relation, target.column)
    stated = _exposure(engine, relation, source, target.exposure)
    values = _values(engine, field, stated, bool(source.asking))
    facts = _surveyed(engine, relation, field, values, weight)
    if not facts.rows:
        raise DataError(f"There is nothing to learn from: {field.name!r} is missing in every row.")
    if facts.positive + facts.negative >= _MANY_AMOUNTS and 2 * facts.highest > facts.sizes:
        raise DataError(
            f"One {field.name!r}, of size {facts.highest:g}, outweighs all the others together, so "
            "every mean would rest on that row. Correct it, cap it in a `query`, or leave it out "
            "with `where`."
        )
    mean = (facts.gains - facts.losses) / facts.exposure
    spread = math.sqrt(max(facts.squares / facts.exposure - mean**2, 0))
    # Whole points could not tell amounts apart that differ by so small a factor.
    has_log_link = spread >= _LEAST_SPREAD * mean
    has_log_link &= facts.negative <= _FEW_REFUNDS * facts.rows
    has_log_link &= facts.losses <= _SMALL_REFUNDS * facts.gains and facts.gains > 0
    largest = None
    if source.asking and has_log_link and target.predicted.function != "mean":
        [found] = engine.totals(relation.select, exp.Max(this=nodes.name(USUAL)))
        largest = _short(float(found)) if found and found > 0 else None
    power, threshold = 0.0, (facts.gains - facts.losses) / facts.weight
    if has_log_link:
        is_count = not facts.fractions and facts.ones
        power = 1 if is_count else 2 if facts.positive == facts.rows else 1.5
        has_many_zeros = facts.positive <= (1 - _MANY_ZEROS) * facts.rows
        threshold = 0 if has_many_zeros else math.exp(facts.logarithms / facts.positive)
    unit = _short(mean) if power else float(f"{spread:.2g}") or 1
    digits = 5 - math.floor(math.log10(unit))
    learnt = Amount(
        column=field.name,
        classes=STRATA,
        base_rates=(0.5, 0.5),
        power=power,
        threshold=round(threshold, digits),
        mean=round(mean, digits),
        unit=unit,
        refunds=round(facts.negative) if power else 0,
        exposure=USUAL if largest else stated and (stated[0] or target.exposure),
        is_exposure_sql=bool(stated and not stated[0]),
        largest=largest,
    )
    return Amounts(learnt, values, _mean_size(facts, learnt))


def trained_amounts(
    engine: Engine, relation: Relation, trained: Amount, source: Source, exposure: str | None
) -> Amounts:
    """Read other rows as training read its own. `exposure` is the job's, if it has one."""
    field = _amount_field(relation, trained.column)
    text = None if trained.largest else stated_exposure(trained, exposure)
    stated = _exposure(engine, relation, source, text)
    values = _values(engine, field, stated, bool(source.asking))
    if trained.largest:
        values["exposure"] = own_exposure(trained.largest, engine.dialect)
    facts = _surveyed(engine, relation, field, values, None)
    return Amounts(trained, values, _mean_size(facts, trained))


def counted_strata(
    engine: Engine,
    relation: Relation,
    amounts: Amounts,
    key: Sequence[Field] = (),
    weight: Sql | None = None,
) -> tuple[LabelCounts, Classes]:
    """Count the rows of the two strata, which then stand in for two classes."""
    stratum = amounts.stratum(engine.dialect)
    counts = count_labels(engine, relation, amounts.target.column, key, weight, stratum)
    found = (counts.find(at) or Label("", (), 0) for at in range(2))
    labels = tuple(replace(each, name=name) for each, name in zip(found, STRATA, strict=True))
    if not counts.labels:
        raise DataError(f"No row has an amount in {amounts.target.column!r}. Check the source.")
    return counts, Classes(counts.column, labels, counts.weight, amounts=amounts)


def _amount_field(relation: Relation, column: str) -> Field:
    field = readable(relation.field(column, "target.column"))
    if field.kind not in (Kind.NUMBER, Kind.CODE):
        raise DataError(f"The target {field.name!r} holds {field.type}, but an amount is a number.")
    return field


def _exposure(
    engine: Engine, relation: Relation, source: Source, text: str | None
) -> tuple[str | None, Sql] | None:
    """Return the exposure's column, if it is one, and its value."""
    if text is None:
        return None
    field = relation.find(text)
    return field.name if field else None, stated_number(
        engine, relation, source, text, "target.exposure"
    )


def _values(
    engine: Engine,
    field: Field,
    exposure: tuple[str | None, Sql] | None,
    is_asked: bool,
) -> dict[str, Sql]:
    values = {"amount": engine.dialect.number(nodes.name(field.name))}
    if exposure:
        values["exposure"] = exposure[1]
    if is_asked:
        values["last_period"] = nodes.cast(nodes.name(LAST_PERIOD), "DOUBLE")
    return values


def _surveyed(
    engine: Engine, relation: Relation, field: Field, values: Mapping[str, Sql], weight: Sql | None
) -> _Facts:
    """Sum up the amounts in one scan, and refuse those that no mean could describe."""
    pipeline, number = Pipeline(relation.select), engine.dialect.double
    inputs = [
        values["amount"],
        values.get("exposure", number(1)),
        or_one(weight) if weight else number(1),
    ]
    aliases = [pipeline.alias(each) for each in ("amount", "exposure", "weight")]
    columns = [named(value.copy(), alias) for value, alias in zip(inputs, aliases, strict=True)]
    pipeline.add_select("inputs", pipeline.select(columns, nodes.not_null(inputs[0].copy())))
    amount, exposure, weighs = map(nodes.name, aliases)
    is_finite = nodes.below(exp.Abs(this=amount), number(_HUGE))
    is_exposed = nodes.all_of(
        [nodes.below(number(0), exposure), nodes.below(exposure, number(_HUGE))]
    )
    is_idle = nodes.all_of([nodes.equal(amount, number(0)), nodes.equal(exposure, number(0))])
    is_gain, is_loss = nodes.below(number(0), amount), nodes.below(amount, number(0))

    def total(value: Sql, *conditions: Sql) -> Sql:
        return nodes.sum_of(case([(nodes.all_of([is_finite, is_exposed, *conditions]), value)]))

    weighted = nodes.apply(exp.Mul, weighs, amount)
    totals = [
        total(number(1)),
        nodes.sum_of(case([(is_finite, number(0))], number(1))),
        nodes.sum_of(case([(nodes.any_of([is_exposed, is_idle]), number(0))], number(1))),
        total(number(1), is_gain),
        total(number(1), is_loss),
        total(number(1), nodes.apply(exp.NEQ, amount, exp.Floor(this=amount))),
        total(number(1), nodes.equal(amount, number(1))),
        total(exp.Ln(this=amount), is_gain),
        total(nodes.apply(exp.Mul, weighs, exposure)),
        total(weighted, is_gain),
        total(exp.Neg(this=exp.Paren(this=weighted)), is_loss),
        total(nodes.divided(nodes.apply(exp.Mul, weighted, amount), exposure)),
        total(weighs),
        exp.Max(this=exp.Abs(this=amount)),
        total(exp.Abs(this=amount)),
    ]
    found = engine.scan(pipeline.grouped([], [each.copy() for each in totals])).row(0)
    facts = _Facts(*(float(each or 0) for each in found))
    if facts.infinite:
        raise DataError(
            f"The target {field.name!r} is infinite in {facts.infinite:,.0f} rows. Filter them "
            "with `where`."
        )
    if facts.unexposed:
        raise DataError(
            f"target.exposure is NULL, infinite, or zero or less in {facts.unexposed:,.0f} rows "
            "that have an amount. Correct them, or filter them with `where`."
        )
    return facts


def _mean_size(facts: _Facts, target: Amount) -> float:
    if not (target.power and facts.positive and facts.weight):
        return 0.0
    return _short(
        facts.gains / facts.weight * facts.rows / facts.positive * (2 if target.threshold else 1)
    )


def _short(value: float) -> float:
    """Round a sum, whose last bits depend on how threads share the rows."""
    return float(f"{value:.6g}")
