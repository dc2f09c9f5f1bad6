"""A clinic whose births halve, on the pages, in the commands and over the years."""

import json
import shutil
from datetime import UTC, date, datetime
from pathlib import Path

import pytest
from typer.testing import CliRunner

from ivfml import Workspace
from ivfml.cli.app import app
from ivfml.errors import IvfmlError, IvfmlWarning
from ivfml.monitoring.signals import ChartedStage, Signal
from ivfml.operations import summary
from ivfml.operations.exports import stored_totals
from ivfml.operations.opening import OpenWorkspace
from ivfml.operations.oversight.briefing import alerts_and_briefing, briefing
from ivfml.operations.oversight.quiet_clinics import reassurances
from ivfml.operations.roles import Role
from ivfml.operations.visibility import Visible
from ivfml.registry.clinic_totals import ClinicTotals
from ivfml.simulate.clinic import Clinic, simulate
from tests.clinics.years import retrain
from tests.web.conftest import Site

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("attention")]

BEFORE, NOW = date(2023, 12, 31), date(2026, 6, 30)
PARAMS = "families: []\nmethods: {folds: 2, borrowing: {clinics: 0}}\nclinics:\n  ridge: {families: [multi_cycle]}\n"


@pytest.fixture(scope="module")
def monitored(tmp_path_factory):
    """ridge's champion dates from before its fall. No other clinic has a model."""
    workspace = Workspace.create(tmp_path_factory.mktemp("oversight") / "network")
    (workspace.root / "params.yaml").write_text(PARAMS)
    ridge = simulate(Clinic("ridge", 2200, steps=((date(2024, 1, 1), -1.4),)), seed=0)
    workspace.add("ridge", ridge.table(BEFORE), as_of=BEFORE)
    if retrain(workspace).champion is None:
        workspace.approve("ridge", "multi_cycle", reason="A pilot", override=True)
    workspace.add("ridge", ridge.table(NOW), as_of=NOW)
    for seed, name in enumerate(("harbour", "lakeside"), 1):
        workspace.add(name, simulate(Clinic(name, 1000), seed=seed).table(), as_of=NOW)
    Workspace.open(workspace.root).monitor()
    return workspace.root


@pytest.fixture
def workspace(monitored, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(monitored, tmp_path / "network"))
    return Workspace.open()


def ivfml(*arguments):
    done = CliRunner().invoke(app, arguments, catch_exceptions=False)
    return json.loads(done.stdout) if "--json" in arguments else done.stdout


def test_the_network_page_and_the_scheduled_summary_say_the_same(workspace):
    told = summary.summarise(OpenWorkspace.open(), 0, [], [])
    (ridge,) = told.attention
    assert (ridge.clinic, ridge.stage, ridge.worse) == ("ridge", "implantation", True)
    assert abs((ridge.since - date(2024, 1, 1)).days) < 62
    assert "may be wrong" in ridge.told
    assert "are within" not in ridge.told
    assert ridge.text in told.text
    ann = Site(workspace.root).user()
    page = ann.get("/").text
    assert all(sentence in page for sentence in (ridge.changed, ridge.told, ridge.next_step))
    for path in ("/models?state=serving", "/alerts", "/compare?start=&end=", "/clinics/ridge/indicators?by=month"):
        assert "ridge" in ann.get(path).raise_for_status().text
    assert "Not monitored yet" not in ann.get("/clinics/harbour/monitoring").text


def test_a_viewer_of_another_clinic_learns_nothing_of_it(workspace):
    site = Site(workspace.root)
    bob = site.user("bob", Role.REVIEWER, ["harbour"])
    for path in ("/", "/models", "/alerts", "/compare", "/clinics/harbour/indicators"):
        assert "ridge" not in bob.get(path).raise_for_status().text
    address = f"/clinics/ridge/alerts/{workspace.alerts()['id'][0]}"
    assert [each.submit(address, note="No").status_code for each in (bob, site.user("cy", Role.VIEWER))] == [403, 403]


def test_alerts_stay_when_the_champion_is_withdrawn(workspace):
    before = list(workspace.alerts()["code"])
    assert {"stage_changed", "out_of_date"} <= set(before)
    workspace.reject("ridge", "multi_cycle", 1, reason="Too high")
    found = ivfml("monitor", "--json")
    assert [each["code"] for each in found["alerts"]] == before
    assert "no figures" in found["attention"][0]["told"]
    with pytest.warns(IvfmlWarning, match="No retraining has yet seen"):
        assert len(workspace.status()["alerts"][0]) == len(before)
    assert "v1, stopped" in ivfml("monitor")


