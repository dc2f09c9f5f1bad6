"""The laws of docs/methods/journey.md, for random patients at a large, a tiny and a signal-free clinic."""

import numpy as np
import pandas as pd
import pytest

from ivfml.data.outcome import BIRTH, count_mean
from ivfml.data.schema import DIAGNOSES, Moment
from ivfml.journey.chain import Retrieval
from ivfml.stats.chances import expit
from tests.journey.conftest import asked, linked

pytestmark = pytest.mark.xdist_group("journey")
ROUNDING = 1e-9
GRADES = ["2CC", "3CC", "3BC", "3BB", "4BB", "4AB", "4AA", "5AA"]


def women(seed, count=150, blanks=0.25):
    """Before treatment. Any value but age may be blank."""
    random = np.random.default_rng(seed)
    failed = random.integers(0, 4, count) * (random.random(count) < 0.5)
    eggs = np.where(failed > 0, random.integers(2, 20, count), np.nan)
    optional = {
        "amh": random.lognormal(0.6, 0.9, count).round(2),
        "afc": random.integers(2, 40, count),
        "fsh": random.uniform(3, 16, count).round(1),
        "bmi": random.uniform(18, 38, count).round(1),
        "infertility_years": random.uniform(1, 6, count).round(1),
        "diagnosis": random.choice(DIAGNOSES, count),
        "previous_births": random.integers(0, 2, count),
        "previous_oocytes": eggs,
        "previous_embryos": np.floor(eggs * random.uniform(0, 0.5, count)),
    }
    told = pd.DataFrame(optional).mask(random.random((count, len(optional))) < blanks)
    return told.assign(
        cycle_type="fresh",
        age=random.uniform(25, 44, count).round(1),
        pgt=random.choice(["yes", "no"], count, p=[0.3, 0.7]),
        previous_retrievals=1 * (failed > 0),
        previous_failed_transfers=failed,
        previous_successful_transfers=0,
    )


def at_transfer(seed, count=150):
    random = np.random.default_rng([seed, 1])
    fertilized = random.integers(6, 14, count)
    optional = {
        "oocytes": fertilized + random.integers(0, 8, count),
        "fertilized": fertilized,
        "eight_cell_embryos": random.integers(0, 7, count),
        "endometrium_mm": random.uniform(6, 13, count).round(1),
        "embryo1_grade": random.choice(GRADES, count),
    }
    told = pd.DataFrame(optional).mask(random.random((count, len(optional))) < 0.25)
    return women(seed, count).assign(
        **told, pgt="no", embryo_day=5, embryos_transferred=1, embryos_frozen=random.integers(0, 4, count)
    )


def rising(values, by=ROUNDING):
    return bool((np.diff(np.array(values), axis=0) >= -by).all())


@pytest.mark.parametrize("number", [1, 2])
def test_a_retrieval_with_nothing_frozen_has_the_chance_of_its_transfer(clinic, number):
    rows = at_transfer(1).assign(embryos_frozen=0, embryos_transferred=number)
    assert clinic.birth("embryos_known", rows) == pytest.approx(clinic.birth("transfer", rows), abs=ROUNDING)


def test_the_answer_does_not_depend_on_who_else_is_asked_about(clinic):
    rows = at_transfer(2, 12)
    rows.loc[::3, "embryos_frozen"] = np.nan
    for question in ("embryos", "transfer", "embryos_known", "retrieval", "next_retrieval"):
        alone = [clinic.chances(question, rows.iloc[[at]])[0] for at in range(len(rows))]
        assert np.array(alone) == pytest.approx(clinic.chances(question, rows), abs=ROUNDING)


def test_a_part_is_no_likelier_than_the_whole(clinic):
    rows = at_transfer(3)
    assert rising([clinic.birth("transfer", rows), clinic.birth("embryos_known", rows)])
    before = women(3)
    assert rising([clinic.birth(question, before) for question in ("retrieval", "embryos", "eggs")])


def test_a_euploid_embryo_is_no_likelier_than_any():
    clinic, rows = asked("testing"), women(4).assign(pgt="yes")
    assert rising([clinic.birth(question, rows) for question in ("retrieval", "euploid", "embryos")])


