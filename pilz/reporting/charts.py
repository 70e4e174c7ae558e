"""The report's charts. Users' text enters only as data or as a plain title, never as a field."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict
from typing import Any

import altair as alt

from pilz.evaluation.explanation import PairTable
from pilz.evaluation.figures import ClassFigures
from pilz.model.training.timeline import SliceFigures

Spec = dict[str, Any]
_INK, _ACCENT, _GREY = "#1f5f8b", "#c8452d", "#9aa3ab"
_MOST_IMPORTANCES = 15
_UNIT = alt.Scale(domain=[0, 1])


def precision_recall(classes: Sequence[ClassFigures]) -> Spec:
    """Precision against recall, above the base rate."""
    x = alt.X("recall:Q", title="Recall", scale=_UNIT).axis(format="%")
    y = alt.Y("precision:Q", title="Precision", scale=_UNIT).axis(format="%")
    base = _chart(
        {"precision": figures.metrics.base_rate} for figures in classes[:1] if not classes[1:]
    )
    return _curve(classes, x, y, base.mark_rule(color=_GREY, strokeDash=[4, 4]).encode(y=y))


def roc(classes: Sequence[ClassFigures]) -> Spec:
    """Recall against the false positive rate."""
    x = alt.X("false_positive_rate:Q", title="False positive rate", scale=_UNIT).axis(format="%")
    y = alt.Y("recall:Q", title="Recall", scale=_UNIT).axis(format="%")
    return _curve(classes, x, y, _diagonal(x, y, ("false_positive_rate", "recall"), 1))


def cost(classes: Sequence[ClassFigures], scale: float, unit: str) -> Spec:
    """The cost of mistakes against the threshold, times `scale`."""
    x = alt.X(
        "threshold:Q", title="Threshold", scale=alt.Scale(domain=[0, classes[0].curve[0].threshold])
    )
    costs = [point.cost * scale for point in classes[0].curve]
    # Flagging every row can cost so much that the rest of the curve would look flat.
    shown = alt.Scale(
        domain=[min(costs) * 0.9, min(max(costs), 1.4 * min(costs[0], costs[-1])) or 1]
    )
    y = alt.Y("scaled:Q", title=f"Cost of mistakes {unit}", scale=shown)
    return _curve(classes, x, y, None, scale)


def calibration(classes: Sequence[ClassFigures]) -> Spec:
    """The true rate against the predicted probability, with intervals."""
    bins = [
        {"class": figures.name, "predicted": each.mean_probability, **asdict(each.rate)}
        for figures in classes
        for each in figures.reliability
    ]
    top = max(max(each["predicted"], each["high"]) for each in bins)
    x = alt.X("predicted:Q", title="Predicted probability").axis(format="%")
    y = alt.Y("value:Q", title="True rate, with its 95% interval").axis(format="%")
    points = _chart(bins).encode(x=x, color=_colour(classes))
    layers = [
        points.mark_rule().encode(y="low:Q", y2="high:Q"),
        points.mark_circle(size=45, opacity=1).encode(y=y),
    ]
    return _spec(alt.layer(_diagonal(x, y, ("predicted", "value"), top), *layers))


def over_time(periods: Sequence[SliceFigures], measures: Mapping[str, str], form: str) -> Spec:
    """A line for each of these figures, given with their titles, period by period."""
    points = _chart(
        {"start": period.name, "measure": title, "value": getattr(period, measure)}
        for period in periods
        for measure, title in measures.items()
    )
    lines = points.mark_line(point=True).encode(
        x=alt.X("start:O", title="Period from", sort=None).axis(labelAngle=-35),
        y=alt.Y("value:Q", title=None).axis(format=form),
        color=alt.Color("measure:N", title=None).scale(range=[_INK, _ACCENT]).legend(orient="top"),
    )
    return _spec(lines, 300)


def importances(shares: Mapping[str, float]) -> Spec:
    """A bar for each of the most important columns."""
    top = list(shares.items())[:_MOST_IMPORTANCES]
    bars = _chart({"column": column, "share": share} for column, share in top).mark_bar(color=_INK)
    x = alt.X("share:Q", title="Share of the movement in log-odds").axis(format="%")
    return _spec(bars.encode(x=x, y=alt.Y("column:N", title=None, sort=None)), 22 * len(top) + 50)


def heat_map(table: PairTable) -> Spec:
    """The target's rate over two columns."""
    across, down = ({group: place for place, group in enumerate(groups)} for groups in table.groups)
    cells = _chart(
        asdict(c) | {"across": across[c.first], "down": down[c.second]} for c in table.cells
    )
    chart = cells.mark_rect(stroke="white").encode(
        x=alt.X("first:N", title=None, sort=alt.EncodingSortField("across", "min")).axis(
            labelAngle=-35
        ),
        y=alt.Y("second:N", title=None, sort=alt.EncodingSortField("down", "min", "descending")),
        color=alt.Color("rate:Q", title="Rate")
        .scale(scheme="orangered")
        .legend(format=".0%" if max((c.rate for c in table.cells), default=1) > 0.05 else ".2%"),
        tooltip=[alt.Tooltip("rate:Q", format=".2%"), alt.Tooltip("rows:Q", format=",.0f")],
    )
    return _spec(chart, 300)


def _curve(
    classes: Sequence[ClassFigures], x: alt.X, y: alt.Y, guide: Any, scale: float = 1
) -> Spec:
    """The page's slider sets `chosen`, the number of the point to mark."""
    points = _chart(
        asdict(point) | {"class": figures.name, "number": number, "scaled": point.cost * scale}
        for figures in classes
        for number, point in enumerate(figures.curve)
    ).encode(x=x, y=y)
    chosen = alt.param(name="chosen", value=-1)
    line = points.mark_line(clip=True).encode(color=_colour(classes), order="number:Q")
    mark = points.mark_circle(
        size=110, color=_ACCENT, opacity=1, clip=guide is None
    ).transform_filter(alt.datum.number == chosen)
    return _spec(alt.layer(*[guide] * (guide is not None), line, mark).add_params(chosen))


def _diagonal(x: alt.X, y: alt.Y, fields: tuple[str, str], top: float) -> Any:
    ends = _chart(dict.fromkeys(fields, end) for end in (0, top))
    return ends.mark_line(color=_GREY, strokeDash=[4, 4]).encode(x=x, y=y)


def _colour(classes: Sequence[ClassFigures]) -> Any:
    return alt.Color("class:N", title=None) if classes[1:] else alt.value(_INK)


def _chart(rows: Iterable[Mapping[str, Any]]) -> Any:
    return alt.Chart({"values": list(rows)})


def _spec(chart: Any, height: int = 260) -> Spec:
    sized = chart.properties(
        width="container",
        height=height,
        autosize=alt.AutoSizeParams(type="fit", contains="padding"),
    )
    styled = sized.configure_axis(gridColor="#eef0f2", titleFontWeight="normal", labelLimit=170)
    spec: Spec = styled.configure_view(stroke=None).to_dict(validate=False)
    return spec
