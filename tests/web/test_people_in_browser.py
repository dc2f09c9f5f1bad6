"""An administrator's pages, and each way of signing in, in real Chromium."""

import os

import pandas as pd
import pytest
from axe_playwright_python.sync_playwright import Axe
from playwright.sync_api import expect, sync_playwright

from ivfml.operations.accounts.granting import use_provider
from ivfml.operations.accounts.provider_settings import RETURN_PATH, SECRET
from ivfml.operations.roles import AccountKind, Role
from ivfml.services import ports
from tests.web.glewlwyd import CLIENT_SECRET, Glewlwyd
from tests.web.test_browser import CHROMIUM, IVFML, LAPTOP, PHONE, QUIET
from tests.web.test_servers import PASSWORD, running

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("web")]


@pytest.fixture
def address(site):
    with ports.listen(0) as free:
        port = free.getsockname()[1]
    with running([*IVFML, "serve", "--port", str(port)], port, cwd=site.root, env=os.environ | {SECRET: CLIENT_SECRET}):
        yield f"http://{ports.LOOPBACK}:{port}"


@pytest.fixture
def page(address):
    if CHROMIUM is None:
        pytest.skip("No Chromium is installed.")
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=CHROMIUM, args=QUIET).new_page(base_url=address)
        page.set_default_timeout(60_000)
        yield page


def look(page, heading, folder):
    """The page fits a phone and a desk, and is accessible. Its pictures are left in the folder."""
    page.get_by_role("heading", name=heading, exact=True).wait_for()
    for width in (PHONE, LAPTOP):
        page.set_viewport_size({"width": width, "height": 600})
        page.screenshot(path=folder / f"{heading}-{width}.png", full_page=True)
        assert page.evaluate("document.documentElement.scrollWidth") <= width
    found = Axe().run(page)
    assert not found.violations_count, found.generate_report()


def test_an_administrator_joins_and_invites_and_a_director_comes_through_the_provider(site, address, page, tmp_path):
    key, asked = site.accounts.add("Orla O'Neill", AccountKind.USER, Role.ADMINISTRATOR, None), []
    page.on("request", lambda request: asked.append(request.url.partition("#")[0]))
    page.goto(f"/sign-in/link#{key}", wait_until="commit")
    page.get_by_role("button", name="Sign in as Orla").click()
    assert not any(key in url for url in asked)
    page.get_by_role("link", name="Set a password").click()
    for label in ("New password", "New password again"):
        page.get_by_label(label, exact=True).fill(PASSWORD)
    page.get_by_role("button", name="Set password").click(click_count=2, delay=40)
    page.get_by_role("heading", name="Orla").wait_for()
    page.get_by_label("Current password").wait_for()
    expect(page.locator(".fail")).to_have_count(0)

    page.get_by_role("link", name="People").click()
    (tmp_path / "list.csv").write_text("Name;Clinics;Email\nann;meadow;ann@example.org\nbea;all;\n")
    page.get_by_label("File").set_input_files(tmp_path / "list.csv")
    page.get_by_role("button", name="Invite everyone").click()
    look(page, "Sign-in links", tmp_path)
    with page.expect_download() as download:
        page.get_by_role("link", name="Save for a mail merge").click()
    assert pd.read_csv(download.value.path())["name"].to_list() == ["ann", "bea"]
    page.get_by_role("link", name="All people").click()
    look(page, "People", tmp_path)
    page.get_by_role("link", name="ann", exact=True).click()
    look(page, "ann", tmp_path)

    with Glewlwyd(tmp_path, address + RETURN_PATH) as provider:

        def through_provider():
            with page.expect_request(f"{provider.issuer}/auth?**") as sent:
                page.get_by_role("button", name="Sign in with Hospital").click()
            page.get_by_text("Who are you?").wait_for()
            page.goto(provider.answer("cy", sent.value.url))

        provider.employ("cy", "directors")
        (tmp_path / "provider.yaml").write_text(provider.settings())
        use_provider(site.workspace, tmp_path / "provider.yaml", None)
        page.context.clear_cookies()
        page.goto("/clinics/harbour/models/live_birth")
        through_provider()
        page.get_by_label("Reason").first.fill("Agreed at the meeting")
        site.accounts.remove("cy", AccountKind.USER)
        page.get_by_role("button", name="Approve version").click()
        look(page, "Sign in", tmp_path)
        through_provider()
        look(page, "Go on where you were", tmp_path)
        page.get_by_role("button", name="Record it now").click()
        page.get_by_text("Done: you approved").wait_for()
    assert site.workspace.record.decisions("harbour", "live_birth")[-1].reason == "Agreed at the meeting"
