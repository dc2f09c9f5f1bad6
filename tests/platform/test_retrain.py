"""The main job, through the command line, on the real DVC, Great Expectations, Prefect and MLflow."""

import io
import json
import re
import shutil
import sqlite3
import subprocess
import sys
import zlib
from collections import Counter
from contextlib import closing
from datetime import date

import mlflow
import numpy as np
import pandas as pd
import pytest

from ivfml.data.read.source import Source
from ivfml.errors import UsageError
from ivfml.operations.champions.predicting import predict
from ivfml.operations.champions.serving import champion
from ivfml.operations.opening import OpenWorkspace
from ivfml.operations.retraining.planning import Plan, Request
from ivfml.public import public_metrics
from ivfml.workspace import changes
from ivfml.workspace.snapshot import Snapshot
from tests.platform.workspaces import PARAMS, PLANTED, add, command, environment, export, ivfml, results

LATER = date(2026, 6, 30)
CARELESS_LIBRARY = """
import sys

if "spawn_main" in " ".join(sys.orig_argv):
    from ivfml.training import job

    def train(order, real=job.train, **more):
        if order.family == "transfer":
            float(order.export.cycles["patient_id"].iloc[0])
        return real(order, **more)

    job.train = train
"""


def leaks(folder):
    found = []
    for path in filter(lambda path: path.is_file(), folder.rglob("*")):
        name, content = path.as_posix(), path.read_bytes()
        if "/.git/objects/" in name:
            content = zlib.decompress(content)
        if PLANTED.encode() in content:
            found.append(name)
    assert any("/.dvc/cache/" in name for name in found)
    return [name for name in found if "/.dvc/cache/" not in name and not re.search("/exports/[^/]+/data/", name)]


def prefect_states(root, table):
    with closing(sqlite3.connect(root / ".ivfml/prefect/prefect.db")) as database:
        return dict(database.execute(f"SELECT name, state_type FROM {table}"))


def imported_by(root, *arguments):
    finished = ivfml(*arguments, cwd=root, PYTHONPROFILEIMPORTTIME=1)
    assert finished.returncode == 0, finished.stderr[-2000:]
    return finished, {line.rpartition("|")[2].strip() for line in finished.stderr.splitlines()}


@pytest.fixture(params=["retrained", pytest.param("retrained_on_servers", marks=pytest.mark.slow)])
def either(request):
    return request.getfixturevalue(request.param)


def test_a_retraining_promotes_what_passes_and_says_so_without_noise(either):
    rows = results(command("status", "--json", cwd=either))
    promoted, small = rows["harbour.live_birth"], rows["meadow.live_birth"]
    assert (promoted["verdict"], promoted["version"], promoted["champion"]) == ("pass", 1, 1)
    assert promoted["metrics"]["auc"] > promoted["metrics"]["control_auc"]
    assert (small["verdict"], small["champion"]) == ("insufficient_evidence", None)
    assert "v1 promoted" in (either.parent / "stdout").read_text()
    noise = [word for word in ("Warning", "Traceback", "INFO") if word in (either.parent / "stderr").read_text()]
    assert not noise


@pytest.mark.slow
def test_prefect_keeps_a_record_of_every_task(retrained_on_servers, tmp_path):
    workspace = shutil.copytree(retrained_on_servers, tmp_path / "copy")
    tasks = prefect_states(workspace, "task_run")
    assert set(tasks.values()) == set(prefect_states(workspace, "flow_run").values()) == {"COMPLETED"}
    assert Counter(name.split()[0] for name in tasks) == {"check": 2, "summarise": 2, "fit": 4, "register": 4}
    assert "fit harbour.live_birth" in tasks


def test_no_patient_id_is_outside_the_exports_after_a_good_run(either):
    assert not leaks(either.parent)


def test_with_nothing_changed_nothing_is_trained_committed_or_started(workspace):
    revision, decisions = Snapshot.at(workspace).revision, OpenWorkspace.open(workspace).record.decisions()
    finished, modules = imported_by(workspace, "retrain", "--json")
    assert not any(row["due"] for row in results(finished).values())
    assert results(finished)["harbour.live_birth"]["champion"] == 1
    assert not modules & {"prefect", "mlflow", "pandas", "dvc", "great_expectations"}
    assert (Snapshot.at(workspace).revision, OpenWorkspace.open(workspace).record.decisions()) == (revision, decisions)


