"""The guard, on the models that the first release stored. test_ectopic.py has the advice."""

import gzip
import json
from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from ivfml.data.linkage import link
from ivfml.data.patients import patients_from
from ivfml.families import catalogue
from ivfml.families.answers import answer
from ivfml.models.model import Model
from ivfml.models.predictors.levelled import Level, shifted_chance
from ivfml.models.ranges import bands_in
from ivfml.models.scope import Exclusion
from ivfml.models.support import describe_pairs
from tests.data.samples import history, read_patients, workbook
from tests.web.network import PATIENT

STORED = Path(__file__).parents[1] / "formats" / "format-1"
FAMILIES = ("live_birth", "next_cycle", "pre_treatment", "multi_cycle", "embryo_uterus", "transfer", "ectopic")
FAILED = {"patient_id": "A", "cycle_type": "fresh", "age": 33, "embryos_transferred": 1, "live_births": 0}
PLANNED = {name: value for name, value in PATIENT.items() if name != "previous_cycles"} | {"patient_id": "A"}


def stored(family, what):
    return gzip.decompress((STORED / f"{family}.{what}.json.gz").read_bytes())


@cache
def model(family):
    return Model.from_json(stored(family, "model"))


def table(family, *rows):
    return answer(model(family), patients_from(rows), bands_in(stored(family, "report"))).table


def one(family, **change):
    return table(family, PATIENT | change).iloc[0]


@pytest.mark.parametrize("family", FAMILIES)
def test_a_migrated_model_has_its_familys_scope_and_keeps_it_when_stored_again(family):
    migrated = model(family)
    installed = tuple(catalogue.family(family).scope(migrated.options))
    assert migrated.scope[: len(installed)] == installed
    assert Model.from_json(migrated.to_json()).scope == migrated.scope


def test_a_migrated_model_answers_for_every_full_blastocyst_though_few_grades_were_common():
    small = json.loads(stored("multi_cycle", "model"))
    for each in small["inputs"]:
        if each["column"]["kind"] == "grade":
            each["seen"] = ["fair", "good", "5BB"]
    patients = patients_from([PATIENT | {"embryo1_grade": grade} for grade in ("4AA", "3BB", "1AA")])
    assert answer(Model.from_json(json.dumps(small)), patients).answered.tolist() == [True, True, False]


def test_a_typed_unit_gives_the_same_number_and_is_shown_as_read():
    typed, native = one("pre_treatment", amh="10 pmol/L"), one("pre_treatment", amh=10 / 7.14)
    assert typed["p_within_3"] == pytest.approx(native["p_within_3"])
    assert "amh 1.4 ng/mL" in typed["read_as"]
    assert "hcg21 >1000 IU/L" in one("ectopic", hcg21=">1000")["read_as"]


def test_a_table_in_another_unit_is_refused_by_the_models_that_read_it():
    amhs = np.linspace(5, 30, 12).round(1)
    bare = [PATIENT | {"amh": amh} for amh in amhs]
    assert set(table("pre_treatment", *bare)["reason_code"]) == {"doubtful_unit"}
    assert table("transfer", *bare)["p_live_birth"].notna().all()
    assert table("pre_treatment", *(PATIENT | {"amh": f"{amh} pmol/L"} for amh in amhs))["p_live_birth"].notna().all()
    assert one("pre_treatment", amh_unit="pmol/L")["reason_code"] == "doubtful_unit"


def test_a_header_that_was_meant_for_a_column_is_flagged():
    renamed = {name.replace("amh", "amh_level"): value for name, value in PATIENT.items()}
    assert "unread_header:amh" in table("pre_treatment", renamed)["flag_codes"][0]


@pytest.mark.parametrize("header", ["prior_cycles", "prior_retrievals", "previous_retrieval", "Surrogate", "PGT-A"])
def test_a_value_under_a_misnamed_header_is_not_taken_for_no_or_none(header):
    her = {name: value for name, value in PATIENT.items() if name != "previous_cycles"}
    family = "transfer" if header == "PGT-A" else "pre_treatment"
    assert table(family, her | {header: 1})["reason_code"][0] == "unread_header"
    assert table(family, her | {"carrier_screening": 1, "nurse": "A"})["reason"][0] == ""


@pytest.mark.parametrize("change", [{"euploid_transferred": "yes"}, {"embryos_tested": 3}])
def test_a_tested_embryo_is_not_taken_for_an_untested_one(change):
    assert one("transfer", **change)["reason"] == one("transfer", pgt="yes")["reason"] != ""


