"""What `evaluate`, `backtest`, `compare`, `explain` and `features` print."""

from collections.abc import Iterator, Sequence
from textwrap import shorten
from typing import TYPE_CHECKING

from pilz.cli.output import table
from pilz.cli.texts.amounts import amount_backtest, amount_evaluation
from pilz.cli.texts.learning import SLICE_HEAD, metrics, slice_cells, slices
from pilz.evaluation import sentences
from pilz.evaluation.amounts.evaluation import AmountBacktest, AmountEvaluation
from pilz.evaluation.backtest import Backtest, Staleness
from pilz.evaluation.classes.curves import CurvePoint
from pilz.evaluation.comparison import Comparison
from pilz.evaluation.decision.operating_point import Outcome
from pilz.evaluation.explanation import Explanation, TreeLine
from pilz.evaluation.figures import ClassFigures, Evaluation
from pilz.evaluation.intervals import Estimate
from pilz.evaluation.sentences import figure, money, percent, percent_range

if TYPE_CHECKING:  # so that printing one result does not load every command
    from pilz.workflows.features import UsedFeatures

_RECALLS = (0.1, 0.25, 0.5, 0.75, 0.9)
_IMPORTANCES = 20
_FIGURES = {
    "log_loss": "Log loss",
    "average_precision": "Average precision",
    "roc_auc": "ROC AUC",
    "deviance": "Deviance",
    "mean_absolute_error": "Mean absolute error",
}


def evaluation(result: Evaluation | AmountEvaluation) -> Iterator[str]:
    """The metrics, the decision, the curves and the segments."""
    if isinstance(result, AmountEvaluation):
        yield from amount_evaluation(result)
        return
    yield f"Model {result.model_id}, on {result.classes[0].metrics.rows:,} {result.basis}:"
    yield from metrics(result.target, {c.name: c.metrics for c in result.classes}, result.log_loss)
    if point := result.operating_point:
        yield from ("", sentences.headline(point), *sentences.particulars(point))
        yield from _confusion(point.outcome)
    yield from (f"Warning: {line}" for line in sentences.cautions(result))
    if result.periods[1:]:
        yield from ("", "Over time:", *slices("From", result.periods))
    if result.has_one_score:
        yield from _curves(result.classes[0])
    if result.confusion:
        yield from ("", "Confusion matrix:", *table(sentences.confusion_table(result)))
    if result.segments:
        yield from ("", f"By {result.by}:", *table(sentences.segment_table(result)))


def _confusion(outcome: Outcome) -> Iterator[str]:
    lines = {
        "Flagged": (outcome.true_positives, outcome.false_positives),
        "Not flagged": (outcome.false_negatives, outcome.true_negatives),
    }
    rows = [[name, *(f"{n:,.0f}" for n in counts)] for name, counts in lines.items()]
    yield from table([["Measured rows", "Target", "Other"], *rows])
    if outcome.cost is not None:
        yield f"  The mistakes among these cost {money(outcome.cost)}."


def _curves(figures: ClassFigures) -> Iterator[str]:
    head = ["Threshold", "Flagged", "Precision", "Recall", "False positive rate"]
    points = [
        [
            f"{p.threshold:.3g}",
            *map(percent, (p.flagged_share, p.precision, p.recall, p.false_positive_rate)),
        ]
        for p in _at_recalls(figures.curve)
    ]
    yield from ("", "Precision-recall and ROC curves (in full with --json):")
    yield from table([head, *points], text_columns=0)
    bins = [
        [f"{b.rows:,.0f}", percent(b.mean_probability), percent_range(b.rate)]
        for b in figures.reliability
    ]
    yield from (
        "",
        "Reliability:",
        *table([["Rows", "Predicted", "True rate"], *bins], text_columns=0),
    )
    lifts = [
        [percent(x.top_share), percent(x.precision), percent(x.recall), f"{x.lift:.1f}"]
        for x in figures.lift
    ]
    yield from (
        "",
        "Lift:",
        *table([["Top", "Precision", "Recall", "Lift"], *lifts], text_columns=0),
    )


def _at_recalls(curve: Sequence[CurvePoint]) -> list[CurvePoint]:
    return list(
        dict.fromkeys(next((p for p in curve if p.recall >= r), curve[-1]) for r in _RECALLS)
    )


def backtest(result: Backtest | AmountBacktest) -> Iterator[str]:
    """Each period under the model of its start, and what older models lose."""
    if isinstance(result, AmountBacktest):
        yield from amount_backtest(result)
        return
    yield f"Where {result.target} is {result.positive}, by a model trained at each period's start:"
    has_decision = any(period.flagged is not None for period in result.periods)
    has_saving = any(period.saving is not None for period in result.periods)
    head = ["From", *SLICE_HEAD, *["Flagged", "Precision"] * has_decision, *["Saving"] * has_saving]
    lines = [
        [
            period.figures.name,
            *slice_cells(period.figures),
            "-" if period.flagged is None else f"{period.flagged:,}",
            percent(period.precision),
            "-" if period.saving is None else money(period.saving),
        ][: len(head)]
        for period in result.periods
    ]
    yield from table([head, *lines])
    yield from (f"{p.figures.name}: {p.no_decision}" for p in result.periods if p.no_decision)
    if result.staleness:
        head = ["Periods old", "Compared", "Average precision", "ROC AUC", "Saving"]
        changes = [
            [str(age.periods_old), str(age.compared), *_changes(age)][: 4 + has_saving]
            for age in result.staleness
        ]
        yield from (
            "",
            "A model that was not retrained, against the fresh one on the same periods:",
        )
        yield from table([head[: 4 + has_saving], *changes], text_columns=0)
    if each := result.per_period:
        precision, auc, saving = _changes(each)
        yield (
            f"Each period without retraining changes average precision by {precision} and ROC AUC "
            f"by {auc}" + (f", and the saving by {saving}." if has_saving else ".")
        )


