import re
import sqlite3
import time
from contextlib import closing

import pytest
from fastapi.routing import iter_route_contexts

from ivfml.cli.serve import serve
from ivfml.errors import UsageError, WorkspaceError
from ivfml.operations.champions import reviews
from ivfml.operations.roles import AccountKind, Role
from ivfml.operations.visibility import EVERY_CLINIC, Visible
from ivfml.registry.database import REST_SECONDS
from ivfml.web.unhandled_errors import LARGEST_BODY
from tests.web.network import MARKUP, MODELS, PATIENT

pytestmark = pytest.mark.xdist_group("web")

PASSWORD = "three plain words"
VALUES = {"clinic": "harbour", "family": "live_birth", "version": 2, "action": "approve", "topic": "this-retrieval"}
VALUES |= {"alert": "0a1b2c3d"}


def routes(site, containing=""):
    """Every route that the application has, so that a new one is tried too."""
    found = [
        (method, route.path.format(**VALUES))
        for route in iter_route_contexts(site.app.routes)
        for method in route.methods - {"HEAD"}
        if containing in route.path and not route.path.startswith("/sign-in")
    ]
    assert found
    return found


def attempt(visitor, method, path):
    if method == "GET":
        return visitor.get(path)
    if path.startswith("/api"):
        return visitor.post(path, json={"version": 2})
    return visitor.submit(path, version=2)


def champion(site):
    return site.workspace.record.champion("harbour", "live_birth")


@pytest.mark.parametrize("headers", [{}, {"Authorization": "Bearer ivf_wrong"}, {"Authorization": "Basic YTpi"}])
def test_every_route_needs_a_credential(site, headers):
    for method, path in [*routes(site), ("GET", "/no-such-page")]:
        answer = site.stranger().request(method, path, headers=headers)
        assert answer.status_code == 401, path
        assert "Version" not in answer.text
    assert len(routes(site)) > 20


def test_a_viewer_reads_everything_and_decides_nothing(site):
    user, software = site.user(role=Role.VIEWER), site.software()
    for method, path in routes(site):
        if method == "GET":
            assert user.get(path).status_code == (403 if path.startswith("/people") else 200), path
    for method, path in routes(site, "{action}"):
        assert attempt(software if path.startswith("/api") else user, method, path).status_code == 403, path
    assert "Approve version" not in user.get("/clinics/harbour/models/live_birth").text
    assert champion(site) == 1


def test_nobody_sees_or_acts_on_another_clinic(site):
    user = site.user(clinics=["meadow"])
    software = site.software(role=Role.REVIEWER, clinics=["meadow"])
    own = routes(site, "{clinic}")
    for method, path in own:
        visitor = software if path.startswith("/api") else user
        assert attempt(visitor, method, path).status_code == 403, path
        # The refusal does not tell a real clinic from an invented one.
        assert attempt(visitor, method, path.replace("harbour", "harbor")).status_code == 403, path
    shared = [path for method, path in routes(site) if method == "GET" and (method, path) not in own]
    for path in [*shared, f"/history?on={time.strftime('%Y-%m-%d', time.gmtime())}"]:
        answer = user.get(path)
        assert answer.status_code == (403 if path.startswith("/people") else 200)
        assert "harbour" not in answer.text, path
    assert champion(site) == 1


def test_a_form_from_elsewhere_changes_nothing(site):
    user, other = site.user(role=Role.ADMINISTRATOR), site.user("bea")
    foreign = re.search(r'name="csrf_token"[^>]*value="([^"]+)"', other.get("/").text)[1]
    for method, path in [*routes(site), ("POST", "/sign-in")]:
        if method == "POST" and path.startswith("/api"):
            assert user.post(path, json={"version": 2}).status_code == 401, path
        elif method == "POST":
            assert user.post(path, data={"version": 2}).status_code == 403, path
            assert user.post(path, data={"version": 2, "csrf_token": foreign}).status_code == 403, path
    assert champion(site) == 1


def test_removal_takes_effect_at_once(site):
    user, software = site.user(), site.software()
    site.accounts.remove("ann", AccountKind.USER)
    site.accounts.remove("emr", AccountKind.TOKEN)
    site.accounts.add("ann", AccountKind.USER, Role.REVIEWER, None)
    assert user.get("/").status_code == software.get("/api/v1/status").status_code == 401


def test_a_copied_cookie_dies_at_sign_out(site):
    user, copy = site.user(), site.stranger()
    copy.cookies.update(user.cookies)
    assert copy.get("/").status_code == 200
    user.submit("/sign-out")
    assert copy.get("/").status_code == 401


def test_no_secret_is_stored(site):
    token = site.accounts.add("emr", AccountKind.TOKEN, Role.VIEWER, None)
    site.user().submit("/account", password=PASSWORD, again=PASSWORD)
    stored = b"".join(path.read_bytes() for path in site.root.rglob("*") if path.is_file())
    assert b"scrypt:" in stored
    assert token.encode() not in stored
    assert PASSWORD.encode() not in stored