def test_embryos_before_treatment_are_the_mean_over_the_eggs(clinic):
    rows = women(5, 20)
    eggs = clinic.chances("eggs", rows)
    counted = clinic.chances(
        "embryos", rows.loc[rows.index.repeat(71)].assign(oocytes=np.tile(np.arange(71), len(rows)))
    )
    mean = np.einsum("rn,rnk->rk", eggs, counted.reshape(len(rows), 71, -1))
    assert mean == pytest.approx(clinic.chances("embryos", rows), abs=ROUNDING)


def test_a_birth_before_treatment_is_the_mean_over_the_embryos_and_their_first_transfer(clinic):
    rows = women(6, 20).assign(pgt="no")
    journey, embryos = clinic.answer("retrieval").journey, clinic.chances("embryos", rows)
    facts = journey.facts(linked(rows), Moment.BEFORE_TREATMENT)
    fresh, two, three = (
        expit(journey.stages[stage].scored(score, facts).log_odds)
        for stage, score in (("fresh", "fresh"), ("number", "two"), ("number", "three"))
    )
    mean = np.zeros(len(rows))
    for made in range(1, 11):
        several, many = two * (made > 1), three * (made > 2)
        shares = [1 - fresh, fresh * (1 - several), fresh * several * (1 - many), fresh * several * many]
        weight = embryos[:, made] if made < 10 else embryos[:, 10:].sum(axis=1)
        for number, share in enumerate(shares[: made + 1]):
            known = rows.assign(embryos_transferred=number, embryos_frozen=made - number)
            mean += weight * share * clinic.birth("embryos_known", known)
    assert mean == pytest.approx(clinic.birth("retrieval", rows), abs=1e-6)


def test_the_second_retrieval_is_the_mean_over_how_the_first_could_fail(clinic):
    rows = women(7, 6).assign(pgt="no")
    answer = clinic.answer("retrieval")
    years = answer.journey.habits.months_to_return / 12
    for at, second in enumerate(answer.further_retrievals(linked(rows), 1, years)[0][:, 0]):
        her = rows.iloc[[at] * 71].assign(oocytes=np.arange(71))
        joint = clinic.chances("eggs", her)[0][:, None] * clinic.chances("embryos", her)
        eggs, made = np.nonzero(joint > 1e-5)
        ways = rows.iloc[[at] * len(eggs)].assign(oocytes=eggs, embryos_transferred=np.minimum(made, 1))
        ways = ways.assign(embryos_frozen=made - ways["embryos_transferred"])
        weights = joint[eggs, made] * (1 - clinic.birth("embryos_known", ways))
        assert second == pytest.approx(np.average(clinic.birth("next_retrieval", ways), weights=weights), abs=0.01)


@pytest.mark.parametrize("question", ["transfer", "embryos_known"])
def test_a_further_embryo_or_a_better_grade_never_lowers_the_chance(clinic, question):
    rows = at_transfer(8)
    assert rising([clinic.birth(question, rows.assign(embryo1_grade=grade)) for grade in GRADES])
    assert rising([clinic.birth(question, rows.assign(embryos_frozen=number)) for number in range(13)])
    one = rows.assign(embryo1_grade="5AA")
    two = one.assign(embryos_transferred=2, embryo2_grade="2CC")
    three = two.assign(embryos_transferred=3, embryo3_grade="2CC")
    assert rising([clinic.birth(question, each) for each in (one, two, three)])
    swapped = two.assign(embryo1_grade="2CC", embryo2_grade="5AA")
    assert clinic.birth(question, swapped) == pytest.approx(clinic.birth(question, two), abs=ROUNDING)


