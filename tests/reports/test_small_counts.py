"""A reader of reports tries to recover their small counts: directly, from rates, by subtraction and by bounds."""

import gzip
import html
import json
import re
from functools import cache
from itertools import combinations, product
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from ivfml import validate
from ivfml.data.outcome import BIRTH
from ivfml.families.ectopic.options import EctopicOptions
from ivfml.families.ectopic.tables import risk_group_table
from ivfml.families.family import RateLimit
from ivfml.models.options import Options
from ivfml.promotion.gate import judge
from ivfml.promotion.policy import policy_for
from ivfml.promotion.required_criteria import under_limit
from ivfml.public import Figures, count, public, public_metrics
from ivfml.reports.card import model_card
from ivfml.reports.dossier import render_dossier
from ivfml.simulate.clinic import Clinic, simulate
from ivfml.training.job import Job, train
from ivfml.training.report import TrainingReport
from ivfml.validation.assess import assess
from ivfml.validation.evidence import Agreement
from ivfml.validation.predictions import Predictions

pytestmark = pytest.mark.xdist_group("small counts")

COUNTS = {"rows", "patients", "observed", "events", "rows_in", "training", "validation", "confusion"}
VARIABLES = (("Age under 35", "Age 35 to 39", "Age 40 and over"), ("Fresh", "Frozen"), ("Single", "Multiple"))
CASES = [("transfer", 500), ("transfer", 1200), ("ectopic", 1500), ("ectopic", 4000)]


@cache
def trained(family, patients):
    export = simulate(Clinic("own", patients), seed=3).export()
    return train(Job("own", family, export, Options(folds=2), policy_for(family)))


def small(n):
    return 0 < n < 5


def less(whole, *parts):
    """A difference, as far as its terms are numbers."""
    return whole - sum(part for part in parts if part != "<8") if whole != "<8" else 0


def walk(document, key=""):
    """Every value of a JSON document, with the key that it stands under."""
    yield key, document
    if isinstance(document, dict):
        for name, value in document.items():
            if not (name == "rows" and document.get("kind") == "table"):
                yield from walk(value, name)
    elif isinstance(document, list):
        for value in document:
            yield from walk(value, key)


def agreements(document):
    return [value for _, value in walk(document) if isinstance(value, dict) and "observed" in value]


def recovered(document):
    """The small counts that a report's JSON states, or that one subtraction gives."""
    found = [value for key, value in walk(document) if key in COUNTS and type(value) is int]
    found += [less(each["rows"], each["observed"]) for each in agreements(document)]
    flow = document["flow"]
    steps = [flow["training"], flow["validation"], *(left["rows"] for left in flow["left_out"])]
    if type(flow["rows_in"]) is int:
        found.append(flow["rows_in"] - sum(rows for rows in steps if type(rows) is int))
    events = (document["evidence"] or {}).get("events", [])
    totals = [event["model"]["agreement"]["observed"] for event in events]
    found += [less(totals[0], other) for other in totals[1:]]
    for event, names in product(events, VARIABLES):
        whole = event["model"]["agreement"]
        groups = [group["agreement"] for group in event["subgroups"] if group["label"].startswith(names)]
        for some in (some for size in (1, 2, 3) for some in combinations(groups, size)):
            rows, observed = (less(whole[key], *(group[key] for group in some)) for key in ("rows", "observed"))
            found += [rows, observed, rows - observed]
    for event in (event for event in events if event["curves"]):
        counted = np.rint(np.array(event["curves"]["roc"]["y"]) * event["model"]["agreement"]["observed"])
        found += np.diff(counted).tolist()
    for table in (value for _, value in walk(document) if isinstance(value, dict) and value.get("kind") == "table"):
        cells = (row[table["columns"].index(name)] for row in table["rows"] for name in table["counts"])
        found += [cell for cell in cells if type(cell) is int]
    return [n for n in found if small(n)]


