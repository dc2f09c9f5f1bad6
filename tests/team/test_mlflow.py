"""MLflow's own commands, run on a workspace."""

import json
import os
import shutil
import sys
import zipfile
from pathlib import Path

import httpx
import pytest

from benchmarks.fault_rig import PATIENT, open_network
from benchmarks.runs import succeed
from ivfml.operations.upkeep import doctor
from ivfml.services import ports, processes
from ivfml.workspace.snapshot import Snapshot

pytestmark = pytest.mark.slow

NAME = "harbour.multi_cycle"


@pytest.fixture
def root(rig, tmp_path):
    return shutil.copytree(rig.trained, tmp_path / "workspace")


def logged(root):
    with open_network(root).mlflow.tracker() as tracker:
        run = tracker.client.get_run(tracker.client.get_model_version(NAME, "1").run_id)
    return run, root / ".ivfml/artifacts" / NAME / run.info.run_id / "artifacts"


def test_a_run_has_its_data_set_its_candidates_and_its_plots(root):
    run, files = logged(root)
    (used,) = run.inputs.dataset_inputs
    assert (used.dataset.name, used.dataset.digest) == ("harbour", Snapshot.at(root).exports["harbour"].hashes)
    table = json.loads((files / "candidates.json").read_text())
    losses = {row[0]: row[table["columns"].index("cross_validated_log_loss")] for row in table["data"]}
    chosen = run.data.params["chosen_candidate"]
    assert len(losses) > 1
    assert run.data.metrics[f"candidate/{chosen}/cross_validated_log_loss"] == losses[chosen]
    assert all((files / name).read_bytes().startswith(b"\x89PNG") for name in ("calibration.png", "roc.png"))


def test_a_model_is_served_as_strict_json_by_the_ivfml_that_it_carries(root, tmp_path):
    model = logged(root)[1] / "model"
    (wheel,) = [line for line in (model / "requirements.txt").read_text().splitlines() if "ivfml" in line]
    with zipfile.ZipFile(model / wheel) as archive:
        archive.extractall(tmp_path / "installed")
    assert (tmp_path / "installed/ivfml/flows/scheduled.py").exists()
    port, path = ports.free(0), f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    variables = os.environ | {"PATH": path, "PYTHONPATH": str(tmp_path / "installed")}
    command = processes.module("mlflow", "models", "serve", "-m", f"models:/{NAME}@champion", "--env-manager", "local")
    with processes.running("MLflow", [*command, "--port", str(port)], variables, root, tmp_path / "log") as server:
        server.await_ready(lambda: ports.listening(ports.LOOPBACK, port))
        asked = {"dataframe_records": [PATIENT, PATIENT | {"age": 7}]}
        answer = httpx.post(f"http://{ports.LOOPBACK}:{port}/invocations", json=asked, timeout=300, trust_env=False)
    scored, refused = json.loads(answer.text, parse_constant=pytest.fail)["predictions"]
    assert 0 < scored["p_live_birth"] < 1
    assert (refused["p_live_birth"], "age" in refused["reason"].lower()) == (None, True)


def test_doctor_repairs_a_champion_whose_run_was_deleted_and_collected(root):
    import mlflow

    network, (run, files) = open_network(root), logged(root)
    with network.mlflow.tracker() as tracker:
        tracker.client.delete_run(run.info.run_id)
    succeed(root, sys.executable, "-m", "mlflow", "gc", variables={"MLFLOW_TRACKING_URI": network.mlflow.uri})
    assert not (files / "model").exists()
    for repair, health in ((False, "fault"), (True, "ok")):
        assert {each.check: each.health for each in doctor.examine(root, repair=repair)}["agreement"] == health
    mlflow.set_tracking_uri(network.mlflow.uri)
    try:
        assert 0 < mlflow.pyfunc.load_model(f"models:/{NAME}/1").predict(PATIENT)["p_live_birth"].item() < 1
        (again,) = mlflow.search_runs(experiment_names=[NAME], output_format="list")
    finally:
        mlflow.set_tracking_uri(None)
    assert again.data.metrics == run.data.metrics


def test_a_retraining_with_nothing_due_undoes_aliases_set_by_hand(root):
    with open_network(root).mlflow.tracker() as tracker:
        tracker.client.set_registered_model_alias("harbour.transfer", "champion", "1")
        tracker.client.set_registered_model_alias("harbour.transfer", "ours", "1")
        tracker.client.delete_registered_model_alias(NAME, "champion")
        before = {name: tracker.aliases(name) for name in (NAME, "harbour.transfer")}
    assert not any(row["due"] for row in succeed(root).results.values())
    with open_network(root).mlflow.tracker() as tracker:
        assert tracker.aliases(NAME) == {"champion": "1"}
        assert tracker.aliases("harbour.transfer") == {"challenger": "1", "ours": "1"} != before["harbour.transfer"]
