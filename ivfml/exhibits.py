"""Tables and charts as data. Analyses make them and reports draw them. They hold aggregates, never a patient."""

from typing import Annotated, Literal

from pydantic import Field

from ivfml.frozen import Frozen

HIDDEN = "*"
"""Stands for a figure that would give a small count away."""

Cell = bool | int | float | str | None


class Table(Frozen):
    kind: Literal["table"] = "table"
    name: str
    """A slug: the CSV file's name and the anchor in a page."""
    title: str
    note: str = ""
    columns: list[str]
    rows: list[list[Cell]]
    counts: list[str] = []
    """Columns that count cycles or patients. Reports round them, and restate the rates among `percents` to match.

    If there are two, the second counts some of the first, as births of cycles. More are kinds of cycle, which add up.
    """
    percents: list[str] = []
    """Columns of shares between 0 and 1, shown as percentages."""
    shaded: dict[str, list[float]] = {}
    """Columns to shade, each with its ascending thresholds."""
    exact: bool = Field(False, exclude=True)
    """Its numbers are there to calculate with, and keep six significant figures. Such a table is never stored."""


class Series(Frozen):
    label: str
    style: Literal["line", "dashed", "points", "named", "bars"] = "line"
    """`named` is a point with its label beside it."""
    x: list[float]
    y: list[float]
    low: list[float] | None = None
    """With `high`: a band around a line, or whiskers on points."""
    high: list[float] | None = None


class Chart(Frozen):
    kind: Literal["chart"] = "chart"
    name: str
    title: str
    note: str = ""
    x_label: str
    y_label: str
    series: list[Series]
    diagonal: bool = False
    log_x: bool = False
    y_range: tuple[float, float] | None = None


class ForestRow(Frozen):
    label: str
    group: str = ""
    """Rows with one label and different groups are drawn side by side."""
    value: float
    low: float | None = None
    high: float | None = None


class Forest(Frozen):
    """Estimates with intervals, one a line. Rows without an interval are drawn as bars."""

    kind: Literal["forest"] = "forest"
    name: str
    title: str
    note: str = ""
    x_label: str
    rows: list[ForestRow]
    reference: float | None = None
    log_x: bool = False


class Text(Frozen):
    kind: Literal["text"] = "text"
    name: str
    title: str
    note: str = ""
    preformatted: str = ""


Exhibit = Annotated[Table | Chart | Forest | Text, Field(discriminator="kind")]


class Section(Frozen):
    title: str
    exhibits: list[Exhibit]
