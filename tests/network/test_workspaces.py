"""A network's workspace, a clinic that opens in it, and a clinic abroad that exchanges files with it."""

import json
import re
import shutil
from datetime import date, timedelta
from functools import cache

import pandas as pd
import pytest

from ivfml import Workspace
from ivfml.errors import IvfmlError, UsageError
from ivfml.operations.champions import reviews, serving
from ivfml.operations.network.summary_file import SummaryFile
from ivfml.operations.opening import OpenWorkspace
from ivfml.operations.retraining import running
from ivfml.operations.retraining.planning import Plan, Request
from ivfml.simulate.clinic import Clinic, simulate
from ivfml.workspace import changes
from tests.platform.workspaces import PLANTED, add, command, ivfml, made_once, results
from tests.web.conftest import Site

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("network workspaces")]
AS_OF, LATER = date(2026, 3, 31), date(2026, 4, 30)
HOME = {"north": 500, "east": 600, "west": 700}
PARAMS = "families: [multi_cycle, transfer]\nmethods: {folds: 2}\n"
PATIENTS = pd.DataFrame({"cycle_type": "fresh", "age": range(28, 42), "embryos_transferred": 1, "embryo_day": 5})


@cache
def table(clinic, day=AS_OF):
    patients = HOME.get(clinic, 200)
    rows = simulate(Clinic(clinic, patients), seed=patients + len(clinic)).table(day)
    return rows.assign(patient_id=PLANTED + clinic + rows["patient_id"])


def retrain(root, **request):
    rows = running.retrain(OpenWorkspace.open(root, catch_up=False), Request(**request), servers=False, publish=False)
    return {(row.clinic, row.family): row for row in rows}


def told(root, clinic, family="multi_cycle"):
    return Workspace.open(root).predict(clinic, family, PATIENTS)


def _make(folder):
    for name, clinics in {"home": HOME, "abroad": ["abroad"]}.items():
        changes.create(folder / name)
        (folder / name / "params.yaml").write_text(PARAMS)
        for clinic in clinics:
            add(folder / name, clinic, table(clinic), AS_OF)
        written = command("summary", "write", f"../{name}.json", cwd=folder / name)
        assert written.returncode == 0, written.stderr
    retrain(folder / "home")


@pytest.fixture
def folder(tmp_path_factory, tmp_path):
    return shutil.copytree(made_once(tmp_path_factory, "two-workspaces", _make), tmp_path / "both")


def test_two_workspaces_that_exchange_summaries_predict_as_one_does(folder):
    home, abroad, one = folder / "home", folder / "abroad", shutil.copytree(folder / "home", folder / "one")
    assert not any(row.champion for row in retrain(abroad).values())
    for root, file in ((home, "abroad.json"), (abroad, "home.json")):
        assert PLANTED not in (folder / file).read_text()
        assert command("summary", "add", folder / file, cwd=root).returncode == 0
        assert all(row.due and row.champion for row in retrain(root).values())
    add(one, "abroad", table("abroad"), AS_OF)
    retrain(one, refresh=True)
    for root, clinic in ((home, "north"), (abroad, "abroad")):
        assert told(root, clinic)["p_live_birth"].to_numpy() == pytest.approx(
            told(one, clinic)["p_live_birth"], abs=1e-4
        )
    apart, together = (Workspace.open(root).compare().results.set_index("clinic").loc["abroad"] for root in (home, one))
    assert apart["observed_expected"] == pytest.approx(together["observed_expected"], abs=0.15)


def test_a_clinic_opens_with_the_networks_figures_and_goes_on_with_its_first_export(folder):
    home = folder / "home"
    assert "has no file" in command("add", "new", "home.json", "--empty", cwd=home).stderr
    assert "already has a history" in command("add", "north", "--empty", cwd=home).stderr
    assert command("add", "new", "--empty", cwd=home).returncode == 0
    assert {key[0] for key, row in retrain(home).items() if row.due} == {"new"}
    first = told(home, "new")
    assert (set(first["basis"]), first["p_live_birth"].notna().all()) == ({"network"}, True)
    assert not any(row.due for row in retrain(home).values())
    dossier = reviews.dossier(OpenWorkspace.open(home), "new", "multi_cycle", 1)
    assert "the patients of 3 other clinics" in dossier
    visitor, clinic = Site(home).user(), "/clinics/new"
    pages = {
        "/",
        "/models",
        "/compare",
        "/counselling",
        clinic,
        f"{clinic}/models/transfer",
        f"{clinic}/models/multi_cycle",
        f"{clinic}/monitoring",
    }
    pages |= {link for page in sorted(pages) for link in re.findall(f'href="({clinic}[^"#]*)', visitor.get(page).text)}
    assert [page for page in sorted(pages) if visitor.get(page).status_code >= 500] == []
    for words in (["status"], ["review", "new", "multi_cycle"], ["monitor"], ["history"], ["alerts"], ["compare"]):
        assert "Traceback" not in command(*words, cwd=home).stderr

    add(home, "new", simulate(Clinic("new", 400, first=date(2026, 2, 1)), 1).table(LATER), LATER)
    # With Prefect and MLflow, which is also told of the versions that had no export.
    finished = ivfml("retrain", "--json", cwd=home)
    assert [row["champion"] for name, row in results(finished).items() if name.startswith("new.")] == [2, 2]
    assert not OpenWorkspace.open(home, catch_up=False).mlflow.behind
    second = told(home, "new")
    assert set(second["basis"]) == {"network"}
    assert (second["p_live_birth"] != first["p_live_birth"]).all()
    assert (second["live_birth_high"] > first["live_birth_low"]).all()


