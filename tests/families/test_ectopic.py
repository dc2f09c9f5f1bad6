import gzip
import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pydantic import ValidationError
from scipy.spatial import KDTree

from ivfml.analyses.ectopic import analyse
from ivfml.data.patients import patients_from
from ivfml.errors import NotApplicableError
from ivfml.families import answers
from ivfml.families.cohort import build_cohort
from ivfml.families.ectopic.definition import FAMILY
from ivfml.families.ectopic.fit import maximum_likelihood, paper_terms
from ivfml.families.ectopic.follow_up import FOLLOW_UP
from ivfml.families.ectopic.groups import LOW_RISK, PREGNANCY, risk_groups
from ivfml.families.ectopic.options import EctopicOptions
from ivfml.families.ectopic.tables import group_tables, risk_group_table
from ivfml.families.family import CATEGORY
from ivfml.models.model import Model
from ivfml.models.options import Options
from ivfml.promotion.policy import policy_for
from ivfml.public import public
from ivfml.reports.cells import formatted
from ivfml.reports.dossier import render_dossier
from ivfml.simulate.clinic import Clinic, simulate
from ivfml.training.job import Job, train
from ivfml.training.report import TrainingReport

pytestmark = pytest.mark.xdist_group("ectopic")

REFERENCE = Path(__file__).parents[1] / "reference"
THRIVING = {
    "age": 33,
    "cycle_type": "fresh",
    "embryos_transferred": 1,
    "diagnosis": "male",
    "hcg14": 830,
    "hcg21": 15600,
}


@pytest.fixture(scope="module")
def export():
    return simulate(Clinic(patients=12_000), seed=1).export()


def run(export, **options):
    return train(Job("north", "ectopic", export, Options(ectopic=options), policy_for("ectopic")))


@pytest.fixture(scope="module")
def trained(export):
    return run(export)


def answer(model, **change):
    return answers.answer(model, patients_from([THRIVING | change])).table.iloc[0]


def test_the_papers_model_reaches_rs_likelihood_from_raw_hcg():
    table = pd.read_csv(REFERENCE / "early_pregnancy.csv").rename(columns={"cause": "diagnosis"})
    table[CATEGORY] = table["outcome"].map(PREGNANCY.levels.index)
    expected = json.loads((REFERENCE / "expected.json").read_text())["multinomial"]
    fit = maximum_likelihood(paper_terms(table), table)
    assert (fit.supremum, fit.aic - 2 * fit.shortfall) == pytest.approx((expected["loglik"], expected["aic"]), abs=1e-3)


def test_the_papers_counts_give_its_exact_intervals():
    counts = np.array([(1453, 7, 0), (2, 3, 47), (108, 43, 1), (13, 25, 1)])
    groups, observed = (index.ravel().repeat(counts.ravel()) for index in np.indices(counts.shape))
    low, *_, high = risk_group_table(groups, observed, EctopicOptions(), "the paper").rows
    assert low[1] == pytest.approx(0.8573, abs=1e-4)
    assert (low[5], low[9]) == (7 / 1460, "under 10%")
    assert high[5:8] == pytest.approx([25 / 39, 0.4718, 0.7880], abs=1e-4)


@pytest.mark.parametrize(
    ("ectopic", "biochemical", "group"),
    [
        (0.099, 0.499, "low risk"),
        (0.1, 0.0, "grey zone"),
        (0.3, 0.5, "likely biochemical"),
        (0.5, 0.5, "high risk"),
        (np.nan, np.nan, "grey zone"),
    ],
)
def test_groups_meet_at_the_papers_thresholds(ectopic, biochemical, group):
    probabilities = np.array([[1 - ectopic - biochemical, ectopic, biochemical]])
    assert list(FOLLOW_UP)[risk_groups(probabilities, EctopicOptions())[0]] == group


