"""Charts of rates as PNG files, for MLflow's pages, which show images from several runs side by side."""

import io
import math
from collections.abc import Sequence
from functools import lru_cache
from threading import Lock
from typing import Any, cast

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from matplotlib.image import imsave

from ivfml.exhibits import Chart, Series
from ivfml.validation.charts import calibration_chart, roc_chart
from ivfml.validation.evidence import PublicEvidence

INCHES, DOTS_PER_INCH = 5, 100
_drawing = Lock()


def plots(evidence: PublicEvidence) -> dict[str, bytes]:
    """Charts of the main event as PNG files, named alike in every run."""
    event = evidence.main
    if not (curves := event.curves):
        return {}
    roc = {"roc.png": _png(roc_chart(event, curves))} if curves.roc.x else {}
    return {"calibration.png": _png(calibration_chart(event, curves))} | roc


def _png(chart: Chart) -> bytes:
    """Draw a chart without its bars. Both axes end at one multiple of 0.2, so that similar models share a scale."""
    drawn = [each for each in chart.series if each.style != "bars"]
    top = math.ceil(5 * max((value for each in drawn for value in (*each.x, *(each.high or each.y))), default=1)) / 5
    with _drawing:
        axes, empty = _frame(chart.title, chart.x_label, chart.y_label, top or 1)
        canvas, drawn_before = cast(FigureCanvasAgg, axes.figure.canvas), set(axes.get_children())
        canvas.restore_region(empty)
        try:
            add_series(axes, drawn)
            axes.legend(loc="lower right")
            for artist in sorted(_added(axes, drawn_before), key=lambda artist: artist.get_zorder()):
                axes.draw_artist(artist)
        finally:
            for artist in _added(axes, drawn_before):
                artist.remove()
        image = io.BytesIO()
        imsave(
            image, np.asarray(canvas.buffer_rgba()), metadata={"Software": "ivfml"}, pil_kwargs={"compress_level": 1}
        )
    return image.getvalue()


@lru_cache(maxsize=32)
def _frame(title: str, x_label: str, y_label: str, top: float) -> tuple[Axes, Any]:
    """Empty axes, and their pixels. Ticks and labels take far longer to draw than the data, so they are drawn once."""
    canvas = FigureCanvasAgg(Figure((INCHES, INCHES), DOTS_PER_INCH))
    axes = canvas.figure.add_axes((0.13, 0.11, 0.83, 0.81), xlim=(0, top), ylim=(0, top))
    axes.set(xlabel=x_label, ylabel=y_label)
    axes.set_title(title, y=1, fontsize="medium", parse_math=False)
    axes.plot([0, 1], [0, 1], color="lightgrey")
    canvas.draw()
    return axes, canvas.copy_from_bbox(canvas.figure.bbox)


def add_series(axes: Axes, drawn: Sequence[Series]) -> None:
    for place, series in enumerate(drawn):
        colour, form = f"C{place}", {"line": "-", "dashed": "--", "points": "o", "named": "o"}[series.style]
        axes.plot(series.x, series.y, form, color=colour, label=series.label, markersize=4)
        if series.low and series.high and series.style == "points":
            axes.vlines(series.x, series.low, series.high, color=colour)
        elif series.low and series.high:
            axes.fill_between(series.x, series.low, series.high, color=colour, alpha=0.2, linewidth=0)


def _added(axes: Axes, before: set[Artist]) -> list[Artist]:
    return [artist for artist in axes.get_children() if artist not in before]
