"""A consultation's figures are those of `predict` wherever it gives one, and agree with each other."""

from dataclasses import replace
from datetime import date
from functools import cache

import numpy as np
import pytest
from scipy import stats

from benchmarks import consultation as benchmark
from ivfml.data.patients import patients_from
from ivfml.errors import UsageError
from ivfml.journey.plans import Effort, retrievals_for
from ivfml.operations.consulting.consult import consult
from ivfml.operations.consulting.panel import FAMILIES
from ivfml.operations.consulting.record import read_stored
from ivfml.simulate.clinic import Clinic
from tests.journey.test_laws import rising, women

pytestmark = pytest.mark.xdist_group("consulting")
CLINIC = Clinic(patients=3000, tested_share=0.3, aneuploidy=True, egg_freezers=900, thaw_survival=0.9, donor_share=0.08)
TODAY = date(2026, 7, 1)
HER = {"patient_id": "A", "cycle_type": "fresh", "age": 36, "amh": 2.1, "afc": 12, "bmi": 27, "diagnosis": "tubal"}
LAB = {"oocytes": 10, "fertilized": 7, "embryos_transferred": 1, "embryo_day": 5, "embryo1_grade": "4BB"}
FAILED = HER | LAB | {"embryos_frozen": 4, "live_births": 0, "cycle_date": "2026-03-01"}


@cache
def whole():
    return benchmark.panel_of(CLINIC, FAMILIES, seed=3)


def outlook(rows, embryos="", wait=0, panel=None):
    return consult(panel or whole(), patients_from(rows), read_stored(embryos), wait, TODAY)[0]


def predicted(family, rows, panel=None):
    return (panel or whole()).champions[family].answer(patients_from(rows)).table.iloc[-1]


def changed(without=(), rivals=()):
    """The control of age bands stands for a rival."""
    champions = {name: each for name, each in whole().champions.items() if name not in without}
    for name in rivals:
        model = champions[name].model
        champions[name] = replace(champions[name], model=model.model_copy(update={"predictor": model.control}))
    return replace(whole(), champions=champions)


def test_with_no_embryos_every_figure_is_that_of_predict():
    rows = women(1, 25).assign(amh=lambda each: each["amh"].clip(upper=6))
    births, eggs = (
        whole().champions[name].answer(patients_from(rows)).table for name in ("pre_treatment", "oocyte_yield")
    )
    found = consult(whole(), patients_from(rows))
    within = np.array([each.p_within for each in found], float)
    assert within == pytest.approx(births[["p_within_1", "p_within_2", "p_within_3"]].to_numpy(), nan_ok=True)
    assert np.isfinite(within[:, 0]).sum() > 15
    for at, each in enumerate(found):
        assert not each.steps or each.steps[0].baby.low == pytest.approx(births["live_birth_low"][at])
        assert "eggs" not in each.counts or each.counts["eggs"].mean == pytest.approx(eggs["oocytes_mean"][at])
        if each.why:
            assert each.why.typical + sum(factor.change for factor in each.why.factors) == pytest.approx(
                each.p_within[0]
            )


def test_age_alone_answers_every_question():
    found = outlook([{"age": 35}])
    assert rising([0.2, *found.p_within, 0.95])
    assert (found.p_from_embryos, list(found.counts), len(found.waiting)) == (0, ["eggs", "embryos"], 4)
    assert all(choice.steps for choice in found.choices.values())
    assert rising([each.baby.p for each in found.freezing])
    assert rising([each.retrievals for each in found.freezing])


@pytest.mark.parametrize("family", ["embryo_uterus", "multi_cycle", "transfer"])
def test_one_stored_embryo_is_its_transfer_times_its_survival(family):
    thaw = HER | {"cycle_type": "frozen", "embryos_transferred": 1, "embryo_day": 5, "embryo1_grade": "4AA"}
    survival = whole().habits.thaw_survival
    assert survival == pytest.approx(0.9, abs=0.02)
    for rows, embryos in (([FAILED, HER], "D5 4AA"), ([FAILED, thaw], "4AA"), ([FAILED, thaw], "")):
        expected = survival * predicted(family, [FAILED, thaw])["p_live_birth"]
        assert outlook(rows, embryos).p_from_embryos == pytest.approx(expected)


def test_each_embryo_in_turn_is_the_transfer_that_predict_would_then_be_asked():
    thaw = HER | {"cycle_type": "frozen", "embryos_transferred": 1, "embryo_day": 5}
    found, rows, failing = outlook([FAILED, HER], "D5 3BC, D5 4AA, D5 4BB"), [FAILED], 1.0
    assert found.embryo_order == ["D5 4AA", "D5 4BB", "D5 3BC"]
    for month, turn in enumerate(found.turns, 4):
        now = thaw | {"embryo1_grade": turn.embryo}
        chance = predicted("embryo_uterus", [*rows, now])["p_live_birth"]
        failing *= 1 - whole().habits.thaw_survival * chance
        assert (turn.in_turn.p, turn.so_far.p) == pytest.approx((chance, 1 - failing))
        rows.append(now | {"live_births": 0, "cycle_date": f"2026-0{month}-01"})
    assert rising([found.p_from_embryos, *found.p_within])
    after = HER | {"age": 36 + 3 * whole().habits.months_between_transfers / 12}
    assert found.next_retrieval.p == pytest.approx(predicted("pre_treatment", [*rows, after])["p_live_birth"])


