"""Verdicts on simulated models whose faults are known."""

from dataclasses import replace

import numpy as np
import pytest
from pydantic import ValidationError
from scipy.special import expit

from benchmarks.gate_error_rates import MODELS, pass_rate, simulate, suspended, worse_on_one_window
from ivfml.data.outcome import BABIES, BIRTH, Outcome
from ivfml.families.family import RateLimit
from ivfml.promotion.gate import judge, judge_champion
from ivfml.promotion.policy import Policy, policy_for
from ivfml.promotion.succession import Case, succeed
from ivfml.promotion.verdict import Judgement, Verdict
from ivfml.validation.assess import assess
from ivfml.validation.evidence import Estimate, ModelComparison
from ivfml.validation.predictions import Predictions

POLICY = Policy()
PASS, FAIL, UNSURE = Verdict.PASS, Verdict.FAIL, Verdict.INSUFFICIENT_EVIDENCE


def evidence_of(model, size, seed=0):
    random = np.random.default_rng(seed)
    return assess(MODELS[model](simulate(size, random), random), curves=False)


def scaled(size, factor, seed=0):
    cycles = simulate(size, np.random.default_rng(seed))
    return assess(cycles.predicted(expit(cycles.log_odds) * factor(cycles)), curves=False)


def named(judgement, verdict):
    return {criterion.name for criterion in judgement.criteria if criterion.verdict is verdict}


def test_a_pass_lists_every_criterion_with_its_figures():
    judgement = judge(evidence_of("Good", 3000), POLICY)
    assert (judgement.verdict, judgement.reasons, judgement.more_cycles) == (PASS, [], None)
    size, *others = judgement.criteria
    names = ["beats_control", "skill", "observed_expected", "slope_floor", "slope"]
    names += ["residuals.live_birth", "subgroups.live_birth", "risk_groups.live_birth"]
    assert [size.name, *(each.name for each in others)] == ["size", *names]
    assert all(each.low < each.value < each.high and each.limit for each in others)


@pytest.mark.parametrize(
    ("model", "criterion"),
    [
        ("40% too high", "observed_expected"),
        ("30% too low", "observed_expected"),
        ("Twice too extreme", "slope"),
        ("Overfitted", "beats_control"),
        ("No skill", "skill"),
    ],
)
def test_each_fault_fails_by_its_own_criterion(model, criterion):
    judgement = judge(evidence_of(model, 20_000), POLICY)
    assert judgement.verdict is FAIL
    assert criterion in named(judgement, FAIL)


def test_beating_a_noisy_control_is_not_skill():
    judgement = judge(evidence_of("No skill, noisy control", 5000), POLICY)
    assert "beats_control" in named(judgement, PASS)
    assert "skill" in named(judgement, FAIL)


def test_a_strong_but_overconfident_model_does_not_pass_on_few_cycles():
    random = np.random.default_rng(0)
    judgements = []
    for _ in range(60):
        log_odds = random.normal(0, 1.5, 150)
        born, chance = (random.random(150) < expit(log_odds)).astype(int), expit(2 * log_odds)
        predictions = Predictions(BIRTH, born, np.c_[1 - chance, chance], np.arange(150), np.full((150, 2), 0.5))
        judgements.append(judge(assess(predictions, curves=False), POLICY))
    assert sum("beats_control" in named(each, PASS) for each in judgements) > 15
    assert sum(each.verdict is PASS for each in judgements) <= 3


def test_a_copy_of_the_control_does_not_pass():
    cycles = simulate(3000, np.random.default_rng(0))
    assert named(judge(assess(cycles.predicted(cycles.control)), POLICY), FAIL) == {"beats_control"}


def test_a_trivial_error_passes_however_significant():
    evidence = scaled(33_000, lambda cycles: np.where(cycles.band == 0, 1.12, 1.05))
    assert evidence.main.model.agreement.p < 1e-9
    assert evidence.main.model.hosmer_lemeshow.p < 1e-9
    assert judge(evidence, POLICY).verdict is PASS


def test_an_error_in_one_subgroup_fails_although_the_average_is_right():
    judgement = judge(scaled(10_000, lambda cycles: np.where(cycles.band == 3, 0.5, 1)), POLICY)
    assert named(judgement, FAIL) == {"subgroups.live_birth"}
    assert "Age band 4" in judgement.reasons[0]


