"""The network's prior, and the gate that takes other clinics' validations."""

from dataclasses import replace
from datetime import date

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ivfml.data.cycles import Cycles
from ivfml.families.cohort import prepare
from ivfml.journey.learning import Learner
from ivfml.journey.moments import square
from ivfml.journey.priors import Quadratic
from ivfml.network.measures import Measure
from ivfml.network.pooling import Pool
from ivfml.network.summarising import summarise
from ivfml.promotion.network_criteria import Scale, combine
from ivfml.promotion.verdict import Verdict
from ivfml.reports.dossier import render_dossier
from ivfml.simulate.clinic import Clinic, simulate
from ivfml.training.by_network import no_history
from ivfml.training.job import train
from ivfml.training.retraining import retrain
from ivfml.training.split import TooFewRowsError
from tests.network.clinics import FAMILIES, exports, job, pool

pytestmark = pytest.mark.xdist_group("network")
TODAY = Clinic().last


def told_and_true(model, clinic):
    further = simulate(replace(clinic, patients=400), 99)
    told = model.answers(Cycles.of(prepare(further.export()).cycles)).table
    return told.assign(truth=further.truth()["p_live_birth"]).dropna(subset="p_live_birth")


@settings(max_examples=20, derandomize=True, deadline=None)
@given(st.integers(0, 10**6))
def test_a_likelihood_seen_through_a_departure_has_the_sum_of_the_two_covariances(seed):
    random = np.random.default_rng(seed)
    own, between = (each @ each.T + np.eye(4) for each in random.normal(size=(2, 4, 4)))
    estimate = random.normal(size=4)
    seen = Quadratic.at(estimate, np.zeros(4), np.linalg.inv(own)).through(between)
    assert np.linalg.inv(seen.information) == pytest.approx(own + between)
    assert np.linalg.solve(seen.information, seen.pull) == pytest.approx(estimate)


def moved(summary, by):
    stage = summary.stages["eggs"]
    stage = stage.model_copy(update={"estimate": [stage.estimate[0] + by, *stage.estimate[1:]]})
    return summary.model_copy(update={"stages": {"eggs": stage}})


@pytest.mark.parametrize("spread", [0.05, 0.4])
def test_the_spread_between_clinics_is_estimated(spread):
    shifts = np.random.default_rng(0).normal(size=60)
    shifts *= spread / shifts.std()
    summary = pool().summaries["clinic5"]
    lesson = Pool({str(at): moved(summary, by) for at, by in enumerate(shifts)}).network("own").lessons["eggs"]
    # It is the scale of a distribution with heavy tails, which is a little under a normal SD.
    assert 0.8 * spread < lesson.spread[0] < spread + 0.03


def test_a_broken_clinic_does_not_drag_the_others():
    summaries = dict(pool().summaries)
    sound, broken = (
        Pool(summaries | {"odd": moved(summaries["clinic5"], by)}).network("own").lessons["eggs"].mean[0]
        for by in (0, -2)
    )
    # A plain mean would move by a third.
    assert abs(broken - sound) < 0.06


def test_a_clinic_is_not_taught_by_its_own_summary():
    summaries = dict(pool().summaries)
    before, after = (
        Pool(summaries | {"clinic5": moved(summaries["clinic5"], by)}).network("clinic5").lessons["eggs"].mean[0]
        for by in (0, 0.2)
    )
    assert after == pytest.approx(before, abs=0.005)
    assert Pool({"only": summaries["clinic5"]}).network("only") is None
    assert pool().network("own", banded=["age"]) is None


def test_where_a_clinic_lacks_amh_the_follicle_count_takes_up_its_effect():
    def slope(export, network):
        fit = Learner(export, network).stage("eggs")
        return fit.params[fit.prior.names.index("mean.afc_2")]

    def without_amh(export):
        columns = {name: each for name, each in export.columns.items() if name != "amh"}
        return replace(export, cycles=export.cycles.assign(amh=np.nan), columns=columns)

    small, large = (prepare(simulate(Clinic(patients=n), 2).export()) for n in (15, 4000))
    right, with_amh = slope(without_amh(large), None), slope(large, None)
    assert abs(slope(without_amh(small), pool().network("own")) - right) < abs(with_amh - right) / 2


