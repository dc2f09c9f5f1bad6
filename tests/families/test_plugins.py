"""The guide to plug-ins, followed to the letter, and what happens when a plug-in is missing or broken."""

import io
import os
import re
import shutil
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import pandas as pd
import pytest

from ivfml import plugins
from ivfml.data.patients import patients_from
from ivfml.errors import PluginError, UsageError
from ivfml.families import catalogue
from ivfml.families.answers import answer
from ivfml.models.options import Options
from ivfml.operations import code
from ivfml.operations.champions import monitoring, serving, status
from ivfml.operations.opening import OpenWorkspace
from ivfml.operations.retraining import worker
from ivfml.operations.retraining.planning import Plan, Request
from ivfml.operations.upkeep import backups, plugin_checks, upgrading
from ivfml.promotion.policy import Policy
from ivfml.simulate.clinic import Clinic, simulate
from ivfml.training.job import Job, train
from ivfml.workspace import changes
from ivfml.workspace.params import Params
from tests.docs.pages import PAGES, ROOT, blocks
from tests.web.conftest import Site
from tests.web.network import MODELS, PATIENT, add, retrain

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("plugins")]

GUIDE = PAGES["docs/how-to/add-a-family.md"]
PARAMS = blocks(GUIDE, "yaml")[0].replace("families: [", "families: [transfer, ")
KNOWN = {name: value for name, value in PATIENT.items() if name != "referral"}
RELEASED_EXAMPLE = """
from ivfml.data.linkage import transfer_dates
from ivfml.data.outcome import Outcome
from ivfml.data.schema import Moment
from ivfml.families.control import age_control
from ivfml.families.family import Family, Observed
from ivfml.families.regression import PENALISED, pooled_regression
from ivfml.families.scopes import NO_EGG_AGE, NO_TRANSFER

FAMILY = Family(
    name="heartbeat",
    question="A fetal heartbeat after this transfer?",
    intended_use="Counselling a patient at an embryo transfer.",
    moment=Moment.TRANSFER,
    outcome=Outcome.binary("heartbeat", "a fetal heartbeat"),
    maturity_months=3,
    requires=("heartbeats",),
    inputs=None,
    scope=lambda options: (NO_TRANSFER, NO_EGG_AGE),
    observe=lambda export: Observed(export.cycles["heartbeats"].clip(upper=1), transfer_dates(export.cycles)),
    control=age_control("oocyte_age"),
    candidates=(PENALISED,),
    pooled=pooled_regression,
)
"""


@contextmanager
def installed(folder):
    """As if this process had started with the packages in `folder`."""

    def forget():
        for cached in (plugins._entry_points, catalogue.entry, catalogue.family, serving._champion, code.plugin_code):
            cached.cache_clear()
        for name in [name for name in sys.modules if name.startswith("ivfml_")]:
            del sys.modules[name]

    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(folder)
        forget()
        try:
            yield
        finally:
            forget()


def small_plugin(folder, source, group="ivfml.families", name="heartbeat"):
    (folder / "ivfml_small-1.dist-info").mkdir(parents=True)
    (folder / "ivfml_small-1.dist-info/METADATA").write_text("Name: ivfml-small\nVersion: 1\n")
    (folder / "ivfml_small-1.dist-info/entry_points.txt").write_text(f"[{group}]\n{name} = ivfml_small\n")
    (folder / "ivfml_small.py").write_text(source)
    return installed(folder)


@pytest.fixture(scope="module")
def packages(tmp_path_factory):
    home = tmp_path_factory.mktemp("plugin")
    for path, text in re.findall(r"`(ivfml-heartbeat/[^`]+)`:\n\n```\w+\n(.*?)```", GUIDE, re.DOTALL):
        (home / path).parent.mkdir(parents=True, exist_ok=True)
        (home / path).write_text(text)
    uv = shutil.which("uv", path=f"{ROOT / '.tools' / 'bin'}{os.pathsep}{os.environ['PATH']}")
    command = [uv, *blocks(GUIDE, "sh")[0].split(), "--no-deps", "--python", sys.executable, "--target", "packages"]
    built = subprocess.run(command, cwd=home, capture_output=True, text=True)
    assert built.returncode == 0, built.stderr
    return home / "packages"


@pytest.fixture(scope="module")
def history():
    return simulate(Clinic("harbour", 2500), seed=1)