def transfers(rows, twins_expected, twins_observed, splitting=0.0):
    """Births are well predicted. Exactly these many twins are expected of, and born from, the double transfers."""
    random = np.random.default_rng(0)
    cycles = simulate(rows, random)
    chance, double = expit(cycles.log_odds), cycles.subgroups["Multiple transfer"]
    twins = chance * double * twins_expected / (chance @ double)
    babies = cycles.born * (1 + (~double & (random.random(rows) < splitting)))
    babies[random.choice(np.flatnonzero(double & (babies == 1)), twins_observed, replace=False)] = 2
    model = np.column_stack([1 - chance, chance - twins, twins, np.zeros(rows)])
    control = np.column_stack([1 - cycles.control, np.outer(cycles.control, [0.9, 0.099, 0.001])])
    return assess(Predictions(BABIES, babies, model, cycles.patients, control, cycles.subgroups), curves=False)


def test_the_transfer_papers_excess_of_twins_blocks():
    judgement = judge(transfers(32_700, 1048, 788), POLICY)
    assert named(judgement, FAIL) == {"residuals.multiple", "subgroups.multiple"}
    assert len(judgement.reasons) == 1
    assert "twins or more" in judgement.reasons[0]
    assert judge(transfers(32_700, 850, 788), POLICY).verdict is PASS


def test_rare_events_need_no_proof():
    assert judge(transfers(1500, 6, 2), POLICY).verdict is PASS


def test_twins_that_are_called_impossible_block():
    assert named(judge(transfers(32_700, 850, 788, splitting=0.013), POLICY), FAIL) >= {"subgroups.multiple"}


@pytest.mark.parametrize(
    ("events", "rows", "verdict"), [(4, 800, PASS), (12, 800, UNSURE), (30, 800, FAIL), (0, 0, UNSURE)]
)
def test_a_rate_must_be_shown_under_its_limit(events, rows, verdict):
    limit = RateLimit("low_risk", "Ectopics in the low-risk group", events, rows, 0.02)
    assert judge(evidence_of("Good", 3000), POLICY, rate_limits=[limit]).verdict is verdict


def test_the_ectopic_default_can_be_met_by_forty_events():
    random = np.random.default_rng(0)
    passes = {"ectopic": 0, "live_birth": 0}
    for _ in range(50):
        chance = expit(random.normal(-4.3, 1.8, 900))
        model, control = np.column_stack([1 - chance, chance]), np.tile([0.955, 0.045], (900, 1))
        observed = (random.random(900) < chance).astype(int)
        predictions = Predictions(Outcome.binary("ectopic", "an ectopic"), observed, model, np.arange(900), control)
        for family in passes:
            passes[family] += judge(assess(predictions, curves=False), policy_for(family)).verdict is PASS
    assert passes["ectopic"] >= 45
    assert passes["live_birth"] < 30


def test_the_cycles_asked_for_settle_the_question():
    random = np.random.default_rng(1)
    settled = []
    while len(settled) < 10:
        sample = MODELS["Good"](simulate(300, random), random)
        judgement = judge(assess(sample, curves=False), POLICY)
        if judgement.verdict is UNSURE and "failure" not in judgement.reasons[-1] and judgement.more_cycles < 5000:
            assert f"{judgement.more_cycles:,} more" in judgement.reasons[-1]
            # The same patients over again, as new ones: the estimates hold, and only their precision grows.
            copy, rows = np.divmod(np.arange(300 * round(1 + judgement.more_cycles / 300)), 300)
            patients = sample.patients[rows] + 300 * copy
            more = Predictions(
                sample.outcome, sample.observed[rows], sample.model[rows], patients, sample.control[rows]
            )
            settled.append(not named(judge(assess(more, curves=False), POLICY), UNSURE))
    assert sum(settled) >= 9


def test_a_handful_of_events_proves_nothing():
    judgement = judge(evidence_of("Good", 25), POLICY)
    assert (judgement.verdict, named(judgement, UNSURE) >= {"size", "skill"}) == (UNSURE, True)
    assert judgement.more_cycles >= 10


def test_a_used_window_asks_for_more_but_fails_no_sooner():
    evidences = [evidence_of("Good", 300, seed) for seed in range(20)]
    fresh, used = ([judge(each, POLICY, window_uses=uses).verdict for each in evidences] for uses in (0, 9))
    assert used.count(PASS) < fresh.count(PASS)
    assert used.count(FAIL) == fresh.count(FAIL)


def test_error_rates_in_a_short_simulation():
    random = np.random.default_rng(0)
    # Each bound is the published target less, or plus, two standard errors of so few runs.
    assert pass_rate("Good", 300, 100, random) >= 0.5
    assert pass_rate("Good", 600, 100, random) >= 0.84
    for model in list(MODELS)[1:-1]:
        assert pass_rate(model, 300, 50, random) <= 0.11, model
    assert sum(worse_on_one_window(300, random) for _ in range(10)) <= 2


def test_a_champion_is_suspended_only_on_clear_failure():
    random = np.random.default_rng(0)
    assert not suspended(1.1, 100, 300, random)
    assert all(suspended(2, 1, 600, random) for _ in range(10))
    assert judge_champion(None, POLICY).verdict is UNSURE


