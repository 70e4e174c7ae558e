"""The figures of an amount in words and tables, for the terminal and the report alike."""

import math
from collections.abc import Iterable

from pilz.evaluation.amounts.evaluation import AmountEvaluation
from pilz.evaluation.intervals import Z
from pilz.evaluation.sentences import percent
from pilz.model.training.amounts import AmountMetrics

Table = list[list[str]]


def quantity(value: float | None) -> str:
    """Show an amount with about four digits, and never with an exponent."""
    if value is None:
        return "-"
    digits = 3 - math.floor(math.log10(abs(value))) if value else 0
    return f"{value:,.{min(max(digits, 0), 10)}f}"


def headline_of(found: AmountMetrics) -> str:
    """Say how well the total holds, and how much of it the top tenth has."""
    expected, true = quantity(found.mean_expected), quantity(found.mean)
    level = f"The mean expected amount is {expected}, and the true one {true}."
    if found.top_tenth_share is None:
        return level
    return f"The top tenth of the rows holds {percent(found.top_tenth_share)} of the total. {level}"


def merits_table(found: AmountMetrics) -> Table:
    """Set the model beside a constant and, for a question, the last period's amounts."""
    ways = {"Model": found, "Constant": found.constant, "As last period": found.last_period}
    head = ["", "Deviance explained", "Mean absolute error", "Total in the top tenth"]
    return [
        head,
        *(
            [
                name,
                f"{each.deviance_explained:.1%}",
                quantity(each.mean_absolute_error),
                percent(each.top_tenth_share),
            ]
            for name, each in ways.items()
            if each
        ),
    ]


def parts_table(title: str, parts: Iterable[AmountMetrics]) -> Table:
    """Give a line to each period or segment."""
    head = [title, "Rows", "Expected", "Actual", "Deviance explained", "Mean absolute error"]
    return [
        head,
        *(
            [
                each.name,
                f"{each.rows:,}",
                *map(quantity, (each.mean_expected, each.mean)),
                f"{each.deviance_explained:.1%}",
                quantity(each.mean_absolute_error),
            ]
            for each in parts
        ),
    ]


def tenths_table(found: AmountMetrics) -> Table:
    """Give a line to each tenth of the predictions, lowest first."""
    lines = [["Rows", "Expected", "Actual", "95% interval"]]
    for each in found.tenths:
        least = -math.inf if found.top_tenth_share is None else min(each.actual, 0)
        low, high = (quantity(max(each.actual + sign * Z * each.error, least)) for sign in (-1, 1))
        lines.append(
            [
                f"{each.rows:,.0f}",
                quantity(each.expected),
                quantity(each.actual),
                f"{low} to {high}",
            ]
        )
    return lines


def remarks_on(result: AmountEvaluation) -> list[str]:
    """Say what the job's decision picks, and what its range holds."""
    lines = []
    if (flagged := result.flagged) and flagged.share_of_rows:
        held = (
            ""
            if flagged.share_of_total is None
            else f" They hold {percent(flagged.share_of_total)} of the total."
        )
        lines.append(
            f"The decision flags {percent(flagged.share_of_rows)} of the rows, with a mean of "
            f"{quantity(flagged.mean)} where {quantity(flagged.mean_expected)} was expected.{held}"
        )
    elif flagged:
        lines.append("This decision flags none of the measured rows.")
    if coverage := result.coverage:
        lines.append(
            f"The {coverage.promised:.0%} range held {percent(coverage.found)} of the outcomes."
        )
    return lines
