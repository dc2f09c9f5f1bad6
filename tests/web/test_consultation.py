"""What a doctor is asked, and what she and her patient are told."""

import json
import re
from html import unescape

import pandas as pd
import pytest
from typer.testing import CliRunner

from ivfml import Workspace
from ivfml.cli.app import app
from ivfml.data.read.source import Source
from ivfml.data.schema import GRADES
from ivfml.families.scopes import CARRIER
from ivfml.operations.champions import reviews, serving
from ivfml.simulate.clinic import Clinic, simulate
from ivfml.web.topics import IN_THE_CONSULTATION
from ivfml.workspace import changes
from tests.web.conftest import Forms
from tests.web.network import MODELS, PATIENT

pytestmark = pytest.mark.xdist_group("web")

HERE = "/clinics/harbour/counselling"
HER = {"age": 36, "amh": 2.1, "afc": 12, "diagnosis": "tubal"}
RETRIEVAL = {"r1-oocytes": 10, "r1-fresh": "4AA", "r1-embryo_day": 5, "r1-stored": "3BC, 4BB"}
KNOWN = PATIENT | {"protocol": "antagonist", "icsi": "no", "pgt": "no", "donor_sperm": "no", "embryo2_grade": "3BB"}
KNOWN |= dict.fromkeys(("previous_retrievals", "previous_failed_transfers", "previous_successful_transfers"), 0)
KNOWN |= {"hcg14": 600, "hcg21": 7000}
JARGON = re.compile(r"\b(scored|stands in|log loss|AUC|calibration|training|champion|gate|true figure|model)\b", re.I)


def text(page):
    main = page.text.partition('<main id="main">')[2].partition("</nav>")[2]
    return " ".join(unescape(re.sub(r"<[^>]+>", " ", main)).split())


def chances(page):
    return {event: float(chance) for event, chance in re.findall(r'data-event="(\w+)" data-chance="(.+?)"', page.text)}


def known(site, family):
    names = {each.column.name for each in serving.champion(site.workspace, "harbour", family).model.inputs}
    return {name: value for name, value in KNOWN.items() if name in names and name != GRADES[1]}


def sent(page):
    """What a browser would send from the page's form, untouched."""
    fields = Forms(re.sub(r'<input type="radio"(?![^>]*checked)[^>]*>', "", page.text)).found[-1][1]
    for name, options in re.findall(r'<select[^>]* name="([^"]+)"(.*?)</select>', page.text, re.S):
        if chosen := re.search(r'<option(?: value="([^"]*)")? selected>([^<]*)', options):
            fields[name] = chosen[1] or chosen[2]
    return fields


def problems(page):
    return dict(re.findall(r'id="p-([\w-]+)">([^<]*)', page.text))


def asked(software, rows, **more):
    return software.post("/api/v1/clinics/harbour/consult", json={"patients": rows, **more}).json()["results"][0]


def test_age_alone_gives_figures_in_plain_words(site):
    user = site.user()
    page = user.submit(HERE, age=35)
    assert {"within_1", "within_2", "within_3"} <= chances(page).keys()
    assert not JARGON.search(text(page))
    assert re.search(r"Basis: this clinic's own results, for treatment up to \w+ 20\d\d", text(page))
    assert problems(user.submit(HERE)) == {"age": "This is needed."}


def test_the_page_the_api_the_command_and_python_give_one_outlook(site, tmp_path, monkeypatch):
    first = {"patient_id": "A", "cycle_date": "2026-01-10", "cycle_type": "fresh", "age": 35, "oocytes": 10}
    first |= {"embryos_transferred": 1, "embryo_day": 5, "embryo1_grade": "4AA", "embryos_frozen": 2, "live_births": 0}
    rows = [first, {"patient_id": "A", "cycle_type": "fresh", **HER}]
    found = asked(site.software(), rows, embryos="3BC,4BB")
    assert found["embryo_order"] == ["4BB", "3BC"]
    page = site.user().submit(HERE, **HER | RETRIEVAL | {"stage": "embryos", "r1-age": 35, "r1-outcome": "none"})
    steps = [found["p_from_embryos"], *found["p_within"]]
    assert [chances(page)[f"within_{count}"] for count in range(4)] == pytest.approx(steps)

    pd.DataFrame(rows).to_csv(tmp_path / "her.csv", index=False)
    monkeypatch.chdir(site.root)
    command = ["consult", "harbour", str(tmp_path / "her.csv"), "--embryos", "3BC,4BB"]
    assert json.loads(CliRunner().invoke(app, [*command, "--json"]).stdout) == {"results": [found]}
    assert f"{found['p_from_embryos']:.0%}" in CliRunner().invoke(app, command).stdout
    table = Workspace.open(site.root).consult("harbour", pd.DataFrame(rows), embryos=["3BC", "4BB"])
    assert table.to_dict("records") == [found]


