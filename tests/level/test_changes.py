"""The search for changes, on readings whose truth is known, and what is told of simulated clinics that change."""

from dataclasses import replace
from datetime import date
from functools import cache
from pathlib import Path

import numpy as np
import pytest

from ivfml.data.accepted import read_export
from ivfml.data.read.source import read_sources
from ivfml.families.cohort import prepare
from ivfml.journey.changes import Readings, Search
from ivfml.journey.learning import Learner
from ivfml.level.births import births_by_month
from ivfml.monitoring.clinic import watch_clinic
from ivfml.promotion.alerts import Alert, AlertCode, carried_on
from ivfml.promotion.policy import Policy
from ivfml.simulate.changes import changes_in_part
from ivfml.simulate.clinic import Clinic, simulate
from ivfml.simulate.design import Unentered

pytestmark = pytest.mark.xdist_group("changes")
CHANGE, LATER = date(2024, 1, 1), date(2024, 12, 31)
CLINICS = changes_in_part(Clinic(patients=5000, first=date(2020, 1, 1)), CHANGE)
LAKESIDE = Path(__file__).parents[3] / "shared/data/network/2024-06-30/lakeside.csv.gz"


def search(near, far, random, between_months=0.0):
    """Of two groups' true levels in each month, each read with an SD of 0.2."""
    months, side = np.arange(len(near)).repeat(2), np.tile([0.0, 1.0], len(near))
    levels = np.column_stack([near, far]).ravel() + random.normal(0, 0.2, len(months))
    levels += random.normal(0, between_months, len(near))[months]
    return Search(Readings.of(months, side[None], levels, 0 * levels, np.full(len(months), 25.0)), len(near))


@cache
def history(name):
    return simulate(CLINICS[name], seed=11)


def test_a_step_in_one_group_is_dated_and_sized_as_by_two_means():
    found = search([0] * 48, [0] * 36 + [-1] * 12, np.random.default_rng(0))
    (change,), far = found.changes(), found.readings.levels[1::2]
    assert (change.month, change.group, change.probability > 0.99) == (36, (0, 1), True)
    assert change.size == pytest.approx(far[36:].mean() - far[:36].mean(), abs=0.04)
    assert change.se == pytest.approx(0.2 * np.sqrt(1 / 12 + 1 / 36), rel=0.25)


def test_a_recovery_is_no_change_and_a_second_fall_is_a_new_one():
    levels = [0] * 30 + [-1] * 8 + [0] * 10
    assert search(levels, levels, np.random.default_rng(0)).changes() == []
    levels += [-1] * 4
    (change,) = search(levels, levels, np.random.default_rng(0)).changes()
    assert (change.month, change.size) == (48, pytest.approx(-1, abs=0.2))


@pytest.mark.parametrize("between_months", [0, 0.3])
def test_a_steady_stage_is_seldom_said_to_have_changed_however_its_months_vary(between_months):
    random = np.random.default_rng(1)
    found = [search([0] * 60, [0] * 60, random, between_months).changes() for _ in range(60)]
    assert sum(change.probability > 0.99 for each in found for change in each) <= 1


@pytest.mark.parametrize(
    ("name", "told", "asks"),
    [
        ("thawed", [("implantation", "thawed")], "thawing"),
        ("losses", [("loss", "")], "early pregnancy"),
        ("fertilization", [("fertilization", "")], "ICSI"),
        ("two_at_once", [("eggs", ""), ("implantation", "thawed")], "stimulation"),
    ],
)
def test_each_change_is_one_alert_that_names_its_stage_and_group(name, told, asks):
    raised = watch_clinic(history(name).export(LATER), 0.01).raised
    assert [(alert.subject, alert.group) for alert in raised] == told
    assert all(abs((alert.since - CHANGE).days) <= 62 for alert in raised)
    assert asks in raised[0].text


def test_an_episode_keeps_its_key_and_closes_on_recovery():
    standing, keys = [], []
    for day in (date(2024, 6, 30), date(2024, 9, 30), date(2025, 9, 30)):
        standing = watch_clinic(history("recovery").export(day), 0.01, standing).raised
        keys.append([alert.key for alert in standing])
    assert (len(keys[0]), keys[1], keys[2]) == (1, keys[0], [])


def test_single_transfers_are_a_note():
    found = watch_clinic(history("single_transfers").export(LATER), 0.01)
    (note,) = found.notes
    assert (found.raised, "more than one embryo" in note, "January 2024" in note) == ([], True, True)


def test_real_losses_are_followed_and_the_same_share_of_defaults_waits():
    def judged(export):
        export = prepare(export)
        births = births_by_month(Learner(export))
        return births.ratio_since(CHANGE), births.doubtful_fall(export) is not None

    assert judged(history("losses").export(LATER)) == (pytest.approx(2 / 3, abs=0.08), False)
    steady, births = history("single_transfers"), ("live_births",)
    habit = Unentered(births, births, first=CHANGE, share=1 / 3)
    assert judged(replace(steady, clinic=replace(steady.clinic, habits=(habit,))).export(LATER))[1]


@pytest.mark.parametrize(
    ("revised", "same_id", "acknowledged"),
    [
        ({"since": date(2023, 3, 1), "ratio": 0.65}, True, True),
        ({"group": "thawed"}, True, True),
        ({"ratio": 0.5}, True, False),
        ({"since": date(2025, 1, 1), "ratio": 1.2}, False, False),
        ({"subject": "loss"}, False, False),
    ],
)
def test_an_alert_is_the_same_episode_though_revised_and_opens_again_if_much_worse(revised, same_id, acknowledged):
    first = Alert(code=AlertCode.STAGE_CHANGED, subject="implantation", text="", since=CHANGE, ratio=0.7)
    (later,) = carried_on([first.model_copy(update=revised)], [first])
    assert (later.key == first.key, later.continues(first)) == (same_id, acknowledged)


@pytest.mark.skipif(not LAKESIDE.exists(), reason="../shared is absent.")
def test_a_poor_few_months_at_an_ordinary_clinic_are_not_a_fall():
    export = prepare(read_export(read_sources([LAKESIDE]), as_of=date(2024, 6, 30)))
    assert watch_clinic(export, 0.01).raised == []
    assert births_by_month(Learner(export)).ratio_since(date(2023, 7, 1)) > Policy().trivial_ratio[0]
