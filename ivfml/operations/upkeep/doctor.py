"""A check-up of the settings, the services, and the agreement of record and registry. No check stops another."""

import ipaddress
import shutil
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from enum import StrEnum
from functools import partial
from pathlib import Path
from urllib.parse import urlsplit

import httpx

from ivfml import plugins
from ivfml.errors import IvfmlError, PluginError, WorkspaceError
from ivfml.faults import describe
from ivfml.frozen import Frozen
from ivfml.operations import events, summary
from ivfml.operations.champions import serving
from ivfml.operations.code import code_version
from ivfml.operations.exports import versions
from ivfml.operations.exports.disagreements import disagreements
from ivfml.operations.opening import OpenWorkspace
from ivfml.operations.upkeep import plugin_checks
from ivfml.services import cluster, deployment
from ivfml.services.prefect_server import PrefectServer
from ivfml.workspace import changes, earlier_exports, folder, git, params, upstream, working_copies
from ivfml.workspace.services import Services
from ivfml.workspace.snapshot import Snapshot
from ivfml.workspace.store import Store, StoredFile

COMFORTABLE_BYTES = 2**30
PATIENCE_SECONDS = 30
LISTED = 10


class Health(StrEnum):
    OK = "ok"
    WARNING = "warning"
    FAULT = "fault"


class Finding(Frozen):
    check: str
    health: Health
    detail: str


class _ConcernError(Exception):
    """It works, and should be looked at."""


def examine(path: Path | None = None, *, repair: bool = False) -> Iterator[Finding]:
    root = folder.find(path or Path.cwd())
    yield _finding("parameters", partial(_parameters, root))
    yield _finding("disk", partial(_disk, root))
    yield _finding("git", partial(_git, root))
    yield _finding("exports", partial(_exports, root))
    yield _finding("webhook", _webhook)
    yield (settings := _finding("services", partial(_services, root)))
    if settings.health is Health.FAULT:
        return
    services = Services.load(root)
    yield _finding("prefect", partial(_prefect, services))
    yield _finding("dask", partial(_dask, root, services))
    yield _finding("mlflow", partial(_mlflow, root, services))
    yield (record := _finding("record", partial(_record, root)))
    if record.health is not Health.FAULT:
        yield _finding("plug-ins", partial(_plugins, root))
        yield _finding("clinics", partial(_clinics, root))
        yield _finding("earlier exports", partial(_earlier_exports, root))
        yield _finding("erasures", partial(_erasures, root, repair))
        yield _finding("agreement", partial(_agreement, root, repair))


def _finding(name: str, check: Callable[[], str]) -> Finding:
    try:
        return Finding(check=name, health=Health.OK, detail=check())
    except _ConcernError as concern:
        return Finding(check=name, health=Health.WARNING, detail=str(concern))
    except Exception as error:
        return Finding(check=name, health=Health.FAULT, detail=describe(error))


def _parameters(root: Path) -> str:
    written, _ = params.Params.on_disk(root)
    if unknown := written.clinics.keys() - {path.name for path in (root / folder.EXPORTS).glob("*")}:
        raise WorkspaceError(f"{params.FILE} names clinics that have no export: {', '.join(sorted(unknown))}.")
    return f"{params.FILE} is valid, and the workspace has format {folder.FORMAT}."


def _disk(root: Path) -> str:
    folder.require_space(root)
    free = shutil.disk_usage(root).free
    if free < COMFORTABLE_BYTES:
        raise _ConcernError(f"Only {free / 2**20:,.0f} MiB is free.")
    return f"{free / 2**30:,.0f} GiB is free."


def _git(root: Path) -> str:
    git.require_branch(root)
    upstream.reach(root)
    followed = upstream.followed(root)
    return f"The remote '{followed[0]}' answers." if followed else "There is no remote to follow."


