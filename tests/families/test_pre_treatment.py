from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from statsmodels.duration.survfunc import SurvfuncRight

from ivfml.analyses.pre_treatment import analyse
from ivfml.data.patients import patients_from
from ivfml.errors import NotApplicableError
from ivfml.families import answers
from ivfml.families.cohort import build_cohort
from ivfml.families.family import CATEGORY, PATIENT
from ivfml.families.pre_treatment.definition import FAMILY
from ivfml.families.pre_treatment.exhibits import courses, kaplan_meier
from ivfml.models.model import Model
from ivfml.models.options import Options
from ivfml.promotion.policy import policy_for
from ivfml.simulate.clinic import Clinic, simulate
from ivfml.training.job import Job, train
from tests.families.rivals import rivals

pytestmark = pytest.mark.xdist_group("pre_treatment")

NEW = {"age": 34, "bmi": 24, "amh": 2.5, "afc": 14, "fsh": 6, "diagnosis": "male"}
WITHIN = ["p_within_1", "p_within_2", "p_within_3"]


@pytest.fixture(scope="module")
def export():
    return simulate(Clinic(patients=10_000), seed=1).export()


def run(export, **more):
    return train(Job("north", "pre_treatment", export, Options(), policy_for("pre_treatment"), **more))


@pytest.fixture(scope="module")
def trained(export):
    return run(export)


def answer(model, **change):
    return answers.answer(model, patients_from([NEW | change])).table.iloc[0]


def test_cycles_without_an_embryo_stay_and_nothing_a_new_patient_lacks_is_an_input(export):
    cohort = build_cohort(FAMILY, export, Options())
    assert (cohort.rows.loc[cohort.rows["fertilized"] == 0, CATEGORY] == 0).sum() > 50
    assert not cohort.inputs.keys() & {
        "oocytes",
        "previous_failed_transfers",
        "previous_cycles",
        "previous_pregnancies",
    }


def test_each_further_retrieval_adds_less_than_repeating_the_first(trained):
    one, two, three = answer(Model.from_json(trained.model.to_json()))[WITHIN]
    assert one < two < three
    assert two < 1 - (1 - one) ** 2
    assert three < 1 - (1 - one) ** 3 - 0.02


@pytest.mark.parametrize("journey", [True, False])
def test_the_second_chance_is_what_she_would_be_told_on_her_return(export, trained, journey):
    model = (trained if journey else run(export, lineup=rivals("pre_treatment"))).model
    now, then = answer(model), answer(model, age=34.5, previous_retrievals=1, previous_successful_transfers=0)
    assert now["p_within_1"] == pytest.approx(now["p_live_birth"])
    # The journey looks ahead over the ways in which a retrieval fails. On her return it is not told which it was.
    without_a_birth = (1 - now["p_within_1"]) * (1 - then["p_within_2"])
    assert 1 - now["p_within_3"] == pytest.approx(without_a_birth, abs=0.02 if journey else None)
    assert np.isnan(then["p_within_3"]), "that would be her fourth"


def test_cumulative_chances_agree_with_kaplan_meier(trained):
    table = next(each for each in trained.report.exhibits if each.name == "cumulative-training")
    rows = [row for row in table.rows if row[0] != "Everyone"]
    assert {row[1] for row in rows} == {1, 2, 3}
    for _, _, _, predicted, _, low, high, _ in rows:
        assert low - 0.02 < predicted < high + 0.02


def test_kaplan_meier_matches_statsmodels():
    random = np.random.default_rng(0)
    last, born = random.integers(0, 3, 400), random.random(400) < 0.4
    attempts = np.arange(3)
    outcomes = np.where(attempts < last[:, None], 0, np.where(attempts == last[:, None], born[:, None], np.nan))
    expected = SurvfuncRight(last + 1, born)
    estimate, low, _ = kaplan_meier(outcomes).T
    assert estimate == pytest.approx(1 - expected.surv_prob)
    assert np.log((1 - low) / (1 - estimate)) == pytest.approx(1.959964 * expected.surv_prob_se / expected.surv_prob)


def test_a_course_ends_at_a_birth_a_gap_or_a_change_of_eggs():
    rows = pd.DataFrame(
        [
            (1, 0, 1, 0),
            (1, 1, 0, 0),
            (2, 0, 0, 0),
            (2, 1, 1, 1),
            (3, 0, 0, 0),
            (3, 2, 1, 0),
            (4, 0, 0, 0),
            (4, 1, 1, 0),
        ],
        columns=[PATIENT, "previous_retrievals", CATEGORY, "donor_eggs"],
    )
    assert np.nan_to_num(courses(rows)[1], nan=-1).tolist() == [[1, -1, -1], [0, -1, -1], [0, -1, -1], [0, 1, -1]]


def test_donor_eggs_go_by_the_donor(trained):
    donor = {"age": 43, "donor_eggs": "yes", "oocyte_age": 26}
    chance = answer(trained.model, **donor)["p_live_birth"]
    assert chance > 2 * answer(trained.model, age=43)["p_live_birth"]
    assert answer(trained.model, **donor, amh=0.2, afc=2)["p_live_birth"] == pytest.approx(chance)
    spent = answer(trained.model, **donor, amh=0.01, afc=0, fsh=60)
    assert spent["p_live_birth"] == pytest.approx(chance)
    assert "amh 0.01 ng/mL" in spent["read_as"]
    assert np.isnan(answer(trained.model, age=43, amh=0.01, afc=0, fsh=60)["p_live_birth"])


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        ({"previous_retrievals": 3}, "fourth or later"),
        ({"previous_cycles": 2}, "previous_retrievals is needed"),
        ({"donor_eggs": "yes"}, "oocyte_age is needed"),
        ({"cycle_type": "frozen"}, "not a retrieval"),
    ],
)
def test_a_patient_out_of_scope_gets_a_reason(trained, change, reason):
    found = answer(trained.model, **change)
    assert reason in found["reason"]
    assert found[WITHIN].isna().all()


def test_a_clinic_that_has_seen_no_second_retrieval_does_not_guess_it():
    export = simulate(Clinic(patients=1000)).export()
    cycles = export.cycles
    first = cycles[cycles["source_cycle_id"].fillna(cycles["cycle_id"]).str.endswith("-1")]
    assert answer(run(replace(export, cycles=first)).model)[WITHIN].isna().tolist() == [False, True, True]


def test_without_patient_ids_it_does_not_apply(export):
    columns = {name: column for name, column in export.columns.items() if name != "patient_id"}
    with pytest.raises(NotApplicableError, match="patient_id"):
        run(replace(export, columns=columns))


def test_the_cdc_estimator_is_compared_both_ways_and_never_chosen(trained):
    scores = {each.name: each for each in trained.report.candidates}
    published, recalibrated = (scores[f"cdc_{how}"].validation.metrics() for how in ("published", "recalibrated"))
    # Recalibration keeps the order of patients, but the clinic's level moves from week to week and swaps a few.
    assert published["auc"] == pytest.approx(recalibrated["auc"], abs=0.001)
    assert published["log_loss"] != recalibrated["log_loss"]
    assert not trained.model.candidate.startswith("cdc")


def test_recalibration_corrects_a_published_model_at_a_weaker_clinic():
    export = simulate(Clinic(patients=2000, effect=-1)).export()
    _, table = analyse(build_cohort(FAMILY, export, Options()).training(Options(), 0))
    _, published, recalibrated = (row[table.columns.index("Observed / expected")] for row in table.rows)
    assert published < 0.85
    assert recalibrated == pytest.approx(1, abs=0.02)
