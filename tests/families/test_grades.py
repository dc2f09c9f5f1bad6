"""Grades as embryologists write them, and what models make of their parts."""

from pathlib import Path

import numpy as np
import pytest

from ivfml import check
from ivfml.data.grades import score as grade_score
from ivfml.data.grades import spell
from ivfml.data.layouts.layout import load_layout
from ivfml.data.layouts.suggestion import suggest_layout
from ivfml.data.patients import patients_from
from ivfml.families.answers import answer
from ivfml.models.options import Options
from ivfml.promotion.policy import Policy
from ivfml.simulate.clinic import Clinic, simulate
from ivfml.training.job import Job, train
from tests.data.samples import read_patients

KROMP = Path(__file__).parents[3] / "shared/data/kromp/Clincial_annotations.csv"
SPELLINGS = {
    "4AB": ["4ab", "4 AB", "4-A-B", "BL4AB", "Blast 4AB", "4AB+"],
    "D5 4BB": ["D5 4BB", "D5_4BB", "d54bb", "Day 5: 4BB", "4BB (D5)", "D5 BL4BB"],
    "BL1": ["Early blastocyst", "early blast", "EB", "eBL", "BL1", "1--"],
    "morula": ["Morula", "M", "compacting morula"],
    "8A": ["8A", "8 a", "8-cell grade A"],
    "D3 10B": ["D3 10B"],
    None: ["1", "8", "7AA", "4A B C", "D5", "D9 4AA", "AB", "4AA/4BB", "20A", "8-1", "B2"],
}
COLUMNS = ["cycle_type", "age", "oocyte_age", "embryo_day", "embryos_transferred", "embryo1_grade", "embryo2_grade"]
PATIENT = {"cycle_type": "fresh", "age": 33, "embryos_transferred": 1, "embryo_day": 5}


@pytest.mark.parametrize("native", SPELLINGS)
def test_spellings(native):
    assert {spell(text.lower()) for text in SPELLINGS[native]} == {native}
    assert native is None or spell(native.lower()) == native


def test_the_score_of_a_grade_keeps_its_definition():
    assert [grade_score(each) for each in ("good", "1AA", "4AB", "5CA", "3CC", "8A")] == [1, 1, 0.5, 0, -1, 1]
    assert np.isnan([grade_score("BL1"), grade_score("morula")]).all()


def test_the_day_in_a_grade_fills_a_blank_and_must_not_contradict():
    rows = [
        {"embryo1_grade": "D6 4AB"},
        {"embryo1_grade": "D6 4AB", "embryo2_grade": "D5_3BB", "embryo_day": 5},
        {"embryo1_grade": "4AB"},
        {"embryo1_grade": "D6 4AB", "embryo_day": 3},
    ]
    patients = patients_from(rows)
    assert patients.cycles["embryo_day"].fillna(0).tolist() == [6, 5, 0, 3]
    assert patients.cycles["embryo1_grade"][:3].tolist() == ["4AB"] * 3
    assert [refused.tolist() for _, refused in patients.faults] == [[False, False, False, True]]


@pytest.mark.skipif(not KROMP.exists(), reason="Kromp's annotations are absent")
def test_three_coded_columns_are_read_through_the_drafted_layout():
    source = [(KROMP.name, KROMP.read_bytes())]
    line = next(line for line in suggest_layout(source).splitlines() if "embryo1_grade" in line)
    grades = read_patients(source, load_layout(f"columns:\n{line.replace('# ', '')}")).cycles["embryo1_grade"]
    assert grades.notna().all()
    assert grades.value_counts()[["4AA", "4AB", "BL1", "BL2"]].tolist() == [309, 78, 51, 66]


def trained(clinic, words=False):
    export = simulate(clinic).export()
    cycles = export.cycles.replace({"3BC": "poor", "4BB": "fair", "4AA": "good"}) if words else export.cycles
    kept = {name: export.columns[name] for name in (*COLUMNS, "cycle_date", "live_births")}
    job = Job("a", "embryo_uterus", type(export)(cycles, kept, export.as_of), Options(folds=2), Policy())
    return train(job).model


def told(model, *grades):
    return answer(model, patients_from([PATIENT | {"embryo1_grade": grade} for grade in grades])).table


def test_expansion_counts_and_an_unseen_one_gets_no_number():
    model = trained(Clinic(patients=2500, expansion_effects=(0, 0, -1, 0, 0, -1)))
    table = told(model, "3BB", "4BB", "6BB", "1AA", "early blastocyst", "morula")
    three, four, six = table["p_live_birth"][:3]
    assert max(three, six) < 0.85 * four
    assert table["reason_code"][3:].tolist() == ["outside_data"] * 3


def test_a_clinic_that_grades_in_words_uses_the_letters_and_says_so():
    table = told(trained(Clinic(patients=700), words=True), "good", "4AA", "1AA")
    assert table["p_live_birth"][0] == table["p_live_birth"][1]
    assert ["letters_only" in codes for codes in table["flag_codes"]] == [False, True, False]
    assert table["reason_code"][2] == "outside_data"


def test_a_column_of_counts_that_all_end_in_c_is_not_read_as_poor_embryos():
    rows = [PATIENT | {"embryo_day": 3, "embryo1_grade": f"{cells}c"} for cells in (6, 7, 8, 8, 10) * 2]
    patients = patients_from(rows)
    assert patients.cycles["embryo1_grade"].isna().all()
    assert "eight cells" in patients.faults[0][0].text
    lettered = patients_from([*rows, rows[0] | {"embryo1_grade": "8a"}])
    assert lettered.cycles["embryo1_grade"].tolist()[-2:] == ["10C", "8A"]


def test_an_exports_grade_of_another_day_is_not_learnt_from():
    table = simulate(Clinic(patients=150)).table()
    first, second = table.query("embryo_day == 5 and embryos_transferred == 1").index[:2]
    table["embryo1_grade"] = table["embryo1_grade"].astype(object)
    table.loc[[first, second], "embryo1_grade"] = ["D3 8A", "D5 4AB"]
    assert check(table).cycles["embryo1_grade"][[first, second]].fillna("").tolist() == ["", "4AB"]
