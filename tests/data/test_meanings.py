"""Values that mean something else are read rightly or refused, and a few bad rows cost only themselves."""

from contextlib import suppress

import numpy as np
import pandas as pd
import pytest

from ivfml.data.grades import parts
from ivfml.data.layouts.layout import load_layout
from ivfml.data.notices import Severity
from ivfml.data.patients import patients_from
from ivfml.data.quality import Handling
from ivfml.errors import NotApplicableError
from ivfml.families import catalogue
from ivfml.families.cohort import build_cohort
from ivfml.models.options import Options
from ivfml.monitoring.performance.clinic_figures import examine
from tests.data.samples import checked, clean, csv, found, refusal, rows, table

MEASURED = "based_on: native\ncolumns:\n  bmi: {height: Height, weight: %s}\n"


def scaled(name, factor, since="2000"):
    cycles = table(600)
    values = pd.to_numeric(cycles[name], errors="coerce")
    return cycles.assign(**{name: values.mask(cycles["cycle_date"] > since, values * factor).round(2)})


def in_pounds(since="2000"):
    cycles = scaled("bmi", 2.2046, since)
    return cycles.assign(Height=1.65, Weight=(cycles["bmi"] * 1.65**2).round(1)).drop(columns="bmi")


@pytest.mark.parametrize("since", ["2000", "2025-06"])
def test_pounds_are_refused_even_if_they_began_lately(since):
    assert found(checked(csv(in_pounds(since)), layout=MEASURED % "Weight"))["bmi.unit"][0] is Handling.REFUSE


def test_pounds_that_are_declared_are_read():
    export = checked(csv(in_pounds()), layout=MEASURED % "{from: Weight, unit: lb}").export
    assert export.cycles["bmi"].median() == pytest.approx(pd.to_numeric(table(600)["bmi"]).median(), abs=0.1)


def test_new_patients_in_pounds_are_refused_but_a_list_of_high_bmis_is_not():
    weights = [{"age": 33, "Height": 1.65, "Weight": 125 + 3 * each} for each in range(12)]
    doubts = patients_from(weights, layout=load_layout(MEASURED % "Weight")).doubts
    assert [(each.notice.columns, each.notice.severity) for each in doubts] == [(("bmi",), Severity.REFUSAL)]
    assert not patients_from([{"age": 33, "bmi": 41 + each} for each in range(12)]).doubts


@pytest.mark.parametrize(
    ("name", "factor"),
    [
        ("amh", 1 / 7.14),
        ("gonadotropin_iu", 0.1),
        ("hcg21", 0.001),
        ("infertility_years", 6),
    ],
)
def test_other_wrong_units_are_refused(name, factor):
    assert found(checked(csv(scaled(name, factor))))[f"{name}.unit"][0] is Handling.REFUSE


def test_the_medians_of_small_years_may_differ_by_chance():
    random, dates = np.random.default_rng(0), pd.date_range("2012", "2024", periods=12 * 32).strftime("%Y-%m-%d")
    for _ in range(25):
        cycles = rows(sound=len(dates)).assign(cycle_date=dates, amh=random.lognormal(0.6, 1.2, len(dates)).round(2))
        assert found(checked(csv(cycles))).keys().isdisjoint({"amh.one_unit", "amh.unit"})


@pytest.mark.parametrize(
    ("grade", "day", "stage", "cells"),
    [
        ("D5 4B", "", "4", np.nan),
        ("5A (day 6)", "", "5", np.nan),
        ("4B", "5", "4", np.nan),
        ("blast 3C", "", "3", np.nan),
        ("4B", "2", "cleavage", 4),
        ("D3 6A", "", "cleavage", 6),
        ("4-cell B", "", "cleavage", 4),
        ("6 cells grade A", "3", "cleavage", 6),
    ],
)
def test_the_day_says_whether_a_grade_counts_cells(grade, day, stage, cells):
    row = {"embryo1_grade": grade, "embryo_day": day}
    read = checked(csv(rows(row))).export.cycles["embryo1_grade"][0]
    assert (parts(read).stage, parts(read).cells) == pytest.approx((stage, cells), nan_ok=True)
    assert patients_from([row]).cycles["embryo1_grade"][0] == read
    assert clean(("clean.csv", clean(csv(rows(row))))) == clean(csv(rows(row)))


@pytest.mark.parametrize(("grade", "day"), [("4B", ""), ("4c A", "2"), ("D5 8A", ""), ("6-cell A", "5"), ("4-B-", "5")])
def test_a_grade_of_doubtful_stage_is_used_nowhere(grade, day):
    row = {"embryo1_grade": grade, "embryo_day": day}
    result = checked(csv(rows(row)))
    assert result.export.cycles["embryo1_grade"].isna().all()
    assert list(found(result).values()) == [(Handling.BLANK, [2])]
    assert patients_from([row]).faults