@pytest.fixture(scope="module")
def trained(packages, history, tmp_path_factory):
    root = tmp_path_factory.mktemp("plugged") / "network"
    changes.create(root)
    add(root, "harbour", history.table())
    with installed(packages):
        retrain(OpenWorkspace.open(root, catch_up=False), PARAMS, Request())
    return root


@pytest.fixture
def root(trained, tmp_path):
    return Path(shutil.copytree(trained, tmp_path / "network"))


def test_the_guide_s_family_and_candidate_are_promoted_and_served(packages, history, root):
    with installed(packages):
        site = Site(root)
        rows = {row.family: row for row in status.status(site.workspace)}
        assert list(rows) == ["multi_cycle", "transfer", "heartbeat"]
        assert [rows[name].champion for name in ("multi_cycle", "heartbeat")] == [1, 1]
        probit = serving.champion(site.workspace, "harbour", "multi_cycle").model
        assert (probit.candidate, "embryos_frozen" in probit.predictor.columns) == ("probit", True)

        user, software = site.user(), site.software()
        assert "First scan" in user.get("/").text
        dossier = user.get("/clinics/harbour/models/heartbeat/versions/1/dossier").text
        assert all(words in dossier for words in ("First scan", "a fetal heartbeat", "0.55"))
        assert '/counselling/first-scan"' in user.get("/clinics/harbour/counselling").text
        chance = software.post(f"{MODELS}/heartbeat/predict", json=KNOWN).json()["p_heartbeat"]
        page = user.submit("/clinics/harbour/counselling/first-scan", **KNOWN).text
        assert f'data-event="heartbeat" data-chance="{chance}"' in page
        assert "see a heartbeat at the first scan" in page
        assert "does not always lead to a birth" in page
        donor = software.post(f"{MODELS}/heartbeat/predict", json=KNOWN | {"donor_eggs": True, "oocyte_age": 25})
        assert donor.json()["reason"] == "Donor eggs"
        assert plugin_checks.faults(site.workspace) == []

        cycles = history.export().cycles
        chances = serving.champion(site.workspace, "harbour", "heartbeat").model.predict(cycles)["p_heartbeat"]
        assert chances.mean() == pytest.approx((cycles["heartbeats"][chances.notna()].dropna() > 0).mean(), abs=0.04)

    pd.DataFrame([KNOWN]).to_csv(root.parent / "patients.csv", index=False)
    command = [sys.executable, "-m", *blocks(GUIDE, "sh")[1].splitlines()[1].split()[:-1], root.parent / "patients.csv"]
    paths = os.pathsep.join([str(packages), *sys.path])
    printed = subprocess.run(command, cwd=root, env=os.environ | {"PYTHONPATH": paths}, capture_output=True, check=True)
    assert pd.read_csv(io.BytesIO(printed.stdout))["p_heartbeat"][0] == pytest.approx(chance)


def test_without_the_plug_in_its_models_say_so_and_nothing_else_suffers(packages, root, tmp_path):
    site = Site(root)
    workspace, user, software = site.workspace, site.user(), site.software()
    assert not workspace.mlflow.behind, "opening copied every version to MLflow"
    assert "not installed" in next(row.alerts[0] for row in status.status(workspace) if row.family == "heartbeat")
    for family, words in (("heartbeat", "not installed"), ("multi_cycle", "no installed package can read")):
        refused = software.post(f"{MODELS}/{family}/predict", json=KNOWN)
        assert (refused.status_code, words in refused.json()["detail"]) == (503, True)
        assert user.get(f"/clinics/harbour/models/{family}").is_success
        assert user.get(f"/clinics/harbour/models/{family}/versions/1/dossier").is_success
    for path in ("/", "/history", "/reviews", "/clinics/harbour/models", "/clinics/harbour/counselling"):
        assert user.get(path).is_success
    page = user.submit("/clinics/harbour/counselling", age=34, stage="embryos", **{"r1-stored": "D5 4AA"}).text
    assert ("data team" in page, "data-chance" in page) == (True, True)

    watched = {each.family: type(each) for each in monitoring.monitor(workspace)}
    assert watched == {"heartbeat": monitoring.Unwatched, "multi_cycle": monitoring.Unwatched} | {
        "transfer": monitoring.Watch
    }
    assert upgrading.upgrade(workspace).versions == 3
    backups.back_up(workspace, tmp_path / "saved.tar.gz")
    assert len(plugin_checks.faults(workspace)) >= 2

    plan = Plan(workspace, Request())
    assert sorted(item.family for item in plan.due) == ["heartbeat", "multi_cycle"]
    for item in plan.due:
        with pytest.raises(Exception, match="Install the plug-in"):
            worker.fit(plan.fit_job(item, plan.checks))
    with installed(packages):
        assert Plan(workspace, Request()).due == []