def test_help_and_status_import_nothing_heavy(retrained):
    assert not imported_by(retrained, "--help")[1] & {"pandas", "numpy", "sqlalchemy"}
    assert not imported_by(retrained, "status")[1] & {"pandas", "mlflow", "prefect"}


@pytest.mark.parametrize(
    ("edit", "due"),
    [
        (PARAMS + "gate: {default: {approval_required: true}}", set()),
        (PARAMS + "gate: {transfer: {alpha: 0.01}}", {"harbour.transfer", "meadow.transfer"}),
        (PARAMS + "clinics: {meadow: {checks: {max_set_aside: 0.1}}}", {"meadow.live_birth", "meadow.transfer"}),
        (PARAMS.replace("folds: 3", "folds: 3, embryo_uterus: {strategy: both}"), set()),
    ],
)
def test_a_changed_setting_retrains_only_what_it_bears_on(network, edit, due):
    (network.root / "params.yaml").write_text(edit)
    assert changes.commit_settings(network.root)
    assert {item.name for item in Plan(network, Request()).due} == due


def test_a_new_export_retrains_its_own_clinic_unless_a_refresh_is_asked_for(network):
    add(network.root, "meadow", export("meadow", LATER), LATER)
    assert {item.clinic for item in Plan(network, Request()).due} == {"meadow"}
    assert {item.clinic for item in Plan(network, Request(refresh=True)).due} == {"meadow", "harbour"}


def test_a_clinic_that_opts_out_is_taken_out_of_the_others_training(network):
    (network.root / "params.yaml").write_text(PARAMS + "clinics: {harbour: {share: false}}")
    changes.commit_settings(network.root)
    plan = Plan(network, Request())
    assert [each.clinic for each in plan.teaching.sharing] == ["meadow"]
    learns_from = {item.clinic: item.lineage.network for item in plan.due}
    assert (learns_from["meadow"], "meadow" in plan.teaching.kept.members(learns_from["harbour"])) == ("", True)


@pytest.mark.slow
def test_a_failed_run_spares_other_models_leaks_nothing_and_the_past_still_reproduces(workspace, tmp_path):
    before = Snapshot.at(workspace).revision
    first = results(command("status", "--json", cwd=workspace))["harbour.live_birth"]
    add(workspace, "harbour", export("harbour", LATER), LATER)
    add(workspace, "meadow", export("meadow", LATER).assign(age=PLANTED), LATER)
    (tmp_path / "sitecustomize.py").write_text(CARELESS_LIBRARY)
    paths = ":".join([str(tmp_path), *filter(None, [environment().get("PYTHONPATH")])])

    failed = ivfml("retrain", "--json", cwd=workspace, PYTHONPATH=paths, TMPDIR=tmp_path)
    rows = results(failed)
    assert failed.returncode == 1
    assert rows["harbour.live_birth"]["version"] == 2
    assert rows["harbour.live_birth"]["champion"]
    assert rows["meadow.live_birth"]["verdict"] == rows["harbour.transfer"]["verdict"] == "error"
    assert "refused" in rows["meadow.live_birth"]["reasons"][0]
    assert "unexpected ValueError" in rows["harbour.transfer"]["reasons"][0]
    assert PLANTED not in failed.stdout + failed.stderr
    assert not leaks(tmp_path)
    # A refusal would only repeat itself, but an unexpected fault is worth another try.
    network = OpenWorkspace.open(workspace)
    assert [item.name for item in Plan(network, Request()).due] == ["harbour.transfer"]

    decisions = network.record.decisions()
    again = results(ivfml("retrain", "--rev", before[:8], "--clinic", "harbour", "--json", cwd=workspace))
    assert all(row["reproduced"] and row["trained"] for row in again.values())
    assert (again["harbour.live_birth"]["version"], again["harbour.live_birth"]["metrics"]) == (1, first["metrics"])
    assert network.record.decisions() == decisions


