"""The review by clinic, on two simulated clinics whose questions the journey answers."""

import html
import json
import re
import shutil
import subprocess
from datetime import date
from functools import cache
from pathlib import Path

import pandas as pd
import pytest
from typer.testing import CliRunner

from ivfml import Workspace
from ivfml.cli.app import app
from ivfml.errors import IvfmlError, IvfmlWarning
from ivfml.families import catalogue
from ivfml.operations.champions import meeting, reviews
from ivfml.operations.opening import OpenWorkspace
from ivfml.operations.retraining import running
from ivfml.operations.retraining.planning import Request
from ivfml.operations.roles import Role
from ivfml.registry.entries import GATE, Action
from ivfml.reports.cells import show
from ivfml.simulate.clinic import Clinic, simulate
from ivfml.workspace import changes
from tests.platform.workspaces import COMMAND, add
from tests.web.conftest import Site
from tests.web.test_browser import CHROMIUM, QUIET

pytestmark = [
    pytest.mark.slow,
    pytest.mark.xdist_group("meeting"),
    pytest.mark.filterwarnings("ignore::ivfml.errors.IvfmlWarning"),
]

FIRST, SECOND, THIRD = date(2025, 3, 31), date(2025, 5, 31), date(2025, 6, 15)
FAMILIES = ["live_birth", "multi_cycle"]
CLINICS = {"alder": Clinic("alder", 3000), "birch": Clinic("birch", 3000)}
NETWORK = Path(__file__).parents[3] / "shared/data/network"


@cache
def table(clinic, day):
    return simulate(CLINICS[clinic], seed=ord(clinic[0])).table(day)


def retrain(root, day=None, clinics=("alder",), more=None, **gate):
    """With `gate` as the policy, and approval required unless it says otherwise."""
    settings = {"families": FAMILIES, "methods": {"folds": 2, "borrowing": {"clinics": 0}}, **(more or {})}
    own = {family: gate.pop(family) for family in FAMILIES if family in gate}
    settings["gate"] = {"default": {"approval_required": True, **gate}, **own}
    (root / "params.yaml").write_text(json.dumps(settings))
    for clinic in clinics if day else ():
        add(root, clinic, table(clinic, day), day)
    return running.retrain(OpenWorkspace.open(root, catch_up=False), Request(), servers=False, publish=False)


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    """Version 1 of both families serves at both clinics, and version 2 waits."""
    root = tmp_path_factory.mktemp("meeting") / "network"
    changes.create(root)
    retrain(root, FIRST, CLINICS, approval_required=False)
    assert [(row.champion, row.challenger) for row in retrain(root, SECOND, CLINICS)] == [(1, 2)] * 4
    return root


@pytest.fixture
def site(trained, tmp_path, monkeypatch):
    monkeypatch.setattr("ivfml.operations.mlflow_sync.MlflowSync.catch_up", lambda *_, **__: None)
    monkeypatch.setattr("ivfml.web.mlflow_updates.BackgroundSync.catch_up", lambda *_, **__: None)
    monkeypatch.chdir(shutil.copytree(trained, tmp_path / "network"))
    return Site(Path.cwd())


def ivfml(*arguments):
    done = CliRunner().invoke(app, arguments, catch_exceptions=False)
    return json.loads(done.stdout) if "--json" in arguments else done


def champions(site, clinic="alder"):
    return [site.workspace.record.champion(clinic, family) for family in FAMILIES]


def words(page):
    return " ".join(html.unescape(re.sub(r"<style>.*?</style>|<[^>]+>", " ", page.text, flags=re.S)).split())


def recent_chances(workspace, entry, cycles):
    """What `predict` gives the cycles of the entry's period, from the clinic's whole export."""
    recent = pd.to_datetime(cycles["cycle_date"]).between(entry["impact"]["first"], entry["impact"]["last"])
    if second := catalogue.family(entry["family"]).second_answer:
        cycles = cycles.assign(**{second.column: cycles[second.column].mask(recent)})
    answers = workspace.predict(entry["clinic"], entry["family"], cycles)
    return answers.loc[recent, f"p_{catalogue.family(entry['family']).outcome.events[0].name}"]