@pytest.mark.parametrize(("family", "patients"), CASES)
def test_the_json_of_a_review_gives_no_small_count(family, patients):
    report = trained(family, patients).report
    assert recovered(report.model_dump(mode="json")), "The stored report must have something to find."
    assert recovered(report.public().model_dump(mode="json")) == []
    metrics = public_metrics(report.evidence.metrics())
    assert not any(small(value) for name, value in metrics.items() if name.endswith("events"))


@pytest.mark.parametrize(("family", "patients"), CASES)
def test_no_format_holds_a_figure_that_rests_on_a_small_count(family, patients):
    found = trained(family, patients)
    page = html.unescape(render_dossier(found.report, found.model, {}, version=1))
    document = found.report.public().model_dump_json()
    texts = " ".join([re.sub("<[^>]+>", " ", page), model_card(found.report.public(), found.model, {}), document])
    rare = [each for each in agreements(found.report.evidence.model_dump()) if small(each["observed"])]
    assert rare
    for each in rare:
        assert f"{each['expected'] / each['rows']:.1%} expected, {each['observed'] / each['rows']:.1%}" not in texts
        assert not any(repr(figure) in texts for figure in (each["ratio"]["value"], each["rate_high"], each["z"]))


def validated(rows, births):
    """300 cycles with 90 births, and then the planted ones, which alone are frozen."""
    chance = np.r_[np.linspace(0.1, 0.5, 300), np.full(rows, 0.3)]
    born = np.r_[np.diff(np.floor(np.r_[0, chance[:300]].cumsum() + 0.5)), np.arange(rows) < births].astype(int)
    order = np.arange(len(born))
    control = np.tile([0.7, 0.3], (len(born), 1))
    groups = {"Fresh": order < 300, "Frozen": order >= 300}
    return assess(Predictions(BIRTH, born, np.column_stack([1 - chance, chance]), order, control, subgroups=groups))


def events_told(agreement):
    """Every way in which an agreement gives its number of events."""
    rows, expected = agreement.rows, agreement.expected
    return {agreement.observed, round(agreement.ratio.value * expected), round(agreement.observed_rate * rows)}


@pytest.mark.parametrize("births", [1, 2, 3, 4])
def test_subtracting_overlapping_reports_or_subgroups_does_not_give_a_planted_count(births):
    earlier, later = validated(0, 0), validated(12, births)

    def differences(earlier, later, metrics):
        before, after = (events_told(each.main.model.agreement) for each in (earlier, later))
        before |= events_told(later.main.subgroups[0].agreement)
        for told, found in ((before, metrics(earlier)), (after, metrics(later))):
            told |= {found["events"], round(found["observed_expected"] * found["expected"])}
        return {one - other for one in after for other in before}

    assert differences(earlier, later, lambda each: each.metrics()) == {births}
    assert differences(earlier.public(), later.public(), lambda each: public_metrics(each.metrics())) <= {0, 5}
    assert public_metrics(later.metrics())["events"] in (90, 95)


def test_counts_that_round_alike_give_the_same_calibration_figures_and_sentences():
    def shown(births):
        evidence = validated(12, births)
        found, metrics = evidence.public().main.model, public_metrics(evidence.metrics())
        criteria = {each.name: each for each in judge(evidence, policy_for("live_birth")).criteria}
        assert metrics["observed_expected"] == found.agreement.ratio.value == criteria["observed_expected"].value
        assert metrics["calibration_in_the_large"] == found.intercept.value
        told = [criteria[name].reason for name in criteria if name.startswith(("observed_expected", "residuals"))]
        return (
            found.agreement.observed,
            found.agreement.ratio.value,
            found.agreement.z,
            round(found.intercept.value, 2),
            *told,
        )

    assert len({shown(births) for births in range(3, 8)}) == 1


