"""Signing in through a real OpenID Connect provider."""

import logging
import re
import time

import httpx
import pytest

from ivfml.operations.accounts.granting import use_provider
from ivfml.operations.accounts.provider_settings import RETURN_PATH, SECRET
from ivfml.operations.roles import AccountKind
from tests.web.conftest import Visitor
from tests.web.glewlwyd import CLIENT_SECRET, PASSWORD, Glewlwyd, leave

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("web")]

ADDRESS = "https://127.0.0.1:8443"
"""Only registered: the application is called in process."""
MODEL = "/clinics/harbour/models/live_birth"


@pytest.fixture(scope="module")
def provider(tmp_path_factory):
    with Glewlwyd(tmp_path_factory.mktemp("provider"), ADDRESS + RETURN_PATH) as started:
        yield started


@pytest.fixture
def browser(site, provider, tmp_path, monkeypatch):
    monkeypatch.setenv(SECRET, CLIENT_SECRET)
    (tmp_path / "provider.yaml").write_text(provider.settings())
    use_provider(site.workspace, tmp_path / "provider.yaml", ADDRESS)
    return lambda: Visitor(site.app, base_url=ADDRESS)


def sign_in(provider, visitor, name, page=None):
    return visitor.get(provider.answer(name, leave(visitor, page)))


def test_groups_give_the_role_and_clinics_and_a_change_takes_effect(site, provider, browser):
    desk, phone = browser(), browser()
    provider.employ("ann", "canteen", "meadow-doctors")
    assert sign_in(provider, desk, "ann", desk.get("/history")).url.path == "/history"
    assert desk.get(MODEL).status_code == 403
    assert desk.submit("/account", password=PASSWORD, again=PASSWORD).status_code == 403

    provider.employ("ann", "directors")
    sign_in(provider, phone, "ann")
    assert desk.get(MODEL).status_code == 200
    assert [(user.name, user.role) for user in site.accounts.all(AccountKind.USER)] == [("Ann", "reviewer")]

    provider.employ("ann", "canteen")
    refused = sign_in(provider, browser(), "ann")
    assert (refused.status_code, "is in no group" in refused.text) == (403, True)
    assert desk.get("/").status_code == phone.get("/").status_code == 401


def test_someone_without_groups_gets_nothing_and_may_try_another_account(site, provider, browser):
    provider.employ("bea")
    visitor = browser()
    assert sign_in(provider, visitor, "bea").status_code == 403
    assert visitor.get("/").status_code == 401
    assert site.accounts.all(AccountKind.USER) == []
    assert "prompt=login" in leave(visitor)


def test_a_session_ends_within_the_hour_and_a_reason_survives_the_trip(provider, browser, monkeypatch):
    provider.employ("cy", "directors")
    visitor = browser()
    sign_in(provider, visitor, "cy")
    page, later = visitor.get(MODEL), time.time() + 3601
    with monkeypatch.context() as clock:
        clock.setattr(time, "time", lambda: later)
        asked = visitor.press(page, "/approve", reason="Agreed today")
        visitor.cookies.clear()
    assert asked.status_code == 401
    # The same again at today's time, which the cookie and the provider's tokens need.
    asked = visitor.press(page, "/approve", reason="Agreed today")
    assert "Agreed today" in sign_in(provider, visitor, "cy", asked).text
    visitor.submit("/sign-out")
    assert "prompt=login" in leave(visitor)


def test_an_answer_works_once_and_only_in_the_browser_that_asked(provider, browser):
    provider.employ("dee", "directors")
    visitor, other = browser(), browser()
    first_tab, _, _ = leave(visitor), leave(visitor), leave(other)
    assert httpx.URL(first_tab).params["code_challenge_method"] == "S256"
    back = provider.answer("dee", first_tab)
    assert other.get(back).status_code == other.get("/").status_code == 401
    assert visitor.get(back).url.path == "/"
    assert visitor.get(back).status_code == 401
    cancelled = other.get(RETURN_PATH, params={"state": httpx.URL(leave(other)).params["state"], "error": "denied"})
    assert "cancelled or refused" in cancelled.text


@pytest.mark.parametrize(("field", "cause"), [("nonce", "InvalidIDTokenError"), ("code_challenge", "OAuthError")])
def test_an_answer_to_another_nonce_or_challenge_is_refused(provider, browser, caplog, field, cause):
    provider.employ("eve", "directors")
    visitor = browser()
    url = re.sub(f"{field}=[^&]+", f"{field}={'A' * 43}", leave(visitor))
    assert "could not complete" in visitor.get(provider.answer("eve", url)).text
    assert cause in caplog.text
    assert visitor.get("/").status_code == 401


def test_a_wrong_secret_is_told_to_the_log_but_no_secret_is_shown_or_stored(
    site, provider, browser, monkeypatch, caplog
):
    provider.employ("fay", "directors")
    caplog.set_level(logging.DEBUG)
    assert sign_in(provider, browser(), "fay").status_code == 200
    monkeypatch.setenv(SECRET, f"{CLIENT_SECRET}-mistyped")
    failed = sign_in(provider, browser(), "fay")
    assert failed.status_code == 503
    assert "failed: " in caplog.text
    stored = b"".join(path.read_bytes() for path in site.root.rglob("*") if path.is_file())
    assert CLIENT_SECRET.encode() not in stored + failed.content + caplog.text.encode()
    monkeypatch.delenv(SECRET)
    visitor = browser()
    assert visitor.press(visitor.get("/sign-in"), "/sign-in/provider").status_code == 503
    assert f"{SECRET} is not set" in caplog.text


def test_a_provider_that_is_down_gives_a_clear_page_and_stops_nobody_else(site, provider, browser):
    provider.employ("gil", "directors")
    inside, halfway, outside = browser(), browser(), browser()
    sign_in(provider, inside, "gil")
    back = provider.answer("gil", leave(halfway))
    provider.stop()
    try:
        for page in (halfway.get(back), outside.press(outside.get("/sign-in"), "/sign-in/provider")):
            assert (page.status_code, "does not answer just now" in page.text) == (503, True)
        assert inside.get("/").status_code == site.user().get("/").status_code == 200
    finally:
        provider.start()
    assert sign_in(provider, outside, "gil").status_code == 200
