"""`ivfml serve` as a process, in real Chromium with JavaScript off."""

import json
import re
import shutil
import subprocess
import sys
from datetime import date
from itertools import cycle

import httpx
import pandas as pd
import pytest
from axe_playwright_python.sync_playwright import Axe
from playwright.sync_api import expect, sync_playwright

from ivfml import Workspace
from ivfml.families import catalogue
from ivfml.web.topics import pages
from tests.web.network import MODELS, PATIENT

pytestmark = pytest.mark.xdist_group("web")

CHROMIUM = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
QUIET = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]
IVFML = [sys.executable, "-m", "ivfml"]
HERE = "/clinics/harbour/counselling"
FRESH = {"stage": "embryos", "r1-oocytes": 11, "r1-fresh": "4AA", "r1-embryo_day": 5}
STORED = FRESH | {"r1-outcome": "none", "r1-stored": "3BC, D5 4AB, D6 4BB, 4BB"}
PHONE, LAPTOP = 320, 1280
SIZES = [(PHONE, "100%"), (PHONE, "200%"), (LAPTOP, "200%"), (LAPTOP, "100%")]


class Server:
    def __init__(self, root, process):
        self.root, self.process = root, process
        self.address = process.stdout.readline().split()[-1]
        self.link = process.stdout.readline().split()[-1]

    def run(self, *arguments):
        return subprocess.run([*IVFML, *arguments], cwd=self.root, capture_output=True, text=True, check=True).stdout


@pytest.fixture(scope="module")
def server(built, tmp_path_factory):
    root = shutil.copytree(built, tmp_path_factory.mktemp("served") / "network")
    with (
        (root.parent / "log").open("w") as log,
        subprocess.Popen(
            [*IVFML, "serve", "--port", "0"], cwd=root, stdout=subprocess.PIPE, stderr=log, text=True
        ) as process,
    ):
        try:
            yield Server(root, process)
        finally:
            process.terminate()


@pytest.fixture(scope="module")
def page(server):
    if CHROMIUM is None:
        pytest.skip("No Chromium is installed.")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=CHROMIUM, args=QUIET)
        page = browser.new_context(base_url=server.address, java_script_enabled=False).new_page()
        page.set_default_timeout(120_000)  # the first decision waits for MLflow to load
        requested = []
        page.on("request", lambda request: requested.append(request.url))
        page.goto(server.link)
        page.get_by_role("button", name="Sign in as").click()
        yield page
        browser.close()
    assert all(url.startswith(server.address) and "34.25" not in url for url in requested)


def fill(page, patient):
    # count() does not wait, and would miss the parts of a form that is still arriving.
    page.get_by_role("button", name="Show the chances").wait_for()
    for summary in page.locator("summary").all():
        summary.click()
    tags = dict(page.locator("#details [name]").evaluate_all("all => all.map(e => [e.name, e.tagName])"))
    for name in (name for name in patient if name in tags):
        field = page.locator(f"[name={name}]")
        if name == "stage":
            field.and_(page.locator(f"[value={patient[name]}]")).check()
        elif field.is_visible():
            (field.select_option if tags[name] == "SELECT" else field.fill)(str(patient[name]))


def press(page, name="Show the chances"):
    with page.expect_navigation():
        page.get_by_role("button", name=name).click()
    return page.locator("#answer")


def consult(page, more=None, topic=""):
    page.goto(HERE + topic)
    fill(page, PATIENT | (more or {}))
    return press(page)


def shown(page):
    figures = page.locator("[data-chance]").evaluate_all("all => all.map(e => [e.dataset.event, +e.dataset.chance])")
    return dict(figures)


def test_review_approve_predict_and_roll_back(page):
    def this_retrieval():
        consult(page, FRESH | {"r1-embryos_frozen": 6})
        return shown(page)["this_retrieval"]

    before = this_retrieval()
    page.get_by_role("link", name="Reviews").click()
    page.get_by_role("link", name="Review harbour").click()
    page.get_by_role("link", name="Version 2").click()
    expect(page.get_by_role("heading", name="Passed validation")).to_be_visible()
    page.get_by_role("link", name="Open the full dossier").click()
    expect(page.get_by_role("heading", level=1)).to_contain_text(re.compile(r"version\s2"))
    page.go_back()
    page.get_by_role("button", name="Approve version 2").click()
    expect(page.get_by_role("status")).to_contain_text("This version serves")

    assert this_retrieval() != before
    expect(page.locator("#answer")).to_contain_text("This retrieval, version 2")

    page.goto("/clinics/harbour/models/live_birth")
    rollback = page.locator("form[action*=rollback]")
    rollback.get_by_label("Reason").fill("The laboratory changed its grading")
    rollback.get_by_role("button").click()
    expect(page.get_by_role("row").filter(has_text="Rolled back")).to_contain_text("changed its grading")
    assert this_retrieval() == before