def test_new_evidence_is_public_with_no_code_of_its_own():
    class Stages(Figures):
        transfers: int
        by_stage: dict[str, Agreement]

    groups = {each.label: each.agreement for each in validated(12, 3).main.subgroups}
    shown = public({"stages": Stages(transfers=312, by_stage=groups)})["stages"].model_dump()
    frozen = shown["by_stage"]["Frozen"]
    assert (shown["transfers"], frozen["rows"], frozen["observed"], frozen["ratio"]) == (310, 10, "<8", None)


@pytest.mark.parametrize(
    "path",
    sorted(Path(__file__).parents[1].glob("formats/*/*.report.json.gz")),
    ids=lambda path: f"{path.parent.name}-{path.name}",
)
def test_a_report_that_a_release_stored_keeps_its_verdicts_and_gives_no_small_count(path):
    text = gzip.decompress(path.read_bytes())
    shown, stored = TrainingReport.model_validate_json(text).public().model_dump(mode="json"), json.loads(text)
    assert recovered(shown) == []
    assert [each for key, each in walk(shown["judgement"]) if key == "verdict"] == [
        each for key, each in walk(stored["judgement"]) if key == "verdict"
    ]
    exact = [each for each in agreements(stored["evidence"]) if small(each["observed"]) and each["ratio"]]
    ratios = [each for each in shown["judgement"]["criteria"] if each["label"].startswith("Observed/expected for")]
    values = {each["value"] for each in ratios}
    assert values.isdisjoint(each["ratio"]["value"] for each in exact)


def test_the_risk_groups_read_the_same_whichever_small_counts_are_true():
    def shown(missed, elsewhere):
        # The totals of each outcome are known, so other groups make up the difference.
        counts = np.array(
            [
                (412 - missed, missed, 0),
                (0, elsewhere, 52 - elsewhere),
                (60, 22 - missed, 8 + missed),
                (9, 27 - elsewhere, 3 + elsewhere),
            ]
        )
        groups, observed = (index.ravel().repeat(counts.ravel()) for index in np.indices(counts.shape))
        return public(risk_group_table(groups, observed, EctopicOptions(), "a test")).rows

    assert len({str(shown(*each)) for each in product(range(1, 5), repeat=2)}) == 1
    assert shown(1, 1)[0][8] == "≤ 3.6%"


def test_a_safety_limit_reads_the_same_for_up_to_seven_events():
    limits = (RateLimit("missed", "Missed", events, 900, 0.03) for events in range(8))
    (criterion,) = {under_limit(limit, policy_for("ectopic")).criterion(0, 0.05) for limit in limits}
    assert (criterion.verdict, criterion.value, criterion.withheld) == ("pass", None, True)


def test_rounding_does_not_carry_an_interval_across_the_limit_that_it_met():
    # Eight of 805 are under 2% at this level, and the ten that are shown would not be.
    found = under_limit(RateLimit("missed", "Missed", 8, 805, 0.02), policy_for("ectopic")).criterion(0, 0.05)
    assert (found.verdict, found.value, found.high) == ("pass", pytest.approx(10 / 805, abs=1e-4), 0.02)


def test_no_criterion_has_figures_where_the_main_event_is_rare():
    report = trained("ectopic", 400).report
    assert small(report.evidence.main.model.agreement.observed)
    assert {each.value for each in report.judgement.criteria} == {None}


def test_the_python_api_withholds_a_validation_of_too_few_events():
    table = pd.DataFrame({"born": np.arange(200) < 3, "chance": np.linspace(0.2, 0.01, 200)})
    found = validate(table, outcome="born", prediction="chance")
    assert (found.metrics, found.tables) == ({"n": 200, "patients": 200}, {})
    assert "Figures withheld" in found.html()


@pytest.mark.parametrize("ids", [True, False])
def test_a_dossier_counts_patients_only_where_there_are_ids(ids):
    found = trained("transfer", 500)
    assert found.report.has_patient_ids
    report = found.report.model_copy(update={"has_patient_ids": ids})
    page = render_dossier(report, found.model, {}, version=1)
    claims = (f"of {count(report.evidence.patients)} patients", "No patient is in both")
    assert [claim in page for claim in claims] == [ids, ids]
