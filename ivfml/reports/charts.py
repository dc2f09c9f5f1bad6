"""Where each mark of a chart goes, in percent of the plot. `templates/exhibits.html` turns the marks into SVG.

Only lines are scaled with the page, so text keeps its size on a phone. Series differ in dash and marker
as well as in colour.
"""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from itertools import groupby, pairwise

from ivfml.exhibits import Chart, Forest, Series
from ivfml.reports.axes import Axis, axis, calendar
from ivfml.reports.cells import Shown, rounding, show

COLOURS = 6
DASHES = ("7 4", "2 3", "10 3 2 3", "14 4", "4 2", "10 3 2 3 2 3")
HISTOGRAM_HEIGHT = 14
_NAME_OFFSETS, _PIXELS_A_PERCENT = (-8, 16, -20, 28), 2.5


@dataclass(frozen=True)
class Drawn:
    label: str
    colour: int
    dash: str = ""
    marker: int = 0
    line: str = ""
    band: str = ""
    whiskers: str = ""
    bars: str = ""
    histogram: bool = False
    name_at: int | None = None
    """For a named point: how many pixels below it the name stands."""
    points: list[tuple[float, float]] = field(default_factory=list)


@dataclass(frozen=True)
class Plot:
    x: Axis
    y: Axis
    series: list[Drawn]


@dataclass(frozen=True)
class ForestMark:
    label: str
    group: int
    shown: Shown
    at: float | None
    span: tuple[float, float] | None
    bar: bool


@dataclass(frozen=True)
class Ladder:
    x: Axis
    reference: float | None
    groups: list[str]
    rows: list[ForestMark]


def plot(chart: Chart) -> Plot:
    bars = [series for series in chart.series if series.style == "bars"]
    # Beside other series, bars are the distribution of x and have a scale of their own.
    histogram = 0 < len(bars) < len(chart.series)
    half = _bar_width(bars) / 2
    across = [x for series in chart.series for x in series.x]
    across += [x + side for series in bars for x in series.x for side in (-half, half)]
    up = [
        y
        for series in chart.series
        if not (histogram and series.style == "bars")
        for y in (*series.y, *(series.low or ()), *(series.high or ()))
    ]
    if bars and not histogram:
        up.append(0)
    if chart.diagonal and not chart.y_range:
        across = up = across + up
    y = axis(chart.y_range or up, exact=chart.y_range is not None)
    x = y if chart.diagonal and not chart.log_x else axis(across, log=chart.log_x)
    if chart.x_label == "Year":
        x = calendar(across)

    tallest = max((height for series in bars for height in series.y if height > 0), default=1)
    floor = Axis(0, tallest * 100 / HISTOGRAM_HEIGHT, ())
    drawn: list[Drawn] = []
    for position, series in enumerate(chart.series):
        colour = position % COLOURS
        earlier = [other.style for other in chart.series[:position]]
        if series.style == "bars":
            left, width = -half + 2 * half * earlier.count("bars") / len(bars), 2 * half / len(bars)
            path = _bars(series, x, floor if histogram else y, left, width)
            drawn.append(Drawn(series.label, colour, marker=earlier.count("bars"), bars=path, histogram=histogram))
        elif series.style == "named":
            drawn.append(_named(_points(series, x, y, colour=0, marker=0), drawn))
        elif series.style == "points":
            drawn.append(_points(series, x, y, colour, marker=earlier.count("points")))
        else:
            solid = series.style == "line" and "line" not in earlier
            dash = "" if solid else DASHES[sum(bool(other.dash) for other in drawn) % len(DASHES)]
            line = "".join(_path(run, x, y) for run in _runs(series.x, series.y))
            drawn.append(Drawn(series.label, colour, dash, line=line, band=_band(series, x, y)))
    return Plot(x, y, drawn)


