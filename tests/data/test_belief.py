"""Habits of record-keeping at simulated clinics, against the same clinics' clean exports."""

from dataclasses import replace
from datetime import date
from functools import cache

import pandas as pd
import pytest

from ivfml.data.belief import believe
from ivfml.data.cycles import Cycles
from ivfml.data.habits import HabitCode
from ivfml.errors import NotApplicableError
from ivfml.families import catalogue
from ivfml.families.cohort import DISBELIEVED, build_cohort, prepare
from ivfml.families.family import CATEGORY, DATE
from ivfml.journey.learning import Learner
from ivfml.journey.predictor import JourneyAnswer
from ivfml.journey.questions import Question
from ivfml.level.births import births_by_month
from ivfml.models.options import Options
from ivfml.monitoring.clinic import watch_clinic
from ivfml.promotion.alerts import AlertCode
from ivfml.simulate.clinic import Clinic, simulate
from ivfml.simulate.design import OUTCOMES, Unentered
from ivfml.simulate.habits import habits_of_record_keeping

BIRTHS, SCANS = ("live_births",), ("heartbeats",)
LATELY, EARLIER = date(2025, 12, 1), date(2024, 6, 1)


@cache
def history(patients):
    return simulate(Clinic(patients=patients), seed=5)


def exported(*habits, patients=2500):
    clean = history(patients)
    return replace(clean, clinic=replace(clean.clinic, habits=habits)).export()


@cache
def latest():
    return Cycles.of(prepare(exported()).cycles.query("embryos_transferred > 0").tail(300))


def chance(export):
    """For the same patients, whatever the export."""
    journey = Learner(prepare(export)).fit(["loss", "implantation"])
    return 1 - JourneyAnswer(journey=journey, question=Question.TRANSFER, levels=2).chances(latest())[:, 0].mean()


@pytest.mark.parametrize(("patients", "day"), [(2500, LATELY), (2500, EARLIER), (500, LATELY)])
@pytest.mark.parametrize("name", habits_of_record_keeping(LATELY))
@pytest.mark.slow
def test_no_habit_moves_the_chance_of_a_birth_unless_a_person_is_to_judge(name, patients, day):
    export = prepare(exported(habits_of_record_keeping(day)[name], patients=patients))
    if births_by_month(Learner(export)).doubtful_fall(export):
        assert name in ("births_elsewhere", "outcomes_elsewhere") or any(not habit.blanked for habit in export.habits)
    else:
        assert chance(export) == pytest.approx(chance(exported(patients=patients)), rel=0.15)


@pytest.mark.parametrize("steps", [(), ((date(2025, 6, 1), -1.3),), ((date(2023, 1, 1), -1.0), (EARLIER, 1.0))])
@pytest.mark.parametrize("seed", range(4))
def test_sound_records_are_left_alone_though_results_fall(seed, steps):
    export = simulate(Clinic(patients=2000, steps=steps), seed).export()
    assert believe(export).habits == ()


def test_the_alert_names_the_column_and_the_period():
    export = exported(Unentered(zeros=SCANS, first=LATELY))
    (habit,) = believe(export).habits
    assert (habit.column, habit.ongoing) == ("heartbeats", True)
    assert abs((habit.first - LATELY).days) < 30
    (alert,) = [each for each in watch_clinic(export, 0.01).raised if each.code is AlertCode.RECORDS_DOUBTED]
    assert f"From {habit.first} to {habit.last}, `heartbeats`" in alert.text
    assert believe(export).believed_until(SCANS) < pd.Timestamp(habit.first)


def test_zeros_in_outcomes_that_are_not_yet_due_raise_no_alert():
    export = exported(Unentered(zeros=OUTCOMES, days_late=(0, 0)))
    assert believe(export).habits
    assert watch_clinic(export, 0.01).raised == []


@pytest.mark.parametrize("family", ["transfer", "pre_treatment"])
def test_a_habit_in_the_training_period_costs_that_period_and_no_more(family):
    habit = Unentered(BIRTHS, BIRTHS, first=date(2021, 3, 1), last=date(2021, 11, 30))
    clean, spoilt = (build_cohort(catalogue.family(family), each, Options()) for each in (exported(), exported(habit)))
    assert spoilt.mature_until == clean.mature_until
    assert spoilt.lost.empty
    assert 0 < spoilt.left_out[DISBELIEVED] < len(clean.rows) / 2.5
    assert spoilt.rows[CATEGORY].mean() == pytest.approx(clean.rows[CATEGORY].mean(), rel=0.05)


def test_retrievals_whose_frozen_transfers_are_in_doubt_count_neither_way():
    export = exported(Unentered(BIRTHS, BIRTHS, first=EARLIER, cycle_type="frozen"))
    assert build_cohort(catalogue.family("pre_treatment"), export, Options()).rows[DATE].max() < pd.Timestamp("2023-08")


@pytest.mark.parametrize("first", [date.min, LATELY])
def test_embryos_frozen_left_at_zero_is_no_poor_yield(first):
    column = ("embryos_frozen",)
    believed = believe(exported(Unentered(column, column, first=first)))
    assert [(each.code, each.column) for each in believed.habits] == [(HabitCode.NO_SUCCESS, "embryos_frozen")]
    assert believed.cycles["embryos_frozen"][believed.cycles["cycle_date"] >= str(LATELY)].count() == 0


@pytest.mark.parametrize("column", ["oocytes", "fertilized"])
def test_a_count_of_the_laboratory_left_at_zero_is_blanked(column):
    cycles = believe(exported(Unentered((column,), (column,), first=LATELY))).cycles
    clean, late = exported().cycles[column], cycles["cycle_date"] >= str(LATELY)
    assert cycles[column][late].count() == 0
    assert cycles[column][~late].count() >= clean[~late].count() - 5


def test_a_family_whose_outcome_has_been_zero_for_years_gives_no_model():
    export = exported(Unentered(BIRTHS, BIRTHS, first=date(2022, 1, 1)))
    with pytest.raises(NotApplicableError, match="`live_births`"):
        build_cohort(catalogue.family("transfer"), export, Options())
    assert len(build_cohort(catalogue.family("oocyte_yield"), export, Options()).rows)


def test_the_order_of_the_rows_does_not_matter():
    export = exported(Unentered(zeros=SCANS, first=EARLIER, share=0.5))
    shuffled = replace(export, cycles=export.cycles.sample(frac=1, random_state=0))
    assert believe(shuffled).habits == believe(export).habits != ()


@pytest.mark.parametrize("kept_above", [5, 1e9])
def test_a_clinic_that_stops_recording_negative_tests_or_all_tests_is_believed(kept_above):
    export = exported()
    cycles = export.cycles
    tests = cycles["hcg14"].where((cycles["cycle_date"] < str(EARLIER)) | (cycles["hcg14"] > kept_above))
    assert believe(replace(export, cycles=cycles.assign(hcg14=tests))).habits == ()
