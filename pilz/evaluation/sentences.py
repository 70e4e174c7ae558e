"""Figures in plain words, for the terminal and the report alike."""

from pilz.evaluation.decision.operating_point import OperatingPoint
from pilz.evaluation.figures import Evaluation
from pilz.evaluation.intervals import Estimate


def percent(value: float | None) -> str:
    """A share, with enough digits for a small one."""
    if value is None:
        return "-"
    return f"{value:.1%}" if value >= 0.01 or value <= 0 else f"{value * 100:.2g}%"


def money(value: float) -> str:
    """An amount, without cents once it is large."""
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"


def percent_range(estimate: Estimate | None) -> str:
    """A share and its interval."""
    if estimate is None:
        return "-"
    return f"{percent(estimate.value)} ({percent(estimate.low)} to {percent(estimate.high)})"


def money_range(estimate: Estimate) -> str:
    """An amount and its interval."""
    return f"{money(estimate.value)} ({money(estimate.low)} to {money(estimate.high)})"


def binding(rule: str, wanted: int, capacity: int) -> str:
    """Which of a rule and a capacity flags fewer rows."""
    binds = "capacity" if wanted > capacity else rule
    return f"{rule} says {wanted:,}, capacity allows {capacity:,}, so {binds} binds"


def headline(point: OperatingPoint) -> str:
    """The decision, and what it saves."""
    batch, outcome = point.batch, point.outcome
    volume = f"{percent(outcome.flagged_share)} of rows"
    if batch:
        volume = f"about {batch.flagged:,} of {batch.rows:,}"
    if point.binding == "capacity" and batch:
        score = (
            "the largest expected saving" if point.threshold is None else "the highest probability"
        )
        action = f"Flag the {batch.flagged:,} of {batch.rows:,} rows with {score}"
    elif point.threshold is None:
        action = f"Flag each row whose expected saving is above 0, {volume}"
    else:
        action = f"Flag each row with a probability of {point.threshold:.3g} or more, {volume}"
    savings = batch or outcome
    if not (savings.saving_against_nobody and savings.saving_against_everybody):
        return f"{action}."
    nobody, everybody = (
        f"{'saves' if saving.value >= 0 else 'loses'} {money(abs(saving.value))}"
        for saving in (savings.saving_against_nobody, savings.saving_against_everybody)
    )
    among = "a batch" if batch else "on the measured rows"
    return (
        f"{action}: that {nobody} {among} against flagging nobody, and {everybody} against "
        "flagging everybody."
    )


def without_decision(evaluation: Evaluation) -> str:
    """The headline for a job that has no decision."""
    if not evaluation.is_binary:
        right = sum(line[at] for at, line in enumerate(evaluation.confusion or []))
        share = (
            f", and is right for {percent(right / evaluation.classes[0].metrics.rows)} of rows"
            if right
            else ""
        )
        return (
            f"The model gives each row its likeliest of {len(evaluation.classes)} classes{share}."
        )
    figures = evaluation.classes[0]
    tenth = [
        f"The riskiest tenth of the rows holds {percent(lift.recall)} of those where "
        f"{evaluation.target} is {figures.name}. "
        for lift in figures.lift
        if lift.top_share == 0.1
    ]
    return (
        "".join(tenth)
        + "No row is flagged until the job has a decision, such as costs or a capacity."
    )


def particulars(point: OperatingPoint) -> list[str]:
    """What stands behind the headline. Ranges are 95% intervals."""
    batch, outcome, lines = point.batch, point.outcome, []
    if point.rule and point.capacity and batch and batch.wanted is not None:
        both = binding(point.rule, batch.wanted, point.capacity)
        lines.append(f"In a batch of {batch.rows:,}, {both}.")
    if outcome.precision:
        lines.append(
            f"Expect a precision of {percent_range(outcome.precision)} "
            f"and a recall of {percent_range(outcome.recall)}."
        )
    if saving := (batch or outcome).saving_against_nobody:
        lines.append(f"The saving against flagging nobody is {money_range(saving)}.")
    if (check := point.cost_check) and point.rule_threshold is not None:
        verdict = "" if check.calibration_problem else " The gap is within noise."
        lines.append(
            f"The costs give a threshold of {point.rule_threshold:.3g}; on the measured rows, "
            f"{check.best_threshold:.3g} would have cost least.{verdict}"
        )
    return lines


def cautions(evaluation: Evaluation) -> list[str]:
    """Reasons not to trust the operating point."""
    point, lines = evaluation.operating_point, []
    if point and not point.supported:
        lines.append(
            f"Only {evaluation.classes[0].metrics.positives} target rows were measured: too few. "
            "The data cannot support an operating point. Gather more labelled rows."
        )
    if point and point.cost_check and point.cost_check.calibration_problem:
        lines.append(
            "Calibration problem: the best threshold would have saved "
            f"{money(point.cost_check.extra_saving)} more than the one from the costs, which is "
            "more than noise explains. Run `pilz tune` on recent rows."
        )
    if point and not point.outcome.precision:
        lines.append("This decision flags none of the measured rows.")
    return lines