def test_an_acknowledgement_needs_a_note_and_outlasts_a_new_name(workspace):
    ann = Site(workspace.root).user()
    page = ann.get("/alerts")
    assert ann.press(page, "/alerts/", note=" ").status_code == 409
    for _ in range(2):
        after = ann.press(page, "/alerts/", note="<b>Audit</b> booked")
    assert "&lt;b&gt;Audit" in after.text
    assert after.text.count("Acknowledged by ann") == 1
    workspace.rename("ridge", "crest")
    alerts = workspace.alerts()
    assert (set(alerts["clinic"]), alerts["note"][0]) == ({"crest"}, "<b>Audit</b> booked")
    for each in alerts["id"][1:]:
        ivfml("acknowledge", "crest", each, "--note", "Known", "--by", "ann")
    told = summary.summarise(OpenWorkspace.open(), 0, [], [])
    assert (told.alerts, told.attention[0].acknowledged) == ([], True)
    with pytest.raises(IvfmlError, match="changed or ended"):
        workspace.acknowledge("crest", "00000000", note="Known")


def test_a_second_acknowledgement_is_added_to_the_first_and_the_history_has_both(workspace):
    site = Site(workspace.root)
    ann, bob = site.user(), site.user("bob")
    open_page = bob.get("/alerts")
    ann.press(ann.get("/alerts"), "/alerts/", note="Audit booked")
    after = bob.press(open_page, "/alerts/", note="New incubator").text
    assert "ann had already acknowledged" in after
    for text in (after, ann.get("/history").text, ivfml("history", "ridge"), ivfml("alerts")):
        assert all(note in text for note in ("Audit booked", "New incubator"))
    assert list(workspace.acknowledgements()["actor"]) == ["ann", "bob"]
    assert "Audit booked" not in site.user("cy", clinics=["harbour"]).get("/history").text


@pytest.mark.filterwarnings("ignore::ivfml.errors.IvfmlWarning")
def test_an_acknowledged_alert_opens_again_when_the_clinic_gets_much_worse(workspace):
    def fall():
        return next(each for each in ivfml("alerts", "--json")["results"] if each["code"] == "stage_changed")

    def export(step, as_of):
        table = simulate(Clinic("ridge", 2200, steps=((date(2024, 1, 1), step),)), seed=0).table(as_of)
        workspace.add("ridge", table, as_of=as_of)
        workspace.monitor()

    (workspace.root / "params.yaml").write_text(PARAMS + "checks: {accept: [history_kept, outcomes_kept]}\n")
    ann, first = Site(workspace.root).user(), fall()
    workspace.acknowledge("ridge", first["id"], note="Audit booked", by="ann")
    workspace.retract("ridge", reason="Corrected")
    export(-1.4, date(2026, 5, 31))
    assert (fall()["id"], fall()["acknowledged_by"]) == (first["id"], "ann")
    export(-2.3, NOW)
    assert (fall()["id"], fall()["acknowledged_by"]) == (first["id"], None)
    assert "ridge needs attention" in ann.get("/").text
    assert ("Audit booked" in ann.get("/alerts").text, "Audit booked" in ann.get("/history").text) == (False, True)


def test_compare_names_each_clinic_and_leads_to_tables_that_reach_its_change(workspace):
    ann = Site(workspace.root).user()
    page = ann.get("/compare").text
    for clinic in ("harbour", "lakeside", "ridge"):
        assert f">{clinic}</text>" in page
        assert f'href="/clinics/{clinic}/indicators"' in page
    for by, before in (("quarter", "2023 Q3"), ("month", "2023-10")):
        assert f">{before}</th>" in ann.get("/clinics/ridge/indicators", params={"by": by}).text


def test_compare_takes_a_period_and_leaves_out_a_clinic_that_does_not_share(workspace):
    assert {row["clinic"]: row["funnel"] for row in ivfml("compare", "--json")["results"]}["ridge"] == "below"
    assert set(workspace.compare(end=BEFORE).results["funnel"]) == {"inside"}
    with pytest.raises(IvfmlError, match="known only"):
        workspace.compare("2026-01-01")
    pooled = workspace.indicators("ridge").results["network"][0]
    (workspace.root / "params.yaml").write_text(PARAMS + "  harbour: {share: false}\n")
    assert list(workspace.compare().results["clinic"]) == ["lakeside", "ridge"]
    alone = workspace.indicators("lakeside").results["value"][0]
    assert pooled != ivfml("indicators", "ridge", "--json")["results"][0]["network"] == alone