def _changes(age: Staleness) -> list[str]:
    shown = zip(
        (age.average_precision, age.roc_auc, age.saving), ("+.4f", "+.4f", "+,.0f"), strict=True
    )
    return ["-" if change is None else format(change, form) for change, form in shown]


def explanation(result: Explanation) -> Iterator[str]:
    """The importances, the rules and, for a single tree, the tree."""
    yield from (
        f"Model {result.model_id}",
        "",
        "Features, by their share of the movement in the scores:",
    )
    yield from table(
        [[result.name(n), percent(share)] for n, share in result.importances.items()][:_IMPORTANCES]
    )
    if card := result.scorecard:
        yield from ("", f"The scorecard, with {card.scale}:")
        lines = [
            [line.feature, shorten(line.band, 70, placeholder=" ..."), f"{line.points:+}"]
            for line in card.lines
        ]
        yield from table([["Base points", "", str(card.base)], *lines], text_columns=2)
    if result.exposure:
        yield from ("", f"Each mean below is for one unit of {result.exposure}.")
    if result.effects:
        mean = "expected amount" if result.is_amount else "probability"
        yield from ("", f"Effects. `Model` is the mean {mean} if every row had such a value.")
    for curve in result.effects:
        head = [
            result.name(curve.column),
            "Rows",
            f"{'Mean' if result.is_amount else 'Rate of'} {curve.predicts}",
            "Model",
        ]
        bins = [
            [
                b.words,
                f"{b.rows:,.0f}",
                result.shown(b.rate.value if b.rate else None),
                result.shown(b.probability),
            ]
            for b in curve.bins
        ]
        yield from ("", *table([head, *bins]))
    if result.pairs:
        yield from ("", "Pairs that are tested together:")
        yield from table(
            [
                [" and ".join(map(result.name, pair.columns)), percent(pair.share)]
                for pair in result.pairs
            ]
        )
    if result.rules:
        yield from ("", f"Strongest rules, counted on {result.basis}:")
    for rule in result.rules:
        yield f"  If {rule.words}"
        then = (
            f"the mean {rule.predicts} is"
            if result.is_amount
            else f"the class is {rule.predicts} in"
        )
        yield (
            f"    then {then} {result.shown_range(rule.rate)}; lift {figure(rule.lift, 1)}, "
            f"support {percent(rule.support)} ({rule.rows:,} rows)"
        )
    for name in dict.fromkeys(line.predicts for line in result.tree):
        yield from ("", f"The whole tree for {name}, counted on {result.basis}:")
        yield from (
            text for line in result.tree if line.predicts == name for text in _branch(line, result)
        )


def comparison(result: Comparison) -> Iterator[str]:
    """Two models' figures side by side, and which is better."""
    first, second = result.current_id, result.new_id
    yield f"On {result.rows:,} rows that neither model saw:"
    lines = [
        [_FIGURES[name], figure(each.first), figure(each.second), _signed(each.difference)]
        for name, each in result.figures.items()
    ]
    yield from table([["", first, second, "Difference (95% interval)"], *lines])
    better = second if result.gain.low > 0 else first if result.gain.high < 0 else None
    yield (
        f"{better} has the lower {result.loss}, beyond noise."
        if better
        else f"The difference in {result.loss} is within noise."
    )


def _signed(estimate: Estimate) -> str:
    return f"{estimate.value:+.4f} ({estimate.low:+.4f} to {estimate.high:+.4f})"


def features(result: "UsedFeatures") -> Iterator[str]:
    """A line for each feature that the model reads."""
    lines = [[f.name, f.table or "the source", percent(f.importance)] for f in result.features]
    yield f"Model {result.model_id} uses {len(lines):,} features:"
    yield from table([["Feature", "From", "Importance"], *lines], text_columns=2)


def _branch(line: TreeLine, result: Explanation) -> Iterator[str]:
    indent = "  " + "|   " * line.depth
    first, *more = line.words.split("; or ")
    yield from (indent + words for words in (first, *(f"or {words}" for words in more)))
    if line.is_leaf:
        score = "expected" if result.is_amount else "probability"
        given = f"{score} {line.probability:.3g}; " if line.probability is not None else ""
        rate = result.shown(line.rate.value if line.rate else None)
        yield f"{indent}|   {given}{rate} {'in' if result.is_amount else 'of'} {line.rows:,} rows"
