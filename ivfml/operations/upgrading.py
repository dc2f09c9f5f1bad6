"""Bringing a workspace up to the installed releases of ivfml and MLflow."""

from ivfml.exhibits import Record
from ivfml.families.model import Model
from ivfml.operations.network import Network
from ivfml.registry import schema
from ivfml.training.report import TrainingReport


class Upgraded(Record):
    mlflow_migrated: bool
    versions: int
    """How many stored models and reports were opened."""


def upgrade(network: Network) -> Upgraded:
    """A team's MLflow server migrates its own database as it starts."""
    database, migrated = network.mirror.database, False
    with network.record.lock("retrain"), network.record.lock("mirror"):
        if database and database.exists() and schema.is_outdated(network.mirror.uri):
            schema.upgrade_file(database)
            migrated = True
    network.mirror.catch_up()
    opened = 0
    for standing in network.record.standings():
        for number in standing.versions:
            stored = network.record.version(standing.clinic, standing.family, number)
            assert stored
            Model.from_json(stored.model)
            TrainingReport.model_validate_json(stored.report)
            opened += 1
    return Upgraded(mlflow_migrated=migrated, versions=opened)
