"""MLflow's plug-in for `ivfml:/` artefact addresses.

MLflow stores absolute paths, which break when a workspace is moved and point at the original when it is copied.
These addresses are resolved against the folder of whichever mlflow.db is open. MLflow loads this module while it is
itself being imported, so the imports wait until the call.
"""

from pathlib import Path
from typing import TYPE_CHECKING
from urllib.parse import unquote, urlsplit

if TYPE_CHECKING:
    from mlflow.store.artifact.artifact_repo import ArtifactRepository

ROOT = "ivfml:/.ivfml/artifacts"


def beside_database(
    artifact_uri: str, tracking_uri: str | None = None, registry_uri: str | None = None
) -> "ArtifactRepository":
    import mlflow
    from mlflow.store.artifact.local_artifact_repo import LocalArtifactRepository
    from sqlalchemy import make_url

    database = make_url(registry_uri or tracking_uri or mlflow.get_registry_uri()).database or ""
    folder = Path(database).resolve().parent / unquote(urlsplit(artifact_uri).path).lstrip("/")
    return LocalArtifactRepository(folder.as_uri())
