"""What the checks found in each clinic's exports."""

from datetime import date, datetime

from pydantic import Field

from ivfml.data import quality
from ivfml.exhibits import Record
from ivfml.operations.network import Network
from ivfml.registry.entries import now
from ivfml.registry.record import Note
from ivfml.workspace.snapshot import StoredExport, digest

CHECK = "check"


class Quality(Record):
    """One export's check. With its findings any worker rebuilds the accepted rows without checking again."""

    export: StoredExport
    code: str
    at: datetime = Field(default_factory=now)
    report: quality.Quality
    findings: quality.Findings | None
    """None if the export was refused."""

    @property
    def clinic(self) -> str:
        return self.export.clinic

    @property
    def accepted(self) -> bool:
        return not self.report.refusals

    @property
    def note(self) -> Note:
        return Note(CHECK, self.clinic, "", digest(self.export.digest, self.code), self)


def latest(network: Network, clinic: str) -> Quality | None:
    network.require(clinic)
    return next((Quality.model_validate_json(body) for body in network.record.current(CHECK, clinic)), None)


def recorded(network: Network, export: StoredExport, code: str) -> Quality | None:
    bodies = network.record.notes(CHECK, export.clinic, key=digest(export.digest, code))
    return Quality.model_validate_json(bodies[0]).model_copy(update={"export": export}) if bodies else None


def accepted_before(network: Network, export: StoredExport) -> StoredExport | None:
    """The clinic's last accepted export with other content: the one that this must not contradict."""
    checks = map(Quality.model_validate_json, network.record.notes(CHECK, export.clinic))
    return next((each.export for each in checks if each.accepted and each.export.hashes != export.hashes), None)


def has_later_export(network: Network, clinic: str, as_of: date | None) -> bool:
    """Whether an export taken after this day was ever accepted."""
    checks = map(Quality.model_validate_json, network.record.notes(CHECK, clinic))
    return as_of is not None and any(each.accepted and (each.report.as_of or as_of) > as_of for each in checks)
