"""A consultation reads her stored embryos from her rows."""

import pytest

from ivfml.data.patients import patients_from
from ivfml.operations.consulting.consult import consult
from ivfml.operations.consulting.listed import given
from tests.consulting.test_outlook import FAILED, HER, LAB, TODAY, outlook, whole

pytestmark = pytest.mark.xdist_group("consulting")
LIST = {"embryo_list": "D5 3BC stored; D5 4BB transferred; D5 4AA stored; D5 5AA aneuploid stored; discarded"}


def outlooks(rows, typed=""):
    return consult(whole(), patients_from(rows), given(typed), 0, TODAY)


@pytest.mark.parametrize("row", [FAILED, HER | LAB | {"embryos_frozen": 3}], ids=["over", "under way"])
def test_listed_embryos_count_as_if_they_were_given(row):
    (found,), typed = outlooks([row | LIST]), outlook([row], "D5 4AA, D5 3BC")
    assert found.embryo_order == ["D5 4AA", "D5 3BC"]
    assert [found.p_from_embryos, *found.p_within] == pytest.approx([typed.p_from_embryos, *typed.p_within])
    assert any("aneuploid" in each for each in found.cautions)


def test_what_is_typed_takes_the_place_of_the_list():
    assert outlooks([FAILED | LIST], "4BB")[0].embryo_order == ["4BB"]
    assert outlooks([FAILED | LIST], "0")[0].embryo_order == []


def test_each_patient_has_her_own_and_each_embryo_the_age_of_its_egg():
    one = {"embryo_list": "D5 4AA stored"}
    young, late = FAILED | {"age": 30, "cycle_date": "2015-03-01"}, FAILED | {"age": 41}
    other = {"patient_id": "B"}
    early, recent = outlooks([young | one, late, young | other, late | one | other])
    assert early.p_from_embryos > 1.5 * recent.p_from_embryos