@settings(derandomize=True, max_examples=25)
@given(st.floats(0.01, 0.49), st.floats(0.01, 0.49))
def test_a_stricter_threshold_never_adds_to_the_low_risk_group(one, other):
    probabilities = np.random.default_rng(0).dirichlet([3, 1, 1], 200)
    strict, loose = (
        risk_groups(probabilities, EctopicOptions(low_risk_below=t)) == LOW_RISK for t in sorted([one, other])
    )
    assert not (strict & ~loose).any()


def test_thresholds_out_of_order_are_refused():
    with pytest.raises(ValidationError, match="less than high_risk_from"):
        EctopicOptions(low_risk_below=0.6)


def test_a_report_bounds_what_is_missed_without_giving_a_small_count_away():
    def shown(missed):
        observed = np.repeat([1, 0, 1], [missed, 600 - missed, 30 - missed])
        probabilities = np.repeat([[0.99, 0.01, 0], [0.2, 0.8, 0]], [600, 30 - missed], axis=0)
        return formatted(public(group_tables(probabilities, observed, EctopicOptions(), "a test")[1]))[0][2:]

    assert shown(1) == shown(4)
    assert shown(1)[-2:] == ["≤ 2.4%", "under 29%"]


def test_the_log_scale_beats_the_paper_and_passes(trained):
    loss = {each.name: each.cross_validated_log_loss for each in trained.report.candidates}
    assert loss["log_scale"] < 0.95 * loss["paper"]
    assert trained.report.judgement.verdict == "pass"


def test_the_low_risk_limit_alone_can_stop_promotion(export):
    judgement = run(export, low_risk_limit=0.002).report.judgement
    assert judgement.verdict != "pass"
    (unmet,) = (each for each in judgement.criteria if each.verdict != "pass")
    assert unmet.name == "low_risk_ectopic"
    assert "% of ectopics" in unmet.label


def test_typical_courses_fall_in_their_groups(trained):
    model = Model.from_json(trained.model.to_json())
    assert answer(model)["risk_group"] == "low risk"
    assert answer(model, hcg14=140, hcg21=90)["risk_group"] == "likely biochemical"
    slow = answer(model, hcg14=150, hcg21=900, diagnosis="tubal")
    assert (slow["risk_group"], slow["follow_up"]) == ("high risk", FOLLOW_UP["high risk"])


def stored(release, part):
    return gzip.decompress((REFERENCE.parent / "formats" / release / f"ectopic.{part}.json.gz").read_bytes())


@pytest.fixture(scope="module", params=["new", "format-1", "format-2"])
def model(request):
    if request.param == "new":
        return Model.from_json(request.getfixturevalue("trained").model.to_json())
    return Model.from_json(stored(request.param, "model"))


def is_seen_within_a_day(table):
    return table["follow_up"].str.contains("^A scan at once|Clinical review within 24 hours")


def test_nices_band_and_a_risk_of_five_percent_are_seen_within_a_day(model):
    table, _ = swept(model, np.geomspace(6, 20_000, 60), np.geomspace(0.01, 60, 120))
    in_48_hours = (table["hcg21"] / table["hcg14"]) ** (2 / 7)
    slow, risky = in_48_hours.between(0.5, 1.63) & (table["hcg21"] > 5), table["p_ectopic"] >= 0.05
    assert (slow & (table["p_ectopic"] < 0.05)).any()
    assert (risky & ~slow).any()
    assert is_seen_within_a_day(table[slow | risky]).all()
    assert not is_seen_within_a_day(table[table["risk_group"].eq("low risk") & ~risky]).any()
    assert table["follow_up"].str.contains("[Rr]epeat hCG (?:in 48 hours|that day).*shoulder tip.*at once").all()


def test_no_setting_lifts_the_review(model):
    loose = Options(ectopic={"low_risk_below": 0.9, "high_risk_from": 0.95, "biochemical_from": 0.01})
    rows = pd.DataFrame(THRIVING | {"hcg14": [950, 60, 200, 200], "hcg21": [902, 312, 19, 200]})
    table = answers.answer(model.model_copy(update={"options": loose}), patients_from(rows)).table
    assert is_seen_within_a_day(table).all()


