"""Whether MLflow's registry says what the promotion record says."""

from collections import Counter
from collections.abc import Iterator

from ivfml.operations.opening import OpenWorkspace
from ivfml.registry.entries import Standing
from ivfml.registry.tracking import FINGERPRINT, Tracker


def disagreements(workspace: OpenWorkspace) -> list[str]:
    with workspace.mlflow.tracker() as tracker:
        # Read inside the lock: a decision that is still owed to MLflow is on its way, and is no disagreement.
        standings = workspace.record.standings()
        owed = {(each.clinic, each.family) for each in workspace.mlflow.owed()}
        return [
            f"{standing.name}: {fault}"
            for standing in standings
            if (standing.clinic, standing.family) not in owed
            for fault in _compare(workspace, tracker, standing)
        ]


def _compare(workspace: OpenWorkspace, tracker: Tracker, standing: Standing) -> Iterator[str]:
    ours = {key: result.version for key, result in workspace.record.trained(standing.clinic, standing.family).items()}
    theirs = {str(each.version): ours.get(each.tags.get(FINGERPRINT, "")) for each in tracker.versions(standing.name)}
    copies = Counter(theirs.values())
    yield from (f"version {each} is in MLflow {copies[each]} times." for each in standing.versions if copies[each] != 1)
    aliases = tracker.aliases(standing.name) if theirs else {}
    for alias, version in (("champion", standing.champion), ("challenger", standing.challenger)):
        number = aliases.get(alias)
        if (theirs.get(number or ""), bool(number)) != (version, bool(version)):
            yield f"the {alias} is {version or 'none'} in the record, and {number or 'none'} in MLflow."
        elif number and version:
            stored = workspace.record.version(standing.clinic, standing.family, version)
            if stored and not tracker.is_current(standing.name, number, stored):
                yield f"MLflow's files of version {version} are missing, changed or outdated, or its run is deleted."
