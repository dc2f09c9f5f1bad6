"""The same patients get the same chances, however their clinic writes down its genetic testing."""

from dataclasses import replace
from functools import cache

import numpy as np
import pytest

from ivfml.simulate.clinic import Clinic, simulate
from tests.journey.conftest import Asked

pytestmark = pytest.mark.xdist_group("recording")
RESULTS = ["embryos_euploid", "embryos_tested", "euploid_transferred"]
AT_42 = {"cycle_type": "fresh", "age": 42, "previous_failed_transfers": 0, "previous_retrievals": 0}
THREE_FROZEN = AT_42 | {"oocytes": 10, "embryos_transferred": 0, "embryos_frozen": 3}


@cache
def export():
    return simulate(Clinic(patients=2000, tested_share=0.4, aneuploidy=True), seed=3).export()


@cache
def written(way="in full", *, with_aneuploid=False):
    cycles = export().cycles.copy()
    if with_aneuploid:
        tested = cycles["embryos_tested"] - cycles["embryos_transferred"]
        cycles["embryos_frozen"] = np.fmax(cycles["embryos_frozen"], tested.where(cycles["cycle_type"] == "fresh"))
    late = cycles["cycle_date"] > cycles["cycle_date"].median()
    rows, columns = {
        "in full": (late, []),
        "for some": (np.random.default_rng(0).random(len(cycles)) < 0.3, ["embryos_euploid"]),
        "blank for none": (cycles["embryos_euploid"] == 0, ["embryos_euploid"]),
        "from halfway": (~late, RESULTS),
        "until halfway": (late, RESULTS),
        "only the number tested": (late | ~late, ["embryos_euploid"]),
        "only the number euploid": (late | ~late, ["embryos_tested"]),
        "with no sign of the plan to test": (late | ~late, ["embryos_tested", "pgt"]),
    }[way]
    cycles.loc[rows, columns] = np.nan
    kept = {name: column for name, column in export().columns.items() if cycles[name].notna().any()}
    return Asked(replace(export(), cycles=cycles, columns=kept))


@pytest.mark.parametrize("with_aneuploid", [False, True])
@pytest.mark.parametrize(
    "way", ["for some", "blank for none", "from halfway", "until halfway", "only the number tested"]
)
def test_missing_results_do_not_make_every_tested_embryo_euploid(way, with_aneuploid):
    patients = [AT_42 | {"pgt": 1}, AT_42 | {"pgt": 1, "age": 33}]
    told = written(way, with_aneuploid=with_aneuploid).birth("retrieval", patients)
    assert told == pytest.approx(written().birth("retrieval", patients), abs=0.035)


def test_aneuploid_embryos_among_the_frozen_are_noticed_without_the_number_tested():
    awaiting = [THREE_FROZEN | {"pgt": 1}]
    told = written("only the number euploid", with_aneuploid=True).birth("embryos_known", awaiting)
    assert told == pytest.approx(written(with_aneuploid=True).birth("embryos_known", awaiting), abs=0.01)
    assert told < written().birth("embryos_known", [THREE_FROZEN | {"embryos_euploid": 1}])


@pytest.mark.parametrize("euploid", [0, None])
def test_embryos_whose_planned_testing_was_not_done_are_untested(euploid):
    patients = [THREE_FROZEN | {"pgt": 1, "embryos_tested": 0, "embryos_euploid": euploid}, THREE_FROZEN]
    not_done, untested = written().birth("embryos_known", patients)
    assert not_done == pytest.approx(untested, abs=0.02)


def test_the_number_of_embryos_is_foreseen_without_the_number_that_were_then_tested():
    her = AT_42 | {"pgt": 1, "oocytes": 10}
    before, after = written().chances("embryos", [her, her | {"embryos_tested": 0}])
    assert before == pytest.approx(after)


def test_the_share_of_euploid_embryos_is_not_learnt_from_good_results_alone():
    assert "euploid" not in written("with no sign of the plan to test").learner.records.stages


def test_a_euploid_result_shows_that_she_had_testing():
    her = THREE_FROZEN | {"embryos_euploid": 1}
    unsaid, said = written().birth("embryos_known", [her, her | {"pgt": 1}])
    assert unsaid == pytest.approx(said)