@pytest.mark.parametrize(
    "change",
    [{"age": "old"}, {"hcg21": "1.150"}, {"hcg21": 2}, {"hcg14": 3}, {"hcg21_day": 19}, {"embryos_transferred": 0}],
)
def test_advice_is_whole_where_there_is_no_number(model, change):
    found = answer(model, **{"hcg14": 180, "hcg21": 400} | change)
    assert np.isnan(found["p_ectopic"])
    assert found["follow_up"] == found["next_step"]
    assert all(words in found["follow_up"] for words in ("review within 24 hours", "hCG in 48 hours", "fainting"))


@pytest.mark.parametrize("release", ["format-1", "format-2"])
def test_a_stored_dossier_gives_todays_advice(release):
    report = TrainingReport.model_validate_json(stored(release, "report"))
    page = render_dossier(report, Model.from_json(stored(release, "model")), {}, version=1)
    assert "Share of all ectopics" in page
    assert "Clinical review within 24 hours" in page
    assert "Two scans" not in page + report.model_dump_json()


@pytest.mark.parametrize("pair", [(3000, 6500), (1900, 1950), (1900, 2001), (4000, 300), (10, 9000), (60_000, 900_000)])
def test_a_pattern_that_the_data_lack_gets_no_number_and_urgent_advice(model, pair):
    found = answer(model, hcg14=pair[0], hcg21=pair[1])
    assert (np.isnan(found["p_ectopic"]), found["risk_group"], found["severity"]) == (True, "", "urgent")
    assert "at once" in found["follow_up"] == found["next_step"]


def test_a_slow_rise_keeps_the_follow_up_of_a_fall(model):
    assert all("follow hCG" in answer(model, hcg14=120, hcg21=second)["follow_up"] for second in (60, 125, 300, 700))


@pytest.mark.parametrize("day", ["unknown", "?", " Unknown "])
def test_an_unknown_day_is_not_the_standard_day(model, day):
    found = answer(model, hcg21_day=day)
    assert (found["reason_code"], found["reason_columns"], found["risk_group"]) == ("unknown", "hcg21_day", "")
    assert "review within 24 hours" in found["next_step"]
    assert answer(model, hcg21_day="NA")["risk_group"] == "low risk"


def test_an_urgent_pattern_comes_before_any_other_fault(model):
    assert answer(model, hcg14=3000, hcg21=3100, age="old", hcg14_day=12)["severity"] == "urgent"


def swept(model, firsts, rises):
    """The answers on a grid, and the rank of each follow-up. A refusal has none."""
    first, rise = (each.ravel() for each in np.meshgrid(firsts, rises, indexing="ij"))
    rows = pd.DataFrame(THRIVING | {"diagnosis": "tubal", "hcg14": first.round(2), "hcg21": (first * rise).round(2)})
    table = answers.answer(model, patients_from(rows)).table
    rank = table["follow_up"].map({advice: at for at, advice in enumerate(FOLLOW_UP.values())})
    return pd.concat([rows, table], axis=1), rank.to_numpy(float).reshape(len(firsts), -1)


def test_follow_up_never_steps_down_as_a_slow_pattern_gets_worse(model):
    table, rank = swept(model, np.geomspace(6, 20_000, 131), np.geomspace(0.01, 4.95, 97))
    assert {2, 3} <= set(rank[~np.isnan(rank)]) <= {1, 2, 3}
    for axis in (0, 1):
        assert not (rank < np.fmax.accumulate(rank, axis=axis)).any()
    refused = table[table["p_ectopic"].isna()]
    assert refused["next_step"].str.contains("review within 24 hours|^A scan at once").all()


