"""Charts as matplotlib's figures, for a notebook or a journal."""

import io

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from ivfml.exhibits import Chart, Forest
from ivfml.reports.images import add_series


class Plot(Figure):
    """A figure that shows in a notebook, though pyplot has not been imported."""

    def as_file(self, ending: str, dpi: int = 300) -> bytes:
        file = io.BytesIO()
        self.savefig(file, format=ending, dpi=dpi)
        return file.getvalue()

    def _repr_png_(self) -> bytes:
        return self.as_file("png", 110)


def drawn(chart: Chart | Forest) -> Plot:
    if isinstance(chart, Chart):
        plot = Plot((5.5, 5.5 if chart.diagonal else 4.2), layout="constrained")
        _chart(axes := plot.add_subplot(), chart)
    else:
        plot = Plot((6.5, 1.2 + 0.3 * len(chart.rows)), layout="constrained")
        _forest(axes := plot.add_subplot(), chart)
    axes.set_xlabel(chart.x_label)
    axes.set_title(chart.title, fontsize="medium", wrap=True)
    axes.spines[["top", "right"]].set_visible(False)
    legend = axes.get_legend()
    for text in (axes.title, axes.xaxis.label, axes.yaxis.label, *(legend.get_texts() if legend else ())):
        text.set_parse_math(False)
    return plot


def _chart(axes: Axes, chart: Chart) -> None:
    add_series(axes, [each for each in chart.series if each.style != "bars"])
    for bars in (each for each in chart.series if each.style == "bars" and each.x):
        width = 0.9 * (bars.x[-1] - bars.x[0]) / max(len(bars.x) - 1, 1) or 0.05
        axes.bar(bars.x, bars.y, width, color="lightgrey", label=bars.label, zorder=0)
    if chart.diagonal:
        top = min(max(axes.get_xlim()[1], axes.get_ylim()[1]), 1) if axes.dataLim.x1 <= 1 else axes.get_ylim()[1]
        axes.plot([0, top], [0, top], color="grey", linewidth=0.8, zorder=1)
        axes.set(xlim=(0, top), ylim=(0, top))
    if chart.y_range:
        axes.set_ylim(chart.y_range)
    if chart.log_x:
        axes.set_xscale("log")
    axes.set_ylabel(chart.y_label)
    if axes.get_legend_handles_labels()[0]:
        axes.legend(fontsize="small", frameon=False)


def _forest(axes: Axes, forest: Forest) -> None:
    places = range(len(forest.rows))
    for place, row in enumerate(forest.rows):
        axes.plot(row.value, place, "o", color="C0", markersize=4)
        if row.low is not None and row.high is not None:
            axes.hlines(place, row.low, row.high, color="C0")
    if forest.reference is not None:
        axes.axvline(forest.reference, color="grey", linewidth=0.8)
    labels = [", ".join(filter(None, (row.label, row.group))) for row in forest.rows]
    axes.set_yticks(places, labels, parse_math=False)
    axes.invert_yaxis()
    least, most = axes.get_xlim()
    # A narrow range has no round numbers on a log scale.
    if forest.log_x and most > 5 * least:
        axes.set_xscale("log")
        axes.xaxis.set_major_formatter("{x:g}")