def by_keyboard(page, changes):
    """Tab through the form from its start, changing what is named, and press Enter."""
    page.locator("[name=stage]:checked").focus()
    while "stage" in changes and page.locator(":focus").input_value() != changes["stage"]:
        page.keyboard.press("ArrowDown")
    for _ in range(80):
        page.keyboard.press("Tab")
        name = page.evaluate("document.activeElement.name || document.activeElement.innerText")
        if name == "Show the chances":
            break
        if name in changes:
            page.keyboard.type(str(changes[name]))
    with page.expect_navigation():
        page.keyboard.press("Enter")


@pytest.mark.parametrize("width", [LAPTOP, PHONE])
def test_one_patient_from_her_first_visit_to_her_last_embryo(page, server, width):
    """By keyboard at a desk, and by touch on a phone. No value is entered twice."""
    workspace, her = Workspace.open(server.root), {"age": 36, "amh": 2.1, "afc": 12}
    page.set_viewport_size({"width": width, "height": 700})

    def enter(changes):
        if width == LAPTOP:
            return by_keyboard(page, changes)
        fill(page, {name: "none" if value == "No" else value for name, value in changes.items()})
        return press(page)

    def table(rows):
        days = pd.date_range(end=date.today(), periods=len(rows))
        return pd.DataFrame([{"cycle_type": "fresh", "age": 36} | row for row in rows]).assign(
            patient_id="A", cycle_date=days
        )

    def agrees(rows, embryos=""):
        found, figures = workspace.consult("harbour", table(rows), embryos=embryos).iloc[0], shown(page)
        assert found["steps"]
        for step in found["steps"]:
            assert figures[f"within_{step['retrievals']}"] == pytest.approx(step["baby"]["p"])
        assert overflow(page, width) == 0
        return figures

    def predicted(family, rows):
        return pytest.approx(workspace.predict("harbour", family, table(rows))["p_live_birth"].iloc[-1])

    page.goto(HERE)
    enter(her)
    assert agrees([her])["within_1"] == predicted("pre_treatment", [her])
    enter({"stage": "eggs", "r1-oocytes": 4})
    agrees([her | {"oocytes": 4}])
    enter({"stage": "embryos", "r1-embryos_frozen": 0, "r1-fresh": "3BB", "r1-embryo_day": 5})
    first = {"oocytes": 4, "embryos_frozen": 0, "embryos_transferred": 1, "embryo1_grade": "3BB", "embryo_day": 5}
    assert agrees([her | first])["within_0"] == predicted("embryo_uterus", [her | first])
    press(page, "gave no baby")
    past = [first | {"live_births": 0}]
    assert agrees([*past, her])["within_1"] == predicted("pre_treatment", [*past, her])

    enter({"stage": "embryos", "retrievals": 2, "r2-oocytes": 9, "r2-fresh": 0, "r2-stored": "D5 3BC, D5 4AA"})
    past.append({"oocytes": 9, "embryos_transferred": 0, "embryos_frozen": 2, "live_births": 0})
    both, thaw = agrees([*past, her], "D5 3BC, D5 4AA"), {"cycle_type": "frozen", "embryos_transferred": 1}
    assert both["embryo_1"] == predicted("embryo_uterus", [*past, her | thaw | {"embryo1_grade": "D5 4AA"}])
    press(page, "transfer of D5 4AA gave no baby")
    last = agrees([*past, thaw | {"live_births": 0}, her], "D5 3BC")
    assert last["within_0"] < both["within_0"] / 2
    picture = page.locator("#chances .people")
    assert (picture.locator("circle").count(), picture.locator(".step1").count()) == (
        100,
        round(100 * last["within_0"]),
    )
    page.go_back()
    assert shown(page) == both
    page.set_viewport_size({"width": LAPTOP, "height": 720})


def sheets_of(page):
    return len(re.findall(rb"/Type /Page\b", page.pdf(format="A4")))


def test_a_printed_answer_is_two_sheets_with_the_clinic_and_the_values_as_read(page):
    consult(page, STORED | {"amh": "10", "amh-unit": "pmol/L"})
    page.emulate_media(media="print")
    printed, sheets = page.locator("body").inner_text(), sheets_of(page)
    page.emulate_media(media="screen")
    assert sheets == 2
    assert [overflow(page, *size) for size in SIZES] == [0] * len(SIZES)
    assert printed.split()[0] == "harbour"
    assert all(
        words in printed for words in ("34.25 years", "1.4 ng/mL (entered as 10 pmol/L)", "Basis: ", "version 1")
    )
    assert not re.search(r"Show the chances|new tab|Sign out|(years|ng/mL) \1", printed)


def test_the_transfer_table_prints_with_the_clinic_on_every_sheet(page):
    page.goto("/clinics/harbour/counselling")
    page.get_by_role("link", name="Transfer table").click()
    page.wait_for_url("**/transfer-table")
    page.emulate_media(media="print")
    tables, printed = page.locator("table").count(), page.locator("body").inner_text()
    assert sheets_of(page) <= tables == printed.count("harbour · Transfer planning, version 1")
    page.emulate_media(media="screen")