def test_each_failure_is_one_press_and_counts_once(site):
    user = site.user()
    pages = [user.submit(HERE, **HER | RETRIEVAL | {"stage": "embryos"})]
    for _ in range(3):
        pages.append(user.post(HERE, data=sent(pages[-1]) | {"next-failed": "yes"}))
    states = [tuple(sent(page).get(name) for name in ("stage", "r1-stored", "r1-failed")) for page in pages[1:]]
    assert states == [("embryos", "3BC, 4BB", ""), ("embryos", "3BC", "1"), ("failure", "0", "2")]
    assert chances(pages[1])["within_0"] > chances(pages[2])["within_0"]
    assert chances(user.post(HERE, data=sent(pages[3]))) == chances(pages[3]) != {}
    assert "number 2 at this clinic" in text(pages[3])


def test_a_retrieval_that_is_entered_is_never_dropped(site):
    page = site.user().submit(HERE, **HER, stage="start", retrievals=0, **{"r1-oocytes": 3, "r2-oocytes": 2})
    assert (sent(page)["stage"], sent(page)["retrievals"]) == ("failure", "2")
    assert ("number 3 at this clinic" in text(page), "first" in text(page).split("assume")[1][:200]) == (True, False)


@pytest.mark.parametrize(
    ("typed", "field"),
    [
        ({"r1-fertilized": 2, "r1-stored": 6, "r1-fresh": ""}, "r1-stored"),
        ({"r1-embryos_frozen": 1}, "r1-stored"),
        ({"r1-stored": "lots"}, "r1-stored"),
        ({"r1-fertilized": 12}, "r1-fertilized"),
        ({"r1-age": 44, "r1-outcome": "none"}, "r1-age"),
        ({"r1-outcome": "fresh", "previous_births": 0}, "previous_births"),
        ({"stage": "eggs", "r1-outcome": "none"}, "r1-outcome"),
        ({"donor_eggs": "yes", "oocyte_age": 25}, "r1-donor_eggs"),
        ({"r1-failed": "-1"}, "r1-failed"),
        ({"bmi": 240}, "bmi"),
    ],
)
def test_a_slip_is_marked_at_its_field_and_gives_no_figure(site, typed, field):
    page = site.user().submit(HERE, **HER | RETRIEVAL | {"stage": "embryos"} | typed)
    assert (page.status_code, list(problems(page)), chances(page)) == (422, [field], {})


def test_a_value_far_likelier_in_the_other_unit_is_asked_about(site):
    user = site.user()
    for amh, unit in (("18", "ng/mL"), ("1,2", "pmol/L")):
        typed = HER | {"amh": amh, "amh-unit": unit}
        assert list(problems(user.submit(HERE, **typed))) == ["amh"]
        assert chances(user.submit(HERE, **typed, **{"amh-sure": f"{amh} {unit}"}))
    assert problems(user.submit(HERE, **HER | {"amh": 28, "amh-sure": "18 ng/mL"})), "another value is asked again"


def test_an_answer_s_address_opens_for_its_author_alone(site):
    ann, bea = site.user(), site.user("bea")
    page = ann.submit(HERE, age=34.25)
    assert chances(ann.get(page.url)) == chances(page) != {}
    assert "34.25" not in str(page.url) + bea.get(page.url).text
    ann.submit("/sign-out")
    ann.enter(site.accounts.invite_again("ann"))
    assert "34.25" not in ann.get(page.url).text


def test_old_addresses_lead_to_the_consultation(site):
    user = site.user()
    assert {user.get(f"{HERE}/{path}").url.path for path in IN_THE_CONSULTATION} == {HERE}
    stale = user.submit(f"{HERE}/next-cycle", **KNOWN)
    assert (sent(stale)["age"], chances(stale)) == ("34.25", {}), "her earlier cycles would be lost"
    assert user.get(f"{HERE}/nothing").status_code == 404


