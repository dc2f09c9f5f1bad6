"""Every candidate averages over a blank, and the gate withholds the number of a group for whom a model is wrong."""

from dataclasses import replace
from functools import cache

import numpy as np
import pandas as pd
import pytest

from ivfml.candidates.settings import Lineup
from ivfml.data.patients import patients_from
from ivfml.families.answers import answer
from ivfml.families.cohort import prepare
from ivfml.models.model import Model
from ivfml.models.options import Options
from ivfml.models.ranges import bands_in
from ivfml.promotion.policy import policy_for
from ivfml.promotion.verdict import Verdict
from ivfml.simulate.clinic import Clinic, simulate
from ivfml.training.job import Job, train

pytestmark = pytest.mark.xdist_group("journey")
WOMAN = {"cycle_type": "fresh", "age": 35, "amh": 2, "afc": 12, "fsh": 7, "bmi": 24, "diagnosis": "male"}
TRANSFER = WOMAN | {"embryos_transferred": 1, "embryo_day": 5, "embryo1_grade": "4BB", "endometrium_mm": 9}


@cache
def export():
    return simulate(Clinic(patients=3000, tested_share=0.15), seed=4).export()


def trained(family, candidate, cycles=None):
    own = export() if cycles is None else replace(export(), cycles=cycles)
    lineup = Lineup(compete=(candidate,))
    return train(Job("own", family, prepare(own), Options(), policy_for(family), lineup=lineup, for_readers=False))


def told(model, rows, bands=None):
    return answer(model, patients_from(pd.DataFrame(rows), unrelated=True), bands).table


@pytest.mark.parametrize(
    ("family", "candidate", "her", "column", "values"),
    [
        ("pre_treatment", "penalised", WOMAN, "amh", [0.6, 1, 2, 4, 8]),
        ("pre_treatment", "penalised", WOMAN, "fsh", [4, 6, 8, 11]),
        ("live_birth", "boosted_trees", TRANSFER, "embryos_frozen", [0, 1, 2, 4, 8]),
        ("multi_cycle", "penalised", TRANSFER, "embryo1_grade", ["3BC", "4BB", "4AA"]),
        ("embryo_uterus", "penalised", TRANSFER, "bmi", [19, 22, 25, 28, 33]),
    ],
)
@pytest.mark.slow
def test_a_blank_that_meant_a_birth_in_training_still_lies_among_the_values(family, candidate, her, column, values):
    cycles = export().cycles.copy()
    lucky = (cycles["live_births"] > 0) & (np.arange(len(cycles)) % 8 == 0)
    cycles.loc[lucky, column] = np.nan
    model = Model.from_json(trained(family, candidate, cycles).model.to_json())
    *given, blank = told(model, [her | {column: value} for value in [*values, None]]).to_dict("records")
    chances = [each["p_live_birth"] for each in given]
    assert min(chances) - 0.005 < blank["p_live_birth"] < max(chances) + 0.005
    assert f"blank:{column}" in blank["flag_codes"]


@pytest.mark.parametrize("candidate", ["journey", "reshaped"])
def test_age_alone_gives_a_figure_with_a_wider_range(candidate):
    lineup = Lineup(compete=(candidate,))
    found = train(Job("own", "embryo_yield", prepare(export()), Options(), policy_for("embryo_yield"), lineup=lineup))
    rows = [WOMAN | {"partner_age": 37}, {"cycle_type": "fresh", "age": 35}]
    full, sparse = told(found.model, rows, bands_in(found.report.model_dump_json())).to_dict("records")
    cycles = export().cycles
    like_her = cycles[cycles["age"].between(34, 36) & (cycles["previous_cycles"] == 0)]
    assert sparse["embryos_mean"] == pytest.approx(
        (like_her["embryos_frozen"] + like_her["embryos_transferred"]).mean(), rel=0.1
    )
    widths = [each["several_embryos_high"] - each["several_embryos_low"] for each in (full, sparse)]
    assert widths[1] > 1.5 * widths[0]


def test_a_blank_that_is_the_rule_in_frozen_cycles_stays_blank_there():
    cycles = export().cycles.copy()
    cycles.loc[cycles["cycle_type"] == "frozen", "endometrium_mm"] = np.nan
    model = trained("multi_cycle", "penalised", cycles).model
    rows = [TRANSFER | {"cycle_type": kind, "oocyte_age": 35, "endometrium_mm": None} for kind in ("fresh", "frozen")]
    assert model.blanks.drawn(patients_from(rows).linked, frozenset(["endometrium_mm"]))[0].tolist() == [True, False]


@pytest.mark.parametrize("candidate", ["journey", "gee"])
def test_only_the_group_that_is_promised_too_much_loses_its_number(candidate):
    cycles = export().cycles.copy()
    # Neither candidate can learn this: the rival does not read testing, and it begins with the validation period.
    failing = (cycles["pgt"] == 1) & (cycles["cycle_date"] > "2024-06-01") & (cycles["live_births"] > 0)
    cycles.loc[failing, ["live_births", "heartbeats", "pregnancy", "hcg14"]] = [0, 0, "none", 5]
    found = trained("multi_cycle", candidate, cycles)
    assert found.report.judgement.verdict is Verdict.PASS
    rows = [TRANSFER | {"cycle_type": "frozen", "oocyte_age": 35, "pgt": pgt} for pgt in ("yes", "no")]
    tested, untested = told(Model.from_json(found.model.to_json()), rows).to_dict("records")
    assert (tested["reason_code"], np.isnan(tested["p_live_birth"])) == ("group_withheld", True)
    assert "too high" in tested["reason"]
    assert tested["reason"] in found.report.out_of_scope
    assert untested["reason_code"] == ""


def test_a_group_too_small_to_check_gets_no_number_and_an_ordinary_clinic_loses_none():
    assert trained("multi_cycle", "journey").model.withheld == ()
    cycles = export().cycles
    donors = cycles["patient_id"][cycles["donor_eggs"] == 1].unique()
    model = trained("multi_cycle", "journey", cycles[~cycles["patient_id"].isin(donors[12:])]).model
    assert [rule.reason for rule in model.withheld] == [
        "Donor eggs: the clinic has too few such patients to check a figure"
    ]


@pytest.mark.parametrize("family", ["pre_treatment", "oocyte_yield"])
def test_before_treatment_age_is_the_only_column_that_is_needed(family):
    assert told(trained(family, "journey").model, [{"age": 36}])["reason_code"].tolist() == [""]
