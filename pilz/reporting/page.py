"""The report: one page that works offline, and prints."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

from pilz.evaluation import sentences
from pilz.evaluation.amounts.evaluation import AmountEvaluation
from pilz.evaluation.amounts.sentences import (
    headline_of,
    merits_table,
    parts_table,
    remarks_on,
    tenths_table,
)
from pilz.evaluation.classes.curves import CurvePoint
from pilz.evaluation.explanation import Explanation
from pilz.evaluation.figures import ClassFigures, Evaluation
from pilz.evaluation.intervals import Z
from pilz.evaluation.summary import summary_of
from pilz.model.model import StoredModel
from pilz.model.training.amounts import AmountMetrics
from pilz.model.training.timeline import SliceFigures
from pilz.reporting import charts
from pilz.reporting.charts import Chart, ChartAxis, Line, Point, share_axis, span_axis
from pilz.reporting.model_card import model_card
from pilz.reporting.slider import Slider
from pilz.reporting.templates import TEMPLATES
from pilz.version import __version__


def report_html(
    model: StoredModel, evaluation: Evaluation | AmountEvaluation, explanation: Explanation
) -> str:
    """The whole page, which needs no network."""
    summary, rates = summary_of(model), (c.rate for each in explanation.tables for c in each.cells)
    own = _of_classes(evaluation) if isinstance(evaluation, Evaluation) else _of_amount(evaluation)
    return TEMPLATES.get_template("report.html").render(
        summary=summary,
        evaluation=evaluation,
        explanation=explanation,
        card=model_card(model, summary, own["terms"]),
        top_rate=max(rates, default=1) or 1,
        frame=charts,
        version=__version__,
        **own,
    )


def _of_amount(evaluation: AmountEvaluation) -> dict[str, Any]:
    found, periods = evaluation.metrics, evaluation.periods
    points = [(each.expected, each.actual) for each in found.tenths]
    reaches = [
        (each.actual - Z * each.error, each.actual + Z * each.error) for each in found.tenths
    ]
    ends = [end for pair in (*points, *reaches) for end in pair]
    x, y = (
        span_axis(title, 0 if min(map(min, points)) >= 0 else min(ends), max(ends))
        for title in ("Expected", "Actual")
    )
    guide = Line([(x.low, x.low), (x.high, x.high)], style="guide")
    drawn = {"calibration": Chart(x, y, [guide, Line(points, "", "dots", reaches)])}
    if periods[1:]:
        means = {"mean": "Actual", "mean_expected": "Expected"}
        ends = [getattr(period, key) for period in periods for key in means]
        drawn["rate-over-time"] = replace(
            _over_time(periods, means), y=span_axis("", min(0, *ends), max(ends))
        )
    return {
        "headline": headline_of(found),
        "particulars": remarks_on(evaluation),
        "terms": remarks_on(evaluation)[:1] if evaluation.flagged else [],
        "merits": merits_table(found),
        "tenths": tenths_table(found),
        "periods": parts_table("From", periods),
        "segments": parts_table(evaluation.by or "", evaluation.segments),
        "charts": drawn,
        "slider": None,
    }


def _of_classes(evaluation: Evaluation) -> dict[str, Any]:
    point = evaluation.operating_point
    slider = Slider.of(evaluation) if evaluation.has_one_score else None
    drawn = _curves(evaluation, slider) | {"calibration": _calibration(evaluation.classes)}
    if evaluation.periods[1:]:
        ranking = {"average_precision": "Average precision", "roc_auc": "ROC AUC"}
        rates = {"base_rate": "True rate", "mean_probability": "Mean probability"}
        drawn["ranking-over-time"] = _over_time(evaluation.periods, ranking)
        drawn["rate-over-time"] = _over_time(evaluation.periods, rates)
    moving = {
        "start": slider.start if slider else 0,
        "texts": slider.texts() if slider else [],
        "markers": {name: [*map(c.at, c.stops)] for name, c in drawn.items() if c.stops},
    }
    return {
        "headline": sentences.headline(point) if point else sentences.without_decision(evaluation),
        "particulars": sentences.particulars(point) if point else [],
        "terms": (sentences.terms(point) or [sentences.headline(point)]) if point else [],
        "cautions": sentences.cautions(evaluation),
        "metrics": [(figures.name, figures.metrics) for figures in evaluation.classes],
        "segments": sentences.segment_table(evaluation),
        "confusion": sentences.confusion_table(evaluation),
        "charts": drawn,
        "slider": slider,
        "moving": moving,
    }


def _curves(evaluation: Evaluation, slider: Slider | None) -> dict[str, Chart]:
    point, classes = evaluation.operating_point, evaluation.classes

    def chart(
        x: ChartAxis, y: ChartAxis, at: Callable[[CurvePoint], Point], *guide: Point
    ) -> Chart:
        guides = [Line(guide, style="guide")] if guide else []
        if not slider:
            return Chart(x, y, guides + [Line([*map(at, c.curve)], c.name) for c in classes])
        stops = [*map(at, slider.stops)]
        return Chart(x, y, [*guides, Line(stops)], stops, stops[slider.start] if point else None)

    base, recall = classes[0].metrics.base_rate, share_axis("Recall")
    flat = [(0, base), (1, base)] if slider else []
    drawn = {
        "precision-recall": chart(
            recall, share_axis("Precision"), lambda p: (p.recall, p.precision), *flat
        ),
        "roc": chart(
            share_axis("False positive rate"),
            recall,
            lambda p: (p.false_positive_rate, p.recall),
            (0, 0),
            (1, 1),
        ),
    }
    if slider and point and point.outcome.cost is not None:
        title = "Cost of mistakes" + (f", {slider.unit}" if slider.unit else "")
        costs = span_axis(title, 0, max(stop.cost for stop in slider.stops))
        most = point.capacity / slider.rows if point.capacity and slider.capacity is not None else 0
        upright = [(most, 0), (most, costs.high)] if most else []
        drawn["cost"] = chart(
            share_axis("Rows flagged"), costs, lambda p: (p.flagged_share, p.cost), *upright
        )
    return drawn


def _calibration(classes: Sequence[ClassFigures]) -> Chart:
    top = max(max(b.mean_probability, b.rate.high) for c in classes for b in c.reliability)
    lines = [
        Line(
            [(each.mean_probability, each.rate.value) for each in figures.reliability],
            figures.name if classes[1:] else "",
            "dots",
            [(each.rate.low, each.rate.high) for each in figures.reliability],
        )
        for figures in classes
    ]
    x, y = share_axis("Predicted probability", top), share_axis("True rate", top)
    return Chart(x, y, [Line([(0, 0), (x.high, x.high)], style="guide"), *lines])


def _over_time(periods: Sequence[SliceFigures | AmountMetrics], measures: dict[str, str]) -> Chart:
    lines = [
        Line([(at, v) for at, p in enumerate(periods) if (v := getattr(p, key)) is not None], title)
        for key, title in measures.items()
    ]
    top = max((value for line in lines for _, value in line.points), default=1)
    x = ChartAxis.of_names("Period from", [period.name[:10] for period in periods])
    return Chart(x, share_axis("", top), lines)
