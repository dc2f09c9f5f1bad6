"""What a version changes for recent patients: measured once, on the export that gave it, and kept in the record."""

import json
from typing import TYPE_CHECKING

from ivfml.errors import NotApplicableError
from ivfml.faults import describe
from ivfml.operations.exports import quality
from ivfml.operations.opening import OpenWorkspace
from ivfml.promotion.impact import Impact
from ivfml.registry.record import Note

if TYPE_CHECKING:
    from ivfml.monitoring.impact import Numbered

IMPACT = "impact"


def stored(workspace: OpenWorkspace, clinic: str, family: str, version: int, against: int | None) -> Impact | None:
    return next(
        map(Impact.model_validate_json, workspace.record.notes(IMPACT, clinic, family, _key(version, against))), None
    )


def impact(workspace: OpenWorkspace, clinic: str, family: str, version: int, against: int | None) -> Impact | str:
    """Or why it cannot be measured, which must keep nobody from a review."""
    if found := stored(workspace, clinic, family, version, against):
        return found
    try:
        found = _measured(workspace, clinic, family, version, against)
    except Exception as error:
        return f"What it changes for patients is not known. {describe(error)}"
    workspace.record.append(notes=[Note(IMPACT, clinic, family, _key(version, against), found)])
    return found


def _key(version: int, against: int | None) -> str:
    return f"{version} against {against}"


def _measured(workspace: OpenWorkspace, clinic: str, family: str, version: int, against: int | None) -> Impact:
    from ivfml.data.threads import one_thread
    from ivfml.monitoring.impact import measure
    from ivfml.operations.exports import reading

    hashes = workspace.version(clinic, family, version).result.lineage.export
    checks = (each for each in quality.checks(workspace.record, clinic) if each.accepted)
    if (check := next((each for each in checks if each.export.hashes == hashes), None)) is None:
        raise NotApplicableError("The record has no check of the export that it learnt from.")
    old = _numbered(workspace, clinic, family, against) if against else None
    with one_thread():
        return measure(reading.accepted(workspace.store, check), old, _numbered(workspace, clinic, family, version))


def _numbered(workspace: OpenWorkspace, clinic: str, family: str, version: int) -> "Numbered":
    from ivfml.models.model import Model
    from ivfml.monitoring.impact import Numbered

    found = workspace.version(clinic, family, version)
    method = next(each["label"] for each in json.loads(found.report)["candidates"] if each["chosen"])
    return Numbered(version, Model.from_json(found.model), method)
