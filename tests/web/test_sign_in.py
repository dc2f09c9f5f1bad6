import time

import pytest

from ivfml.errors import UsageError
from ivfml.operations.accounts.granting import site_address
from ivfml.operations.accounts.tables import ACCOUNTS
from ivfml.operations.roles import AccountKind, Role
from ivfml.operations.server_settings import ServerSettings
from tests.web.conftest import Forms, Site
from tests.web.network import PATIENT
from tests.web.test_access import routes

pytestmark = pytest.mark.xdist_group("web")

PASSWORD = "three plain words"
ANN = {"name": "ann", "password": PASSWORD}
MODEL = "/clinics/harbour/models/live_birth"
CONSULTATION = "/clinics/harbour/counselling"


@pytest.fixture
def ann(site):
    user = site.user()
    assert "Your password is set." in user.submit("/account", password=PASSWORD, again=PASSWORD).text
    return user


@pytest.fixture
def wait(monkeypatch):
    def hours(number):
        later = time.time() + number * 3600
        monkeypatch.setattr(time, "time", lambda: later)

    return hours


def invite(site, name):
    return site.accounts.add(name, AccountKind.USER, Role.VIEWER, None)


def test_a_mail_scanner_neither_spends_a_link_nor_gets_a_session(site):
    key, scanner = invite(site, "ann"), site.stranger()
    assert "Sign in as ann" in scanner.get("/sign-in", params={"key": key}).text
    assert scanner.get("/").status_code == 401
    assert site.stranger().enter(key).url.path == "/"


def test_a_link_works_once_is_no_token_and_expires(site, wait):
    key, late = invite(site, "ann"), invite(site, "bea")
    assert site.stranger().get("/", headers={"Authorization": f"Bearer {key}"}).status_code == 401
    visitor, rival = site.stranger(), site.stranger()
    page, rivals = (each.get("/sign-in", params={"key": key}) for each in (visitor, rival))
    double_click = [visitor.press(page, "/sign-in").status_code for _ in range(2)]
    assert double_click == [200, 200]
    assert rival.press(rivals, "/sign-in").status_code == 401
    wait(0.1)
    assert visitor.press(page, "/sign-in").status_code == 401
    wait(73)
    assert site.stranger().get("/sign-in", params={"key": late}).status_code == 401


def test_a_link_never_enters_a_colleagues_account_silently(site, ann):
    used, fresh = invite(site, "bea"), invite(site, "cy")
    site.stranger().enter(used)
    refused = ann.get("/sign-in", params={"key": used})
    assert (refused.status_code, refused.url.path) == (401, "/sign-in")
    assert "has been used" in refused.text
    assert "still signed in as <b>ann</b>" in refused.text

    copy = site.stranger()
    copy.cookies.update(ann.cookies)
    assert "<b>ann</b>, who will be signed out" in ann.get("/sign-in", params={"key": fresh}).text
    assert ">cy</a>" in ann.enter(fresh).text
    assert copy.get("/").status_code == 401


def test_an_ended_session_is_explained_and_leads_back_with_its_query(site, ann, wait):
    assert "session has ended" not in site.stranger().get("/").text
    wait(13)
    asked = ann.get("/history?on=2026-01-02")
    assert "Your session has ended" in asked.text
    assert ann.press(asked, "/sign-in", **ANN).url.query == b"on=2026-01-02"


def test_a_decision_after_the_session_waits_with_its_reason_for_one_press(site, ann, wait):
    page = ann.get(MODEL)
    wait(13)
    asked = ann.press(page, "/approve", reason="Agreed in Zoë's meeting")
    assert "Nothing was changed" in asked.text
    back = ann.press(asked, "/sign-in", **ANN)
    assert "Agreed in Zoë" in back.text
    assert site.workspace.record.champion("harbour", "live_birth") == 1
    assert ann.press(back, "/approve").status_code == 200
    made = site.workspace.record.decisions("harbour", "live_birth")[-1]
    assert (made.champion, made.actor, made.reason) == (2, "ann", "Agreed in Zoë's meeting")


