"""An open workspace: its folder, its services and its promotion record."""

from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Self, TypeVar

from ivfml.errors import IvfmlError, UsageError, WorkspaceError
from ivfml.families import catalogue
from ivfml.operations import events
from ivfml.operations.mlflow_sync import MlflowSync, MlflowSyncError
from ivfml.registry.copying import is_empty
from ivfml.registry.database import EMBEDDED_FILE, BusyError
from ivfml.registry.entries import Standing, Version
from ivfml.registry.record import PromotionRecord
from ivfml.registry.summaries import Summaries
from ivfml.settings_errors import nearest
from ivfml.workspace import folder, privacy, record_position
from ivfml.workspace.manifest import Sent
from ivfml.workspace.services import Services
from ivfml.workspace.store import Store, current

Export = TypeVar("Export", bound=Sent)


class NotFoundError(UsageError):
    """There is no such clinic, family or version."""


class DecisionError(IvfmlError):
    """A decision needs a reason or an override, or things have changed since it was prepared."""


@dataclass(frozen=True)
class OpenWorkspace:
    root: Path
    state: Path
    services: Services
    record: PromotionRecord
    mlflow: MlflowSync

    @classmethod
    def open(cls, path: Path | None = None, *, catch_up: bool = True) -> Self:
        """Open the workspace that holds `path`, and tell MLflow of any decision that a crash kept from it."""
        root = folder.find(path or Path.cwd())
        state, services = folder.state(root), Services.load(root)
        privacy.close_if_public(root)
        privacy.remove_killed_backups(state)
        if services.record_url and (state / EMBEDDED_FILE).exists() and not is_empty(PromotionRecord(None, state)):
            raise WorkspaceError(
                "This workspace has a promotion record of its own, and record_url names another. Run `ivfml move` to "
                "carry it over to the team's services or, to stay embedded, blank the addresses in services.yaml."
            )
        record = PromotionRecord(services.record_url, state, on_write=partial(record_position.save, root))
        record_position.require_whole(root, record.position, shared=bool(services.record_url))
        workspace = cls(root, state, services, record, MlflowSync(record, root, services.mlflow_uri))
        if catch_up:
            # Champions serve from the record, so a reader waits neither for MLflow nor for a writer at work.
            with suppress(MlflowSyncError, BusyError):
                workspace.mlflow.catch_up(wait=False)
        return workspace

    @property
    def reports(self) -> Path:
        return self.root / "reports"

    @property
    def store(self) -> Store:
        """The exports' files, as they are after every erasure."""
        return Store.of(self.root, events.replaced_files(self.record))

    def forget_erased(self) -> None:
        """Remove this machine's copies of files from which a patient was erased elsewhere."""
        if events.replaced_files(self.record):
            from ivfml.workspace import changes

            changes.remove_erased(self.root, self.store, remote=False)

    def erased_since(self, exports: Iterable[Sent]) -> bool:
        """Whether a patient has been erased from any of these since it was added."""
        replaced = events.replaced_files(self.record)
        return any(file.md5 in replaced for export in exports for file in export.all_files)

    def tell_mlflow(self) -> None:
        """Try to bring MLflow up to date. If that fails the decision stands, and `mlflow.behind` is true."""
        with suppress(MlflowSyncError):
            self.mlflow.catch_up()

    def same(self, one: Sent, other: Sent) -> bool:
        """Whether they are one export, but for erasures and the names of its files and its clinic."""
        replaced = events.replaced_files(self.record)

        def identity(sent: Sent) -> object:
            files = [current(file, replaced).md5 for file in sent.all_files]
            return files, [each.layout for each in sent.deliveries], sent.as_of, sent.attempt

        return identity(one) == identity(other)

    def is_retracted(self, export: Sent) -> bool:
        return any(self.same(export, each) for each in events.retracted(self.record, export.clinic))

    def in_use(self, exports: Mapping[str, Export]) -> dict[str, Export]:
        """These exports without those of retired or renamed clinics, or retracted, which a clone may still hold."""
        gone = events.retired(self.record).keys() | self.record.former_names()
        return {name: each for name, each in exports.items() if name not in gone and not self.is_retracted(each)}

    def borrowers(self, clinic: str, hashes: str | None = None) -> list[str]:
        """Other clinics' champions that could learn from this one or, given its `hashes`, from one of its exports."""
        renamed, summaries = events.new_names(self.record), Summaries(self.record)
        return [
            ".".join(model)
            for model, result in sorted(self.record.champions().items())
            for name, lent in (summaries.taught_by(result.lineage.network) | result.lineage.lenders).items()
            if renamed.get(name, name) == clinic != model[0] and hashes in (None, lent)
        ]

    def clinics(self) -> list[str]:
        """The clinics that have an export here or were added with none, and those that another machine has trained."""
        added = {manifest.parent.name for manifest in self.root.glob(f"{folder.EXPORTS}/*/{folder.MANIFEST}")}
        return sorted((added | self.record.clinics() | events.opened(self.record)) - self.record.former_names())

    def is_outside(self, clinic: str) -> bool:
        """Whether it is known only by the summaries that its own workspace sent."""
        return clinic in events.outside(self.record) and clinic not in self.clinics()

    def require_active(self, clinic: str, *, may_be_new: bool = False) -> None:
        if not may_be_new or clinic in self.record.former_names():
            self.require(clinic)
        if retired := events.retired(self.record).get(clinic):
            raise DecisionError(
                f"{clinic} was retired on {retired.at:%Y-%m-%d}. `ivfml retire {clinic} --undo` brings it back."
            )

    def require(self, clinic: str | None = None, family: str | None = None) -> None:
        if clinic is not None and clinic not in (clinics := self.clinics()):
            if new := events.new_names(self.record).get(clinic):
                raise NotFoundError(f"{clinic} was renamed to {new}.")
            if self.is_outside(clinic):
                raise NotFoundError(f"{clinic} has a workspace of its own, and is known here only by its summary.")
            hint = nearest(clinic, clinics) or " `ivfml status` lists the clinics, and `ivfml add` adds one."
            raise NotFoundError(f"There is no clinic '{clinic}'.{hint}")
        if family is not None and not (catalogue.installed(family) or self.record.results(family=family)):
            hint = nearest(family, catalogue.names()) or f" The families are {', '.join(catalogue.names())}."
            raise NotFoundError(f"There is no family '{family}'.{hint}")

    def standing(self, clinic: str, family: str) -> Standing:
        self.require(clinic, family)
        return self.record.standing(clinic, family)

    def version(self, clinic: str, family: str, version: int) -> Version:
        if 0 < version < 2**31 and (found := self.record.version(clinic, family, version)):
            return found
        self.require(clinic, family)
        raise NotFoundError(f"{clinic}.{family} has no version {version}. `ivfml history` lists its versions.")
