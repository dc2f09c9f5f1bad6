"""What earlier releases stored must open, and predict the same. If one of these fails, mend the code, not the files."""

import gzip
import io
import json
from pathlib import Path

import pandas as pd
import pytest
import sqlalchemy as sql

from ivfml.errors import WorkspaceError
from ivfml.families import catalogue
from ivfml.families.answers import answer
from ivfml.models.model import Model
from ivfml.operations.accounts import Accounts
from ivfml.operations.champions import monitoring, reviews, status
from ivfml.operations.exports import quality
from ivfml.operations.opening import OpenWorkspace
from ivfml.operations.roles import AccountKind
from ivfml.operations.upkeep import upgrading
from ivfml.operations.upkeep.mlflow_agreement import disagreements
from ivfml.registry.database import FORMAT, FORMATS, TOLD
from ivfml.reports.dossier import render_dossier
from ivfml.training.fingerprints import fingerprint
from ivfml.training.report import TrainingReport
from ivfml.workspace import folder, git
from tests.formats.make import patients
from tests.platform.workspaces import command

MODELS = sorted(Path(__file__).parent.glob("*/*.model.json.gz"))


def text(path):
    return gzip.decompress(path.read_bytes())


def assert_same_numbers(found, path):
    """The wording of reasons may change; which rows get a number may not."""
    expected = pd.read_csv(path).filter(regex="^(p_|risk_group)")
    assert expected.filter(like="p_").notna().any(axis=None)
    found = pd.read_csv(io.StringIO(found))[expected.columns]
    pd.testing.assert_frame_equal(found, expected, rtol=1e-9, atol=0)


def test_every_family_has_a_stored_model():
    assert set(catalogue.names()) <= {path.name.partition(".")[0] for path in MODELS}


@pytest.mark.parametrize("path", MODELS, ids=lambda path: f"{path.parent.name}/{path.name.partition('.')[0]}")
def test_a_stored_model_predicts_as_it_did(path):
    name, model = path.name.partition(".")[0], Model.from_json(text(path))
    assert_same_numbers(answer(model, patients(path.parent)).table.to_csv(), path.with_name(f"{name}.predictions.csv"))
    if (report := path.with_name(f"{name}.report.json.gz")).exists():
        assert "harbour" in render_dossier(TrainingReport.model_validate_json(text(report)), model, {}, version=1)


def test_a_stored_workspace_opens_with_its_history_and_predictions(stored, workspace):
    then = json.loads((stored / "history.json").read_text())["decisions"]
    registered = sum(each["action"] == "registered" for each in then)
    assert upgrading.upgrade(OpenWorkspace.open(workspace, catch_up=False)).versions == registered >= 4
    predicted = command("predict", "harbour", "multi_cycle", stored / "patients.csv", cwd=workspace).stdout
    assert_same_numbers(predicted, stored / "workspace.predictions.csv")
    network = OpenWorkspace.open(workspace)
    now = [each.model_dump(mode="json") for each in reviews.history(network)]
    assert [{key: each[key] for key in then[0]} for each in now] == then
    assert [row.champion for row in status.status(network) if row.clinic == "harbour"] == [1, None]
    assert status.not_retrained(network) == []
    assert quality.latest(network, "harbour").accepted
    assert [watch.version for watch in monitoring.latest(network)] == [1]
    assert [token.name for token in Accounts(network.record.engine).all(AccountKind.TOKEN)] == ["example"]
    assert disagreements(network) == []


def test_after_an_upgrade_mlflow_reads_headers_in_any_case(stored, workspace, monkeypatch):
    import mlflow

    network = OpenWorkspace.open(workspace, catch_up=False)
    upgrading.upgrade(network)
    monkeypatch.chdir(workspace)
    monkeypatch.setenv("MLFLOW_TRACKING_URI", network.mlflow.uri)
    model = mlflow.pyfunc.load_model("models:/harbour.multi_cycle@champion")
    found = model.predict(pd.read_csv(stored / "patients.csv").rename(columns=str.upper))
    assert_same_numbers(found.to_csv(), stored / "workspace.predictions.csv")
    assert found["live_birth_low"].notna().any()


def test_a_version_stored_in_format_2_is_still_known_by_its_fingerprint(stored, workspace):
    record = OpenWorkspace.open(workspace, catch_up=False).record
    models = {
        known: Model.from_json(record.version("harbour", "multi_cycle", result.version).model)
        for known, result in record.trained("harbour", "multi_cycle").items()
    }
    assert all(Model.from_json(model.to_json()).to_json() == model.to_json() for model in models.values())
    if stored.name == "format-2":
        # A refitted version goes by the fingerprint of the fit that was validated.
        (known,) = (known for known, model in models.items() if model.level and not model.validated)
        assert fingerprint(models[known]) == known


def test_after_an_upgrade_mlflow_serves_with_the_installed_release(workspace):
    from ivfml.registry.wheels import wheels_for

    upgrading.upgrade(OpenWorkspace.open(workspace, catch_up=False))
    required = [path.read_text() for path in workspace.glob(".ivfml/artifacts/*/*/artifacts/model/requirements.txt")]
    assert required
    assert all(wheels_for("multi_cycle")[0].path in text for text in required)


def test_an_upgrade_marks_the_formats_and_a_second_changes_nothing(stored, workspace):
    network = OpenWorkspace.open(workspace, catch_up=False)
    (network.state / "web-secret").write_text("x")
    told = " ".join(upgrading.upgrade(network).edits)
    assert "web-secret" in told
    assert ("always_changed" in told) == (stored.name == "format-1")
    revision, committed = git.read(workspace, "HEAD", [folder.MARKER, "dvc.yaml"])
    assert int(committed[folder.MARKER]) == folder.FORMAT
    assert b"always_changed: true" in committed["dvc.yaml"]
    with network.record.engine.connect() as connection:
        assert max(connection.scalars(sql.select(FORMATS.c.format))) == FORMAT
    assert upgrading.upgrade(network).edits == []
    assert git.read(workspace, "HEAD", [])[0] == revision


def test_an_earlier_record_gains_a_table_that_it_lacks(workspace):
    TOLD.drop(OpenWorkspace.open(workspace, catch_up=False).record.engine)
    with OpenWorkspace.open(workspace, catch_up=False).record.engine.begin() as connection:
        connection.execute(TOLD.insert().values(target="mlflow", decision=0))
        with pytest.raises(sql.exc.IntegrityError, match="append-only"):
            connection.execute(TOLD.delete())


def test_a_newer_model_is_refused_clearly():
    with pytest.raises(WorkspaceError, match=r"format 99.*Upgrade ivfml"):
        Model.from_json(json.dumps(json.loads(text(MODELS[0])) | {"format_version": 99, "novelty": 1}))


def test_a_newer_record_is_refused_clearly(workspace):
    with OpenWorkspace.open(workspace, catch_up=False).record.engine.begin() as connection:
        connection.execute(FORMATS.insert().values(format=99))
    with pytest.raises(WorkspaceError, match=r"format 99.*Upgrade ivfml"):
        OpenWorkspace.open(workspace)


def test_a_newer_workspace_is_refused_clearly(workspace):
    (workspace / ".ivfml-version").write_text("99\n")
    finished = command("status", cwd=workspace)
    assert finished.returncode == 1
    assert finished.stderr.startswith("Error: This workspace has format 99")
