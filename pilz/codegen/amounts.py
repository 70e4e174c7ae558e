"""An expected amount in SQL: its link, its exposure and its range."""

from sqlglot import exp

from pilz.codegen import nodes
from pilz.codegen.dialects import Dialect
from pilz.codegen.nodes import Sql, apply, name
from pilz.codegen.user_sql import UserSql
from pilz.errors import JobError
from pilz.model.target import Amount
from pilz.model.training.amounts import Spread
from pilz.settings.question import USUAL


def stated_exposure(trained: Amount, stated: str | None) -> str | None:
    """Return the job's exposure, or else the model's column. A model file's SQL is never run."""
    if trained.is_exposure_sql and not stated:
        raise JobError("The model's exposure is SQL. Use a job that has its target.exposure.")
    if stated and not trained.exposure:
        raise JobError("The job has target.exposure, but the model has none. Train again.")
    return stated or trained.exposure


def exposure_of(trained: Amount | None, stated: str | None, sql: UserSql) -> Sql | None:
    """Return each row's exposure, over the source's columns."""
    dialect = sql.into or sql.dialect
    if trained and trained.largest:
        return own_exposure(trained.largest, dialect)
    if not (trained and (text := stated_exposure(trained, stated))):
        return None
    if not trained.is_exposure_sql and text.lower() == str(trained.exposure).lower():
        return dialect.number(name(dialect.column_name(str(trained.exposure))))
    return dialect.number(sql.expression(text, "target.exposure"))


def own_exposure(largest: float, dialect: Dialect) -> Sql:
    """Return how many times a row's past amount exceeds the largest in training, and else 1."""
    past = nodes.cast(name(dialect.column_name(USUAL)), "DOUBLE")
    return nodes.greatest([nodes.divided(past, dialect.double(largest)), dialect.double(1)])


def expected_amount(target: Amount, raw: str, exposure: str | None, dialect: Dialect) -> Sql:
    """Return the twin of `Amount.rate`, times the exposure. Both are columns of the last step."""
    unit = dialect.double(target.unit)
    if target.power:
        rate = apply(exp.Mul, unit, exp.Exp(this=name(raw)))
    else:
        rate = apply(exp.Add, dialect.double(target.mean), apply(exp.Mul, unit, name(raw)))
    if not exposure:
        return rate
    is_sound = nodes.at_least(name(exposure), dialect.double(0))
    return nodes.case([(is_sound, apply(exp.Mul, rate, name(exposure)))])


def range_ends(spread: Spread, share: float, expected: str, dialect: Dialect) -> dict[str, Sql]:
    """Return the twin of `Spread.around`."""
    columns = {}
    for column, ends in zip(("low", "high"), zip(*spread.ends(share), strict=True), strict=True):
        *lower, last = map(dialect.double, ends)
        bands = (nodes.below(name(expected), dialect.double(cut)) for cut in spread.cuts)
        end = nodes.case(zip(bands, lower, strict=True), last)
        columns[column] = apply(exp.Mul if spread.is_ratio else exp.Add, name(expected), end)
    return columns
