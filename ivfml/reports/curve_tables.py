"""The numbers behind a chart, as a table."""

from collections.abc import Iterable

from ivfml.exhibits import Cell, Chart, Forest, Section, Table


def charts_of(sections: Iterable[Section]) -> dict[str, Chart | Forest]:
    return {each.name: each for section in sections for each in section.exhibits if isinstance(each, Chart | Forest)}


def points(chart: Chart | Forest) -> Table:
    """A row for each point, with the ends of its interval."""
    rows: list[list[Cell]]
    if isinstance(chart, Forest):
        columns = ["Label", "Group", chart.x_label, "Low", "High"]
        rows = [[row.label, row.group, row.value, row.low, row.high] for row in chart.rows]
    else:
        columns = ["Series", chart.x_label, chart.y_label, "Low", "High"]
        rows = [
            [each.label, x, y, each.low[at] if each.low else None, each.high[at] if each.high else None]
            for each in chart.series
            for at, (x, y) in enumerate(zip(each.x, each.y, strict=True))
        ]
    return Table(name=chart.name, title=chart.title, note=chart.note, columns=columns, rows=rows)
