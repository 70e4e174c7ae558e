"""What `train`, `evaluate` and `backtest` print of an amount."""

from collections.abc import Iterator

from pilz.cli.output import table
from pilz.evaluation.amounts.evaluation import AmountBacktest, AmountEvaluation
from pilz.evaluation.amounts.sentences import (
    headline_of,
    merits_table,
    parts_table,
    remarks_on,
    tenths_table,
)
from pilz.evaluation.sentences import percent
from pilz.model.training.amounts import AmountFigures


def amount_summary(figures: AmountFigures | AmountEvaluation) -> Iterator[str]:
    """The model beside its simpler rivals, and period by period."""
    yield headline_of(figures.metrics)
    yield from table(merits_table(figures.metrics))
    if figures.periods[1:]:
        yield from ("", *table(parts_table("From", figures.periods)))


def amount_evaluation(result: AmountEvaluation) -> Iterator[str]:
    """The same, with the decision, the tenths and the segments."""
    yield f"Model {result.model_id}, on {result.metrics.rows:,} {result.basis}, by {result.loss}:"
    yield from amount_summary(result)
    yield from ("", *remarks_on(result), "By tenth of the expected amounts:")
    yield from table(tenths_table(result.metrics), text_columns=0)
    if result.segments:
        yield from ("", *table(parts_table(str(result.by), result.segments)))


def amount_backtest(result: AmountBacktest) -> Iterator[str]:
    """Each period under the model of its start, and what older models lose."""
    yield "The mean amount, by a model trained at each period's start:"
    lines = parts_table("From", (period.figures for period in result.periods))
    if flagged := [period.flagged for period in result.periods if period.flagged]:
        cells = ["Flagged share of the total", *(percent(each.share_of_total) for each in flagged)]
        lines = [[*line, cell] for line, cell in zip(lines, cells, strict=True)]
    yield from table(lines)
    if result.staleness:
        changes = ", ".join(f"{change:+.1%}" for change in result.staleness)
        yield f"Each further period without retraining changes the deviance explained by {changes}."
