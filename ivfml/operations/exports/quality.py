"""What the checks found in each clinic's exports."""

from collections.abc import Iterator
from datetime import datetime
from pathlib import Path

from pydantic import Field

from ivfml.data import quality
from ivfml.errors import UsageError
from ivfml.frozen import Frozen
from ivfml.operations.code import deciding
from ivfml.operations.opening import OpenWorkspace
from ivfml.registry.entries import now
from ivfml.registry.record import Note, PromotionRecord
from ivfml.workspace import folder
from ivfml.workspace.manifest import Sent
from ivfml.workspace.snapshot import StoredExport, digest

CHECK = "check"


class ExportCheck(Frozen):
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
        return Note(CHECK, self.clinic, "", digest(self.export.digest, deciding(self.code)), self)

    def renamed(self, clinic: str) -> "ExportCheck":
        names = {"clinic": clinic, "formerly": (*self.export.formerly, self.clinic)}
        return self.model_copy(update={"export": self.export.model_copy(update=names)})


def latest(workspace: OpenWorkspace, clinic: str) -> ExportCheck | None:
    workspace.require(clinic)
    return next((ExportCheck.model_validate_json(body) for body in workspace.record.current(CHECK, clinic)), None)


def report(workspace: OpenWorkspace, clinic: str) -> quality.Quality:
    """What the checks found when the clinic was last retrained."""
    if (found := latest(workspace, clinic)) is None:
        raise UsageError(f"No export of {clinic} has been checked yet. Run `ivfml retrain`.")
    return found.report


def write_data_docs(workspace: OpenWorkspace, clinic: str) -> Path:
    """Write the clinic's latest check as a Great Expectations Data Docs page, and return its path."""
    from ivfml.data.layouts.layout import load_layout
    from ivfml.data.read.source import Source
    from ivfml.expectations import data_docs

    found, check = report(workspace, clinic), latest(workspace, clinic)
    assert check
    schema = load_layout(check.export.layout).schema_with(check.export.extra_columns)
    own = [Source(name, text.encode()) for name, text in check.export.suites.items()]
    path = workspace.reports / clinic / "quality" / "data-docs.html"
    folder.write_whole(path, data_docs.page(clinic, check.at, found, schema, own).encode())
    return path


def recorded(workspace: OpenWorkspace, export: StoredExport, code: str) -> ExportCheck | None:
    bodies = workspace.record.notes(CHECK, export.clinic, key=digest(export.digest, deciding(code)))
    return ExportCheck.model_validate_json(bodies[0]).model_copy(update={"export": export}) if bodies else None


def checks(record: PromotionRecord, clinic: str | None = None) -> list[ExportCheck]:
    """The stored checks, latest first. One clinic's bear its present name, even if made before it was renamed."""
    found = map(ExportCheck.model_validate_json, record.notes(CHECK, clinic))
    return [each.renamed(clinic) if clinic and each.clinic != clinic else each for each in found]


def accepted_before(workspace: OpenWorkspace, export: Sent) -> StoredExport | None:
    """The clinic's last accepted export with other content: the one that this must not contradict."""
    return next((each.export for each in _accepted(workspace, export) if each.export.hashes != export.hashes), None)


def why_stale(workspace: OpenWorkspace, export: Sent, found: quality.Quality) -> str:
    """Why this export may change no champion, if the clinic has had a later one. Otherwise empty.

    An export with fewer cycles is not later, whatever its date says, so a mistaken date blocks no correct export.
    """
    for each in _accepted(workspace, export):
        other = each.report
        # The very same rows under an earlier date only correct the date.
        as_full = other.rows_used >= found.rows_used + (each.export.hashes == export.hashes)
        if found.as_of and other.as_of and other.as_of > found.as_of and as_full:
            return (
                f"This export is dated {found.as_of}, and {export.clinic} has had one dated {other.as_of}, so it "
                f"changes no champion. If that one was a mistake, run `ivfml retract {export.clinic}` until it is gone."
            )
    return ""


def _accepted(workspace: OpenWorkspace, export: Sent) -> Iterator[ExportCheck]:
    for each in checks(workspace.record, export.clinic):
        if each.accepted and not workspace.is_retracted(each.export):
            yield each