def test_predict_and_pyfunc_agree_in_a_moved_and_copied_workspace(network, tmp_path):
    patients = export("harbour").head(400).astype({"age": object})
    patients.loc[patients.index[0], ["age", "cycle_id"]] = [7, "=1+1"]
    patients["bmi"] = pd.to_numeric(patients["bmi"], errors="coerce")
    patients.to_csv(tmp_path / "patients.csv", index=False)
    finished, modules = imported_by(network.root, "predict", "harbour", "live_birth", tmp_path / "patients.csv")
    ours = pd.read_csv(io.StringIO(finished.stdout))
    assert not modules & {"mlflow", "prefect", "great_expectations", "sklearn.base"}
    assert list(ours["patient_id"]) == list(patients["patient_id"])
    assert set(ours["model_version"]) == {1}
    assert (ours["p_live_birth"].isna() == ours["reason"].notna()).all()
    assert "age" in ours["reason"][0]
    assert not ours["cycle_id"][0].startswith("=")
    assert ours["p_live_birth"].count() > 100

    mlflow.set_tracking_uri(network.mlflow.uri)
    try:
        model = mlflow.pyfunc.load_model("models:/harbour.live_birth@champion")
        theirs = model.predict(pd.read_csv(tmp_path / "patients.csv"))
    finally:
        mlflow.set_tracking_uri(None)
    np.testing.assert_allclose(theirs["p_live_birth"], ours["p_live_birth"], rtol=1e-12)


def test_mlflow_holds_the_run_its_lineage_and_its_documents(network):
    with network.mlflow.tracker() as tracker:
        run = tracker.client.get_run(tracker.client.get_model_version("harbour.live_birth", "1").run_id)
    result = network.version("harbour", "live_birth", 1).result
    assert run.data.metrics.items() > public_metrics(result.metrics).items()
    assert (run.data.params["revision"], run.data.params["methods.folds"]) == (result.lineage.revision, "3")
    artefacts = network.state / "artifacts/harbour.live_birth" / run.info.run_id / "artifacts"
    assert "meadow" not in (artefacts / "dossier.html").read_text() + (artefacts / "model_card.md").read_text()
    assert not list(artefacts.rglob("*.pkl"))


def test_without_a_champion_predict_says_why_and_gives_no_number(retrained):
    finished = command("predict", "meadow", "live_birth", "exports/meadow/data/cycles.csv", cwd=retrained)
    assert (finished.returncode, finished.stdout) == (1, "")
    assert "has no champion. The latest verdict is 'insufficient evidence'" in finished.stderr


@pytest.mark.slow
def test_dvc_repro_runs_the_same_job(workspace, tmp_path):
    def dvc(*arguments):
        variables = environment(DVC_SITE_CACHE_DIR=tmp_path / "site")
        words = [sys.executable, "-m", "dvc", *arguments]
        return subprocess.run(words, cwd=workspace, env=variables, capture_output=True, text=True, check=True).stdout

    assert "Nothing has changed" in dvc("repro")
    metrics = json.loads(dvc("metrics", "diff", "HEAD~1", "--json"))["metrics.json"]
    assert metrics["harbour.live_birth.auc"]["new"] > 0.7


def test_monitoring_and_quality_are_stored_for_the_pages(workspace):
    (watched, *_) = json.loads(command("monitor", "--family", "live_birth", "--json", cwd=workspace).stdout)["results"]
    assert (watched["clinic"], watched["version"]) == ("harbour", 1)
    assert watched["cycles"] > 0
    stored = {each["family"]: each for each in map(json.loads, OpenWorkspace.open(workspace).record.current("watch"))}
    assert stored["live_birth"]["monitoring"]["cycles"] == pytest.approx(watched["cycles"], abs=2)
    quality = json.loads(command("quality", "harbour", "--json", cwd=workspace).stdout)
    assert quality["rows_in"] == len(export("harbour")) == quality["rows_used"] + sum(quality["left_out"].values())


def test_predict_reads_the_clinics_own_layout_and_never_guesses_between_two_readings(network, tmp_path):
    def chances(table, layout=None):
        table.to_csv(tmp_path / "patients.csv", index=False)
        predicted = predict(network, champion(network, "harbour", "live_birth"), tmp_path / "patients.csv", layout)
        return predicted.table["p_live_birth"].fillna(0).to_list()

    patients = export("harbour").tail(50)
    native = chances(patients)
    swap = "{from: cycle_type, codes: {fresh: frozen, frozen: fresh}}"
    layout = f"based_on: native\ncolumns:\n  bmi: KMI\n  cycle_type: {swap}\n"
    changes.add_export(network.root, "harbour", [Source("cycles.csv", b"")], layout, None)
    swapped = patients.assign(cycle_type=patients["cycle_type"].map({"fresh": "frozen", "frozen": "fresh"}))
    assert any(native)
    assert chances(patients) == chances(swapped.rename(columns={"bmi": "KMI"})) == native
    with pytest.raises(UsageError, match="read it differently"):
        chances(patients.drop(columns="bmi"))
