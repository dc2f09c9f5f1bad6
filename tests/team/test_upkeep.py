"""Back-up, restore, upgrade and doctor, on an embedded workspace."""

import io
import json
import shutil
import sqlite3
import tarfile
from contextlib import closing

import pytest

from benchmarks import fault_rig
from benchmarks.fault_rig import open_network
from benchmarks.runs import COMMAND, Run, succeed
from ivfml.errors import UsageError, WorkspaceError
from ivfml.operations.exports.versions import stored_files
from ivfml.operations.upkeep import backups, doctor, upgrading
from ivfml.operations.upkeep.mlflow_agreement import disagreements
from ivfml.services.ports import listen
from ivfml.workspace.store import Store
from tests.platform.workspaces import lose

pytestmark = pytest.mark.slow


@pytest.fixture
def root(rig, tmp_path):
    return shutil.copytree(rig.undisturbed[0], tmp_path / "workspace")


def faults(root, **options):
    return {each.check: each.detail for each in doctor.examine(root, **options) if each.health == "fault"}


def test_a_restored_workspace_has_everything_and_nothing_to_redo(root, tmp_path):
    before, archive, restored = fault_rig.state(root), tmp_path / "saved.tar.gz", tmp_path / "new place" / "restored"
    saved = json.loads(succeed(root, *COMMAND, "backup", archive, "--json").output)
    assert (saved["versions"], saved["files"]) == (6, 3)
    assert archive.stat().st_mode & 0o077 == 0
    shutil.rmtree(root)
    succeed(tmp_path, *COMMAND, "restore", archive, restored)
    assert fault_rig.state(restored) == before
    assert not any(row["due"] for row in succeed(restored).results.values())
    assert faults(restored) == {}
    assert all(Store.of(restored).fetch(*each) for each in stored_files(restored, open_network(restored).record))
    assert succeed(restored, "git", "status", "--porcelain").output == ""


@pytest.mark.parametrize(
    "harm", [lambda data: data[:-9], lambda data: data[:-6] + b"xx" + data[-4:], lambda _: b"text"]
)
def test_a_damaged_back_up_restores_nothing(root, tmp_path, harm):
    archive = tmp_path / "saved.tar.gz"
    backups.back_up(open_network(root), archive)
    archive.write_bytes(harm(archive.read_bytes()))
    with pytest.raises(WorkspaceError, match="damaged"):
        backups.restore(archive, tmp_path / "restored")
    assert {path.name for path in tmp_path.iterdir()} == {"workspace", archive.name}


def test_an_archive_cannot_write_outside_the_new_folder(tmp_path):
    with tarfile.open(tmp_path / "odd.tar.gz", "w:gz") as tar:
        tar.addfile(tarfile.TarInfo("../../escaped"), io.BytesIO())
    with pytest.raises(WorkspaceError, match="not a back-up"):
        backups.restore(tmp_path / "odd.tar.gz", tmp_path / "restored")
    assert [path.name for path in tmp_path.iterdir()] == ["odd.tar.gz"]


def test_a_back_up_overwrites_nothing_and_names_what_it_lacks(root, tmp_path):
    network = open_network(root)
    for place in (root / "params.yaml", root / "inside.tar.gz", tmp_path / "no folder" / "saved.tar.gz"):
        with pytest.raises(UsageError):
            backups.back_up(network, place)
    (_, file), *_ = stored_files(root, open_network(root).record)
    lose(root, file)
    (gap,) = backups.back_up(network, tmp_path / "saved.tar.gz").gaps
    assert file.md5 in gap
    with pytest.raises(UsageError, match="not an empty folder"):
        backups.restore(tmp_path / "saved.tar.gz", root)


def test_an_older_mlflow_schema_is_upgraded_with_its_contents(root):
    from alembic import command
    from mlflow.store.db.utils import _get_alembic_config

    network = open_network(root)
    command.downgrade(_get_alembic_config(network.mlflow.uri), "-1")
    fault_rig.champions_serve(root)
    assert "ivfml upgrade" in faults(root)["mlflow"]
    upgraded = json.loads(succeed(root, *COMMAND, "upgrade", "--json").output)
    assert upgraded == {"mlflow_migrated": True, "versions": 6, "edits": [], "left": []}
    assert disagreements(network) == []
    assert not upgrading.upgrade(network).mlflow_migrated


def test_a_newer_mlflow_schema_is_left_alone(root):
    with closing(sqlite3.connect(root / "mlflow.db")) as database, database:
        database.execute("UPDATE alembic_version SET version_num = 'from the future'")
    with pytest.raises(WorkspaceError, match="Upgrade MLflow"):
        upgrading.upgrade(open_network(root))


def test_doctor_finds_and_repairs_a_registry_that_was_changed_by_hand(root):
    assert faults(root) == {}
    with open_network(root).mlflow.tracker() as tracker:
        tracker.client.set_registered_model_alias("harbour.transfer", "champion", "1")
        tracker.client.delete_model_version("lakeside.transfer", "1")
    (stored,) = (root / ".ivfml/artifacts/lakeside.multi_cycle").rglob("model.json")
    stored.unlink()
    found = faults(root)["agreement"]
    assert "harbour.transfer: the champion is none in the record, and 1 in MLflow" in found
    assert "lakeside.transfer: version 1 is in MLflow 0 times" in found
    assert "lakeside.multi_cycle: MLflow's files of version 1 are missing" in found
    assert faults(root, repair=True) == {}


def test_doctor_names_each_broken_part(root):
    (_, file), *_ = [each for each in stored_files(root, open_network(root).record) if each[0] == "lakeside"]
    lose(root, file)
    (root / "params.yaml").write_text("sede: 1")
    with listen(0) as closed:
        nowhere = f"http://127.0.0.1:{closed.getsockname()[1]}"
    run = Run(root, [*COMMAND, "doctor", "--json"], {"IVFML_PREFECT_API": nowhere, "IVFML_WEBHOOK_URL": "hooks"})
    assert run.wait() == 1
    found = {each["check"] for each in json.loads(run.output)["checks"] if each["health"] == "fault"}
    assert found == {"parameters", "exports", "prefect", "webhook"}