def test_no_number_is_far_from_every_pregnancy_in_the_export(export, trained):
    table, _ = swept(trained.model, np.geomspace(6, 90_000, 60), np.geomspace(0.002, 500, 80))
    given = np.log(table.loc[table["p_ectopic"].notna(), ["hcg14", "hcg21"]])
    seen = np.log(export.cycles.query("hcg14 > 5 and hcg21 > 5")[["hcg14", "hcg21"]])
    assert len(given) > 400
    assert np.exp(KDTree(seen).query(given, p=np.inf)[0]).max() < 3


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        ({"hcg21": ">10000"}, "hcg21 is censored"),
        ({"hcg14": "<25", "hcg21": 60}, "hcg14 is censored"),
        ({"hcg14": "<5", "hcg21": 20}, "hcg14 is not above 5"),
        ({"hcg21": 5}, "hcg21 is not above 5"),
        ({"hcg14": None}, "hcg14 is blank"),
        ({"hcg21": None}, "hcg21 is blank"),
        ({"hcg14_day": 12}, "not taken on day 14"),
        ({"hcg21_day": 23}, "not taken on day 21"),
    ],
)
def test_an_unusable_hcg_gets_a_reason_and_no_group(trained, change, reason):
    found = answer(trained.model, **change)
    assert reason in found["reason"]
    assert np.isnan(found["p_ectopic"])
    assert found["risk_group"] == ""
    assert "review within 24 hours" in found["follow_up"]


def test_a_likely_biochemical_pregnancy_is_reviewed_unless_hcg_falls_steeply(trained):
    steep, falling, creeping = (answer(trained.model, hcg14=150, hcg21=later) for later in (12, 60, 450))
    assert steep["risk_group"] == falling["risk_group"] == creeping["risk_group"] == "likely biochemical"
    assert falling["p_ectopic"] < 0.05 < creeping["p_ectopic"]
    assert steep["follow_up"] == FOLLOW_UP["likely biochemical"]
    assert falling["follow_up"] == creeping["follow_up"] == FOLLOW_UP["grey zone"]


def test_the_day_is_asked_for_and_the_right_one_may_be_stated(trained):
    assert {"hcg14_day", "hcg21_day"} <= {each.column.name for each in trained.model.inputs}
    assert answer(trained.model, hcg14_day=14, hcg21_day=21)["risk_group"] == "low risk"


def test_a_setting_leaves_frozen_transfers_out(export, trained):
    assert answer(trained.model, cycle_type="frozen")["risk_group"] == "low risk"
    assert "frozen" in answer(run(export, include_frozen=False).model, cycle_type="frozen")["reason"]


def test_the_analysis_finds_what_the_simulator_put_in(export):
    training = build_cohort(FAMILY, export, Options()).training(Options(), 0)
    found = {each.name: each for each in analyse(training)}
    screen = {row[0]: row[-1] for row in found["univariate-screen"].rows}
    assert max(screen["Main cause of infertility"], screen["hCG21 / hCG14, with its square"]) < 0.001
    assert min(found["model-choice"].rows, key=lambda row: row[-1])[0].startswith("Log scale")
    assert next(row for row in found["paper-coefficients"].rows if row[:2] == ["Ectopic", "tubal"])[3] > 0
    ectopic = found["smooth-hcg21"].series[0]
    assert ectopic.low[0] > 0 > ectopic.high[-1]
    assert all(row.value > 0.85 for row in found["split-auc"].rows)
    held = sum(sum(row[2:]) for row in found["split-confusion"].rows[3:])
    assert held / len(training.rows) == pytest.approx(0.25, abs=0.02)
    assert len(found["probability-grid"].rows) == 12
    assert sum(sum(row[2:5]) for row in found["probability-grid"].rows) == held


def test_a_handful_of_ectopics_is_not_analysed():
    training = build_cohort(FAMILY, simulate(Clinic(patients=100)).export(), Options()).training(Options(), 0)
    with pytest.raises(NotApplicableError, match="at least 10"):
        analyse(training)