def test_no_form_leads_to_a_missing_page_after_signing_in(site, ann, wait):
    token = Forms(ann.get("/").text).found[0][1]
    wait(13)
    posted = [path for method, path in routes(site) if method == "POST" and not path.startswith(("/api", "/sign-out"))]
    pages = {path: Forms(site.stranger().post(path, data=token).text).found[-1][1]["then"] for path in posted}
    assert pages["/clinics/harbour/alerts/0a1b2c3d"].endswith("/alerts")
    administrator = site.user("root", Role.ADMINISTRATOR)
    for path, page in pages.items():
        assert administrator.get(page).status_code == administrator.get(path).status_code == 200, path


def test_a_note_survives_signing_in_by_link(site, ann, wait):
    token, alert = Forms(ann.get("/").text).found[0][1], "/clinics/harbour/alerts/0a1b2c3d"
    wait(13)
    ann.post(alert, data=token | {"note": "The lab is looking"})
    address, fields = Forms(ann.enter(site.accounts.reset("ann")).text).found[-1]
    assert (address, fields["note"]) == (alert, "The lab is looking")
    wait(0.1)
    assert "The lab is looking" not in ann.get("/resume").text


@pytest.mark.parametrize("cookie_lost", [False, True])
def test_a_held_form_is_for_its_author_in_its_browser_alone(site, ann, wait, cookie_lost):
    site.user("bea").submit("/account", password=PASSWORD, again=PASSWORD)
    form = Forms(ann.get("/").text).found[0][1] | {"referral": "Planted"}
    wait(13)
    if cookie_lost:
        ann.cookies.clear()
    asked = ann.post(CONSULTATION, data=form)
    shown = [asked, ann.press(asked, "/sign-in", name="bea", password=PASSWORD), ann.get("/resume")]
    shown.append(site.stranger().submit("/sign-in", **ANN, then="/resume"))
    assert not any("Planted" in page.text for page in shown)
    assert b"Planted" not in (site.workspace.state / "record.db").read_bytes()
    assert "Planted" in ann.enter(site.accounts.invite_again("ann")).text


@pytest.mark.parametrize("address", [f"{MODEL}/reject", "/clinics/harbour/review?decision=reject"])
def test_a_held_decision_says_which_it_is(ann, wait, address):
    token = Forms(ann.get("/").text).found[0][1]
    wait(13)
    assert "Reject at harbour" in ann.press(ann.post(address, data=token), "/sign-in", **ANN).text


def test_a_password_is_never_held(site, ann, wait):
    page = ann.get("/account")
    wait(13)
    asked = ann.press(page, "/account", current=PASSWORD, password="another long one", again="another long one")
    assert "another long one" not in asked.text + ann.press(asked, "/sign-in", **ANN).text


def test_a_double_click_on_set_password_succeeds_twice(site, wait):
    user, other = site.user(), site.stranger()
    other.enter(site.accounts.invite_again("ann"))
    for typed, news in (({}, "is set"), ({"current": PASSWORD}, "is changed")):
        new = PASSWORD * (1 + len(typed))
        page, dropped = user.get("/account"), site.stranger()
        dropped.cookies.update(user.cookies)
        before = site.stranger()
        before.cookies.update(user.cookies)
        for click in (dropped, user):
            assert news in click.press(page, "/account", password=new, again=new, **typed).text
        assert other.get("/").status_code == 401
        wait(0.01)
        assert [each.get("/").status_code for each in (user, dropped, before)] == [200, 200, 401]
        assert site.accounts.with_password("ann", new)


def test_a_curly_apostrophe_is_the_straight_one(site):
    curly = "Orla O\N{RIGHT SINGLE QUOTATION MARK}Neill"
    site.user(curly).submit("/account", password=PASSWORD, again=PASSWORD)
    assert [user.name for user in site.accounts.all(AccountKind.USER)] == ["Orla O'Neill"]
    for name in (curly, "orla o'neill"):
        assert site.stranger().submit("/sign-in", name=name, password=PASSWORD).status_code == 200


def test_signing_out_after_the_session_signs_out(ann, wait):
    page = ann.get("/")
    wait(13)
    out = ann.press(page, "/sign-out")
    assert "You are signed out" in out.text
    assert ann.press(out, "/sign-in", **ANN).url.path == "/"


