"""Runs the monitoring of a workspace's clinics and champions, and stores and reads its results."""

from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime
from itertools import groupby
from pathlib import Path

from pydantic import Field

from ivfml.errors import IvfmlError
from ivfml.exhibits import Section
from ivfml.frozen import Frozen
from ivfml.operations.code import code_version
from ivfml.operations.exports import stored_totals
from ivfml.operations.network.teaching import Teaching
from ivfml.operations.opening import OpenWorkspace
from ivfml.promotion.verdict import Monitoring
from ivfml.public import in_fives, too_few
from ivfml.registry.entries import now
from ivfml.registry.record import Note
from ivfml.workspace.snapshot import Snapshot, digest

WATCH = "watch"


class Watch(Frozen):
    clinic: str
    family: str
    version: int
    at: datetime = Field(default_factory=now)
    monitoring: Monitoring

    def summary(self) -> dict[str, object]:
        found = self.monitoring.model_dump(exclude={"format_version", "exhibits"})
        counts = {name: found[name] for name in ("cycles", "mature_cycles")}
        shown = {name: None if n and too_few(n) else in_fives(n) for name, n in counts.items()}
        return self.model_dump(exclude={"monitoring"}) | found | shown | {"alerts": self.monitoring.alerts}


class Unwatched(Frozen):
    clinic: str
    family: str
    version: int
    error: str


def latest(workspace: OpenWorkspace, clinic: str | None = None) -> list[Watch]:
    """The stored results that are about a version that serves, or that was stopped and has no successor."""
    watches = map(Watch.model_validate_json, workspace.record.current(WATCH, clinic))
    watched = _watched(workspace, clinic)
    return [each for each in watches if watched.get((each.clinic, each.family)) == each.version]


def _watched(
    workspace: OpenWorkspace, clinic: str | None = None, family: str | None = None
) -> dict[tuple[str, str], int]:
    standings = workspace.record.standings(clinic, family)
    return {(each.clinic, each.family): version for each in standings if (version := each.watched)}


def monitor(
    workspace: OpenWorkspace, clinic: str | None = None, family: str | None = None, *, only_new: bool = False
) -> Iterator[Watch | Unwatched]:
    """Monitor clinics and their champions on the current exports, and store each result. No champion is changed.

    `only_new` passes over those whose stored result is for the same version, export, policy and code.
    """
    from ivfml.workspace import changes

    workspace.require(clinic, family)
    changes.commit_settings(workspace.root)
    snapshot = Snapshot.at(workspace.root)
    stored_totals.refresh(workspace, snapshot, [clinic] if clinic else None)
    return watch_champions(workspace, snapshot, _watched(workspace, clinic, family), only_new=only_new)


def watch_champions(
    workspace: OpenWorkspace, snapshot: Snapshot, models: Iterable[tuple[str, str]], *, only_new: bool
) -> Iterator[Watch | Unwatched]:
    read, watched, exports = {}, _watched(workspace), workspace.in_use(snapshot.exports)
    teaching = Teaching(workspace, snapshot, exports, writes=False)
    for clinic, family in sorted(models):
        version = watched.get((clinic, family))
        if version is None or clinic not in exports:
            continue
        if only_new and workspace.record.latest_key(WATCH, clinic, family) == _key(snapshot, clinic, family, version):
            continue
        # Imported only here, so that a run with nothing new stays quick.
        from ivfml.data.threads import one_thread
        from ivfml.models.model import Model
        from ivfml.monitoring import watch
        from ivfml.network.summary import network_for
        from ivfml.operations.exports import reading

        try:
            if clinic not in read:
                read = {clinic: reading.current(workspace, snapshot.exports[clinic])}
            stored = workspace.version(clinic, family, version)
            keys = (each.lineage.network for each in (*workspace.record.results(clinic, family), stored.result))
            networks = teaching.networks(next((key for key in keys if key is not None), ""), exports[clinic].first_name)
            model, network = Model.from_json(stored.model), network_for(networks, read[clinic].bands)
            policy, options = snapshot.params.policy_at(clinic, family), snapshot.params.methods_at(clinic, family)
            with one_thread():
                found = watch.monitor(model, read[clinic], policy, options, network)
        except IvfmlError as error:
            if version == workspace.record.champion(clinic, family):
                yield Unwatched(clinic=clinic, family=family, version=version, error=str(error))
            continue
        workspace.record.append(notes=[note(snapshot, clinic, family, version, found)])
        yield Watch(clinic=clinic, family=family, version=version, monitoring=found)


def note(snapshot: Snapshot, clinic: str, family: str, version: int, found: Monitoring) -> Note:
    watch = Watch(clinic=clinic, family=family, version=version, monitoring=found)
    return Note(WATCH, clinic, family, _key(snapshot, clinic, family, version), watch)


def _key(snapshot: Snapshot, clinic: str, family: str, version: int) -> str:
    return digest(version, snapshot.exports[clinic].digest, snapshot.params.policy_at(clinic, family), code_version())


def save_pages(workspace: OpenWorkspace, watches: Sequence[Watch]) -> Iterator[Path]:
    """A page of charts and tables for each clinic."""
    from ivfml.reports.page import write_report

    for clinic, own in groupby(watches, lambda watch: watch.clinic):
        sections = [Section(title=f"{each.family} v{each.version}", exhibits=each.monitoring.exhibits) for each in own]
        yield write_report(workspace.reports / clinic / "monitoring", f"Champions of {clinic}", sections)
