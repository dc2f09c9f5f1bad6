"""Coverage, awkward input, curves and what they disclose."""

import math
import re
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.special import expit, ndtr

from ivfml.data.outcome import BABIES, BIRTH
from ivfml.errors import FitError
from ivfml.promotion.gate import judge, judge_champion
from ivfml.promotion.policy import Policy
from ivfml.promotion.verdict import Verdict
from ivfml.reports.page import render_page
from ivfml.validation.assess import assess
from ivfml.validation.evidence import MIN_PATIENTS, Evidence
from ivfml.validation.predictions import Predictions
from ivfml.validation.sections import evidence_sections


def levels(chance):
    return np.column_stack([1 - chance, chance])


def repeated_cycles(patients, random, cycles=4):
    """Calibrated predictions for patients whose outcomes are much alike."""
    who = np.repeat(np.arange(patients), cycles)
    age, other = random.normal(size=(2, patients))[:, who]
    chance = expit(-0.8 + 0.5 * age + 0.6 * other)
    luck = np.sqrt(0.6) * random.normal(size=patients)[who] + np.sqrt(0.4) * random.normal(size=len(who))
    born = (ndtr(luck) < chance).astype(np.int64)
    return Predictions(BIRTH, born, levels(chance), who, levels(expit(-0.75 + 0.47 * age)))


def estimates(predictions):
    evidence = assess(predictions, curves=False)
    model = evidence.main.model
    gains = evidence.main.auc_gain, evidence.against_control.log_loss_gain
    return model.auc, *gains, model.agreement.ratio, model.slope, model.intercept


def test_intervals_cover_the_truth_under_clustering():
    random = np.random.default_rng(1)
    truth = [*(each.value for each in estimates(repeated_cycles(200_000, random, cycles=1))[:3]), 1, 1, 0]

    def coverage(runs, change):
        samples = (estimates(change(repeated_cycles(200, random))) for _ in range(runs))
        return np.mean([[e.low < t < e.high for e, t in zip(each, truth, strict=True)] for each in samples], axis=0)

    assert coverage(600, lambda sample: sample) == pytest.approx([0.95] * 6, abs=0.025)
    assert (coverage(100, lambda sample: replace(sample, patients=np.arange(800))) < 0.9).all()


