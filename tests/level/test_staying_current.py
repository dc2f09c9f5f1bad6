"""What a retraining serves as a simulated clinic changes, against the true chances."""

from dataclasses import replace
from datetime import date
from functools import cache

import numpy as np
import pytest

from ivfml.candidates.settings import Lineup
from ivfml.families.cohort import prepare
from ivfml.models.model import Model
from ivfml.models.options import Options
from ivfml.monitoring.watch import monitor
from ivfml.promotion.policy import Policy
from ivfml.promotion.succession import succeed
from ivfml.promotion.verdict import Verdict
from ivfml.simulate.changes import changes_in_part
from ivfml.simulate.clinic import Clinic, simulate
from ivfml.simulate.habits import habits_of_record_keeping
from ivfml.training.cadence import FIRST, Due, Step
from ivfml.training.job import Job, train
from ivfml.training.retraining import follow, retrain

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("level")]
BEFORE, CHANGE, AFTER = date(2023, 12, 31), date(2024, 1, 1), date(2024, 9, 30)
OPTIONS = Options(folds=3)
FOLLOW = Due(Step.FOLLOW, "")
NO_CHALLENGER_PASSES = Policy(min_auc=0.95)


@cache
def history():
    return simulate(Clinic(patients=4500, steps=((CHANGE, -1.3),)), seed=3)


@cache
def first(family, *compete):
    lineup = Lineup(compete=compete) if compete else Lineup()
    return train(Job("own", family, history().export(BEFORE), OPTIONS, Policy(), lineup=lineup, for_readers=False))


def again(family, export, policy=None, model=None, due=FIRST, **more):
    job = Job("own", family, export, OPTIONS, policy or Policy(), champion=(1, model or first(family).model), **more)
    return retrain(replace(job, for_readers=False), first(family).report, due)


def true_over_served(model, event="live_birth"):
    cycles, truth = prepare(history().export()).cycles, history().truth()
    served = next(each for each in model.outcome.events if each.name == event).chance(model.probabilities(cycles))
    later = (cycles["cycle_date"] > str(AFTER)) & ~np.isnan(served)
    return truth[f"p_{event}"][later].sum() / served[later].sum()


def test_after_a_fall_births_and_twins_are_right_before_any_birth_is_mature():
    assert true_over_served(first("embryo_uterus").model) < 0.6
    served = Model.from_json(again("embryo_uterus", history().export(AFTER)).successor.model.to_json())
    assert true_over_served(served) == pytest.approx(1, abs=0.15)
    assert true_over_served(served, "multiple") == pytest.approx(1, abs=0.3)
    assert (AFTER - served.learnt_until).days < 45


def test_a_validation_period_that_holds_the_fall_still_gives_a_model():
    trained = train(Job("own", "transfer", history().export(date(2025, 3, 31)), OPTIONS, Policy()))
    assert trained.report.judgement.verdict is Verdict.PASS
    assert trained.model.fitted_until >= trained.model.validated_until
    assert true_over_served(trained.model) == pytest.approx(1, abs=0.15)


def test_a_champion_that_stays_is_moved_to_the_new_level():
    rival = first("transfer", "smooth").model
    done = again("transfer", history().export(AFTER), model=rival, due=FOLLOW)
    assert (done.challenger, done.succession.suspend, done.update.report.updates) == (None, False, 1)
    assert done.update.model.predictor == rival.predictor
    assert true_over_served(done.update.model) == pytest.approx(1, abs=0.15)


@pytest.mark.parametrize("why", ["approval", "no level"])
def test_a_contradicted_champion_that_cannot_be_corrected_at_once_is_withheld(why):
    model, export = first("transfer").model, history().export(AFTER)
    if why == "approval":
        done = again("transfer", export, Policy(approval_required=True))
    else:
        model = first("transfer", "smooth").model.model_copy(update={"level": None})
        done = again("transfer", export, NO_CHALLENGER_PASSES, model)
    assert done.succession.suspend
    assert bool(done.successor) == (why == "approval")
    assert any("is out of date" in alert for alert in monitor(model, export, Policy()).alerts)