def test_a_transfer_of_mixed_stages_keeps_both():
    both = csv(rows({"embryos_transferred": "2", "embryo1_grade": "D5 4A", "embryo2_grade": "D3 4A"}))
    cycles = checked(("clean.csv", clean(both))).export.cycles
    assert [parts(cycles[f"embryo{each}_grade"][0]).stage for each in (1, 2)] == ["4", "cleavage"]


@pytest.mark.parametrize("layout", [None, "columns: {%s}\nembryos: {cycle_id: cycle_id, grade: grade}"])
def test_too_many_embryo_rows_cost_their_cycle(layout):
    cycles = rows(sound=200).assign(cycle_id=[f"c{each}" for each in range(200)])
    layout = layout and layout % ", ".join(f"{name}: {name}" for name in cycles if name != "embryos_transferred")

    def with_embryos(counts):
        embryos = pd.DataFrame({"cycle_id": cycles["cycle_id"].repeat(counts), "grade": "4AA"})
        return checked(csv(cycles), csv(embryos, "embryos.csv"), layout=layout)

    result = with_embryos([11, 14, *[1] * 198])
    assert result.export.cycles["cycle_id"].tolist() == cycles["cycle_id"][2:].tolist()
    assert found(result)["embryos.limit"] == (Handling.WARN, [12, 23, 24, 25, 26])


def test_a_stray_code_or_ambiguous_cell_costs_only_itself():
    cycles = rows(*[{"afc": "12"}] * 30, {"afc": "99"}, {"hcg14": "1.150"}, {"cycle_date": "01/02/2020"}, sound=300)
    result = checked(csv(cycles))
    assert found(result) == {
        "afc.stray_99": (Handling.BLANK, [32]),
        "hcg14.readable": (Handling.BLANK, [33]),
        "cycle_date.readable": (Handling.SET_ASIDE, [34]),
    }
    assert result.export.cycles["afc"].max() == 12
    assert "12% of the values are 99" in refusal(checked(csv(rows(*[{"afc": "12"}] * 35, *[{"afc": "99"}] * 5))))


def test_a_few_new_cycles_may_have_another_median_by_chance():
    random = np.random.default_rng(0)
    dates = pd.date_range("2020", periods=230, freq="3D").strftime("%Y-%m-%d")
    cycles = rows(sound=230).assign(cycle_date=dates, cycle_id=[f"c{each}" for each in range(230)])
    cycles["amh"] = np.r_[random.lognormal(1, 1.2, 200), np.exp(np.linspace(-1.9, 2.3, 30))].round(2)
    assert cycles["amh"][:200].median() > 2 * cycles["amh"][200:].median()
    previous = checked(csv(cycles[:200])).export
    assert "amh.same_unit" not in found(checked(csv(cycles), previous=previous))
    cycles.loc[200:, "amh"] *= 14
    assert "amh.same_unit" in found(checked(csv(cycles), previous=previous))


def test_a_source_of_closed_years_is_refused_with_an_open_one():
    cycles, layout = table(600), "outcomes_complete: true"
    assert found(checked(csv(cycles), layout=layout))["outcomes_closed"][0] is Handling.REFUSE
    assert checked(csv(cycles[cycles["cycle_date"] < "2025"]), layout=layout).export


EGGS = ["patient_id", "cycle_id", "cycle_date", "cycle_type", "age", "amh", "afc", "oocytes"]


@pytest.mark.parametrize("more", [{}, {"embryos_transferred": "0", "embryos_frozen": "0"}, {"live_births": ""}])
def test_an_export_of_egg_counts_feeds_only_the_families_that_need_no_birth(more):
    result = checked(csv(table(600).query("cycle_type == 'fresh'")[EGGS].assign(**more)))
    assert found(result)["only_eggs"][0] is Handling.WARN
    fed = set()
    for family in catalogue.loadable():
        with suppress(NotApplicableError):
            assert len(build_cohort(family, result.export, Options()).rows) > 500
            fed.add(family.name)
    assert fed == {"oocyte_yield", *["embryo_yield"] * ("embryos_frozen" in more)}
    assert examine(result.export, 0.05)[1].indicators.keys() == {"eggs", "no_eggs"}


@pytest.mark.parametrize("more", [{"live_birth": "0"}, {"Babies born": "0"}, {"heartbeats": "0"}])
def test_births_that_were_missed_still_refuse_an_export_with_egg_counts(more):
    assert "live_births" in refusal(checked(csv(table()[[*EGGS, "embryos_transferred"]].assign(**more))))
