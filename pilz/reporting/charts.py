"""The geometry of the report's charts, which the template `chart.html` draws as SVG.

Plain SVG needs no script, so a chart prints, and scales to a phone, as the text around it does.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

WIDTH, HEIGHT = 400, 270
LEFT, RIGHT, TOP, BOTTOM = 62, 382, 10, 226
_MOST_TICKS = 5

Point = tuple[float, float]


class Line(NamedTuple):
    """Points in the axes' units."""

    points: Sequence[Point]
    name: str = ""
    style: str = "line"
    """`line`, `guide` or `dots`."""
    reaches: Sequence[Point] = ()
    """For each point, the low and high end of its interval."""


@dataclass(frozen=True)
class ChartAxis:
    """From `low` to `high`, with round ticks."""

    title: str
    low: float
    high: float
    ticks: Sequence[tuple[float, str]]

    @classmethod
    def up_to(cls, title: str, high: float, shown: Callable[[float], str]) -> "ChartAxis":
        """From 0 to a round number that is at least `high`."""
        unit = 10.0 ** math.floor(math.log10((high := high if high > 0 else 1) / _MOST_TICKS))
        step = next(unit * m for m in (1, 2, 2.5, 5, 10) if unit * m * _MOST_TICKS >= high * 0.9999)
        count = math.ceil(high / step - 1e-4)
        return cls(title, 0, count * step, [(n * step, shown(n * step)) for n in range(count + 1)])

    @classmethod
    def of_names(cls, title: str, names: Sequence[str]) -> "ChartAxis":
        """A place for each name, of which a few are shown."""
        every = math.ceil(len(names) / 4)
        return cls(title, -0.5, len(names) - 0.5, list(enumerate(names))[::every])

    def share(self, value: float) -> float:
        """How far along it a value lies."""
        return min(max((value - self.low) / (self.high - self.low), 0), 1)


@dataclass(frozen=True)
class Chart:
    """Lines over two axes."""

    x: ChartAxis
    y: ChartAxis
    lines: Sequence[Line]
    stops: Sequence[Point] = ()
    """Where the marker is for each position of the slider."""
    own: Point | None = None
    """The job's own decision."""

    def at(self, point: Point) -> Point:
        """In the SVG's units."""
        across, up = self.x.share(point[0]), self.y.share(point[1])
        return round(LEFT + across * (RIGHT - LEFT), 1), round(BOTTOM - up * (BOTTOM - TOP), 1)

    def path(self, line: Line) -> str:
        """The `points` of a polyline."""
        return " ".join("{},{}".format(*self.at(point)) for point in line.points)


def share_axis(title: str, high: float = 1) -> ChartAxis:
    """In per cent."""
    return ChartAxis.up_to(title, high, lambda value: f"{100 * value:.3g}%")


def span_axis(title: str, low: float, high: float) -> ChartAxis:
    """Span amounts from 0 or below, in thousands or millions where that is shorter."""

    def short(value: float) -> str:
        power = min(int(math.log10(max(abs(value), 1)) // 3), 3)
        return f"{value / 1000**power:.3g}{' kMB'[power]}".strip()

    step = ChartAxis.up_to(title, high - low, short).ticks[1][0]
    first, last = (
        math.floor(low / step),
        max(math.ceil(high / step - 1e-4), math.floor(low / step) + 1),
    )
    ticks = [(n * step, short(n * step)) for n in range(first, last + 1)]
    return ChartAxis(title, first * step, last * step, ticks)