def test_the_evidence_opens_beside_the_consultation(page):
    answer = consult(page)
    with page.context.expect_page() as opened:
        answer.get_by_role("link", name="Before treatment, version").click()
    expect(opened.value.get_by_role("heading", level=1)).to_contain_text("Before treatment")
    opened.value.close()
    expect(answer).to_contain_text("in 100")
    expect(page.locator("[name=age]")).to_have_value("34.25")


def test_on_a_phone_the_answer_comes_first_and_leads_to_the_form(page):
    page.set_viewport_size({"width": PHONE, "height": 640})
    answer = consult(page)
    expect(answer.locator(".frequency").first).to_be_in_viewport()
    answer.get_by_role("link", name="Change the details").click()
    expect(page.locator("[name=age]")).to_be_in_viewport()
    page.set_viewport_size({"width": LAPTOP, "height": 720})
    page.evaluate("scrollTo(0, 0)")
    expect(answer.locator(".frequency").first).to_be_in_viewport()
    expect(page.locator("[name=age]")).to_be_in_viewport()


def test_a_consultation_by_keyboard_alone(page):
    page.goto("/clinics/harbour/counselling/ectopic")
    page.keyboard.press("Tab")
    page.keyboard.press("Enter")
    for _ in range(20):
        page.keyboard.press("Tab")
        if (name := page.locator(":focus").get_attribute("name")) in PATIENT:
            page.keyboard.type(str(PATIENT[name]))
        if page.locator(":focus").inner_text() == "Show the chances":
            break
    page.keyboard.press("Enter")
    expect(page.locator("#answer")).to_contain_text("have an ectopic pregnancy")


def overflow(page, width, text="100%"):
    """By how many pixels the page is wider than the screen."""
    page.set_viewport_size({"width": width, "height": 700})
    page.evaluate("size => document.documentElement.style.fontSize = size", text)
    return page.evaluate("document.documentElement.scrollWidth") - width


def test_no_page_is_wider_than_a_small_phone(page):
    clinic = "/clinics/harbour"
    paths = [
        "/",
        "/compare",
        "/alerts",
        "/models",
        "/reviews",
        "/history",
        "/account",
        "/clinics/meadow/counselling/ectopic",
    ]
    paths += [
        f"{clinic}/{tab}" for tab in ("models", "models/transfer", "indicators", "monitoring", "quality", "counselling")
    ]
    paths += [f"{clinic}/counselling/{topic}" for topic in pages()]
    for path in paths:
        assert page.goto(path).ok
        assert [overflow(page, *size) for size in SIZES] == [0] * len(SIZES), path
    for family in catalogue.usual():
        assert page.goto(f"{clinic}/models/{family}/versions/1/dossier").ok
        assert [overflow(page, *size) for size in SIZES] == [0] * len(SIZES), family


def serious_faults(page):
    found = Axe().run(page).response["violations"]
    return [(each["id"], each["nodes"][0]["html"]) for each in found if each["impact"] in ("serious", "critical")]


def test_axe_finds_nothing_serious(page, server):
    # axe is a script, so it needs a browser that runs them.
    context = page.context.browser.new_context(base_url=server.address, storage_state=page.context.storage_state())
    page = context.new_page()
    page.set_content("<input>")
    assert "label" in dict(serious_faults(page)), "axe can find a fault"
    for (more, topic), width in zip(((None, ""), (STORED, ""), (None, "/ectopic")), cycle((PHONE, LAPTOP))):
        page.set_viewport_size({"width": width, "height": 700})
        consult(page, more, topic)
        assert serious_faults(page) == [], topic
    for path in ("harbour/counselling", "harbour/counselling/transfer-table", "meadow/counselling"):
        page.goto(f"/clinics/{path}")
        assert serious_faults(page) == [], path
    page.goto(HERE)
    page.get_by_role("button", name="Show the chances").click()
    expect(page.get_by_role("alert")).to_contain_text("Correct the marked field")
    assert serious_faults(page) == []
    context.close()


def test_serve_refuses_a_busy_port(server):
    port = server.address.rpartition(":")[2]
    refused = subprocess.run([*IVFML, "serve", "--port", port], cwd=server.root, capture_output=True, text=True)
    assert refused.returncode == 2
    assert "another port" in refused.stderr


def test_the_commands_act_on_a_running_server(server):
    assert server.address.startswith("http://127.0.0.1:")
    token = server.run("tokens", "add", "emr", "--clinic", "harbour").strip()
    listed = json.loads(server.run("tokens", "list", "--json"))
    assert listed == {"tokens": [{"name": "emr", "role": "viewer", "clinics": ["harbour"]}]}
    with httpx.Client(base_url=server.address, headers={"Authorization": f"Bearer {token}"}, trust_env=False) as client:
        assert client.post(f"{MODELS}/transfer/predict", json=PATIENT).json()["model_version"] == 1
        server.run("tokens", "revoke", "emr")
        assert client.post(f"{MODELS}/transfer/predict", json=PATIENT).status_code == 401
    link = server.run("users", "add", "bea", "--all-clinics").strip()
    assert link.startswith(server.address)
    assert "Sign in as bea" in httpx.get(link, trust_env=False).text
    assert (server.root.parent / "log").read_text() == ""
