"""The report: one page that holds its data, its charts and the code that draws them."""

from dataclasses import asdict

import altair as alt
import vl_convert
from markupsafe import Markup

from pilz.evaluation import sentences
from pilz.evaluation.explanation import Explanation
from pilz.evaluation.figures import Evaluation
from pilz.evaluation.summary import Summary
from pilz.reporting import charts
from pilz.reporting.templates import TEMPLATES
from pilz.version import __version__


def report_html(summary: Summary, evaluation: Evaluation, explanation: Explanation) -> str:
    """The whole page, which needs no network."""
    point, classes = evaluation.operating_point, evaluation.classes
    measured = classes[0].metrics.rows
    rows = point.batch.rows if point and point.batch else measured
    unit = f"in a batch of {rows:,}" if point and point.batch else f"in the {rows:,} measured rows"
    specs = {
        "precision-recall": charts.precision_recall(classes),
        "roc": charts.roc(classes),
        "calibration": charts.calibration(classes),
        "importances": charts.importances(explanation.importances),
        **{f"pair-{at}": charts.heat_map(table) for at, table in enumerate(explanation.tables)},
    }
    if evaluation.periods[1:]:
        ranking = {"average_precision": "Average precision", "roc_auc": "ROC AUC"}
        rates = {"base_rate": "True rate", "mean_probability": "Mean probability"}
        specs["ranking-over-time"] = charts.over_time(evaluation.periods, ranking, ".2f")
        specs["rate-over-time"] = charts.over_time(evaluation.periods, rates, ".2~%")
    has_costs = bool(point and point.outcome.cost is not None)
    if has_costs:
        specs["cost"] = charts.cost(classes, rows / measured, unit)
    slider = {
        "points": [asdict(each) for each in classes[0].curve],
        "start": _start(evaluation),
        "rows": rows,
        "costScale": rows / measured,
    }
    return TEMPLATES.get_template("report.html").render(
        summary=summary,
        evaluation=evaluation,
        explanation=explanation,
        headline=sentences.headline(point) if point else sentences.without_decision(evaluation),
        particulars=sentences.particulars(point) if point else [],
        cautions=sentences.cautions(evaluation),
        metrics=[(figures.name, figures.metrics) for figures in classes],
        has_costs=has_costs,
        unit=unit,
        data={"charts": specs, "slider": slider if evaluation.is_binary else None},
        vega=_vega(),
        version=__version__,
    )


def _start(evaluation: Evaluation) -> int:
    """The curve's point that flags about as many rows as the decision, or else a tenth."""
    point, curve = evaluation.operating_point, evaluation.classes[0].curve
    share = point.outcome.flagged_share if point else 0.1
    return min(range(len(curve)), key=lambda at: abs(curve[at].flagged_share - share))


def _vega() -> Markup:
    version = "v" + "_".join(alt.SCHEMA_VERSION.lstrip("v").split(".")[:2])
    return Markup(vl_convert.javascript_bundle("window.vegaEmbed = vegaEmbed;", version))