def test_a_clinics_families_keep_to_one_network(folder):
    home = folder / "home"
    add(home, "east", table("east", LATER), LATER)
    assert {key[0] for key, row in retrain(home).items() if row.due} == {"east"}
    retrain(home, clinics=("north",), families=("transfer",), refresh=True)
    assert [item.name for item in Plan(OpenWorkspace.open(home), Request()).due] == ["north.multi_cycle"]
    retrain(home)
    one, other = (
        serving.champion(OpenWorkspace.open(home), "north", family).model.predictor
        for family in ("transfer", "multi_cycle")
    )
    assert one.journey == other.journey


def rewritten(folder, change=lambda clinic: clinic, name="abroad", later=timedelta(hours=1)):
    sent = SummaryFile.read(folder / "abroad.json")
    sent = sent.model_copy(update={"clinics": {name: change(sent.clinics["abroad"])}, "written": sent.written + later})
    (folder / "other.json").write_text(sent.text())
    return folder / "other.json"


def dated(day):
    return lambda clinic: clinic.model_copy(update={"summary": clinic.summary.model_copy(update={"as_of": day})})


def with_eggs(**changes):
    def change(clinic):
        eggs = clinic.summary.stages["eggs"]
        stages = {"eggs": eggs.model_copy(update={name: how(getattr(eggs, name)) for name, how in changes.items()})}
        return clinic.model_copy(update={"summary": clinic.summary.model_copy(update={"stages": stages})})

    return change


def test_a_damaged_stale_repeated_or_implausible_summary_is_refused_with_the_reason(folder):
    home, text = Workspace.open(folder / "home"), (folder / "abroad.json").read_text()
    damaged = {
        "not whole JSON": text[:5000],
        "changed or damaged": text.replace('"withdrawals": 0', '"withdrawals": 1'),
        "damaged at clinics.abroad": text.replace('"summary": {', '"sumary": {'),
        "Upgrade ivfml": text.replace('"format_version": 1', '"format_version": 2'),
        "not a summary": "[1]",
    }
    for why, content in damaged.items():
        (folder / "bad.json").write_text(content)
        with pytest.raises(UsageError, match=why):
            home.add_summary(folder / "bad.json")
    wrong = {
        "far from any clinic's": with_eggs(estimate=lambda each: [each[0] + 5, *each[1:]]),
        "do not match": with_eggs(estimate=lambda each: each[1:]),
        "in the future": dated(date(2099, 1, 1)),
        "stale: it is of 2021": dated(date(2021, 1, 1)),
    }
    for why, change in wrong.items():
        with pytest.raises(UsageError, match=why):
            home.add_summary(rewritten(folder, change))
    with pytest.raises(UsageError, match="own clinics"):
        home.add_summary(folder / "home.json")

    # As an editor on Windows would save it.
    (folder / "saved.json").write_bytes(
        json.dumps(json.loads(text), indent=4).replace("\n", "\r\n").encode("utf-8-sig")
    )
    assert home.add_summary(folder / "saved.json").clinics == ["abroad"]
    for why, arguments in {
        "nothing new": {},
        "counted twice": {"name": "twin"},
        "one of 2026-03-31 has been added": {"change": dated(date(2026, 1, 31))},
        "a later file": {"change": dated(LATER), "later": timedelta(days=-1)},
    }.items():
        with pytest.raises(UsageError, match=why):
            home.add_summary(rewritten(folder, **arguments))
    with pytest.raises(IvfmlError, match="must be a new file"):
        home.write_summary(folder / "home" / "params.yaml")


@pytest.mark.parametrize("how", ["erase", "opt out", "retire here", "retract here"])
def test_what_a_clinic_abroad_withdraws_leaves_the_models_at_home(folder, how):
    home, abroad, model = Workspace.open(folder / "home"), Workspace.open(folder / "abroad"), ("north", "multi_cycle")
    alone = told(home.root, "north")["p_live_birth"]
    home.add_summary(folder / "abroad.json")
    retrain(home.root, clinics=model[:1])
    taught = told(home.root, "north")["p_live_birth"]
    if how == "erase":
        abroad.erase("abroad", table("abroad")["patient_id"].iloc[0], reason="Consent")
    elif how == "opt out":
        (abroad.root / "params.yaml").write_text(PARAMS + "clinics: {abroad: {share: false}}")
    else:
        assert "north.multi_cycle" in getattr(home, how.split()[0])("abroad", reason="It was asked for").borrowers
    if "here" not in how:
        home.add_summary(abroad.write_summary(folder / "abroad.json").file)
    assert "withdrawn" in retrain(home.root, clinics=model[:1])[model].why
    after = told(home.root, "north")["p_live_birth"]
    assert (after.equals(taught), after.equals(alone)) == (False, how != "erase")
    assert not any(row.due for row in retrain(home.root, clinics=model[:1]).values())