def test_a_last_retrieval_is_not_a_first_attempt():
    assert one("pre_treatment", previous_cycles=None, previous_oocytes=3)["reason_columns"] == "previous_retrievals"
    assert one("pre_treatment", previous_oocytes=3)["reason_code"] == "unclear_history"
    none, failed = PATIENT | {"previous_oocytes": 0}, PATIENT | {"previous_oocytes": 0, "previous_cycles": 1}
    assert [doubt.rows.tolist() for doubt in patients_from([none, failed]).doubts] == [[True, False]]
    assert table("pre_treatment", none)["reason"][0] == ""


def test_a_model_that_was_not_built_for_a_what_if_gives_none():
    own, patients = model("embryo_uterus").model_copy(update={"candidate": "forest"}), patients_from([PATIENT])
    assert [answer(own, patients, embryos=embryos).answered[0] for embryos in (1, 2)] == [True, False]
    assert answer(model("embryo_uterus"), patients, embryos=2).answered[0]


@pytest.mark.parametrize("change", [{"fsh": 60}, {"amh": "<0.01"}, {"embryo_day": 1, "embryo1_grade": "good"}])
def test_a_value_far_beyond_the_range_does_not_get_the_figure_of_its_end(change):
    assert one("multi_cycle", **change)["reason_code"] == "outside_data"


def test_a_rise_from_no_hcg_is_as_urgent_as_one_from_very_little():
    assert {one("ectopic", hcg14=first, hcg21=500)["reason_code"] for first in (0, "<5", 20)} == {"hcg_late_rise"}


def test_every_sheet_of_patients_is_read_and_any_other_is_named():
    sheets = {
        "Fresh": pd.DataFrame([PATIENT]),
        "More": pd.DataFrame({"age": [40, 41]}),
        "Notes": pd.DataFrame({"a": [1]}),
    }
    patients = read_patients([workbook(**sheets)])
    assert patients.cycles["age"].tolist() == [34.25, 40, 41]
    assert "[Notes] was not read" in patients.warnings[0]


@pytest.mark.parametrize(
    ("change", "column"),
    [
        ({"age": 43, "oocyte_age": 30}, "oocyte_age"),
        ({"age": 43, "oocyte_age": 30, "donor_eggs": None}, "oocyte_age"),
        ({"cycle_type": "frozen", "oocyte_age": 43, "donor_eggs": None}, "oocyte_age"),
        ({"fertilized": 1, "blastocysts": 6, "eight_cell_embryos": 1, "embryos_frozen": 0}, "blastocysts"),
        ({"embryos_frozen": 7}, "embryos_transferred"),
        ({"previous_births": 1}, "previous_births"),
        ({"previous_failed_transfers": 2}, "previous_failed_transfers"),
        ({"previous_retrievals": 1}, "previous_retrievals"),
        ({"infertility_years": 30}, "infertility_years"),
        ({"embryo_day": 3}, "embryo_day"),
        ({"embryo1_grade": "8 cell A"}, "embryo_day"),
        ({"age": 42, "oocyte_age": 42, "donor_eggs": "yes"}, "oocyte_age"),
        ({"euploid_transferred": "yes", "pgt": "no"}, "euploid_transferred"),
    ],
)
def test_a_contradiction_gets_no_number(change, column):
    found = one("multi_cycle", **change)
    assert (found["reason_code"], found["reason_columns"].split()[0]) == ("contradiction", column)
    assert found["next_step"]
    assert np.isnan(found["p_live_birth"])


@pytest.mark.parametrize("change", [{"donor_eggs": "yes"}, {"cycle_type": "frozen"}, {"age": 30.9}])
def test_eggs_may_be_younger_where_something_explains_it(change):
    assert one("multi_cycle", **{"age": 38, "oocyte_age": 30} | change)["reason"] == ""


@pytest.mark.parametrize("column", ["donor_eggs", "carrier", "previous_retrievals"])
def test_unknown_is_not_taken_for_no_or_none(column):
    assert one("pre_treatment", **{"previous_cycles": None, column: "unknown"})["reason_code"] == "unknown"
    assert one("pre_treatment", bmi="unknown")["reason"] == ""


@pytest.mark.parametrize(
    "dates", [("2023-01-10", "2023-09-10", None), (None, None, None), (None, "2023-09-10", "2024-06-01")]
)
@pytest.mark.parametrize("order", [(0, 1, 2), (2, 0, 1)])
def test_earlier_rows_count_without_dates(dates, order):
    rows = [row | {"cycle_date": date} for row, date in zip((FAILED, FAILED, PLANNED), dates, strict=True)]
    found = table("pre_treatment", *(rows[at] for at in order)).iloc[order.index(2)]
    assert found["p_live_birth"] == pytest.approx(
        one("pre_treatment", previous_cycles=2, previous_retrievals=2)["p_live_birth"]
    )
    assert "first_attempt" not in found["flag_codes"]