def test_the_figures_are_those_that_predict_gives_before_and_after(site):
    workspace, cycles = Workspace.open(), table("alder", SECOND)
    queue = ivfml("review", "alder", "--json")["queue"]
    before = [recent_chances(workspace, entry, cycles) for entry in queue]
    assert [each["version"] for each in ivfml("approve", "alder", "--json")["decisions"]] == [2, 2]
    assert (champions(site), champions(site, "birch")) == ([2, 2], [1, 1])
    for entry, told in zip(queue, before, strict=True):
        now = recent_chances(workspace, entry, cycles)
        assert (entry["mean_before"], entry["mean_after"]) == pytest.approx((told.mean(), now.mean()), abs=2e-4)
        assert entry["share_moved"] == pytest.approx(((now - told).dropna().abs() > 0.05).mean(), abs=0.01)
        young = now[cycles["age"].astype(float) < 35].mean()
        assert entry["impact"]["by_age"][0]["after"]["chance"] == pytest.approx(young, abs=2e-4)
        assert [each["cause"] for each in entry["impact"]["why"]] == ["new_outcomes"]


def test_a_clinic_without_figures_comes_first_and_a_decision_leads_to_the_next(site):
    for family in FAMILIES:
        reviews.reject(site.workspace, "birch", family, 1, actor="cy", reason="An audit")
    assert [each["clinic"] for each in ivfml("review", "--json")["clinics"]] == ["birch", "alder"]
    assert ivfml("review", "--json")["queue"][0]["mean_before"] is None
    ann = site.user()
    page = ann.get("/clinics/birch/review")
    assert "Its doctors have no figures" in page.text
    for _double_click in range(2):
        after = ann.press(page, "approve", reason="<b>Agreed</b>")
        assert (after.url.path, "you approved 2 versions for birch" in after.text) == ("/clinics/alder/review", True)
    assert ann.press(after, "reject").status_code == 409, "a rejection needs a reason"
    assert ann.press(after, "reject", reason="Not yet").url.path == "/reviews"
    assert (champions(site, "birch"), champions(site)) == ([2, 2], [1, 1])
    for path in ("/", "/clinics/alder/models"):
        assert "Version 2 rejected" in ann.get(path).text

    minutes = ann.get("/minutes")
    assert "attachment" in minutes.headers["content-disposition"]
    assert "<b>Agreed" not in minutes.text
    assert re.search("birch: withdrawn By cy.*birch: approved By ann.*Agreed.*alder: rejected.*Not yet", words(minutes))
    assert "New outcomes" in Workspace.open().minutes().read_text(encoding="utf-8")
    assert (
        "ann approved version 2"
        in ann.get("/history", params={"on": minutes.headers["content-disposition"][-16:-6]}).text
    )


def test_a_set_is_decided_whole_or_not_at_all(site):
    record = site.workspace.record
    standing = record.standing("alder", "multi_cycle").then(Action.SUSPENDED, 2, GATE, "It failed.")
    record.append(decisions=standing.then(Action.QUEUED, 2, GATE, "Again.").decisions[-2:])
    before = record.decisions()
    with pytest.raises(IvfmlError, match="cannot simply serve"):
        Workspace.open().approve("alder")
    assert record.decisions() == before
    made = Workspace.open().approve("alder", override=True, reason="A pilot")
    assert [each.override for each in made] == [False, True]
    with pytest.raises(IvfmlError, match="Nothing awaits approval at alder"):
        Workspace.open().approve("alder")


def test_a_retraining_that_lands_under_an_open_review_refuses_its_decision(site):
    ann, software = site.user(), site.software(role=Role.REVIEWER)
    page, other = ann.get("/clinics/alder/review"), ann.get("/clinics/birch/review")
    seen = {each["clinic"]: each["last_decision"] for each in software.get("/api/v1/reviews").json()["clinics"]}
    retrain(site.root, THIRD)
    refused = ann.press(page, "approve", reason="Looks right")
    assert (refused.status_code, "A retraining has changed" in refused.text) == (409, True)
    assert software.post("/api/v1/clinics/alder/decisions/approve", json={"seen": seen["alder"]}).status_code == 409
    assert champions(site) == [1, 1]
    assert ann.press(other, "approve").is_success, "another clinic's review still stands"
    ann.press(refused, "approve")
    assert (champions(site), site.workspace.record.decisions()[-1].reason) == ([3, 3], "Looks right")


