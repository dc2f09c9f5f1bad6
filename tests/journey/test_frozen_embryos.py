"""The laws hold when the grades of a retrieval's frozen embryos are known."""

import numpy as np
import pytest

from ivfml.data.schema import Moment
from ivfml.journey.chain import _one_transfer
from ivfml.stats.chances import expit
from tests.journey.conftest import asked, linked
from tests.journey.test_laws import GRADES, ROUNDING, at_transfer, rising

pytestmark = pytest.mark.xdist_group("journey")


def chance(clinic, rows, *embryos):
    return clinic.birth("embryos_known", rows.assign(embryos_frozen=len(embryos), embryo_list="; ".join(embryos)))


@pytest.mark.parametrize("fresh", [0, 1, 2])
def test_a_better_or_a_further_stored_embryo_never_lowers_the_chance(clinic, fresh):
    rows = at_transfer(20, 60).assign(embryos_transferred=fresh, fertilized=20, oocytes=25)
    rows = rows if fresh else rows.drop(columns=["embryo1_grade", "embryo_day"])
    by_grade = [chance(clinic, rows, "D5 3BB stored", f"D5 {grade} stored") for grade in GRADES]
    assert rising(by_grade)
    assert (by_grade[-1] > by_grade[0]).all()
    stored = [f"D5 {grade} stored" for grade in ("3BB", "2CC", "5AA", "2CC", "3BC", "2CC", "2CC", "4AB")]
    assert rising([chance(clinic, rows, *stored[:count]) for count in range(len(stored) + 1)])


def test_an_ungraded_embryo_lies_among_the_graded_and_changes_nothing(clinic):
    rows = at_transfer(21, 60).assign(embryos_frozen=2)
    blank = chance(clinic, rows, "stored", "stored")
    assert blank == pytest.approx(clinic.birth("embryos_known", rows), abs=ROUNDING)
    kinds = ["D3 4C", "D3 8A", *(f"D{day} {grade}" for day in (5, 6) for grade in ("1CC", "4AA", "5AA", "6AA"))]
    graded = [chance(clinic, rows, f"{each} stored", f"{each} stored") for each in kinds]
    worst, best = np.min(graded, axis=0), np.max(graded, axis=0)
    assert rising([clinic.birth("transfer", rows), worst, blank, best])


def test_the_answer_is_the_same_beside_a_row_that_lists_none(clinic):
    rows = at_transfer(22, 8).assign(embryos_frozen=3)
    rows["embryo_list"] = ["D5 4AA stored; D6 3BC stored; stored", None, "D5 3BB stored", None] * 2
    alone = [clinic.birth("embryos_known", rows.iloc[[at]])[0] for at in range(len(rows))]
    assert alone == pytest.approx(clinic.birth("embryos_known", rows), abs=ROUNDING)


def test_what_has_become_of_the_embryos_since_does_not_count():
    clinic, rows = asked("small"), at_transfer(23, 20)
    assert chance(clinic, rows, "D5 4AA thawed", "D5 3CC stored") == pytest.approx(
        chance(clinic, rows, "D5 3CC stored", "D5 4AA stored")
    )
    assert chance(clinic, rows, "D5 4AA thawed", "stored") == pytest.approx(chance(clinic, rows, "stored", "stored"))


def test_one_stored_embryo_has_the_chance_of_its_own_transfer_if_she_comes_for_it():
    clinic = asked("testing")
    rows = at_transfer(24, 20).drop(columns=["embryo1_grade", "embryo_day"]).assign(embryos_transferred=0)
    journey = clinic.answer("embryos_known").journey
    facts = journey.facts(linked(rows.assign(embryos_frozen=1)), Moment.TRANSFER)
    same = {"day": 5, "blastocyst": 1, "expansion": 4, "morula": 0, "few_cells": 0, "thawed": 1, "cohort": 0}
    good, poor = (
        expit(_one_transfer(journey, facts, inner=mark, outer=mark, **same).embryos[0].log_odds) for mark in (1, -1)
    )
    ratio = chance(clinic, rows, "D5 4AA stored") / chance(clinic, rows, "D5 4CC stored")
    np.testing.assert_allclose(ratio, good / poor)
