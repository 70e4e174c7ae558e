"""Figures in plain words, for the terminal and the report alike."""

from pilz.errors import listing
from pilz.evaluation.decision.operating_point import OperatingPoint
from pilz.evaluation.figures import Evaluation
from pilz.evaluation.intervals import Estimate
from pilz.model.training.question import TrainedQuestion

_RULES = {
    "cost": "The costs",
    "min_precision": "The floor on precision",
    "min_recall": "The floor on recall",
    "threshold": "The threshold",
}


def percent(value: float | None) -> str:
    """A share, with enough digits for a small one."""
    if value is None:
        return "-"
    return f"{value:.1%}" if value >= 0.01 or value <= 0 else f"{value * 100:.2g}%"


def money(value: float, unit: str | None = None) -> str:
    """An amount, without cents once it is large."""
    amount = f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"
    return f"{amount} {unit}" if unit else amount


def percent_range(estimate: Estimate | None) -> str:
    """A share and its interval."""
    if estimate is None:
        return "-"
    return f"{percent(estimate.value)} ({percent(estimate.low)} to {percent(estimate.high)})"


def money_range(estimate: Estimate, unit: str | None = None) -> str:
    """An amount and its interval."""
    return f"{money(estimate.value, unit)} ({money(estimate.low)} to {money(estimate.high)})"


def binding(rule: str, wanted: int, capacity: int) -> str:
    """Which of a rule and a capacity flags fewer rows."""
    alone = f"{_RULES[rule]} alone would flag {wanted:,} rows"
    if wanted > capacity:
        return f"{alone}, but the capacity allows only {capacity:,}"
    return f"{alone}, which is within the capacity of {capacity:,}"


def unit_of(point: OperatingPoint) -> str | None:
    """What the costs are counted in, if the job says."""
    return point.decision.cost.unit if point.decision.cost else None


def terms(point: OperatingPoint) -> list[str]:
    """What the job's decision asks for."""
    decision, lines = point.decision, []
    if cost := decision.cost:
        alarm, miss = (
            f"{each} {cost.unit or ''}".strip() if isinstance(each, str) else money(each, cost.unit)
            for each in (cost.false_positive, cost.false_negative)
        )
        lines.append(f"A row flagged in vain costs {alarm}, and a missed case costs {miss}.")
    if decision.min_precision:
        lines.append(f"At least {percent(decision.min_precision)} of the flags must be right.")
    if decision.min_recall:
        lines.append(f"At least {percent(decision.min_recall)} of the cases must be caught.")
    if decision.capacity:
        lines.append(f"At most {decision.capacity:,} rows of a batch can be flagged.")
    return lines


def headline(point: OperatingPoint) -> str:
    """The decision, and what it saves."""
    batch, outcome = point.batch, point.outcome
    volume = f"{percent(outcome.flagged_share)} of rows"
    if batch:
        volume = f"about {batch.flagged:,} of {batch.rows:,} rows"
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
        f"{'lowers' if saving.value >= 0 else 'raises'} the cost of mistakes by "
        f"{money(abs(saving.value), unit_of(point))}"
        for saving in (savings.saving_against_nobody, savings.saving_against_everybody)
    )
    among = "for each batch" if batch else "on the measured rows"
    effect = f"{action}. That {nobody} {among} against flagging nobody"
    if point.capacity and not (batch and point.capacity >= batch.rows):
        return f"{effect}."  # the capacity rules out flagging everybody
    everybody = everybody.replace("the cost of mistakes", "it")
    return f"{effect}, and {everybody} against flagging everybody."


def without_decision(evaluation: Evaluation) -> str:
    """The headline for a job that has no decision."""
    if not evaluation.has_one_score:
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
    batch, outcome, lines = point.batch, point.outcome, terms(point)
    if point.rule and point.capacity and batch and batch.wanted is not None:
        lines.append(f"{binding(point.rule, batch.wanted, point.capacity)}.")
    if outcome.precision:
        lines.append(
            f"Expect a precision of {percent_range(outcome.precision)} "
            f"and a recall of {percent_range(outcome.recall)}."
        )
    if saving := (batch or outcome).saving_against_nobody:
        lines.append(
            f"The saving against flagging nobody is {money_range(saving, unit_of(point))}."
        )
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


def figure(value: float | None, digits: int = 4) -> str:
    """A number to so many digits, or a dash for none."""
    return "-" if value is None else f"{value:.{digits}f}"


def segment_table(result: Evaluation) -> list[list[str]]:
    """A head, and then a line for each segment of `--by` and each class."""
    head = [
        result.by or "",
        "Rows",
        "Base rate",
        "Mean probability",
        "Average precision",
        "ROC AUC",
    ]
    decided = ["Flagged", "Precision", "Recall", "False positive rate", "False negative rate"]
    lines = [head + decided if result.operating_point else head]
    for segment in result.segments:
        value = "(missing)" if segment.value is None else segment.value
        for name, m in segment.classes.items():
            line = [value if result.has_one_score else f"{value}: {name}", f"{m.rows:,}"]
            line += [percent(m.base_rate), percent(m.mean_probability)]
            line += [figure(m.average_precision, 3), figure(m.roc_auc, 3)]
            if outcome := segment.outcome:
                shares = [e.value if e else None for e in (outcome.precision, outcome.recall)]
                errors = outcome.false_positive_rate, outcome.false_negative_rate
                line += map(percent, (outcome.flagged_share, *shares, *errors))
            lines.append(line)
    return lines


def confusion_table(result: Evaluation) -> list[list[str]]:
    """Each class's recall, its commonest mistake, and all that it is taken for."""
    names = [figures.name for figures in result.classes]
    lines = [["True class", "Recall", "Most often mistaken for", *(f"Called {n}" for n in names)]]
    for at, counts in enumerate(result.confusion or []):
        total, other = sum(counts), max(set(range(len(names))) - {at}, key=counts.__getitem__)
        mistake = f"{names[other]} ({percent(counts[other] / total)})" if counts[other] else "-"
        recall = percent(counts[at] / total if total else None)
        lines.append([names[at], recall, mistake, *(f"{count:,}" for count in counts)])
    return lines


def asked_at(question: TrainedQuestion) -> list[str]:
    """Say when and of whom training asked its question, and what it did not use."""
    lines, cutoffs = [], question.cutoffs
    if cutoffs:
        whom = (
            f", of one in {question.one_in:,} of the source's rows" if question.one_in > 1 else ""
        )
        lines.append(f"Asked at {len(cutoffs)} cutoffs from {cutoffs[0]} to {cutoffs[-1]}{whom}.")
    if skipped := question.skipped:
        lines.append(
            f"Left out {len(skipped)} cutoffs from {skipped[0]} to {skipped[-1]}, since the events "
            "have a gap in their windows."
        )
    if question.unused:
        lines.append(
            f"Not used, since the source holds today's values: {listing(question.unused, 8)}. Name "
            "any that never change in features.keep."
        )
    return lines
