"""What passes between the flow and its workers: references and aggregates, never rows."""

from datetime import date

from ivfml.candidates.settings import Lineup
from ivfml.frozen import Frozen
from ivfml.models.options import Options
from ivfml.operations.exports.quality import ExportCheck
from ivfml.operations.network.withdrawn_rows import of_champion
from ivfml.promotion.policy import Policy
from ivfml.promotion.verdict import Monitoring, Succession
from ivfml.registry.entries import Lineage, Result, Version
from ivfml.training.cadence import Basis, Due
from ivfml.workspace.snapshot import StoredExport
from ivfml.workspace.store import Store


class CheckJob(Frozen):
    store: Store
    export: StoredExport
    previous: StoredExport | None
    compared_before: bool
    """These very files were accepted last, so the check may go on if the previous export has since been lost."""
    code: str


class FitJob(Frozen):
    store: Store
    family: str
    own: ExportCheck
    networks: tuple[str, ...]
    """As `Pool.networks` gives them."""
    lenders: list[ExportCheck]
    options: Options
    lineup: Lineup
    policy: Policy
    lineage: Lineage
    champion: Version | None
    """Version `lineage.against`."""
    earlier_windows: dict[str, tuple[date, date]]
    """By fingerprint, oldest first."""
    barred: frozenset[str]
    """The fingerprints of the versions that the gate may not bring back."""
    due: Due
    basis: Basis
    last: Result | None
    """The result that this one builds on, unless it selects."""
    stale: str
    """Why the export may change no champion, if the clinic has had a later one."""

    @property
    def withdrawn(self) -> bool:
        return of_champion(self.lineage.withdrawn)

    @property
    def code(self) -> str:
        return self.lineage.code


class FitAnswer(Frozen):
    """A worker's answer. Only the writer gives its versions numbers and acts on it."""

    result: Result
    challenger: Version | None = None
    update: Version | None = None
    """The champion at the clinic's current level."""
    succession: Succession | None = None
    watches: dict[str, Monitoring] = {}
    """The monitoring of the model that should serve next, by its fingerprint."""
