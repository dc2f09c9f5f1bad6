from dataclasses import replace
from functools import cache

import numpy as np
import pytest

from ivfml.data.patients import patients_from
from ivfml.families.answers import answer
from ivfml.families.one_at_a_time import one_at_a_time
from ivfml.models.later_transfers import LaterTransfers
from ivfml.models.options import Options
from ivfml.promotion.policy import Policy
from ivfml.simulate.clinic import Clinic, simulate
from ivfml.training.job import Job, train
from tests.families.rivals import rivals

RECORDED = ["cycle_date", "cycle_type", "age", "oocyte_age", "embryo_day", "embryos_transferred", "live_births"]
NOW = {"cycle_type": "fresh", "age": 33, "embryo_day": 5, "embryos_transferred": 1, "previous_failed_transfers": 0}
LATER = NOW | {"cycle_type": "frozen", "age": 33.25, "oocyte_age": 33, "previous_failed_transfers": 1}


@cache
def model(family, journey=False):
    export = simulate(Clinic(patients=2500, thaw_survival=0.8)).export()
    kept = {name: export.columns[name] for name in (*RECORDED, "embryo1_grade", "embryo2_grade")}
    job = Job("a", family, replace(export, columns=kept), Options(folds=2, refit=False), Policy())
    return train(job if journey else replace(job, lineup=rivals(family))).model


def chance(model, patient):
    return answer(model, patients_from([patient])).table["p_live_birth"][0]


def test_the_second_embryo_has_its_own_grade_and_must_survive():
    plain = model("embryo_uterus").model_copy(
        update={"later_transfers": LaterTransfers(survival=0.5, failure_effect=0)}
    )
    first, second = chance(plain, NOW | {"embryo1_grade": "4AA"}), chance(plain, LATER | {"embryo1_grade": "3BC"})
    found = one_at_a_time(plain, patients_from([NOW | {"embryo1_grade": "4AA", "embryo2_grade": "3BC"}]), 2)
    assert found.birth[0] == pytest.approx([first, first + (1 - first) * 0.5 * second])
    assert found.multiple[0, 1] < 0.02


@pytest.mark.parametrize(
    ("first", "second", "stated", "day"),
    [(3, "4AA", {}, 5), (5, "8A", {}, 3), (6, "4AA", {}, 6), (5, "good", {}, 5), (5, "4AA", {"embryo2_grade": 6.0}, 6)],
)
def test_a_later_embryo_has_its_own_day(first, second, stated, day):
    patient = patients_from([NOW | {"embryo_day": first, "embryo1_grade": "good", "embryo2_grade": second}])
    later = one_at_a_time(model("transfer"), patient, 2, days=stated).transfers[1]
    assert later.table["p_live_birth"][0] == pytest.approx(chance(model("transfer"), LATER | {"embryo_day": day}))
    assert later.rows["embryo_day"][0] == day


def test_a_model_that_reads_no_history_learns_what_a_failure_says():
    blind = model("transfer")
    survival = blind.later_transfers.survival
    assert survival == pytest.approx(0.8, abs=0.03)
    birth = one_at_a_time(blind, patients_from([LATER]), 4, thaw_first=True).birth[0]
    assert birth[0] == pytest.approx(survival * chance(blind, LATER))
    each_turn = np.diff(birth, prepend=0) / (1 - np.r_[0, birth[:-1]])
    assert (np.diff(each_turn) < 0).all()


@pytest.mark.parametrize("journey", [True, False])
def test_an_embryo_that_the_model_refuses_ends_the_figures(journey):
    patient = NOW | {"embryo1_grade": "4AA", "embryo2_grade": "4BB", "embryo3_grade": "morula", "embryo4_grade": "4AA"}
    found = one_at_a_time(model("embryo_uterus", journey), patients_from([patient]), 4)
    assert np.isnan(found.birth[0]).tolist() == [False, False, True, True]