@pytest.mark.parametrize("cookie_lost", [False, True])
def test_a_consultation_outlives_its_session(site, ann, wait, cookie_lost):
    typed = {name: str(value) for name, value in PATIENT.items()} | {"referral": "Zoë & co"}
    token = Forms(ann.get("/").text).found[0][1]
    wait(13)
    if cookie_lost:
        ann.cookies.clear()
    asked = ann.post(CONSULTATION, data=token | typed)
    resume = ann.press(ann.press(asked, "/sign-in", name="ann", password="a slip"), "/sign-in", **ANN)
    address, fields = Forms(resume.text).found[-1]
    assert (address, fields.keys() - typed.keys()) == (CONSULTATION, {"csrf_token"})
    assert typed.items() <= fields.items()
    answer = ann.press(resume, CONSULTATION)
    assert answer.status_code != 403
    assert "34.25" in answer.text
    # The first tab, after signing in in another.
    assert "34.25" in ann.post(CONSULTATION, data=token | typed).text


def test_a_sign_in_page_left_overnight_still_works(site, ann, wait):
    visitor = site.stranger()
    page = visitor.get("/reviews")
    wait(60)
    assert visitor.press(page, "/sign-in", **ANN).url.path == "/reviews"

    visitor.cookies.clear()
    again = visitor.press(page, "/sign-in", **ANN)
    assert "once more" in again.text
    assert visitor.press(again, "/sign-in", password=PASSWORD).url.path == "/reviews"


@pytest.mark.parametrize("then", ["//elsewhere.invalid/x", "/\\elsewhere.invalid", "/\t/elsewhere.invalid", "x:y"])
def test_signing_in_leads_only_to_this_site(site, ann, then):
    assert site.stranger().submit("/sign-in", **ANN, then=then).history[0].headers["location"] == "/"


def test_a_changed_password_is_confirmed_once(ann):
    new = {"password": PASSWORD * 2, "again": PASSWORD * 2}
    assert ann.submit("/account", password="short", again="short", current=PASSWORD).status_code == 422
    assert ann.submit("/account", **new, current="wrong").status_code == 403
    assert "Your password is changed" in ann.submit("/account", **new, current=PASSWORD).text
    assert "Your password is changed" not in ann.get("/account").text


def test_the_pause_outlasts_a_restart_but_not_its_time_or_a_reset(site, ann, wait):
    def tries(*guesses):
        guesser = Site(site.root).stranger()
        return [guesser.submit("/sign-in", name=name, password=guess).status_code for name, guess in guesses]

    wrong = [(name, "wrong") for name in ("ann", "Ann", "ANN", " ann", "ann ")]
    assert tries(*wrong) == [401] * 5
    assert tries(("ann", PASSWORD)) == [429]
    wait(0.1)
    assert tries(("Ann ", PASSWORD), *wrong, ("ann", PASSWORD)) == [200, *[401] * 5, 429]
    ann.enter(site.accounts.reset("ann"))
    ann.submit("/account", password=PASSWORD, again=PASSWORD)
    assert tries(("ann", PASSWORD)) == [200]


def test_names_that_look_alike_are_one_account(site):
    invite(site, " lab ")
    for name in ("lab", "Lab", "lab ", "\N{FULLWIDTH LATIN SMALL LETTER L}ab"):
        with pytest.raises(UsageError, match="already a user or token named 'lab'"):
            invite(site, name)
    with pytest.raises(UsageError, match="automatic decisions"):
        invite(site, "Gate")
    assert site.accounts.named("LAB", AccountKind.USER).name == "lab"

    with site.workspace.record.engine.begin() as database:
        database.execute(ACCOUNTS.insert().values(name="Lab", kind="user", role="viewer"))
    site.accounts.remove("Lab", AccountKind.USER)
    assert [user.name for user in site.accounts.all(AccountKind.USER)] == ["lab"]


def test_links_lead_to_where_the_site_is_served(site):
    settings = ServerSettings(site.workspace.record)
    for served, linked in (
        ("http://127.0.0.1:8123", "http://127.0.0.1:8123"),
        ("https://ivf.example.org", "https://ivf.example.org"),
        ("http://127.0.0.1:8000", "https://ivf.example.org"),
    ):
        settings.remember(served)
        assert site_address(site.workspace, None) == linked
    assert site_address(site.workspace, "HTTPS://other.example.org/") == "https://other.example.org"
    for wrong in ("ivf.example.org", "http://ivf.example.org", "https://ivf.example.org/ivfml", "http://["):
        with pytest.raises(UsageError):
            site_address(site.workspace, wrong)