@pytest.mark.parametrize("question", ["embryos", "transfer", "embryos_known", "retrieval", "next_retrieval"])
@pytest.mark.parametrize(
    ("column", "better"),
    [
        ("age", [46, 44, 42, 40, 38.1, 37.9, 36, 34, 32]),
        ("amh", [0.1, 0.5, 1, 2, 4, 8]),
        ("afc", [2, 6, 12, 24]),
        ("fsh", [20, 12, 8, 4]),
        ("previous_oocytes", [0, 1, 5, 10, 20]),
        ("previous_embryos", [0, 1, 3, 8]),
        ("previous_failed_transfers", [6, 3, 1, 0]),
    ],
)
def test_the_chance_never_rises_with_age_a_lower_reserve_or_a_worse_last_cycle(clinic, question, column, better):
    rows = at_transfer(9, 60) if question in ("transfer", "embryos_known", "next_retrieval") else women(9, 60)
    rows = rows.assign(previous_retrievals=1)
    # Older patients, and those who have failed, are given more embryos at a time, which is worth a little.
    assert rising([clinic.birth(question, rows.assign(**{column: value})) for value in better], by=1e-3)


def test_more_eggs_never_give_fewer_embryos_or_births(clinic):
    rows = women(10, 30)
    assert rising([count_mean(clinic.chances("embryos", rows.assign(oocytes=eggs))) for eggs in range(0, 40, 3)])
    journey = clinic.answer("retrieval").journey
    counted = (journey.facts(linked(rows.assign(oocytes=eggs)), Moment.LABORATORY) for eggs in range(0, 40, 3))
    assert rising([Retrieval(journey, facts).course.birth for facts in counted])


def test_a_euploid_embryo_has_a_much_flatter_age_curve():
    clinic, rows = asked("testing"), at_transfer(11).assign(cycle_type="frozen", embryos_frozen=np.nan)
    falls = {
        pgt: np.divide(
            *(clinic.birth("transfer", rows.assign(pgt=pgt, age=at, oocyte_age=at)).mean() for at in (42, 32))
        )
        for pgt in ("yes", "no")
    }
    assert falls["no"] < 0.45
    assert falls["yes"] > 0.8


@pytest.mark.parametrize(
    ("question", "column", "values"),
    [
        *((question, "amh", [0.05, 20]) for question in ("embryos", "retrieval", "transfer")),
        *((question, "fsh", [3, 30]) for question in ("embryos", "retrieval", "next_retrieval")),
        ("retrieval", "diagnosis", DIAGNOSES),
        ("retrieval", "previous_births", [0, 1]),
        ("transfer", "bmi", [16, 25, 45]),
        ("transfer", "embryo1_grade", ["2CC", "5AA"]),
        ("transfer", "endometrium_mm", [4, 14]),
        ("embryos_known", "embryos_frozen", [0, 12]),
    ],
)
def test_a_blank_lies_among_the_values_that_it_might_have(clinic, question, column, values):
    rows = at_transfer(12, 60) if question in ("transfer", "embryos_known", "next_retrieval") else women(12, 60)
    given = np.array([clinic.birth(question, rows.assign(**{column: value})) for value in values])
    blank = clinic.birth(question, rows.assign(**{column: None}))
    # The mean comes from a regression that is held to signs, which at a tiny clinic can put it a little outside.
    assert rising([given.min(axis=0), blank, given.max(axis=0)], by=0.005)


def test_a_blank_gives_the_mean_of_the_clinic_s_own_patients_and_a_wider_range():
    clinic = asked("testing")
    cycles = clinic.learner.export.cycles
    first = cycles[(cycles["previous_cycles"] == 0) & (cycles["donor_eggs"] + cycles["frozen_eggs"] == 0)]
    told = first[
        ["cycle_type", "age", "pgt", "amh", "afc", "fsh", "bmi", "diagnosis", "infertility_years", "previous_births"]
    ]
    history = {"previous_failed_transfers": 0, "previous_successful_transfers": 0}
    (full, sure), (sparse, unsure) = (
        clinic.answer("retrieval").with_errors(linked(each.assign(**history)), BIRTH.events)
        for each in (told.dropna(), told.dropna()[["cycle_type", "age", "pgt"]])
    )
    assert sparse[:, 1].mean() == pytest.approx(full[:, 1].mean(), abs=0.01)
    assert np.median(unsure / sure) > 1.5


def test_a_blank_number_of_frozen_embryos_is_no_more_than_were_fertilized(clinic):
    rows = at_transfer(13).assign(oocytes=15, fertilized=2, eight_cell_embryos=1)
    assert rising(
        [clinic.birth("embryos_known", rows.assign(embryos_frozen=number)) for number in (0, None, 1)], by=0.005
    )