def _unreadable(store: Store, files: Iterable[tuple[str, StoredFile]]) -> Iterator[str]:
    """The error for each of these clinics' files that is missing from the store, or damaged."""
    for clinic, file in files:
        try:
            store.fetch(clinic, file)
        except WorkspaceError as error:
            yield str(error)


def _exports(root: Path) -> str:
    store, exports = Store.of(root), Snapshot.at(root).exports
    # The check of the record reports why it does not open.
    with suppress(IvfmlError):
        store = OpenWorkspace.open(root, catch_up=False).store
    with changes.writing(root):
        working_copies.require_unedited(root, store.replaced)
    files = [(clinic, file) for clinic, export in exports.items() for file in export.all_files]
    if faults := list(_unreadable(store, files)):
        raise WorkspaceError(_listed(faults))
    if store.remote and (unpushed := sorted({clinic for clinic, file in files if not store.is_pushed(clinic, file)})):
        raise _ConcernError(
            f"The DVC remote lacks, or has damaged, the export of {', '.join(unpushed)}. Run `dvc push`."
        )
    return f"{len(files)} file(s) match their hashes{', on the remote too' if store.remote else ''}."


def _earlier_exports(root: Path) -> str:
    workspace = OpenWorkspace.open(root, catch_up=False)
    store, exports = workspace.store, Snapshot.at(root).exports.values()
    current = {store.current(file).md5 for export in exports for file in export.all_files}
    files = [
        (clinic, file) for clinic, file in versions.stored_files(root, workspace.record) if file.md5 not in current
    ]
    if lost := list(_unreadable(store, files)):
        raise _ConcernError(f"What was trained on these cannot be reproduced or backed up. {_listed(lost)}")
    if {file.md5 for _, file in files} - {file.md5 for file in earlier_exports.tracked(root).values()}:
        raise _ConcernError("`dvc gc -w` would delete some, and `dvc push` leave them out. Run `ivfml upgrade`.")
    if store.remote and not all(store.is_pushed(clinic, file) for clinic, file in files):
        raise _ConcernError("The DVC remote lacks some. Run `dvc push`.")
    return f"{len(files)} file(s) match their hashes."


def _webhook() -> str:
    url = summary.webhook()
    return f"Summaries go to {url.host}." if url else f"{summary.WEBHOOK} is not set here."


def _services(root: Path) -> str:
    services = Services.load(root)
    addresses = {name: urlsplit(value) for name, value in services if isinstance(value, str)}
    if not services.record_url and services.mlflow_uri:
        raise _ConcernError("MLflow is shared and the record is not, so machines would disagree. Set record_url.")
    if plain := [
        name for name, url in addresses.items() if url.scheme in ("http", "tcp") and not _is_local(url.hostname)
    ]:
        raise _ConcernError(f"Not encrypted, so safe on a closed network only: {', '.join(plain)}.")
    return f"Set: {', '.join(addresses)}." if addresses else "All are embedded."


def _prefect(services: Services) -> str:
    if not services.prefect_api:
        return "Embedded."
    server = PrefectServer.of(services.prefect_api)
    found = deployment.deployed(server)
    _require_credential("Prefect", f"{server.api.rstrip('/')}/admin/version")
    if found is None:
        return "It answers. There is no schedule."
    if not found.workers:
        raise WorkspaceError("There is a schedule, and no worker is online. Run `ivfml schedule --work`.")
    return f"The next run is at {found.next_run():%Y-%m-%d %H:%M %Z}, and {found.workers} worker(s) are online."


def _dask(root: Path, services: Services) -> str:
    if not services.dask_address:
        return "Models are fitted in local processes."
    with cluster.connected(services.dask_address) as dask:
        releases = dask.ask_each(code_version)
    if set(map(str, releases)) != {code_version()}:
        raise WorkspaceError(f"Not every Dask worker has ivfml {code_version()}. Install the same release.")
    if not Store.of(root).remote:
        raise _ConcernError("There is no DVC remote, so only workers that see this disk can read the exports.")
    return f"{len(releases)} worker(s) run this release."


