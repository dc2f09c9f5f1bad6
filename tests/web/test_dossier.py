import csv
import html
import io
import re
import zipfile
from datetime import timedelta

import pytest

from ivfml.families import catalogue
from ivfml.operations.champions import reviews, serving
from ivfml.promotion.verdict import Verdict
from ivfml.registry.entries import Action, Rejudged, now
from ivfml.registry.record import REJUDGED, Note
from ivfml.reports.card import model_card
from ivfml.reports.dossier import render_dossier
from ivfml.training.report import RowCount
from tests.web.network import MARKUP

pytestmark = pytest.mark.xdist_group("web")

SECTIONS = (
    "Criteria; Intended use; Flow of rows; Cohorts; Discrimination; Calibration; Clinical usefulness; Residuals; "
    "Subgroups; Reclassification; Candidates; The model in detail; Other clinics; Lineage; Limits; TRIPOD+AI"
)


@pytest.fixture
def trained(site):
    return serving.report(site.workspace, "harbour", "transfer", 1), serving.champion(
        site.workspace, "harbour", "transfer"
    ).model


@pytest.mark.parametrize("family", catalogue.usual())
def test_every_family_has_a_whole_dossier_that_needs_no_network(site, family):
    page = reviews.dossier(site.workspace, "harbour", family, 1)
    report = serving.report(site.workspace, "harbour", family, 1)
    # So few pregnancies are ectopic that their reclassification would give away a small count.
    withheld = {"Reclassification"} if family == "ectopic" else set()
    assert set(SECTIONS.split("; ")) - withheld <= set(re.findall("<h2>(.*?)</h2>", page))
    text = html.unescape(page)
    assert all(criterion.limit in text for criterion in report.judgement.criteria)
    assert all(candidate.label in text for candidate in report.candidates)
    assert not re.search(r"<script|<link rel=.style|<[^>]*\ssrc=|url\(|https?://", re.sub('"[^"]*"', '""', page))
    anchors = re.findall(r' id="([^"]+)"', page)
    assert len(anchors) == len(set(anchors))
    assert set(re.findall(r'href="#([^"]+)"', page)) <= set(anchors)


def test_no_patient_id_is_in_a_dossier(site):
    export = (site.root / "exports/harbour").rglob("cycles.csv")
    ids = {line.split(",")[0] for line in next(export).read_text().splitlines()[1:]}
    assert len(ids) > 1000
    for family in catalogue.usual():
        assert ids.isdisjoint(re.findall(r"[\w-]+", reviews.dossier(site.workspace, "harbour", family, 1)))


def test_a_failure_opens_with_its_reasons(trained):
    report, model = trained
    failed = report.judgement.model_copy(update={"verdict": Verdict.FAIL, "reasons": ["Twins are overestimated."]})
    page = render_dossier(report.model_copy(update={"judgement": failed}), model, {}, version=1)
    assert page.index("Failed validation") < page.index("Twins are overestimated.") < page.index("<h2>Criteria")
    assert "Passed validation" not in page


def test_a_few_rows_left_out_are_not_counted_aloud(trained):
    report, model = trained
    left_out = [RowCount(reason="Carrier", rows=3), RowCount(reason="Too recent", rows=97)]
    flow = report.flow.model_copy(update={"left_out": left_out, "rows_in": 1100, "training": 700, "validation": 300})
    page = render_dossier(report.model_copy(update={"flow": flow}), model, {}, version=1)
    assert re.findall(r"Left out: [^<]*</th><td[^>]*>([^<]*)", page) == ["&lt;8", "95"]


def test_names_stay_text_and_lenders_stay_unnamed(trained):
    report, model = trained
    odd = report.model_copy(update={"clinic": MARKUP, "limits": [f"[a](b) {MARKUP}"], "borrowed_from": ["quarry"]})
    page, card = (
        render_dossier(odd, model, {MARKUP: MARKUP}, version=1),
        model_card(odd.public(), model, {MARKUP: MARKUP}),
    )
    assert "<img" not in page
    assert r'- \[a\](b) "\>\<img src=x\>' in card
    assert not re.search(r"(?<!\\)<", card)
    assert "1 other clinic" in page
    assert "quarry" not in page + card


def test_a_dossier_compares_only_the_clinics_that_its_reader_may_see(site):
    own = site.workspace.version("harbour", "transfer", 1).result
    for clinic in ("lakeside", "quarry"):
        site.workspace.record.append(notes=[Note.of(own.model_copy(update={"clinic": clinic}))])

    def compared(page):
        return 'id="other-clinics"' in page, "lakeside" in page, "quarry" in page

    path = "/clinics/harbour/models/transfer/versions/1/dossier"
    assert compared(site.user("all").get(path).text) == (True, True, True)
    assert compared(site.user("two", clinics=["harbour", "quarry"]).get(path).text) == (True, False, True)
    assert compared(site.user("one", clinics=["harbour"]).get(path).text) == (False, False, False)
    assert compared(reviews.dossier(site.workspace, "harbour", "transfer", 1)) == (False, False, False)


def test_dossiers_have_distinct_titles_and_a_way_back(site):
    user, model = site.user(), "/clinics/harbour/models/live_birth"
    pages = {version: user.get(f"{model}/versions/{version}/dossier").text for version in (1, 2)}
    assert len({re.search("<title>(.*?)<", page)[1] for page in pages.values()}) == 2
    assert all(f'href="{model}?version={version}"' in page for version, page in pages.items())


def test_an_auditor_gets_a_day_as_it_stood_and_every_decision(site):
    record, model, today = site.workspace.record, ("harbour", "live_birth"), now()
    tomorrow = today + timedelta(days=1)
    stored = site.workspace.version(*model, 1)
    rejudged = Rejudged(
        at=tomorrow, result=stored.result, report=stored.report.replace('"limits":[', '"limits":["LATER",')
    )
    standing = record.standing(*model).then(Action.REJECTED, 1, "=bob", f"Wrong {MARKUP}")
    record.append(
        decisions=[standing.decisions[-1].model_copy(update={"at": tomorrow})],
        notes=[Note(REJUDGED, *model, "1", rejudged)],
    )
    assert all(text in reviews.dossier(site.workspace, *model, 1) for text in ("LATER", "was withdrawn"))

    user = site.user(clinics=["harbour"])
    link = re.search(r'href="([^"]+/audit[^"]+)"', user.get(f"/history?on={today.date()}").text)[1]
    with zipfile.ZipFile(io.BytesIO(user.get(link).content)) as bundle:
        files = {name: bundle.read(name).decode() for name in bundle.namelist()}
    assert "live_birth-v2.html" not in files
    assert not any(text in files["live_birth-v1.html"] for text in ("LATER", "withdr"))
    assert ["Withdrew version 1", "'=bob"] in [row[2:4] for row in csv.reader(io.StringIO(files["decisions.csv"]))]
    assert "&lt;img" in files["index.html"]
    assert set(re.findall(r'<a href="([^"#]+)"', files["index.html"] + files["live_birth-v1.html"])) <= set(files)
    assert user.get("/clinics/harbour/audit", params={"on": str(tomorrow.date())}).status_code == 422
