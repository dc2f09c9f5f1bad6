import math
import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ivfml.exhibits import Chart, Forest, ForestRow, Section, Series, Table, Text
from ivfml.reports.axes import axis, calendar
from ivfml.reports.cells import formatted, grid
from ivfml.reports.charts import ladder, plot
from ivfml.reports.page import render_page, write_report

MARKUP = '"><img src=x>'
EXAMPLES = settings(derandomize=True, max_examples=60, deadline=None)
figures = st.floats(-1e12, 1e12) | st.sampled_from([math.nan, math.inf, -math.inf, 0.0])


def chart(*series, **options):
    return Chart(name="c", title="C", x_label="x", y_label="y", series=series, **options)


def page(*exhibits):
    return render_page("Title", [Section(title="S", exhibits=exhibits)])


def test_markup_stays_text_wherever_a_user_can_put_it():
    named = {"name": MARKUP, "title": MARKUP, "note": MARKUP}
    exhibits = [
        Table(**named, columns=[MARKUP, MARKUP], rows=[[MARKUP, MARKUP]]),
        Chart(**named, x_label=MARKUP, y_label=MARKUP, series=[Series(label=MARKUP, x=[0, 1], y=[0, 1])]),
        Forest(**named, x_label=MARKUP, rows=[ForestRow(label=MARKUP, group=g, value=1) for g in (MARKUP, "b")]),
        Text(**named, preformatted=MARKUP),
    ]
    html = render_page(MARKUP, [Section(title=MARKUP, exhibits=exhibits)] * 3, subtitle=MARKUP, facts={MARKUP: MARKUP})
    assert "<img" not in html
    assert "&lt;img" in html


def test_tables_are_written_inside_the_folder_under_distinct_names(tmp_path):
    table = Table(name="../rates", title="T", columns=["A"], rows=[[1]])
    index = write_report(tmp_path / "out", "Title", [Section(title="S", exhibits=[table, table])])
    assert sorted(path.name for path in index.parent.iterdir()) == ["index.html", "rates-2.csv", "rates.csv"]
    assert list(tmp_path.iterdir()) == [index.parent]


def test_figures_are_rounded_for_reading():
    table = Table(
        name="t",
        title="T",
        columns=["Year", "N", "AIC", "Effect", "Share", "p", "Kept"],
        rows=[[2024, 1234, 10234.56, 0.12345, 0.256, 1e-9, True], [2025, 0, math.nan, -0.000123, None, 0.0456, False]],
        percents=["Share"],
    )
    assert formatted(table) == [
        ["2024", "1,234", "10,234.6", "0.123", "25.6%", "<0.001", "yes"],
        ["2025", "0", "\N{EN DASH}", "-0.00012", "\N{EN DASH}", "0.046", "no"],
    ]


def test_an_interval_joins_its_estimate():
    shown = grid(Table(name="t", title="T", columns=["", "AUC", "AUC low", "AUC high"], rows=[["a", 0.7, 0.65, 0.75]]))
    assert shown.headings == ["", "AUC"]
    assert (shown.rows[0][1].text, shown.rows[0][1].interval) == ("0.700", "(0.650 to 0.750)")


def test_shading_is_also_told_by_marks():
    rows = [[str(share), share] for share in (0.099, 0.1, 0.25, 0.3, None)]
    shaded = {"Twins": [0.1, 0.2, 0.3]}
    html = page(Table(name="t", title="T", columns=["", "Twins"], rows=rows, percents=["Twins"], shaded=shaded))
    assert [cell.count("▲") for cell in re.findall("<td.*?</td>", html)] == [0, 1, 2, 3, 0]
    assert "20% or more" in html


@pytest.mark.parametrize(
    ("values", "log", "labels"),
    [
        ([0, 1], False, ["0", "0.2", "0.4", "0.6", "0.8", "1"]),
        ([0.13, 0.58], False, ["0.1", "0.2", "0.3", "0.4", "0.5", "0.6"]),
        ([0.6, 4], True, ["0.5", "0.7", "1", "1.5", "2", "3", "5"]),
        ([3, 50_000], True, ["1", "10", "100", "1,000", "10,000", "100,000"]),
    ],
)
def test_ticks_are_round_numbers(values, log, labels):
    assert [label for _, label in axis(values, log=log).labels] == labels


def test_time_is_marked_by_the_calendar():
    assert calendar([2024.6, 2025.6]).names == ("Jul 2024", "Jan 2025", "Jul 2025", "Jan 2026")
    assert calendar([2019.1, 2025.6]).names == ("2018", "2020", "2022", "2024", "2026")


@EXAMPLES
@given(st.lists(figures, max_size=5), st.booleans())
def test_an_axis_holds_every_value_that_it_can(values, log):
    scale = axis(values, log=log)
    assert 2 <= len(scale.ticks) <= 7
    assert all(0 <= scale.at(value) <= 100 for value in values if math.isfinite(value) and value > 1e-6)


def test_marks_are_placed_at_their_values():
    drawn = plot(chart(Series(label="a", style="points", x=[0, 5, 10], y=[0, 0.25, 1])))
    assert drawn.series[0].points == [(0, 100), (50, 75), (100, 0)]


def test_a_forest_on_a_log_scale_puts_half_and_double_either_side_of_one():
    drawn = ladder(
        Forest(
            name="f",
            title="F",
            x_label="OR",
            log_x=True,
            reference=1,
            rows=[ForestRow(label="a", value=1, low=0.5, high=2)],
        )
    )
    low, high = drawn.rows[0].span
    assert drawn.rows[0].at == drawn.reference == pytest.approx((low + high) / 2, abs=0.02)


def test_series_differ_without_colour():
    lines = [Series(label=style, style=style, x=[0, 1], y=[0, 1]) for style in ("line", "line", "dashed", "line")]
    points = [Series(label="p", style="points", x=[0], y=[0])] * 3
    drawn = plot(chart(*lines, *points)).series
    assert len({series.dash for series in drawn[:4]}) == 4
    assert len({series.marker for series in drawn[4:]}) == 3


def test_a_histogram_does_not_stretch_the_axis():
    drawn = plot(
        chart(Series(label="a", x=[0, 1], y=[0, 1]), Series(label="n", style="bars", x=[0.4, 0.5], y=[900, 70]))
    )
    assert (drawn.y.low, drawn.y.high) == (0, 1)


@EXAMPLES
@given(st.lists(st.tuples(figures, figures, figures, figures), max_size=4), st.booleans(), st.booleans())
def test_any_figures_give_valid_coordinates(points, log, diagonal):
    x, y, low, high = ([point[at] for point in points] for at in range(4))
    series = [Series(label="s", style=style, x=x, y=y, low=low, high=high) for style in ("line", "points", "bars")]
    rows = [ForestRow(label="r", value=value, low=start, high=end) for _, value, start, end in points]
    html = page(
        chart(*series, log_x=log, diagonal=diagonal), Forest(name="f", title="F", x_label="x", rows=rows, log_x=log)
    )
    assert not re.search(r'="[^"]*(nan|inf)', html)
