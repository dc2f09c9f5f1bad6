"""Bringing a workspace up to the installed releases of ivfml and MLflow."""

from ivfml.frozen import Frozen
from ivfml.models.model import Model
from ivfml.operations.exports import stored_totals
from ivfml.operations.opening import OpenWorkspace
from ivfml.operations.upkeep import edits
from ivfml.registry import schema
from ivfml.training.report import TrainingReport
from ivfml.workspace import changes, privacy


class Upgraded(Frozen):
    mlflow_migrated: bool
    versions: int
    """How many stored models and reports were opened."""
    edits: list[str]
    """What was changed in the team's own files, a sentence each."""
    left: list[str]
    """What only the team can do."""


def upgrade(workspace: OpenWorkspace) -> Upgraded:
    """Upgrade the workspace, its record and an embedded MLflow. A team's MLflow migrates itself as it starts."""
    privacy.close(workspace.root)
    edited = edits.due(workspace.root)
    if edited.changed:
        changes.commit_edits(workspace.root, edited.changed)
    if (secret := workspace.state / "web-secret").exists():
        secret.unlink()
        edited.done.append(f"{workspace.state.name}/{secret.name}: deleted, since sessions are now kept in the record.")
    changes.renew(workspace.root, workspace.store)
    # An empty write marks the record with the present format.
    workspace.record.append()
    database, migrated = workspace.mlflow.database, False
    with workspace.record.lock("retrain"), workspace.record.lock("mlflow"):
        if database and database.exists() and schema.is_outdated(workspace.mlflow.uri):
            schema.upgrade_file(database)
            migrated = True
    # Copy every model again, since an earlier release may have saved it to MLflow in another way.
    workspace.mlflow.catch_up(everything=True)
    # An earlier release may have counted an indicator by another definition.
    stored_totals.up_to_date(workspace)
    opened = 0
    for standing in workspace.record.standings():
        for number in standing.versions:
            stored = workspace.record.version(standing.clinic, standing.family, number)
            assert stored
            Model.from_json(stored.model)
            TrainingReport.model_validate_json(stored.report)
            opened += 1
    return Upgraded(mlflow_migrated=migrated, versions=opened, edits=edited.done, left=edited.left)
