"""The families of genetic testing and of frozen eggs."""

from dataclasses import replace
from functools import cache

import numpy as np
import pytest

from ivfml.data.patients import patients_from
from ivfml.errors import NotApplicableError
from ivfml.families import catalogue
from ivfml.families.answers import answer
from ivfml.families.cohort import build_cohort, prepare
from ivfml.families.family import CATEGORY
from ivfml.models.options import Options
from ivfml.promotion.policy import policy_for
from ivfml.simulate.clinic import Clinic, simulate
from ivfml.training.job import Job, train
from ivfml.web.forms import fields_of
from ivfml.workspace.params import Params

FAMILIES = ("euploid_yield", "euploid_transfer", "egg_freezing")


@cache
def export():
    return prepare(simulate(Clinic(patients=1500, tested_share=0.7, aneuploidy=True, egg_freezers=3500)).export())


@cache
def trained(family):
    return train(Job("a", family, export(), Options(folds=2, refit=False), policy_for(family)))


def told(family, *patients):
    return answer(trained(family).model, patients_from(patients)).table


@pytest.mark.parametrize("family", FAMILIES)
def test_it_is_calibrated_on_later_patients(family):
    assert abs(trained(family).report.evidence.main.model.agreement.z) < 3


@pytest.mark.parametrize("family", FAMILIES)
def test_a_clinic_without_the_columns_is_not_troubled(family):
    assert family not in Params().families
    plain = simulate(Clinic(patients=20)).export()
    with pytest.raises(NotApplicableError, match="does not record"):
        build_cohort(catalogue.family(family), plain, Options())


def test_more_and_younger_eggs_do_better_and_nothing_is_guessed():
    eggs = [(32, 6), (32, 14), (39, 14), (None, 14), (32, None), (32, 0), (52, 14)]
    table = told("egg_freezing", *({"age": 42, "oocyte_age": age, "eggs_thawed": count} for age, count in eggs))
    few, many, older = table["p_live_birth"][:3]
    assert max(few, older) < many
    assert table["p_live_birth"][3:].isna().all()


def test_a_thaw_takes_the_age_of_its_eggs_from_the_cycles_that_froze_them():
    def egg_age(*frozen, **thaw):
        rows = [{"age": age, "cycle_date": f"{1980 + age}-01-01", "eggs_frozen": eggs} for age, eggs in frozen]
        rows.append({"age": 41, "cycle_date": "2021-01-01", "eggs_thawed": 9} | thaw)
        patients = patients_from([row | {"patient_id": "a", "cycle_type": "fresh"} for row in rows])
        return patients.linked["oocyte_age"][-1]

    assert [egg_age((33, 9)), egg_age((33, 9), (34, 3)), egg_age((33, 9), oocyte_age=30)] == [33, 33.25, 30]
    assert np.isnan([egg_age(), egg_age((33, 0)), egg_age((31, 9), (38, 9)), egg_age((33, 9), donor_eggs="yes")]).all()


def test_the_forms_state_the_only_treatment_that_they_are_for():
    def stated(family):
        return {each.name: each.only_choice for each in fields_of(trained(family).model, {})}

    assert stated("euploid_yield")["pgt"] == stated("euploid_transfer")["euploid_transferred"] == "yes"
    assert stated("euploid_transfer")["embryos_transferred"] == "1"


def test_a_retrieval_with_nothing_to_test_counts_as_no_euploid_embryo():
    family, cycles = catalogue.family("euploid_yield"), export().cycles
    nothing = cycles["embryos_tested"] == 0
    blanked = cycles.assign(**{name: cycles[name].mask(nothing) for name in ("embryos_tested", "embryos_euploid")})
    unmarked = blanked.assign(pgt=cycles["pgt"].mask(nothing, 0))
    whole, blank, only_tested = (
        build_cohort(family, replace(export(), cycles=each), Options()) for each in (cycles, blanked, unmarked)
    )
    assert blank.rows[CATEGORY].equals(whole.rows[CATEGORY])
    assert (blank.caveat, "only if the retrieval gives an embryo" in only_tested.caveat) == ("", True)
