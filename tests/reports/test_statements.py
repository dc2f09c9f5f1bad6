"""What a dossier says was done is what its version's model and report show."""

import html

import pytest

from ivfml.promotion.verdict import Verdict
from ivfml.reports.dossier import render_dossier
from ivfml.reports.page import sentence
from ivfml.reports.statements import Statements
from tests.reports import by_hand
from tests.reports.test_equations import stored, trained

UNCHANGED = "the very fit that was validated"


@pytest.fixture
def found():
    return trained("pre_treatment", "journey", for_readers=True)


def tripod(report, model):
    rows = by_hand.Page(render_dossier(report, model, {}, version=1)).table("tripod-answered")
    return {str(row["Item"]): row for row in rows}


def test_a_refitted_journey_is_not_called_the_validated_fit(found):
    told = tripod(found.report, found.model)["12f, 24"]["For this version"]
    assert UNCHANGED not in told
    assert all(words in told for words in ("fitted to all", "current level", "training period alone"))


def test_a_later_version_does_not_repeat_the_first_ones_refit(found):
    report, model = found.report.model_copy(update={"updates": 1}), found.model
    kept = model.model_copy(update={"predictor": model.validated, "validated": None, "recent_until": None})
    told = Statements(report.public(), kept).updating
    assert "no new validation" in told
    assert "fitted" not in told


def test_a_fit_that_never_moved_is_called_the_validated_one(found):
    report = found.report.model_copy(update={"refit": ""})
    assert UNCHANGED in Statements(report.public(), stored("format-1/pre_treatment")).updating


def test_the_checklist_points_only_to_sections_that_are_there(found):
    report = found.report.model_copy(update={"evidence": None, "cohorts": []})
    page = html.unescape(render_dossier(report, found.model, {}, version=1))
    rows = tripod(report, found.model)
    assert all(f"<h2>{title}</h2>" in page for row in rows.values() for title in row["Where"].split("; ") if title)
    assert "23a" not in rows
    assert "too few mature cycles" in rows["12a"]["For this version"]


@pytest.mark.parametrize(("verdict", "apart"), [(Verdict.PASS, True), (Verdict.FAIL, False)])
def test_validation_rows_are_said_to_play_no_part_only_where_the_journey_did_not_fail(found, verdict, apart):
    journey, rival = found.report.candidates[:2]
    judged = journey.judgement.model_copy(update={"verdict": verdict})
    candidates = [
        journey.model_copy(update={"chosen": False, "judgement": judged}),
        rival.model_copy(update={"chosen": True, "cross_validated_log_loss": 0.1}),
    ]
    report = found.report.model_copy(update={"candidates": candidates})
    assert ("played no part" in Statements(report.public(), found.model).selection) == apart


def test_code_in_a_sentence_is_marked_and_the_rest_is_escaped():
    assert sentence("Run `a > b` <now>") == "Run <code>a &gt; b</code> &lt;now&gt;"
