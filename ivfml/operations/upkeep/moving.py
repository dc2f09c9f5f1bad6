"""Moving an embedded workspace to a team's services. If it is cut short, it is simply run again."""

from pathlib import Path

from ivfml.errors import UsageError, WorkspaceError
from ivfml.frozen import Frozen
from ivfml.operations import events
from ivfml.operations.exports import versions
from ivfml.operations.opening import OpenWorkspace
from ivfml.registry import copying
from ivfml.registry.database import EMBEDDED_FILE
from ivfml.registry.entries import now
from ivfml.registry.record import PromotionRecord
from ivfml.workspace import changes, folder, record_position
from ivfml.workspace.services import Services
from ivfml.workspace.store import Store, UnavailableError


class Moved(Frozen):
    versions: int
    files: int
    gaps: list[str]
    """Exports that are neither here nor on the remote."""


def move(path: Path | None = None) -> Moved:
    root = folder.find(path or Path.cwd())
    state, services = folder.state(root), Services.load(root)
    if not (services.record_url and services.mlflow_uri):
        raise UsageError("Set record_url and mlflow_uri first, in services.yaml or in the environment.")
    if not Store.of(root).remote:
        raise UsageError("The team needs a DVC remote for the exports. Add one with `dvc remote add --default`.")
    embedded, team = PromotionRecord(None, state), PromotionRecord(services.record_url, state)
    with embedded.lock("retrain"), team.lock("retrain"):
        if not (copying.is_empty(team) or copying.continues(team, embedded)):
            raise WorkspaceError(
                "The team's record already holds another history, and two cannot be joined. Nothing was moved."
            )
        fullest = max(embedded, team, key=PromotionRecord.position)
        record_position.require_whole(root, fullest.position, shared=False)
        store, files, gaps = Store.of(root, events.replaced_files(fullest)), versions.stored_files(root, fullest), []
        for clinic, file in files:
            try:
                store.push(clinic, file)
            except UnavailableError:
                raise
            except WorkspaceError as lost:
                gaps.append(str(lost))
        if copying.is_empty(team):
            copying.copy(embedded, team)
        # From now on a shell without the team's variables must not start a second, embedded history.
        changes.commit_services(root, services)
        kept = not copying.is_empty(embedded)
        embedded.engine.dispose()
        if kept:
            (state / EMBEDDED_FILE).rename(state / f"record-before-{now():%Y%m%d-%H%M%S}.db")
        else:
            (state / EMBEDDED_FILE).unlink()
    OpenWorkspace.open(root, catch_up=False).mlflow.catch_up(everything=True)
    return Moved(versions=sum(len(each.versions) for each in team.standings()), files=len(files) - len(gaps), gaps=gaps)
