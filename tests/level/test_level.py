"""The clinic's level, against closed forms and the simulator's truth."""

from dataclasses import replace
from datetime import date
from functools import cache
from itertools import product

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ivfml.families.cohort import prepare
from ivfml.journey.learning import Learner
from ivfml.level.births import births_by_month, month_of
from ivfml.models.predictors.levelled import shift_between, shifted, shifted_chance
from ivfml.monitoring.clinic import watch_clinic
from ivfml.replay.hiding import export_on
from ivfml.simulate.clinic import Clinic, simulate
from ivfml.stats.chances import baby_distribution, log_odds

pytestmark = pytest.mark.xdist_group("level")
CHANGE, LATER = date(2024, 1, 1), date(2024, 9, 30)


@cache
def history(**clinic):
    return simulate(Clinic(patients=4000, **clinic), seed=7)


def level(export):
    """The log of births per transfer now, over those of the first years."""
    rates = births_by_month(Learner(prepare(export))).rates
    return np.log(rates[-1] / rates[:36].mean())


@settings(max_examples=40, deadline=None, derandomize=True)
@given(st.lists(st.floats(-3, 1), min_size=1, max_size=3), st.floats(-2, 2))
def test_a_shift_is_exactly_one_of_embryo_viability(viabilities, shift):
    logits = np.array([viabilities])
    none_implants = np.prod(1 / (1 + np.exp(logits)))
    # The receptivity at which embryos account for 55% of the failures.
    uterus = log_odds(np.array([0.55 / (0.55 + 0.45 * none_implants)]))
    moved = shifted(baby_distribution(uterus, logits), shift, np.array([len(viabilities)], dtype=float))
    np.testing.assert_allclose(moved, baby_distribution(uterus, logits + shift), atol=1e-9)


def test_identical_twins_keep_their_share_of_births_from_one_embryo():
    (moved,) = shifted(np.array([[0.7, 0.296, 0.004, 0]]), -1.3, np.ones(1))
    assert moved[2] / moved[1] == pytest.approx(0.004 / 0.296)


@settings(max_examples=40, deadline=None, derandomize=True)
@given(st.floats(0.01, 0.8), st.floats(-3, 1))
def test_a_shift_is_found_again_from_the_two_chances(chance, shift):
    chance = np.array([chance])
    assert shift_between(chance, shifted_chance(chance, shift)) == pytest.approx(shift)


@pytest.mark.parametrize("step", [-1.3, 0.7])
def test_a_step_is_recovered_before_any_of_its_births_is_mature(step):
    clinic = history(steps=((CHANGE, step),))
    export = clinic.export(LATER)
    chance = clinic.truth(LATER)["p_live_birth"][export.cycles["embryos_transferred"] > 0]
    before, after = chance.groupby(export.cycles["cycle_date"] >= str(CHANGE)).mean()
    move = watch_clinic(export, 0.01).move
    assert move.ratio == pytest.approx(after / before, rel=0.15)
    assert abs((move.since - CHANGE).days) <= 62


def test_the_level_as_known_owes_nothing_to_later_outcomes():
    export, until, day = prepare(history().export(date(2025, 3, 31))), date(2023, 1, 1), pd.Timestamp("2024-06-01")
    cycles = export.cycles
    unknown = (day - cycles["transfer_date"]).dt.days < 31
    spoilt = {name: cycles[name].mask(unknown & (cycles[name] > 0), 0) for name in ("live_births", "heartbeats")}
    journey = Learner(export).fit(["loss", "implantation"], (cycles["cycle_date"] <= str(until)).to_numpy())
    known, other = (
        Learner(each).followed(journey, until)["implantation"].as_known(month_of(day) + 6).level.path
        for each in (export, replace(export, cycles=cycles.assign(**spoilt)))
    )
    assert other[-7] == pytest.approx(known[-7], abs=0.03)
    assert other[-1][0] < known[-1][0] - 1


@pytest.mark.parametrize(("share", "signs"), list(product([0.3, 1.0], [True, False])))
def test_births_entered_late_do_not_move_the_level(share, signs):
    prompt, late = history().export(LATER), history(late_births=share).export(LATER)
    if not signs:
        early = ("heartbeats", "pregnancy", "hcg14")
        prompt, late = (
            replace(
                each,
                cycles=each.cycles.assign(**dict.fromkeys(early, np.nan)),
                columns={name: column for name, column in each.columns.items() if name not in early},
            )
            for each in (prompt, late)
        )
    assert level(late) == pytest.approx(level(prompt), abs=0.04)
    (alert,) = watch_clinic(late, 0.01).alerts
    assert alert.startswith("Outcomes are overdue")


def test_heartbeats_that_no_longer_lead_to_births_promise_less():
    export = history().export()
    lost = (export.cycles["transfer_date"] > "2025-03-01") & (np.arange(len(export.cycles)) % 2 == 0)
    births = export.cycles["live_births"].mask(lost & (export.cycles["heartbeats"] > 0), 0)
    assert level(replace(export, cycles=export.cycles.assign(live_births=births))) == pytest.approx(
        np.log(0.5), abs=0.15
    )


def fallen(**columns):
    export = history(steps=((CHANGE, -1.3),)).export(LATER)
    return replace(export, cycles=export.cycles.assign(**columns))


def test_a_steady_loss_to_follow_up_does_not_freeze_the_level():
    def lose(name):
        return lambda rows: rows[name].mask((rows["cycle_date"] > "2022-10-01") & (rows.index % 20 == 0))

    export = fallen(**{name: lose(name) for name in ("live_births", "heartbeats", "pregnancy", "hcg14")})
    assert level(export) == pytest.approx(level(fallen()), abs=0.1)


def test_signs_that_are_recorded_only_when_good_do_not_pass_for_recent_outcomes():
    def only_good(name):
        return lambda rows: rows[name].where(rows["pregnancy"] == "intrauterine")

    births = {"live_births": lambda rows: rows["live_births"].where(rows["cycle_date"] < "2023-12-15")}
    export = fallen(**births, **{name: only_good(name) for name in ("heartbeats", "hcg14", "pregnancy")})
    assert Learner(prepare(export)).records.latest(["implantation"]) < date(2024, 1, 15)


def test_scans_written_as_zero_while_pending_are_no_collapse():
    export = history().export(LATER)
    zeros = export.cycles["heartbeats"].mask(export.cycles["cycle_date"] > "2024-03-01", 0)
    assert level(replace(export, cycles=export.cycles.assign(heartbeats=zeros))) == pytest.approx(
        level(export), abs=0.1
    )


def test_a_marked_period_is_no_guide_unless_it_still_goes_on():
    export = history(steps=((CHANGE, -1.3),)).export(LATER)
    assert abs(level(replace(export, unrepresentative=((CHANGE, LATER),)))) < 0.12
    assert level(replace(export, unrepresentative=((CHANGE, date(2025, 1, 1)),))) == level(export)


def test_a_replay_shows_no_outcome_sooner_than_the_clinic_could_have_known_it():
    hidden, then = export_on(prepare(history().export()), LATER).cycles, history().export(LATER).cycles
    assert len(hidden) == pytest.approx(len(then), abs=15)
    hidden = hidden.iloc[: len(then)]
    for name in ("live_births", "heartbeats", "pregnancy", "hcg14"):
        shown = hidden[name].notna() & then[name].isna()
        assert shown.sum() <= 2, name
    assert hidden["live_births"].sum() == pytest.approx(then["live_births"].sum(), rel=0.02)
