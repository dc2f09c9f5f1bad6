"""Decisions from pages that are out of date, and what the pages then say."""

import html
import re
import time

import pytest

from ivfml.operations.champions import reviews
from ivfml.operations.roles import Role
from ivfml.registry.entries import GATE, Action
from ivfml.registry.tracking import Tracker
from ivfml.simulate.clinic import Clinic, simulate
from tests.web.conftest import Forms
from tests.web.network import MODELS, add

pytestmark = pytest.mark.xdist_group("web")

MODEL = ("harbour", "live_birth")
PAGE = "/clinics/harbour/models/live_birth"
DECISIONS = f"{MODELS}/live_birth/decisions"
WHY = {"reason": "The audit"}


@pytest.fixture
def ann(site, monkeypatch):
    monkeypatch.setattr("ivfml.web.mlflow_updates.BackgroundSync.catch_up", lambda *_, **__: None)
    return site.user()


@pytest.fixture
def bob(site, ann):
    return site.user("bob")


def do(user, action, version=None, **typed):
    answer = user.press(user.get(PAGE, params={"version": version} if version else None), action, **WHY | typed)
    assert answer.status_code == 200
    return answer


def gate(site, action, version):
    standing = site.workspace.record.standing(*MODEL).then(action, version, GATE, "New data.")
    site.workspace.record.append(decisions=standing.decisions[-1:])


def offered(page):
    forms = Forms(page.text).found
    return {(re.findall(r"\w+(?=\?)", address)[0], int(fields["version"])) for address, fields in forms[1:]}


def words(page):
    return " ".join(html.unescape(re.sub(r"<style>.*?</style>|<[^>]+>", " ", page.text, flags=re.S)).split())


def test_an_old_page_cannot_bring_back_what_a_colleague_has_rejected(site, ann, bob):
    old = ann.get(PAGE)
    do(bob, "approve")
    do(bob, "rollback")
    reviews.reject(site.workspace, *MODEL, 2, actor="bob", reason="It overestimates")
    for _reload in range(2):
        refused = ann.press(old, "approve", override="on", **WHY)
        assert refused.status_code == 409
        for told in ("bob approved version 2", "bob rolled back to version 1", "bob rejected version 2", "overestim"):
            assert told in words(refused)
    assert site.workspace.record.champion(*MODEL) == 1

    assert "This version serves" in ann.press(refused, "approve", override="on", **WHY).text
    assert "The audit" in ann.get("/clinics/harbour/counselling").text


def test_a_stale_withdrawal_rejection_or_rollback_is_refused(site, ann, bob):
    withdraw, reject = ann.get(PAGE, params={"version": 1}), ann.get(PAGE)
    do(bob, "approve")
    for old in (withdraw, reject):
        assert "bob approved version 2" in words(ann.press(old, "reject", **WHY))
    do(bob, "reject")
    nothing_serves = ann.get(PAGE)
    do(bob, "approve", override="on")
    assert ann.press(nothing_serves, "rollback", **WHY).status_code == 409
    assert site.workspace.record.champion(*MODEL) == 2


def test_a_double_click_shows_success_and_decides_once(site, ann):
    page, before = ann.get(PAGE), len(site.workspace.record.decisions())
    for _ in range(2):
        assert "Done: you approved version 2." in ann.press(page, "approve").text
    assert len(site.workspace.record.decisions()) == before + 1


def test_the_api_refuses_the_same_and_names_no_option(site, ann, bob):
    software = site.software(role=Role.REVIEWER)
    (row,) = [
        row for row in software.get("/api/v1/status").json()["results"] if (row["clinic"], row["family"]) == MODEL
    ]
    do(bob, "approve")
    withdrawal = {"version": 1, **WHY}
    for state in ({"seen": row["last_decision"]}, {"expected_champion": 1}, {}):
        refused = software.post(f"{DECISIONS}/reject", json=withdrawal | state)
        assert (refused.status_code, "bob approved version 2" in refused.text) == (409, True)
    do(bob, "reject")
    comeback = {"version": 2, **WHY}
    for terms in ({}, {"override": True}, {"override": True, "seen": 99}):
        refused = software.post(f"{DECISIONS}/approve", json=comeback | terms)
        assert refused.status_code == 409
        assert "--" not in refused.text
    seen = software.get(DECISIONS).json()["decisions"][-1]["number"]
    assert software.post(f"{DECISIONS}/approve", json=comeback | {"override": True, "seen": seen}).is_success


def test_only_what_can_succeed_is_offered(site, ann):
    assert offered(ann.get(PAGE)) == {("approve", 2), ("reject", 2)}
    assert offered(do(ann, "approve")) == {("reject", 2), ("rollback", 1)}
    withdrawn = do(ann, "reject")
    assert offered(withdrawn) == {("approve", 2), ("rollback", 1)}
    assert 'name="override"' in withdrawn.text
    assert offered(do(ann, "rollback")) == {("reject", 1)}
    gate(site, Action.SUSPENDED, 1)
    for version in (1, 2):
        assert offered(ann.get(PAGE, params={"version": version})) == {("approve", version)}


def test_the_record_reads_truly(site, ann):
    assert f'{PAGE}?version=1"><span class="family">' in ann.get("/").text
    do(ann, "approve", reason="")
    do(ann, "reject")
    for path in ("/", "/clinics/harbour/models"):
        cell = re.search(f'href="{PAGE}".*?class="badge (\\w+)">(.*?)</span>', ann.get(path).text, re.S)
        assert cell.groups() == ("fail", "Withdrawn")
    assert "This version was withdrawn ann withdrew version 2" in words(ann.get(PAGE))
    do(ann, "rollback")
    history = words(ann.get("/history"))
    assert "Rolled back to version 1 ann" in history
    assert "Withdrew version 2 ann" in history
    assert "Approved version 2 ann None given" in history


def test_the_latest_months_have_dates(site):
    report = reviews.review(site.workspace, *MODEL).report
    labels = [group.label for group in report.evidence.main.subgroups]
    assert any(re.fullmatch(rf"Cycles of \w+ \d+ to {report.validation_period.last:%b %Y}", label) for label in labels)


def test_data_quality_says_that_a_newer_export_waits(site, ann):
    assert "newer export" not in ann.get("/clinics/meadow/quality").text
    add(site.root, "meadow", simulate(Clinic("meadow", 30), seed=0).table())
    assert "A newer export has been added" in ann.get("/clinics/meadow/quality").text


def test_a_failed_update_of_mlflow_is_told_and_made_good(site, monkeypatch):
    def eventually(holds):
        deadline = time.monotonic() + 120
        while not holds(user.get(PAGE).text):
            assert time.monotonic() < deadline
            time.sleep(0.2)

    monkeypatch.setattr("ivfml.web.mlflow_updates.RETRY_SECONDS", 0.2)
    user, database = site.user(), site.root / "mlflow.db"
    sound = database.read_bytes()
    database.write_text("not a database" * 100)
    assert "MLflow does not have" in do(user, "approve").text
    eventually(lambda page: "could not be updated" in page)
    database.write_bytes(sound)
    eventually(lambda page: "MLflow" not in page)
    assert Tracker(site.workspace.mlflow.uri).aliases(".".join(MODEL)) == {"champion": "2"}