def test_the_summary_of_a_stage_is_its_fit_within_the_noise():
    export = exports()["clinic5"]
    fit, sent = Learner(export).stage("eggs"), summarise(export).stages["eggs"]
    at, root = [fit.prior.names.index(name) for name in sent.names], square(sent.information)
    assert np.abs((sent.estimate - fit.params[at]) @ root).std() < 0.4
    assert (root**2).sum(axis=1) == pytest.approx(fit.information.diagonal()[at], rel=0.4)


def test_with_no_spread_the_evidence_is_that_of_a_fixed_effect_analysis():
    others, scale = [Measure(value=value, se=0.1) for value in (0.9, 1.0, 1.1, 1.0)], Scale(float, float, 1e-6)
    assert combine(others, None, scale).bounds(0.025) == pytest.approx((1 - 0.098, 1 + 0.098), abs=0.002)
    # A clinic that is clearly unlike them is believed.
    assert combine(others, Measure(value=0, se=0.05), scale).quantile(0.5) < 0.05


@pytest.mark.parametrize("family", FAMILIES)
def test_a_clinic_with_no_history_gets_the_networks_figures_and_says_so(family):
    trained = train(replace(job(family, no_history(TODAY)), for_readers=True))
    assert (trained.report.judgement.verdict, trained.report.evidence) == (Verdict.PASS, None)
    assert "the patients of 5 other clinics" in render_dossier(trained.report, trained.model, {}, version=1)
    table = trained.model.answers(Cycles.of(exports()["clinic1"].cycles.head(300))).table
    numbered = table[table["reason"] == ""]
    assert len(numbered) > 100
    assert set(numbered["basis"]) == {"network"}
    assert numbered["flags"].str.contains("not yet this clinic's own record").all()


def test_its_ranges_narrow_and_its_figures_become_its_own():
    clinic = Clinic(patients=900, effect=-0.6)
    history, last, found = simulate(clinic, 5), None, []
    for export in (no_history(date(2019, 1, 1)), *map(history.export, (date(2019, 3, 1), date(2020, 9, 1), TODAY))):
        done = retrain(job("multi_cycle", prepare(export), champion=last and (1, last.model)), last and last.report)
        last = done.successor
        told = told_and_true(last.model, clinic)
        width = ((told["live_birth_high"] - told["live_birth_low"]) / told["p_live_birth"]).median()
        found.append((last.model.basis, told["p_live_birth"].sum() / told["truth"].sum(), width))
    bases, ratios, widths = zip(*found, strict=True)
    assert bases == ("network", "network", "network", "clinic")
    alone = told_and_true(train(replace(job("multi_cycle", prepare(export)), network=None)).model, clinic)
    assert ratios[0] > ratios[-1] + 0.15
    assert ratios[-1] == pytest.approx(alone["p_live_birth"].sum() / alone["truth"].sum(), abs=0.05)
    assert widths[-1] < widths[0]


def test_two_other_clinics_are_too_few_to_vouch():
    two = replace(pool(), findings=dict(list(pool().findings.items())[:2]))
    with pytest.raises(TooFewRowsError):
        train(replace(job("multi_cycle", simulate(Clinic(patients=20), 0).export()), network=two.network("own")))


def test_the_network_cannot_vouch_for_a_clinic_where_nothing_predicts():
    export = prepare(simulate(Clinic(patients=2000, signal=False), 1).export())
    assert train(job("multi_cycle", export)).report.judgement.verdict is not Verdict.PASS


def test_a_new_clinics_first_losses_are_counted_beside_the_pregnancies_that_go_on():
    export = prepare(simulate(Clinic(patients=1500, first=date(2024, 1, 1)), 0).export(date(2024, 9, 30)))
    assert Learner(export).records.stages["loss"].seen["yes"].mean() > 0.8