def test_a_further_or_better_embryo_never_lowers_the_chance():
    lists = ("3BC", "4BB", "4BB,3BC", "4AA,3BC", "4AA,4AA", "4AA,4AA,3BC")
    assert rising([outlook([FAILED, HER], each).p_from_embryos for each in lists])


@pytest.mark.parametrize("fresh", [1, 2])
def test_one_or_two_at_a_fresh_transfer(fresh):
    def row(number):
        return (
            HER
            | LAB
            | {"embryos_transferred": number, "embryos_frozen": 2 - number, "embryo2_grade": "4BB" * (number - 1)}
        )

    plans = outlook([row(fresh)], "D5 4BB" * (fresh == 1)).plans
    for name, number in (("one", 1), ("together", 2)):
        expected = predicted("embryo_uterus", [row(number)])
        assert (plans[name].baby.p, plans[name].twins.p) == pytest.approx(
            tuple(expected[["p_live_birth", "p_multiple"]])
        )
    assert plans["one"].baby.p < min(plans["together"].baby.p, plans["in_turn"].baby.p)
    assert plans["in_turn"].twins.p < plans["together"].twins.p / 5


def test_a_failed_retrieval_counts_once_however_it_is_told():
    failed = FAILED | {"embryos_frozen": 0, "cycle_date": "2026-06-01", "fertilized": None, "embryo1_grade": None}
    later = HER | {"age": 36 + whole().habits.months_to_return / 12}
    counts = {"previous_retrievals": 1, "previous_failed_transfers": 1, "previous_successful_transfers": 0}
    counts |= {"previous_oocytes": 10, "previous_embryos": 1}
    expected = predicted("next_cycle", [failed])["p_live_birth"]
    for rows in ([failed], [failed, later], [later, failed], [later | counts], [failed, later | counts]):
        found = outlook(rows)
        assert found.p_within[0] == pytest.approx(expected)
        assert "number 2" in " ".join(found.assumptions)


def test_the_latest_of_two_failed_retrievals_is_the_one_that_counts():
    first = FAILED | {"embryos_frozen": 0, "cycle_date": "2025-12-01", "age": 35.5, "embryo1_grade": "4AA"}
    rows = [first, FAILED | {"embryos_frozen": 0, "cycle_date": "2026-06-01", "fertilized": 2}]
    assert outlook(rows).p_within[0] == pytest.approx(predicted("next_cycle", rows)["p_live_birth"])


def test_she_has_aged_since_a_cycle_of_long_ago():
    recent, old = (outlook([FAILED | {"cycle_date": day}], "4AA") for day in ("2026-06-01", "2021-06-01"))
    assert old.next_retrieval.p < 0.6 * recent.next_retrieval.p
    assert old.p_from_embryos > 0.9 * recent.p_from_embryos, "her embryo has not"


def test_the_chance_before_the_eggs_are_counted_is_the_mean_of_those_after():
    before = outlook([HER])
    weights = np.array(before.counts["eggs"].chances[:36])
    after = [outlook([HER | {"oocytes": eggs}]).p_from_embryos for eggs in range(len(weights))]
    assert weights @ after / weights.sum() == pytest.approx(before.p_within[0], abs=0.002)


def test_waiting_costs_more_than_age_alone_and_is_the_same_by_either_way():
    found = outlook([HER])
    chances = [wait.steps[0].baby.p for wait in found.waiting]
    assert rising(chances[::-1])
    assert outlook([HER], wait=12).p_within[0] == pytest.approx(chances[2])
    assert chances[3] < outlook([HER | {"age": 38}]).p_within[0] - 0.003
    # The simulator's log AMH falls by 0.7 times 0.09 a year.
    assert np.log(found.waiting[3].amh / HER["amh"]) == pytest.approx(-0.126, abs=0.04)


def test_each_choice_is_what_predict_gives_for_it():
    choices = outlook([HER]).choices
    for name, other in (("tested", {"pgt": "yes"}), ("donor", {"donor_eggs": "yes", "oocyte_age": 27})):
        assert choices[name].steps[0].baby.p == pytest.approx(predicted("pre_treatment", [HER | other])["p_live_birth"])
    own, donor = (choices[name].steps[0] for name in ("untested", "donor"))
    assert donor.baby.high - donor.baby.low > own.baby.high - own.baby.low, "few had a donor"
    assert (donor.cost, own.cost > benchmark.PRICES.retrieval) == (None, True), "a donor has no price here"