def instead(**clinic):
    """The export after the change, with another future."""
    return simulate(Clinic(patients=4500, **clinic), seed=3).export(AFTER)


def test_a_true_halving_is_followed_unaided():
    done = again("multi_cycle", history().export(AFTER), due=FOLLOW)
    assert done.succession.replaces_at_once


@pytest.mark.parametrize("step", [-2.6, -8])
def test_a_fall_too_large_to_believe_waits_for_a_reviewer_once(step):
    export = instead(steps=((CHANGE, step),))
    done = again("multi_cycle", export, due=FOLLOW)
    assert (done.succession.wait, done.succession.suspend) == (True, True)
    approved = again("multi_cycle", export, model=done.successor.model, due=FOLLOW)
    assert (approved.succession.wait, approved.succession.suspend) == (False, False)


def test_a_first_model_waits_where_half_of_the_births_may_be_recorded_elsewhere():
    export = instead(habits=(habits_of_record_keeping(date(2023, 3, 1))["births_elsewhere"],))
    job = Job("own", "multi_cycle", export, OPTIONS, Policy())
    decided = succeed(replace(job.case, challenger=first("multi_cycle").report.judgement))
    assert (decided.promote, decided.wait, decided.suspend) == (True, True, False)
    assert "`live_births`" in decided.reason


def test_the_same_file_under_a_later_date_moves_no_figure_and_is_told_as_overdue():
    export = replace(history().export(BEFORE), as_of=date(2024, 3, 31))
    done = again("transfer", export)
    assert (done.succession.promote, done.succession.suspend) == (False, False)
    assert true_over_served(done.update.model) == pytest.approx(true_over_served(first("transfer").model), rel=0.005)
    alerts = monitor(first("transfer").model, export, Policy()).alerts
    assert any("overdue" in alert and "births" in alert for alert in alerts)


def test_a_comparator_is_neither_a_new_model_nor_a_use_of_the_window():
    before = first("transfer")
    windows = {before.fingerprint: before.report.validation_period}
    job = Job("own", "transfer", history().export(BEFORE), OPTIONS, Policy(), earlier_windows=windows)
    compared = Lineup(own={"age": {"formula": "oocyte_age"}}, compete=(before.model.candidate,))
    same = train(replace(job, lineup=compared))
    assert "age" in [each.name for each in same.report.candidates]
    assert (same.fingerprint, same.report.judgement) == (before.fingerprint, before.report.judgement)
    other = train(replace(job, lineup=compared.model_copy(update={"compete": ("age",)})))
    assert (other.fingerprint != before.fingerprint, other.report.window_uses) == (True, 1)


def true_over_told_after_a_failing_freezer(compete, seed):
    clinic = simulate(changes_in_part(Clinic(patients=4500), CHANGE)["thawed"], seed=seed)
    job = Job("own", "transfer", clinic.export(BEFORE), OPTIONS, Policy(), lineup=Lineup(compete=(compete,)))
    champion = train(replace(job, for_readers=False))
    job = replace(job, export=clinic.export(date(2024, 12, 31)), champion=(1, champion.model))
    model = Model.from_json(follow(job, champion.report).model.to_json())
    cycles, true = prepare(clinic.export()).cycles, clinic.truth()["p_live_birth"]
    told = 1 - model.probabilities(cycles)[:, 0]
    later = (cycles["cycle_date"] > "2025-01-01") & ~np.isnan(told)
    groups = (later & (cycles["cycle_type"] == kind) for kind in ("fresh", "frozen"))
    return [true[rows].sum() / told[rows].sum() for rows in groups]


@pytest.mark.parametrize("compete", ["journey", "smooth"])
def test_a_failing_freezer_moves_thawed_embryos_alone_whichever_model_serves(compete):
    # A year of thawed transfers fixes their level only to within a tenth, so four clinics are averaged.
    found = [true_over_told_after_a_failing_freezer(compete, seed) for seed in range(3, 7)]
    assert np.mean(found, axis=0) == pytest.approx([1, 1], abs=0.15)
