"""The positions of the report's slider, along the ranking that the job's decision uses."""

from dataclasses import dataclass, replace

from pilz.evaluation.classes.counts import saving_at
from pilz.evaluation.classes.curves import CurvePoint
from pilz.evaluation.figures import Evaluation
from pilz.evaluation.sentences import money, percent, unit_of


@dataclass(frozen=True)
class Slider:
    """Further right flags fewer rows."""

    stops: list[CurvePoint]
    """With costs for `rows` rows."""
    start: int
    """The job's own point or, without a decision, the riskiest tenth."""
    capacity: int | None
    """The first stop that keeps within the capacity."""
    rows: int
    by_saving: bool
    unit: str | None

    @classmethod
    def of(cls, evaluation: Evaluation) -> "Slider":
        """For a binary target."""
        point, figures = evaluation.operating_point, evaluation.classes[0]
        stops, measured = (
            (evaluation.by_saving or figures.curve)[::-1],
            max(figures.metrics.rows, 1),
        )
        rows = point.batch.rows if point and point.batch else measured
        share = point.outcome.flagged_share if point else 0.1
        start = min(range(len(stops)), key=lambda at: abs(stops[at].flagged_share - share))
        if point:  # which seldom lies on a point of the curve
            outcome = point.outcome
            precision, recall = (e.value if e else 0 for e in (outcome.precision, outcome.recall))
            threshold = point.threshold
            if threshold is None:
                threshold = saving_at(point.cut.score) if point.binding == "capacity" else 0
            rate, cost = outcome.false_positive_rate or 0, outcome.cost or 0
            more, fewer = (
                [s for s in stops if side * (s.flagged_share - share) > 1e-9] for side in (1, -1)
            )
            stops = [*more, CurvePoint(threshold, share, precision, recall, rate, cost), *fewer]
            start = len(more)
        stops = [replace(stop, cost=stop.cost * rows / measured) for stop in stops]
        most = point.capacity if point and point.capacity and point.capacity < rows else 0
        within = (at for at, stop in enumerate(stops) if round(stop.flagged_share * rows) <= most)
        capacity = start if point and point.binding == "capacity" else next(within, None)
        unit = unit_of(point) if point else None
        return cls(stops, start, capacity if most else None, rows, bool(evaluation.by_saving), unit)

    def texts(self) -> list[dict[str, str]]:
        """For each stop, the panel's figures by the ids of their elements."""
        return [
            {
                "threshold": money(stop.threshold, self.unit)
                if self.by_saving
                else f"{stop.threshold:.3g}",
                "volume": f"{stop.flagged_share * self.rows:,.0f} ({percent(stop.flagged_share)})",
                "precision": percent(stop.precision),
                "recall": percent(stop.recall),
                "total-cost": money(stop.cost, self.unit),
            }
            for stop in self.stops
        ]