def test_the_clinic_s_name_logo_and_prices_are_its_settings(site):
    user, params = site.user(), site.root / "params.yaml"
    (site.root / "logo.svg").write_text("<svg/>")
    prices = "prices: {currency: EUR, retrieval: 6000, frozen_transfer: 1000}"
    params.write_text(f"clinics: {{harbour: {{name: Harbour <IVF>, logo: logo.svg, {prices}}}}}")
    page = user.submit(HERE, age=35)
    assert all(each in page.text for each in ("Harbour &lt;IVF&gt;", "data:image/svg+xml;base64,PHN2Zy8+", "(EUR)"))
    params.write_text("clinics: {harbour: {logo: ../logo.svg}}")
    faulty = user.submit(HERE, age=35)
    assert (chances(faulty), "settings cannot be read" in faulty.text) == (chances(page), True)


def test_a_carrier_is_refused_in_whole_words(site):
    page = site.user().submit(HERE, age=35, carrier="yes")
    assert (chances(page), "do not cover this case (gestational carrier)" in text(page)) == ({}, True)
    assert CARRIER.notice.words({"carrier": "Gestational carrier"}) == "Gestational carrier"


def test_a_unit_is_chosen_or_typed_and_the_choice_starts_at_the_clinic_s(site):
    user, path, patient = site.user(), HERE, HER

    def units():
        return re.findall(
            r"<option( selected)?>(.*?)<", re.search(r'"amh-unit".*?</select', user.get(path).text, re.S)[0]
        )

    def ask(amh, unit):
        return user.submit(path, **patient | {"amh": amh, "amh-unit": unit})

    right = pytest.approx(chances(ask("1.4", "ng/mL")), abs=1e-3)
    for page in (ask("10", "pmol/L"), ask("10 pmol/L", "ng/mL"), ask("10,0", "pmol/L")):
        assert chances(page) == right
        assert re.search(r"AMH 1.4 ng/mL \(entered as 10(,0)? pmol/L\)", text(page))
    assert chances(ask("10", "ng/mL")) != right
    assert 'id="p-amh"' in ask("10", "stones").text

    assert units() == [(" selected", "ng/mL"), ("", "pmol/L")]
    table = simulate(Clinic("harbour", 30), seed=0).table()
    layout = "based_on: native\ncolumns:\n  amh: {from: amh, unit: pmol/L}\n"
    export = [Source("cycles.csv", table.assign(amh=table["amh"] * 7.14).to_csv(index=False).encode())]
    changes.add_export(site.root, "harbour", export, layout, Clinic("harbour").last)
    assert units() == [(" selected", "pmol/L"), ("", "ng/mL")]


def test_a_number_with_a_comma_is_shown_as_read_or_refused_with_what_to_type(site):
    user, path = site.user(), f"{HERE}/ectopic"
    patient = known(site, "ectopic") | {"hcg14": 400}
    assert "21 days after transfer 4000 IU/L" in text(user.submit(path, **patient | {"hcg21": "4,000"}))
    doubtful = user.submit(path, **patient | {"hcg21": "4.0.0"})
    assert (doubtful.status_code, chances(doubtful)) == (422, {})
    assert re.search(r'id="p-hcg21">[^<]+\. \w+', doubtful.text), "the fault, and then the remedy"
    assert "does not mean that the risk is low" in text(doubtful)


def test_the_transfer_table_is_the_champion_s_and_agrees_with_a_consultation(site):
    user = site.user()
    patient = {"cycle_type": "fresh", "age": 37.5, "embryo_day": 5, "embryos_transferred": 1}
    chance = site.software().post(f"{MODELS}/transfer/predict", json=patient).json()["p_live_birth"]
    for path in (f"{HERE}/transfer-table", "/clinics/harbour/models/transfer/versions/1/dossier"):
        cells = " ".join(re.sub(r"<[^>]+>", " ", user.get(path).text).split())
        assert re.search(r"a fresh blastocyst transfer.*? 37 1 \S+ ([\d.]+)%", cells)[1] == f"{100 * chance:.1f}"
    reviews.reject(site.workspace, "harbour", "transfer", 1, actor="ann", reason="New incubators")
    page = user.get(f"{HERE}/transfer-table")
    assert ("<table" in page.text, "New incubators" in text(page)) == (False, True)


def test_a_missing_model_is_explained_in_a_doctor_s_words(site):
    user = site.user()
    for topic in ("", "/ectopic"):
        said = text(user.get(f"/clinics/meadow/counselling{topic}"))
        assert "There are no figures for meadow" in said
        assert re.search("too few|records lack", said)
        assert not JARGON.search(said)