def test_an_edit_to_the_plug_in_makes_only_its_families_due(packages, root, tmp_path):
    edited = shutil.copytree(packages, tmp_path / "packages")
    with (edited / "ivfml_heartbeat" / "probit.py").open("a") as source:
        source.write("EDITED = True\n")
    with installed(edited):
        due = Plan(OpenWorkspace.open(root, catch_up=False), Request()).due
    assert sorted(item.family for item in due) == ["heartbeat", "multi_cycle"]


def test_a_section_that_belongs_to_no_family_stops_a_retrain(workspace):
    (workspace / "params.yaml").write_text("gate: {all: {approval_required: true}}")
    changes.commit_settings(workspace)
    with pytest.raises(UsageError, match="'all' is not a family"):
        Plan(OpenWorkspace.open(workspace, catch_up=False), Request())


@pytest.mark.parametrize(
    "source",
    [
        "import a_library_that_is_absent",
        "raise SystemExit",
        "def (",
        "ENTRY = 'First scan'",
        "FAMILY = None",
        RELEASED_EXAMPLE.replace('"heartbeat",\n', '"another",\n'),
    ],
)
def test_a_broken_family_is_named_and_the_others_are_still_listed(source, tmp_path):
    with small_plugin(tmp_path, source):
        with pytest.raises(PluginError, match="The plug-in ivfml-small 1, which adds 'heartbeat', cannot be loaded"):
            catalogue.family("heartbeat")
        assert {family.name for family in catalogue.loadable()} == set(catalogue.BUILT_IN)
        params = Params.parse({"params.yaml": "gate: {heartbeat: {min_auc: 0.6}}"}.__getitem__)
        assert (params.families[-1], params.policy_at("a", "heartbeat").min_auc) == ("heartbeat", 0.6)


@pytest.mark.parametrize(
    ("fit", "problem"),
    [
        ("nowhere", "cannot be loaded"),
        ("lambda training: int(training.rows['patient_id'].iloc[0] + '?')", "unexpected ValueError"),
        ("lambda training: Own()", "no installed package can read"),
    ],
)
def test_a_broken_candidate_is_reported_and_the_others_compete(fit, problem, history, tmp_path):
    source = f"""
from ivfml.families.family import Candidate
from ivfml.models.predictors.predictor import Predictor

class Own(Predictor):
    kind: str = "never_declared"
    columns = property(lambda self: frozenset())
    def probabilities(self, rows): ...

CANDIDATE = Candidate("own", "Own", {fit})
"""
    with small_plugin(tmp_path, source, "ivfml.candidates", "transfer.own"):
        report = train(Job("harbour", "transfer", history.export(), Options(folds=2), Policy())).report
    own = next(each for each in report.candidates if each.name == "own")
    assert (own.chosen, problem in own.problem, "?" in own.problem) == (False, True, False)


def test_the_first_release_s_example_is_a_plug_in_of_one_module(history, tmp_path):
    with small_plugin(tmp_path, RELEASED_EXAMPLE):
        found = train(Job("harbour", "heartbeat", history.export(), Options(folds=2), Policy()))
        assert (catalogue.title("heartbeat"), found.report.succession.promote) == ("Heartbeat", True)
        assert 0 < answer(found.model, patients_from([KNOWN])).table["p_heartbeat"][0] < 1


def test_planning_imports_no_numpy_and_a_family_imports_no_other(workspace):
    (workspace / "params.yaml").write_text("methods: {ectopic: {low_risk_below: 0.05}}")
    changes.commit_settings(workspace)
    script = """
import sys
from ivfml.families import catalogue
from ivfml.operations.opening import OpenWorkspace
from ivfml.operations.retraining.planning import Plan, Request

Plan(OpenWorkspace.open(catch_up=False), Request())
assert not {"numpy", "pandas"} & sys.modules.keys()
catalogue.family("ectopic")
assert [name for name in sys.modules if name.endswith(".definition")] == ["ivfml.families.ectopic.definition"]
"""
    paths = os.pathsep.join(sys.path)
    subprocess.run([sys.executable, "-c", script], cwd=workspace, env=os.environ | {"PYTHONPATH": paths}, check=True)