def test_splitting_a_journey_is_warned_of_first(site):
    ann, workspace = site.user(), Workspace.open()
    assert "splits one journey" not in ann.get("/clinics/alder/review").text
    assert ann.get("/clinics/alder/models/live_birth").text.count("splits one journey") == 2
    assert "This transfer" in ivfml("approve", "alder", "live_birth").stderr
    assert "splits" not in ivfml("approve", "alder", "multi_cycle").stderr, "that joins it again"
    with pytest.warns(IvfmlWarning, match="splits one journey"):
        workspace.rollback("alder", "live_birth", reason="A trial")
    assert reviews.split_warning(site.workspace, "alder", "multi_cycle", 2, Action.REJECTED) == "", "no figure is safe"
    software = site.software(role=Role.REVIEWER)
    made = software.post(
        "/api/v1/clinics/birch/models/live_birth/decisions/reject", json={"version": 2, "reason": "No"}
    )
    assert "splits one journey" in made.json()["warning"]
    assert "This retrieval" in meeting.review(site.workspace, "birch").warning


def test_a_small_update_passes_unaided_but_only_with_its_whole_journey(site):
    meeting.approve(site.workspace, "alder", actor="ann")
    held = shutil.copytree(site.root, site.root.parent / "held")
    rows = retrain(site.root, THIRD, small_change=0.05)[:2]
    assert [(row.champion, row.challenger, row.decisions[-1]) for row in rows] == [(3, None, "promoted")] * 2
    last = ivfml("history", "alder", "live_birth", "--json")["decisions"][-1]
    assert (last["actor"], last["unaided"]) == (GATE, True)
    assert "alder: updated unaided" in site.user().get("/minutes").text

    rows = retrain(held, THIRD, small_change=0.05, multi_cycle={"small_change": 1e-6})[:2]
    assert [(row.champion, row.challenger) for row in rows] == [(2, 3)] * 2


def test_small_steps_are_measured_from_the_last_version_that_did_not_pass_unaided(site):
    record = site.workspace.record
    for standing in record.standings("alder"):
        record.append(decisions=standing.then(Action.PROMOTED, 2, GATE, "Small.", unaided=True).decisions[-1:])
    assert [row.champion for row in retrain(site.root, THIRD, small_change=0.1)[:2]] == [3, 3]
    assert "of version 1's" in record.decisions()[-1].reason


def test_a_new_method_is_named_and_never_passes_unaided(site):
    more = {"compete": {"live_birth": ["penalised"]}}
    rows = retrain(site.root, THIRD, more=more, small_change=0.1)
    assert [(row.champion, bool(row.challenger)) for row in rows[:1]] == [(1, True)]
    impact = meeting.review(site.workspace, "alder").waiting[0].impact
    assert (impact.why[0].cause, impact.is_small(1)) == ("new_method", False)


def test_a_refused_export_shows_on_the_pages_and_leaves_the_review_as_it_was(site):
    ann = site.user()
    page, cycles = ann.get("/clinics/alder/review"), table("alder", THIRD)
    add(site.root, "alder", cycles.assign(age=cycles["age"].astype(float) * 12), THIRD)
    assert {row.verdict for row in retrain(site.root)[:2]} == {"error"}
    assert "The export was refused" in ann.get("/clinics/alder/models").text
    quality = ann.get("/clinics/alder/quality")
    assert ("This export was refused" in quality.text, len(words(quality)) < 20_000) == (True, True)
    assert "Download the rows to correct" in quality.text
    assert len(ann.get("/clinics/alder/quality/rows-to-correct.csv").text.splitlines()) > 1000
    assert "refused" in ann.get("/clinics/alder/review").text
    assert ann.press(page, "approve").is_success
    assert champions(site) == [2, 2]


