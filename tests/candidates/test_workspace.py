"""From params.yaml to a champion, by the retraining's own steps."""

import shutil

import mlflow.pyfunc
import numpy as np
import pandas as pd
import pytest
from fastapi.testclient import TestClient

from ivfml import Workspace
from ivfml.errors import UsageError
from ivfml.operations.accounts import Accounts
from ivfml.operations.champions import status
from ivfml.operations.documents import documents
from ivfml.operations.opening import OpenWorkspace
from ivfml.operations.retraining import running
from ivfml.operations.retraining.planning import Plan, Request
from ivfml.operations.roles import AccountKind, Role
from ivfml.simulate.clinic import Clinic, simulate
from ivfml.web.app import create_app
from ivfml.workspace import changes
from tests.candidates.test_published import THREE_LEVELS
from tests.web.network import PATIENT, add, retrain

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("candidates")]
PARAMS = """
families: [multi_cycle, ectopic]
methods: {folds: 2}
candidates:
  multi_cycle:
    forest: {estimator: RandomForestClassifier, parameters: {min_samples_leaf: 40, n_estimators: 40}}
    broken: {formula: "log(previous_births) + I(age<30)"}
  ectopic:
    theirs: {published: hcg.yaml, recalibrate: true}
compete: {multi_cycle: [forest], ectopic: [theirs]}
"""


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    root = tmp_path_factory.mktemp("candidates") / "network"
    changes.create(root)
    add(root, "harbour", simulate(Clinic("harbour", 2500), seed=0).table())
    (root / "hcg.yaml").write_text(THREE_LEVELS)
    retrain(OpenWorkspace.open(root), PARAMS, Request())
    return root


@pytest.fixture
def workspace(trained, tmp_path):
    return OpenWorkspace.open(shutil.copytree(trained, tmp_path / "network"))


def due(workspace, params):
    (workspace.root / "params.yaml").write_text(params)
    changes.commit_settings(workspace.root)
    return [item.family for item in Plan(workspace, Request()).due]


def test_the_forest_is_promoted_and_gives_the_same_number_everywhere(workspace, monkeypatch):
    assert workspace.record.champion("harbour", "multi_cycle") == 1
    patient = {name: value for name, value in PATIENT.items() if name != "referral"}
    (expected,) = Workspace.open(workspace.root).predict("harbour", "multi_cycle", pd.DataFrame([patient]))[
        "p_live_birth"
    ]
    assert 0 < expected < 1

    token = Accounts(workspace.record.engine).add("emr", AccountKind.TOKEN, Role.VIEWER, None)
    client = TestClient(create_app(workspace), headers={"Authorization": f"Bearer {token}"})
    served = client.post("/api/v1/clinics/harbour/models/multi_cycle/predict", json=patient).json()
    workspace.mlflow.catch_up()
    monkeypatch.setenv("MLFLOW_TRACKING_URI", workspace.mlflow.uri)
    (loaded,) = mlflow.pyfunc.load_model("models:/harbour.multi_cycle@champion").predict(pd.DataFrame([patient]))[
        "p_live_birth"
    ]
    np.testing.assert_allclose([served["p_live_birth"], loaded], expected, rtol=1e-12)


def test_the_settings_and_a_failure_are_on_record(workspace):
    version = workspace.version("harbour", "multi_cycle", 1)
    assert version.params["candidates.forest"] == "RandomForestClassifier(min_samples_leaf=40, n_estimators=40)"
    assert version.params["compete"] == "forest"
    (row,) = [row for row in status.status(workspace) if row.family == "multi_cycle"]
    assert "'broken' was left out. The term log(previous_births)" in row.reasons[0]
    (dossier,) = [text for name, text in documents(workspace.record, version).items() if name.endswith(".html")]
    assert "forest: RandomForestClassifier(" in dossier
    assert "I(age&lt;30)" in dossier


def test_a_change_makes_only_its_family_due(workspace):
    assert due(workspace, PARAMS + "# A comment\n") == []
    assert due(workspace, PARAMS.replace("40,", "50,")) == ["multi_cycle"]
    assert due(workspace, PARAMS.replace("[forest]", "[forest, gee]")) == ["multi_cycle"]
    (workspace.root / "hcg.yaml").write_text(THREE_LEVELS.replace("hCG alone", "Edited"))
    assert due(workspace, PARAMS) == ["ectopic"]


def test_a_mistake_stops_the_run_before_training(workspace):
    with pytest.raises(UsageError, match=r"params\.yaml: candidates\.multi_cycle\.forest: min_samples_leaf"):
        due(workspace, PARAMS.replace("40,", "1,"))


def test_an_earlier_revision_is_reproduced_from_its_own_settings(workspace):
    revision = Plan(workspace, Request()).snapshot.revision
    (workspace.root / "hcg.yaml").unlink()
    due(workspace, "families: [multi_cycle]")
    refits = running.retrain(workspace, Request(revision=revision, reproduce=True), servers=False)
    assert [refit.reproduced for refit in refits] == [True, True]
