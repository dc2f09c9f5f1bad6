"""Exhibits in the terminal. Charts are left to the pages."""

from collections.abc import Iterable

from ivfml.cli.console import out, table
from ivfml.exhibits import Exhibit, Forest, Table, Text
from ivfml.public import PublicTable, public
from ivfml.reports.cells import formatted


def show(exhibits: Iterable[Exhibit]) -> None:
    for exhibit in map(public, exhibits):
        match exhibit:
            case Table():
                _table(exhibit)
            case Forest():
                rows = [[f"{row.label} {row.group}".strip(), row.value, row.low, row.high] for row in exhibit.rows]
                columns = ["", exhibit.x_label, "Low", "High"]
                _table(Table(name=exhibit.name, title=exhibit.title, columns=columns, rows=rows))
            case Text():
                out.print(exhibit.title, style="bold")
                if exhibit.preformatted:
                    out.print(exhibit.preformatted, soft_wrap=True)
            case _:
                continue
        if exhibit.note:
            out.print(exhibit.note, style="dim", end="\n\n")


def _table(exhibit: Table) -> None:
    drawn = table(*exhibit.columns, title=exhibit.title)
    for row in formatted(PublicTable.of(exhibit)):
        drawn.add_row(*row)
    out.print(drawn)