def _mlflow(root: Path, services: Services) -> str:
    if uri := services.mlflow_uri:
        if uri.startswith("http"):
            _require_credential("MLflow", f"{uri.rstrip('/')}/api/2.0/mlflow/registered-models/search")
        return "It answers, and asks for a credential." if uri.startswith("http") else "It is used without a server."
    from sqlalchemy import URL

    from ivfml.registry import schema

    database = root / "mlflow.db"
    if database.exists():
        schema.require_current(URL.create("sqlite", database=str(database)))
    return "Embedded."


def _record(root: Path) -> str:
    workspace = OpenWorkspace.open(root, catch_up=False)
    standings = workspace.record.standings()
    champions = []
    for each in standings:
        # The check of the plug-ins reports these.
        with suppress(PluginError):
            champions += [serving.champion(workspace, each.clinic, each.family)] if each.champion else []
    return (
        f"It holds {sum(len(each.versions) for each in standings)} version(s), and {len(champions)} champion(s) load."
    )


def _plugins(root: Path) -> str:
    if faults := plugin_checks.faults(OpenWorkspace.open(root, catch_up=False)):
        raise PluginError(_listed(faults))
    packages = plugins.packages()
    return f"These load: {', '.join(packages)}." if packages else "None is installed or needed."


def _clinics(root: Path) -> str:
    workspace = OpenWorkspace.open(root, catch_up=False)
    if found := list(disagreements(workspace, Snapshot.at(root))):
        raise _ConcernError(_listed(found))
    retired = events.retired(workspace.record)
    return f"Retired: {', '.join(retired)}." if retired else "The record and the exports name the same clinics."


def _erasures(root: Path, repair: bool) -> str:
    workspace = OpenWorkspace.open(root, catch_up=False)
    if not (erasures := events.erasures(workspace.record)):
        return "There has been none."
    if repair:
        from ivfml.operations.clinics import erasing

        if unreached := erasing.finish(workspace):
            raise WorkspaceError(f"An erasure has not reached: {_listed(unreached)}")
    store = workspace.store
    left = len(store.replaced.keys() & {file.md5 for file in store.objects()}) + len(working_copies.erased(root, store))
    if left:
        raise WorkspaceError(
            f"{left} file(s) here or on the remote still hold a patient who was erased. Run `ivfml doctor --repair`."
        )
    if store.replaced.keys() & {file.md5 for file in earlier_exports.tracked(root).values()}:
        raise WorkspaceError("An erasure was cut short, or made elsewhere. Run `git pull` or `ivfml doctor --repair`.")
    return " ".join(events.erasure_notes(erasures))


def _agreement(root: Path, repair: bool) -> str:
    from ivfml.operations.upkeep.mlflow_agreement import disagreements

    workspace = OpenWorkspace.open(root, catch_up=False)
    workspace.mlflow.catch_up(everything=repair)
    if found := disagreements(workspace):
        remedy = "Delete the faulty versions in MLflow, then repair." if repair else "Run `ivfml doctor --repair`."
        raise WorkspaceError(f"{_listed(found)} What serves is the record's. {remedy}")
    return "MLflow has each version once, and the record's champions."


def _require_credential(name: str, address: str) -> None:
    try:
        answer = httpx.get(address, timeout=PATIENCE_SECONDS)
    except httpx.HTTPError as error:
        raise WorkspaceError(f"{name}'s server does not answer ({type(error).__name__}).") from None
    if answer.is_success:
        raise WorkspaceError(f"{name}'s server answers without a credential. Turn on its authentication.")


def _is_local(host: str | None) -> bool:
    with suppress(ValueError):
        return ipaddress.ip_address(host or "").is_loopback
    return host == "localhost"


def _listed(faults: list[str]) -> str:
    return " ".join(faults[:LISTED]) + (f" And {len(faults) - LISTED} more." if len(faults) > LISTED else "")