def store(opened, clinic, **changes):
    totals = ClinicTotals(opened.record)
    row = {name: totals.read(name)[clinic] for name in ("key", "findings", "tallies", "charts")}
    findings = stored_totals.findings(opened)[clinic].model_copy(update=changes)
    totals.replace(clinic, row | {"findings": findings.model_dump_json()})


def test_a_fall_is_put_down_to_the_stage_that_moved_births(workspace):
    opened = OpenWorkspace.open()
    eggs = Signal(stage="eggs", since=date(2025, 9, 1), before=12, now=11)
    implantation = stored_totals.findings(opened)["ridge"].signals[0]
    store(opened, "ridge", signals=[eggs, implantation], charted_until={ChartedStage.LOSS: date(2023, 8, 1)}, echoed=[])
    (ridge,) = alerts_and_briefing(opened)[1]
    assert (ridge.stage, "The change is at implantation" in ridge.changed) == ("implantation", True)
    assert (
        "No change shows in fertilization, blastocysts or embryos. It is too early to tell for loss." in ridge.changed
    )
    assert "There is also a change at eggs" in ridge.changed


def test_a_clinic_that_has_long_been_poor_needs_attention_without_any_change(workspace):
    opened = OpenWorkspace.open()
    store(opened, "ridge", move=None, signals=[], alerts=[])
    (ridge,) = briefing(opened, [], [])
    assert (ridge.clinic, ridge.worse, ridge.acknowledged) == ("ridge", True, False)
    assert "below the funnel for births" in ridge.changed
    assert briefing(opened, [], [], Visible(frozenset(["ridge"]))) == [], "it would give the other two away"


def test_silence_is_not_passed_off_as_good_news(workspace):
    today = datetime.now(UTC).date()
    workspace.add("tiny", simulate(Clinic("tiny", 20), seed=5).table(), as_of=NOW)
    ann = Site(workspace.root).user()
    assert all("latest export of tiny is not counted" in ann.get(path).text for path in ("/", "/compare"))
    assert "latest export of tiny is not counted" in " ".join(ivfml("alerts").split())
    stored_totals.up_to_date(opened := OpenWorkspace.open(), "tiny")
    store(opened, "harbour", as_of=today)
    store(opened, "lakeside", as_of=date(2020, 6, 30))
    assert reassurances(opened, alerts_and_briefing(opened)[1]) == [
        f"No fall in results shows at harbour, as of {today:%B %Y}.",
        "No news for over a year from lakeside, where no fall showed as of June 2020.",
        "There are too few cycles to show a fall at tiny.",
    ]
    workspace.add("harbour", simulate(Clinic("harbour", 1000), seed=1).table(), as_of=date(2026, 7, 1))
    assert "latest export of harbour is not counted" in ann.get("/clinics/harbour/indicators").text


def test_a_page_says_who_is_left_out_and_a_report_keeps_no_table_of_another_period(workspace):
    ann = Site(workspace.root).user()
    (workspace.root / "params.yaml").write_text(PARAMS + "  harbour: {share: false}\n")
    page = ann.get("/compare").text
    assert (page.count("harbour"), "With only two clinics" in page, "callout pass" in page) == (1, True, False)
    folder = Path(ivfml("compare", "--from", "2023-01", "--to", "2023-12", "--json")["page"]).parent
    (folder / "mine.csv").touch()
    assert (folder / "births.csv").exists()
    assert "No clinic can be shown" in ivfml("compare", "--to", "1990-12")
    assert [path.name for path in folder.glob("*.csv")] == ["mine.csv"]
    workspace.retire("lakeside")
    with pytest.raises(IvfmlError, match=r"two clinics.*do not share: harbour.*retired: lakeside"):
        workspace.compare()


def test_retiring_retracting_and_erasing_reach_the_totals(workspace):
    opened = OpenWorkspace.open()
    workspace.retire("ridge")
    assert workspace.alerts().empty
    assert list(stored_totals.tallies(opened)) == ["harbour", "lakeside"]
    workspace.retire("ridge", undo=True)
    workspace.retract("ridge", reason="Wrong file")
    assert (stored_totals.findings(opened)["ridge"].as_of, len(workspace.alerts())) == (BEFORE, 0)

    table = simulate(Clinic("harbour", 1000), seed=1).table()
    her = table.loc[table["embryos_transferred"].astype(float) > 0, "patient_id"].iloc[0]
    before = sum(stored_totals.tallies(opened)["harbour"].outcomes["births"].cycles)
    workspace.erase("harbour", her, reason="Consent")
    assert sum(stored_totals.tallies(opened)["harbour"].outcomes["births"].cycles) < before