def test_someone_limited_to_one_clinic_sees_and_decides_nothing_of_another(site):
    meeting.reject(site.workspace, "birch", actor="zelda", reason="Not yet")
    retrain(site.root, THIRD, ["birch"])
    bob, software = site.user("bob", clinics=["alder"]), site.software(role=Role.REVIEWER, clinics=["alder"])
    pages = [
        *map(bob.get, ("/reviews", "/minutes", "/history", "/clinics/alder/review")),
        software.get("/api/v1/reviews"),
    ]
    for page in [*pages, bob.press(pages[3], "approve")]:
        assert (page.status_code, "alder" in page.text) == (200, True)
        assert not re.search("birch|zelda", page.text), page.url
    assert bob.submit("/clinics/birch/review?decision=approve", seen=0).status_code == 403
    assert site.user("cy", Role.VIEWER).submit("/clinics/birch/review?decision=approve", seen=0).status_code == 403


def test_pages_name_the_version_and_period_of_a_figure_and_show_no_code(site):
    ann = site.user()
    assert 'href="/clinics/alder/models/live_birth?version=2">Version 2 to review' in ann.get("/").text
    assert "The validation of version 1, on cycles of" in ann.get("/clinics/alder/models/live_birth").text
    assert (
        "badge pass"
        not in ann.get("/clinics/alder/monitoring").text.partition("</style>")[2].partition("This transfer")[0]
    )
    tabs = ("models", "review", "models/live_birth", "monitoring", "history", "indicators")
    for path in (
        "/",
        "/reviews",
        "/alerts",
        "/models",
        "/compare",
        "/minutes",
        *(f"/clinics/alder/{tab}" for tab in tabs),
    ):
        assert not re.search(r"`|\de-\d|multi_cycle|live_birth\b", words(ann.get(path))), path
    assert show(-0.000085, -0.001, 0.0021).text == "-0.000085"


@pytest.mark.skipif(not (NETWORK.is_dir() and CHROMIUM), reason="It needs ../shared/data/network and Chromium.")
def test_a_meeting_on_five_clinics_takes_at_most_fifteen_clicks(tmp_path):
    workspace = Workspace.create(tmp_path / "network")
    for folder, approval in zip(sorted(NETWORK.iterdir()), ("false", "true"), strict=True):
        for export in folder.iterdir():
            workspace.add(export.name.split(".")[0], export, as_of=folder.name)
        (workspace.root / "params.yaml").write_text(f"gate: {{default: {{approval_required: {approval}}}}}")
        running.retrain(OpenWorkspace.open(workspace.root, catch_up=False), Request(), servers=False, publish=False)
    hold_the_meeting(workspace)


def hold_the_meeting(workspace):
    from playwright.sync_api import sync_playwright

    items = meeting.agenda(OpenWorkspace.open(workspace.root, catch_up=False))
    assert items[0].clinic == "ridge"
    births = {item.clinic: each for item in items for each in item.waiting if each.family == "multi_cycle"}
    staged = {name for name, each in births.items() if "changed_stage" in [why.cause for why in each.impact.why]}
    assert ("ridge" in staged, "harbour" in staged) == (True, False)
    serve = [*COMMAND, "serve", "--port", "0"]
    with subprocess.Popen(serve, cwd=workspace.root, stdout=subprocess.PIPE, text=True) as server:
        try:
            with sync_playwright() as playwright:
                page = playwright.chromium.launch(executable_path=CHROMIUM, args=QUIET).new_page()
                page.set_default_timeout(120_000)
                page.goto([server.stdout.readline() for _ in range(2)][-1].split()[-1])
                clicks = [("button", "Sign in as"), ("link", "Reviews"), ("link", "Review ridge")]
                clicks += [("button", f"Approve all {len(item.waiting)} for {item.clinic}") for item in items]
                for role, name in clicks:
                    page.get_by_role(role, name=name).click()
                with page.expect_download() as saved:
                    page.get_by_role("link", name="minutes").click()
                assert saved.value.path().read_text(encoding="utf-8").count(": approved</h2>") == 5
        finally:
            server.terminate()
    assert (len(clicks) + 1 <= 15, workspace.queue().empty) == (True, True)
    for item in items:
        cycles = pd.read_csv(NETWORK / f"2026-06-30/{item.clinic}.csv.gz")
        for each in item.waiting:
            told = recent_chances(workspace, each.model_dump(mode="json"), cycles).mean()
            assert each.mean_after == pytest.approx(told, abs=2e-4), (item.clinic, each.family)