def ladder(forest: Forest) -> Ladder:
    values = [row.value for row in forest.rows]
    ends = [end for row in forest.rows for end in (row.low, row.high) if end is not None]
    base = forest.reference if forest.reference is not None else 1.0 if forest.log_x else 0.0
    marked = [base] if forest.reference is not None or not ends else []
    x = axis([*values, *_within_reach(ends, [*values, *marked], forest.log_x), *marked], log=forest.log_x, steps=4)
    groups = list(dict.fromkeys(row.group for row in forest.rows))
    labels = {label: place for place, label in enumerate(dict.fromkeys(row.label for row in forest.rows))}
    form = rounding(values)
    rows = []
    for label, together in groupby(sorted(forest.rows, key=lambda row: labels[row.label]), lambda row: row.label):
        for position, row in enumerate(together):
            at = x.at(row.value) if x.holds(row.value) else None
            span = None
            if row.low is not None and row.high is not None and row.low <= row.high:
                span = (x.within(row.low), x.within(row.high))
            elif at is not None and not ends:
                span = (min(at, x.within(base)), max(at, x.within(base)))
            shown = show(row.value, row.low, row.high, form)
            rows.append(ForestMark("" if position else label, groups.index(row.group), shown, at, span, bar=not ends))
    return Ladder(x, None if forest.reference is None else x.within(base), groups, rows)


def _within_reach(ends: Iterable[float], values: Sequence[float], log: bool) -> list[float]:
    """The ends of intervals, without those so extreme that they would squash the rest on a log scale."""
    usable = [value for value in values if 0 < value < math.inf] or [1.0]
    return [end for end in ends if not log or min(usable) / 10 <= end <= max(usable) * 10]


def _bar_width(bars: Iterable[Series]) -> float:
    places = sorted({x for series in bars for x in series.x if math.isfinite(x)})
    return 0.86 * min((right - left for left, right in pairwise(places)), default=0.02)


def _runs(*columns: Sequence[float]) -> list[list[tuple[float, ...]]]:
    """The unbroken stretches of finite values."""
    stretches = groupby(zip(*columns, strict=True), lambda point: all(map(math.isfinite, point)))
    return [list(points) for finite, points in stretches if finite]


def _path(points: Iterable[tuple[float, ...]], x: Axis, y: Axis) -> str:
    return "M" + "L".join(f"{x.at(across):g} {100 - y.at(up):.2f}" for across, up in points)


def _band(series: Series, x: Axis, y: Axis) -> str:
    if series.low is None or series.high is None:
        return ""
    return "".join(
        _path([(at, low) for at, low, _ in run] + [(at, high) for at, _, high in reversed(run)], x, y) + "Z"
        for run in _runs(series.x, series.low, series.high)
    )


def _points(series: Series, x: Axis, y: Axis, colour: int, marker: int) -> Drawn:
    whiskers = ""
    if series.low is not None and series.high is not None:
        spans = (span for run in _runs(series.x, series.low, series.high) for span in run)
        whiskers = "".join(_path([(at, low), (at, high)], x, y) for at, low, high in spans)
    points = [
        (x.at(across), round(100 - y.at(up), 2))
        for across, up in zip(series.x, series.y, strict=True)
        if x.holds(across) and y.holds(up)
    ]
    return Drawn(series.label, colour, marker=marker, whiskers=whiskers, points=points)


def _named(point: Drawn, earlier: Sequence[Drawn]) -> Drawn:
    """With its name on the nearest line, above or below, that no earlier name has taken."""

    def places(each: Drawn, offset: int) -> list[tuple[float, float]]:
        return [(x, y + offset / _PIXELS_A_PERCENT) for x, y in each.points]

    taken = [place for each in earlier if each.name_at for place in places(each, each.name_at)]

    def free(offset: int) -> bool:
        return all(abs(x - left) > 16 or abs(y - top) > 4.5 for x, y in places(point, offset) for left, top in taken)

    return replace(point, name_at=next(filter(free, _NAME_OFFSETS), _NAME_OFFSETS[0]))


def _bars(series: Series, x: Axis, y: Axis, left: float, width: float) -> str:
    return "".join(
        _path([(at + left, 0), (at + left, top), (at + left + width, top), (at + left + width, 0)], x, y) + "Z"
        for run in _runs(series.x, series.y)
        for at, top in run
        if top
    )