def test_markup_stays_text(site):
    user = site.user()
    model, consultation = "/clinics/harbour/models/live_birth", "/clinics/harbour/counselling"
    user.submit(f"{model}/approve", version=2, reason=MARKUP)
    assert reviews.history(site.workspace, "harbour", "live_birth")[-1].reason == MARKUP
    answers = [
        *map(user.get, ("/history", model, f"{model}/versions/2/dossier", f"/clinics/{MARKUP}/models", consultation)),
        user.submit(consultation, **PATIENT | {"referral": MARKUP}),
        user.submit(consultation, **PATIENT | {"age": MARKUP}),
        site.user("bea", clinics=[MARKUP]).get("/account"),
        site.stranger().submit("/sign-in", name=MARKUP, password="x", then=f"/{MARKUP}"),
    ]
    for answer in answers:
        assert "&lt;img" in answer.text, answer.url
        assert "<img" not in answer.text, answer.url
        assert "default-src 'none'" in answer.headers["content-security-policy"]


@pytest.mark.parametrize(
    "options",
    [
        {"host": "0.0.0.0"},
        {"host": "0.0.0.0", "url": "http://ivf.example.org"},
        {"host": "0.0.0.0", "url": "http://127.0.0.1:8000"},
        {"host": "0.0.0.0", "url": "http://ivf.example.org", "in_container": True},
        {"url": "http://ivf.example.org"},
    ],
)
def test_plain_http_is_not_offered_beyond_this_machine(site, monkeypatch, options):
    monkeypatch.chdir(site.root)
    monkeypatch.setattr("ivfml.services.ports.listen", lambda *_: pytest.fail("It tried to listen."))
    with pytest.raises(UsageError, match="HTTPS"):
        serve(**options)


def test_a_pooled_figure_is_shown_only_where_it_cannot_be_undone():
    own = Visible(frozenset({"a"}))
    assert own.may_pool({"a": 10})
    assert own.may_pool({"a": 10, "b": 5, "c": 5, "d": 5})
    assert not own.may_pool({"a": 10, "b": 5, "c": 5, "d": 0})
    assert not own.may_pool({"a": 10, "b": 90, "c": 5, "d": 5})
    assert EVERY_CLINIC.may_pool({"a": 10, "b": 5})


def test_a_clinic_that_is_gone_brings_no_hint_of_another(site):
    for path in ("/clinics/harbor/models", "/api/v1/clinics/harbor/models/transfer"):
        answer = site.user(path.split("/")[1], clinics=["harbor"]).get(path)
        assert answer.status_code == 404
        assert "harbour" not in answer.text


def test_error_pages_use_plain_words(site):
    user = site.user()
    answers = [
        *map(user.get, ("/nowhere", "/history?on=yesterday", "/clinics/harbour/models/transfer?version=x")),
        user.post("/account"),
        user.post("/reviews"),
        user.submit("/account", password="x" * 100_000),
        site.user("bea", clinics=["meadow"]).get("/clinics/harbour/models"),
    ]
    assert [answer.status_code for answer in answers] == [404, 422, 422, 403, 405, 413, 403]
    for answer in answers:
        assert "<h1>" in answer.text
        assert not re.search("Not Found|Forbidden|Not Allowed|Unprocessable|Too Large|Input should", answer.text)


def test_the_api_fails_as_its_page_says(site):
    software, predict = site.software(), f"{MODELS}/transfer/predict"
    as_json = {"Content-Type": "application/json"}
    for sent, status, words in (
        ({"content": '{"age": 34,', "headers": as_json}, 400, "not valid JSON"),
        ({"content": '{"age": 34}'}, 400, "Content-Type"),
        ({"data": {"age": 34}}, 400, "Content-Type"),
        ({"content": b" " * (LARGEST_BODY + 1), "headers": as_json}, 413, "16 MiB"),
        ({"content": iter([b" " * (LARGEST_BODY + 1)]), "headers": as_json}, 413, "16 MiB"),
    ):
        answer = software.post(predict, **sent)
        assert answer.status_code == status
        assert words in answer.json()["detail"]


def test_a_locked_record_is_told_quickly_to_everyone_who_waits(site):
    software, began = site.software(), time.monotonic()
    with closing(sqlite3.connect(site.workspace.state / "record.db")) as holder:
        holder.execute("BEGIN EXCLUSIVE")
        answers = [software.post(f"{MODELS}/transfer/predict", json=PATIENT) for _ in range(10)]
    assert {(answer.status_code, answer.headers["retry-after"]) for answer in answers} == {(503, "5")}
    assert time.monotonic() - began < 20
    time.sleep(REST_SECONDS)
    assert software.get("/api/v1/status").status_code == 200


def test_an_outage_is_told_without_its_details(site, monkeypatch):
    def down(*_):
        raise WorkspaceError("No answer from the database at db.internal")

    software = site.software()
    monkeypatch.setattr("ivfml.operations.accounts.keys.Keys.holder", down)
    for path in ("/", "/api/v1/status"):
        answer = software.get(path)
        assert answer.status_code == 503
        assert "db.internal" not in answer.text


def test_a_reviewer_token_decides_under_its_own_name(site):
    software = site.software(role=Role.REVIEWER)
    decision = software.post(f"{MODELS}/live_birth/decisions/approve", json={"version": 2}).json()
    assert (decision["actor"], decision["champion"]) == ("token:emr", 2)
    stale = {"version": 1, "reason": "Back", "expected_champion": 1}
    assert software.post(f"{MODELS}/live_birth/decisions/rollback", json=stale).status_code == 409
