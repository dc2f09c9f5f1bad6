import csv
import io

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ivfml.api.results import tables_of
from ivfml.cli.console import print_json
from ivfml.cli.exhibits import show
from ivfml.exhibits import Section, Table
from ivfml.public import PublicTable, count, public
from ivfml.reports.page import render_page, write_report
from ivfml.reports.spreadsheets import table_csv


def births(*rows):
    columns = ["Age", "Cycles", "Births", "Rate"]
    return Table(name="t", title="T", columns=columns, rows=rows, counts=["Cycles", "Births"], percents=["Rate"])


def column(counts):
    table = Table(name="t", title="T", columns=["Rows"], rows=[[n] for n in counts], counts=["Rows"])
    return [cell for (cell,) in public(table).rows]


@pytest.mark.parametrize(("n", "shown"), [(0, "0"), (1, "<8"), (7, "<8"), (8, "10"), (12, "10"), (12343, "12,345")])
def test_a_size_is_hidden_or_rounded(n, shown):
    assert count(n) == shown


def test_a_small_count_takes_its_rate_with_it_and_leaves_the_label_and_the_other_rows():
    shown = public(births([43.5, 80, 3, 0.0375], [40.5, 71, 14, 14 / 71], [30.5, 90, 45, 0.5]))
    assert shown.rows == [[43.5, 80, "<8", "*"], [40.5, 70, 15, 0.214], [30.5, 90, 45, 0.5]]


def test_cycles_less_births_is_a_count_too():
    shown = {str(public(births(["a", 52, n, n / 52])).rows) for n in range(48, 53)}
    assert shown == {str([["a", 50, 50, "*"]])}


def test_an_observed_rate_follows_from_rounded_counts_and_a_predicted_chance_stays():
    rows = [["a", 12, 2 / 12], ["b", 12, 0.17123], ["c", 41, 12 / 41]]
    table = Table(name="t", title="T", columns=["", "Cycles", "Rate"], rows=rows, counts=["Cycles"], percents=["Rate"])
    assert [row[2] for row in public(table).rows] == ["*", 0.17123, 0.25]


def possible(cell):
    """The counts that a reader must allow for behind a cell."""
    return (0, 7) if cell == "<8" else (cell - 2, cell + 2)


@settings(derandomize=True, max_examples=300)
@given(st.lists(st.integers(0, 12) | st.integers(0, 400), min_size=2, max_size=7))
def test_no_small_count_follows_from_the_exact_total_and_the_bounds_on_the_others(counts):
    lows, highs = zip(*map(possible, column(counts)), strict=True)
    for at, true in enumerate(counts):
        least = max(lows[at], sum(counts) - (sum(highs) - highs[at]))
        most = min(highs[at], sum(counts) - (sum(lows) - lows[at]))
        assert least <= true <= most
        assert least < most or not 0 < true < 5


def test_every_output_publishes_a_table_that_it_is_given_exact(tmp_path, capsys):
    table = births(["over 43", 81, 3, 0.0375])
    sections = [Section(title="S", exhibits=[table])]
    write_report(tmp_path, "T", sections)
    outputs = [render_page("T", sections), (tmp_path / "t.csv").read_text(), tables_of(sections)["t"].to_csv()]
    for write in (lambda: print_json({"sections": sections}), lambda: show([table])):
        write()
        outputs.append(capsys.readouterr().out)
    for output in outputs:
        assert not any(exact in output for exact in ("0.0375", "3.8%", "3.7%", ">81<", " 81", ",81"))
        assert "<8" in output or "&lt;8" in output


@settings(derandomize=True, max_examples=50)
@given(st.lists(st.integers(2, 199), min_size=1, max_size=5))
def test_a_total_does_not_give_a_lone_small_count_away(fives):
    """Whichever small count is true, the table shows the same."""

    def shown(small):
        counts = [small, 5 * fives[0] + 2 - small, *(5 * n for n in fives)]
        return column([*counts, sum(counts)])

    assert shown(0) == shown(1) == shown(2) == shown(3) == shown(4)


def test_publishing_twice_changes_nothing():
    once = public(births(["a", 3, 1, 0.33], ["b", 50, 21, 0.42], ["All", 53, 22, 22 / 53]))
    assert public(once) == once


@pytest.mark.parametrize("text", ["=1+1", "+1", "-1+2", "@SUM(A1)", "\t=1", "\r=1", "  =1"])
def test_a_csv_cell_cannot_be_a_formula(text):
    table = Table(name="t", title="T", columns=[text, "Value"], rows=[[text, -1.5]])
    header, row = csv.reader(io.StringIO(table_csv(PublicTable.of(table)), newline=""))
    assert header[0] == row[0] == f"'{text}"
    assert row[1] == "-1.5"