@st.composite
def awkward(draw):
    rows = draw(st.sampled_from([1, 2, 5, 12, 25, 120]))
    random = np.random.default_rng(draw(st.integers(0, 10**6)))

    def probabilities():
        kinds = random.dirichlet(np.full(4, draw(st.sampled_from([0.01, 1, 1000]))), draw(st.sampled_from([1, 2, 100])))
        kinds[:, draw(st.integers(1, 4)) :] = 0
        kinds[:, 0] += 1 - kinds.sum(axis=1)
        return kinds[random.integers(len(kinds), size=rows)]

    model = probabilities()
    observed = draw(st.sampled_from([model.argmax(axis=1), *random.integers([[1], [2], [4]], size=(3, rows))]))
    patients = draw(st.sampled_from([np.arange(rows), np.zeros(rows, dtype=int), np.arange(rows) // 3]))
    subgroups = {"None": np.zeros(rows, dtype=bool), "All": np.ones(rows, dtype=bool), "Half": np.arange(rows) % 2 == 0}
    return Predictions(BABIES, observed, model, patients, probabilities(), subgroups)


@pytest.mark.filterwarnings("error")
@settings(max_examples=120, deadline=None, derandomize=True)
@given(awkward())
def test_any_predictions_give_finite_evidence_a_verdict_and_a_page(predictions):
    evidence = assess(predictions, resamples=20)
    stored = evidence.model_dump_json()
    assert Evidence.model_validate_json(stored).model_dump() == evidence.model_dump()
    assert "NaN" not in stored
    assert "Infinity" not in stored
    assert all(re.fullmatch(r"[a-z_.]+", key) and math.isfinite(value) for key, value in evidence.metrics().items())
    assert all(group.agreement.patients >= MIN_PATIENTS for event in evidence.events for group in event.subgroups)
    for judgement in (judge(evidence, Policy()), judge_champion(evidence, Policy())):
        assert bool(judgement.reasons) == (judgement.verdict is not Verdict.PASS)
        assert evidence.rows >= 30 or judgement.verdict is not Verdict.PASS
    title = "Figures withheld" if evidence.main.model.agreement.too_few else "Predicting a live birth"
    assert title in render_page("Validation", evidence_sections(evidence.public()))


def test_constant_predictions_have_no_skill_and_no_slope():
    sample = repeated_cycles(100, np.random.default_rng(0))
    model = assess(replace(sample, model=levels(np.full(400, 0.3)))).main.model
    assert (model.auc.value, model.slope, model.hosmer_lemeshow.degrees_of_freedom) == (0.5, None, 1)


def test_no_events_still_bound_observed_expected():
    model = assess(Predictions(BIRTH, np.zeros(200, dtype=int), levels(np.full(200, 0.1)), np.arange(200))).main.model
    assert (model.auc, model.intercept, model.agreement.ratio.low) == (None, None, 0)
    assert 0.1 < model.agreement.ratio.high < 0.2
    assert model.agreement.z == pytest.approx(-20 / math.sqrt(18))


def test_row_order_changes_nothing():
    random = np.random.default_rng(2)
    sample = repeated_cycles(200, random)
    sample, order = replace(sample, model=sample.model.round(1)), random.permutation(800)
    shuffled = Predictions(
        BIRTH, *(getattr(sample, name)[order] for name in ("observed", "model", "patients", "control"))
    )
    assert assess(shuffled).metrics() == pytest.approx(assess(sample).metrics())


@pytest.mark.parametrize("row", [(np.nan, np.nan), (0.5, 0.6), (-0.1, 1.1)])
def test_broken_probabilities_are_refused(row):
    sample = repeated_cycles(20, np.random.default_rng(0))
    sample.model[3] = row
    with pytest.raises(FitError, match="cannot be validated"):
        assess(sample)


def test_curves_agree_with_the_rows():
    sample = repeated_cycles(2000, np.random.default_rng(3), cycles=1)
    event, chance, born = assess(sample).main, sample.model[:, 1], sample.observed == 1
    curves = event.curves
    assert np.trapezoid(curves.roc.y, curves.roc.x) == pytest.approx(event.model.auc.value, abs=1e-3)
    assert len(curves.net_benefit.x) > 25
    for threshold, benefit in zip(curves.net_benefit.x, curves.net_benefit.y, strict=True):
        worth = np.where(born, 1, -threshold / (1 - threshold))
        assert benefit == pytest.approx(np.mean(worth * (chance >= threshold)), abs=1e-5)
    assert sum(curves.distribution.y) == pytest.approx(1, abs=1e-3)
    assert np.dot(curves.distribution.x, curves.distribution.y) == pytest.approx(chance.mean(), abs=0.005)
    assert [group.rows for group in curves.risk_groups] == [200] * 10
    lower, similar, higher = curves.reclassification
    assert lower.agreement.observed < lower.control_expected
    assert higher.agreement.observed > higher.control_expected
    assert event.reclassified == pytest.approx(1 - similar.agreement.rows / 2000)


def test_the_smooth_curve_finds_a_bend_that_the_slope_misses():
    random = np.random.default_rng(4)
    chance = expit(random.normal(-0.5, 0.8, 20_000))

    def true_rate(predicted):
        score = np.log(predicted / (1 - predicted)) + 0.5
        return expit(-0.7 + score + 0.4 * np.abs(score))

    born = (random.random(20_000) < true_rate(chance)).astype(np.int64)
    main = assess(Predictions(BIRTH, born, levels(chance), np.arange(20_000))).main
    x = np.array(main.curves.calibration.x)
    assert main.model.slope.value == pytest.approx(1, abs=0.1)
    assert np.abs(true_rate(x) - x).max() > 0.07
    assert main.curves.calibration.y == pytest.approx(true_rate(x), abs=0.03)


@pytest.mark.parametrize("patients", [12, 35, 150])
def test_no_step_of_a_curve_stands_for_few_patients(patients):
    sample = repeated_cycles(patients, np.random.default_rng(5))
    sample.model[sample.patients == 0] = (0.03, 0.97)
    curves, chance = assess(sample).main.curves, sample.model[:, 1]
    assert all(group.patients >= MIN_PATIENTS for group in curves.risk_groups)
    events = sample.observed.sum()
    steps = np.diff(curves.roc.y) * events + np.diff(curves.roc.x) * (len(chance) - events)
    assert steps.min() > 4 * MIN_PATIENTS - 0.1
    between = np.searchsorted(curves.net_benefit.x, chance, side="right")
    assert min(len(set(sample.patients[between == step])) for step in set(between)) >= MIN_PATIENTS
    assert max(curves.distribution.x + curves.calibration.x + curves.net_benefit.x) < 0.9


def test_imports_stay_light():
    script = """
import sys
import ivfml.validation.sections, ivfml.promotion.policy, ivfml.promotion.verdict
assert "numpy" not in sys.modules
import ivfml.validation.assess, ivfml.promotion.succession, ivfml.promotion.gate
print(*{"scipy.stats", "sklearn", "statsmodels", "numba", "pandas"} & sys.modules.keys())
"""
    assert subprocess.run([sys.executable, "-c", script], capture_output=True, check=True).stdout.strip() == b""