@pytest.mark.slow
def test_time_and_cost_are_near_the_simulator_s_truth():
    panel, random = (
        benchmark.panel_of(replace(benchmark.CLINIC, patients=3000), ("pre_treatment",), 1),
        np.random.default_rng(0),
    )
    patients = benchmark.newcomers((30, 38), 40, random)
    steps = [each.steps[2] for each in consult(panel, patients_from(benchmark.rows_of(patients)))]
    truth = benchmark.treated(patients, 0, random)
    for name in ("transfers", "months", "cost"):
        assert np.mean([getattr(step, name) for step in steps]) == pytest.approx(truth[name.title()], rel=0.1)


def test_the_sums_of_a_plan_are_those_worked_by_hand():
    effort = Effort.of_embryos(
        np.full((2, 1), 0.5), np.array([[1], [0.8]]), np.full((2, 1), 0.8), 3, np.zeros(1), fresh=True
    )
    found = effort.birth, effort.transfers, effort.thaws, effort.losses, effort.months
    assert np.ravel(found) == pytest.approx([0.7, 1.4, 0.4, 0.175, 9.2 + 3 * 0.2 / 0.7])
    eggs = stats.poisson(8).pmf(np.arange(71))
    assert retrievals_for(eggs, 0.75, 15, 3) == pytest.approx(stats.poisson([6, 12, 18]).sf(14))


@pytest.mark.parametrize(
    ("rows", "embryos", "field"),
    [
        ([HER | LAB | {"fertilized": 2}], "6", "embryos"),
        ([HER | {"cycle_type": "frozen", "oocyte_age": 35, "fertilized": 2}], "6", "embryos"),
        ([FAILED, HER], "5", "embryos"),
        ([HER | {"amh": 18}], "", "amh"),
        ([FAILED | {"fertilized": 30}, HER], "", "fertilized"),
        ([FAILED | {"age": 39}, HER | {"cycle_date": "2026-06-01"}], "", "age"),
        ([{"amh": 2}], "", "age"),
    ],
)
def test_a_fault_anywhere_in_her_record_gives_no_figure(rows, embryos, field):
    found = outlook(rows, embryos)
    assert [each.field for each in found.problems] == [field]
    assert (found.p_from_embryos, found.p_within, found.steps) == (None, [None] * 3, [])


def test_a_unit_settles_the_doubt_and_predict_flags_it():
    assert outlook([HER | {"amh": "18 ng/mL"}]).p_within[0] > outlook([HER | {"amh": "18 pmol/L"}]).p_within[0]
    assert "doubtful_unit:amh" in predicted("pre_treatment", [HER | {"amh": 18}])["flag_codes"]
    assert "doubtful_unit" not in predicted("pre_treatment", [HER | {"amh": 18, "age": 27}])["flag_codes"]


@pytest.mark.parametrize(
    ("rows", "embryos", "wait"), [([HER], "lots", 0), ([HER], "99", 0), ([HER], "", -1), ([{"age": 30}] * 2, "4AA", 0)]
)
def test_what_cannot_be_meant_is_refused(rows, embryos, wait):
    with pytest.raises(UsageError):
        outlook(rows, embryos, wait)


def test_an_aneuploid_embryo_is_not_counted_and_a_euploid_one_goes_first():
    found = outlook([FAILED | {"age": 41}, HER | {"age": 41}], "4AA aneuploid, 4AA, 4BB euploid")
    assert found.embryo_order == ["4BB euploid", "4AA"]
    assert "4AA aneuploid" in found.cautions[0]


def test_a_question_without_a_champion_has_a_reason_and_takes_no_other_s_figure():
    found = outlook([HER], panel=changed(without=("pre_treatment", "embryo_yield")))
    assert (found.p_within, list(found.counts)) == ([None] * 3, ["eggs"])
    assert {"p_within", "embryos"} <= found.missing.keys()
    found = outlook([FAILED, HER], "4AA", panel=changed(without=("embryo_uterus", "multi_cycle", "transfer")))
    assert (found.p_from_embryos, found.p_within, found.embryo_order) == (None, [None] * 3, ["4AA"])


def test_a_rival_gives_its_own_figure_and_nothing_is_summed_beyond_it():
    panel = changed(without=("multi_cycle", "transfer"), rivals=("pre_treatment", "embryo_uterus"))
    found = outlook([HER], panel=panel)
    assert found.p_within[0] == pytest.approx(predicted("pre_treatment", [HER], panel)["p_live_birth"])
    assert (found.steps[0].months, found.choices, "Before treatment" in found.cautions[-1]) == (None, {}, True)
    found = outlook([FAILED, HER], "4BB, 4AA", panel=panel)
    assert (found.p_from_embryos, found.embryo_order, "in_turn" in found.plans) == (None, ["4AA", "4BB"], False)
    assert found.turns[0].as_next


def test_a_rival_s_count_is_left_out_where_it_contradicts_the_rest():
    poor = HER | {"amh": 0.3, "afc": 3, "age": 30, "previous_retrievals": 1, "previous_oocytes": 1}
    found = outlook([poor], panel=changed(rivals=("embryo_yield",)))
    assert (list(found.counts), "disagrees" in found.missing["embryos"]) == (["eggs"], True)