def test_two_patients_cannot_suspend_a_champion():
    predictions = Predictions(BIRTH, np.array([1, 0]), np.array([[0.5, 0.5], [0.99, 0.01]]), np.arange(2))
    judgement = judge_champion(assess(predictions), POLICY)
    assert (judgement.verdict, judgement.lapsed) == (UNSURE, False)


def test_a_champion_can_lapse_without_being_suspended():
    cycles = simulate(600, np.random.default_rng(0))
    chance = expit(cycles.log_odds)
    evidence = assess(replace(cycles.predicted(chance * cycles.born.sum() / chance.sum() / 0.74), control=None))
    judgement = judge_champion(evidence, POLICY)
    assert (judgement.verdict, judgement.lapsed) == (UNSURE, True)


def verdict(value, lapsed=False):
    return Judgement(verdict=value, reasons=[] if value is PASS else ["Because."], lapsed=lapsed)


def gain(z, events=300):
    """A gain of nothing, which lies `z` standard errors above the margin."""
    figures = {"log_loss": 0.55, "other_log_loss": 0.56, "log_likelihood_ratio": 10, "auc_gain": None}
    return ModelComparison(
        rows=1000, patients=800, events=events, log_loss_gain=Estimate.normal(0, 0.005 / z), **figures
    )


@pytest.mark.parametrize(
    ("challenger", "champion", "comparison", "uses", "promote", "suspend"),
    [
        (PASS, None, None, 0, True, False),
        (UNSURE, None, None, 0, False, False),
        (PASS, verdict(PASS), gain(3), 0, True, False),
        (PASS, verdict(PASS), gain(2), 5, False, False),
        (PASS, verdict(PASS), gain(2), 0, True, False),
        (PASS, verdict(PASS), gain(1.5), 0, False, False),
        (PASS, verdict(PASS), gain(9, events=5), 0, False, False),
        (PASS, verdict(UNSURE), gain(1), 0, False, False),
        (PASS, verdict(UNSURE), None, 0, False, False),
        (PASS, verdict(UNSURE, lapsed=True), gain(1), 0, True, False),
        (PASS, verdict(FAIL), gain(1), 0, True, True),
        (FAIL, verdict(PASS), gain(9), 0, False, False),
        (FAIL, verdict(UNSURE, lapsed=True), gain(9), 0, False, False),
        (Verdict.ERROR, verdict(FAIL), None, 0, False, True),
    ],
)
def test_succession(challenger, champion, comparison, uses, promote, suspend):
    succession = succeed(Case(POLICY, verdict(challenger), champion, comparison, uses))
    assert (succession.promote, succession.suspend) == (promote, suspend)
    assert not suspend or "Because." in succession.reason


def test_a_familys_own_settings_come_last():
    default = {"ratio_margin": [0.8, 1.25], "approval_required": True}
    assert policy_for("transfer", default).ratio_margin == (0.8, 1.25)
    assert policy_for("ectopic", default) == Policy(ratio_margin=(0.5, 2), approval_required=True)
    assert policy_for("ectopic", default, {"ratio_margin": [0.6, 1.6]}).ratio_margin == (0.6, 1.6)


@pytest.mark.parametrize(
    "settings", [{"ratio_margin": (1.33, 0.75)}, {"alpha": 5}, {"alpha": 0}, {"suspension_alpha": 0.2}, {"alfa": 0.05}]
)
def test_a_senseless_policy_is_refused(settings):
    with pytest.raises(ValidationError):
        Policy(**settings)


@pytest.mark.parametrize(("challenger", "promote"), [(PASS, True), (UNSURE, False)])
def test_an_outdated_champion_gives_way_to_any_challenger_that_passes(challenger, promote):
    succession = succeed(Case(POLICY, verdict(challenger), verdict(PASS), outdated="its method no longer competes"))
    assert (succession.promote, succession.suspend) == (promote, False)


def test_a_model_that_is_right_on_average_but_twofold_wrong_in_its_lowest_tenth_fails():
    random = np.random.default_rng(0)
    chance = expit(random.normal(-0.8, 0.9, 8000))
    lowest, low = (chance < np.quantile(chance, share) for share in (0.1, 0.3))
    born = random.random(8000) < chance * np.select([lowest, low], [2, 0.55], 1)
    model, control = (np.column_stack([1 - each, each]) for each in (chance, np.full(8000, 0.32)))
    found = judge(assess(Predictions(BIRTH, born.astype(int), model, np.arange(8000), control), curves=False), POLICY)
    assert [each.name for each in found.criteria if each.verdict is FAIL] == ["risk_groups.live_birth"]
    assert "Risk group 1 of 10" in found.reasons[0]