@pytest.mark.parametrize(
    "earlier",
    [
        PLANNED,
        FAILED | {"age": 39},
        FAILED | {"cycle_date": "2023-01-10", "live_births": "twins"},
    ],
)
def test_a_history_that_cannot_be_counted_gets_no_number(earlier):
    assert table("pre_treatment", earlier, PLANNED)["reason_code"][1] == "unclear_history"
    assert table("transfer", earlier, PLANNED)["reason"][1] == ""


def test_a_count_of_none_cannot_deny_her_earlier_rows():
    assert table("pre_treatment", FAILED, PLANNED | {"previous_retrievals": 0})["reason_code"][1] == "unclear_history"


@pytest.mark.parametrize("family", FAMILIES)
def test_a_sweep_of_ages_finds_no_number_outside_the_data(family):
    ages = np.arange(16, 60.5, 0.5)
    found = table(family, *(PATIENT | {"age": age} for age in ages))
    ranges = [each for each in model(family).inputs if each.column.name in ("age", "oocyte_age")]
    years = 3 if family == "ectopic" else 1.5
    inside = np.all([(ages >= each.low - years) & (ages <= each.high + years) for each in ranges], axis=0)
    assert inside.sum() > 30
    assert (found["reason_code"] == np.where(inside, "", "outside_data")).all()


def test_a_value_beyond_the_range_is_refused_only_where_it_matters():
    high = next(each.high for each in model("pre_treatment").inputs if each.column.name == "amh")
    assert "outside_range:amh" in one("pre_treatment", amh=high * 1.05)["flag_codes"]
    assert one("pre_treatment", amh=high * 3)["reason_code"] == "outside_data"


def test_later_retrievals_stop_at_the_end_of_the_data_and_say_why():
    high = next(each.high for each in model("pre_treatment").inputs if each.column.name == "oocyte_age")
    older, second = one("pre_treatment", age=high + 0.8), one("pre_treatment", previous_cycles=1, previous_retrievals=1)
    for found, code in ((older, "later_outside_data"), (second, "later_beyond_third")):
        assert found[["p_within_2", "p_within_3"]].isna().tolist() == [False, True]
        assert code in found["flag_codes"]


@pytest.mark.parametrize("family", FAMILIES)
def test_every_range_holds_its_figure(family):
    found = table(family, *(PATIENT | {"age": age, "embryos_transferred": 2} for age in range(28, 41)))
    for name in (name[2:] for name in found if name.startswith("p_")):
        low, chance, high = (found[each] for each in (f"{name}_low", f"p_{name}", f"{name}_high"))
        assert not ((low > chance) | (chance > high)).any()
    assert found[f"{model(family).outcome.events[0].name}_low"].notna().all()


def test_the_range_allows_for_an_uncertain_level():
    def width(spread):
        level = Level(shift=0, shift_sd=spread, outcomes_until="2026-01-01")
        moving = model("multi_cycle").model_copy(update={"level": level})
        found = answer(moving, patients_from([PATIENT]), bands_in(stored("multi_cycle", "report"))).table.iloc[0]
        return found["p_live_birth"], found["live_birth_high"] - found["p_live_birth"]

    (chance, known), (_, unsure) = width(0), width(0.2)
    assert unsure**2 == pytest.approx(known**2 + (shifted_chance(chance, 1.96 * 0.2) - chance) ** 2)
    assert unsure > known


def test_two_usual_values_may_be_unusual_together():
    alone, rows = model("pre_treatment"), link(history(3000).export().cycles)
    both = [
        each.model_copy(update={"influence": 1}) for each in alone.inputs if each.column.name in ("age", "partner_age")
    ]
    paired = alone.model_copy(update={"pairs": describe_pairs(both, rows)})
    ages = [(34, 36), (25, both[1].high), (25, None)]
    patients = patients_from([PATIENT | {"age": hers, "partner_age": his} for hers, his in ages])
    assert answer(alone, patients).answered.all()
    assert answer(paired, patients).table["reason_columns"].tolist() == ["", "age partner_age", ""]
    assert answer(paired, patients_from(rows)).table["flag_codes"].str.contains("unusual_pair").mean() < 0.003


def test_a_scope_of_functions_comes_from_the_installed_family(monkeypatch):
    rule = Exclusion("BMI over 30", lambda rows: rows["bmi"] > 30, ("bmi",))
    family = replace(catalogue.family("multi_cycle"), scope=lambda options: (rule,))
    monkeypatch.setattr(catalogue, "family", lambda name: family)
    unstored = Model.from_json(model("multi_cycle").model_copy(update={"scope": None}).to_json())
    patients = patients_from([PATIENT, PATIENT | {"bmi": 31}])
    assert answer(unstored, patients).table["reason"].tolist() == ["", "BMI over 30"]
    assert answer(model("multi_cycle"), patients).answered.all()
