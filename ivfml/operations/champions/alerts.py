"""Every alert that stands, about clinics and about their models, and who has acknowledged it."""

from collections.abc import Iterator
from datetime import datetime

from pydantic import Field

from ivfml.errors import PluginError
from ivfml.families import catalogue
from ivfml.frozen import Frozen
from ivfml.operations.champions import monitoring
from ivfml.operations.exports import stored_totals
from ivfml.operations.opening import OpenWorkspace
from ivfml.promotion.alerts import ABOUT_THE_CLINIC, Alert, AlertCode
from ivfml.registry.entries import now
from ivfml.workspace.snapshot import digest

ACKNOWLEDGED = "acknowledged"


class AlertNote(Frozen):
    actor: str
    at: datetime
    note: str


class StandingAlert(Alert):
    id: str
    """It changes with the alert's figures, so that nobody acknowledges what they have not seen."""
    clinic: str
    family: str | None = None
    """None for an alert about the clinic."""
    version: int | None = None
    stopped: bool = False
    """Whether that version was suspended or withdrawn."""
    acknowledged_by: str | None = None
    acknowledged_at: datetime | None = None
    note: str | None = None
    """The first acknowledgement's, as are the name and the time."""
    notes: list[AlertNote] = []
    """Every acknowledgement, oldest first."""


class Acknowledgement(Frozen):
    clinic: str
    family: str | None
    version: int | None
    alert: Alert
    at: datetime = Field(default_factory=now)
    actor: str
    note: str


def acknowledgements(workspace: OpenWorkspace, clinic: str | None = None) -> list[Acknowledgement]:
    """Oldest first. A renamed clinic's are listed under its present name."""
    found = [Acknowledgement.model_validate_json(body) for body in workspace.record.notes(ACKNOWLEDGED, clinic)]
    former = workspace.record.former_names() if found else ()
    return [each for each in reversed(found) if each.clinic not in former]


def standing(workspace: OpenWorkspace, clinic: str | None = None) -> list[StandingAlert]:
    """The current alerts, ordered by clinic, with those about the clinic itself before those about its models."""
    noted, found = acknowledgements(workspace, clinic), []
    for name, family, version, alert in sorted(_raised(workspace, clinic), key=lambda each: each[0]):
        about: dict[str, object] = {
            "id": digest(name, family, version, alert)[:8],
            "clinic": name,
            "family": family,
            "version": version,
        }
        about["stopped"] = bool(family and version and version != workspace.record.champion(name, family))
        notes = [
            AlertNote(actor=each.actor, at=each.at, note=each.note)
            for each in noted
            if (each.clinic, each.family, each.version) == (name, family, version) and alert.continues(each.alert)
        ]
        if notes:
            first = notes[0]
            about |= {"acknowledged_by": first.actor, "acknowledged_at": first.at, "note": first.note, "notes": notes}
        found.append(StandingAlert.model_validate(dict(alert) | about))
    return found


def _raised(workspace: OpenWorkspace, clinic: str | None) -> Iterator[tuple[str, str | None, int | None, Alert]]:
    for name, found in stored_totals.findings(workspace, clinic).items():
        yield from ((name, None, None, alert) for alert in found.alerts)
    stale: dict[str, str] = {}
    for result in workspace.record.results(clinic):
        stale |= {result.clinic: result.stale} if result.stale else {}
        try:
            catalogue.entry(result.family)
        except PluginError as error:
            yield result.clinic, result.family, None, Alert(code=AlertCode.PLUGIN_MISSING, text=str(error))
    for name, why in stale.items():
        yield name, None, None, Alert(code=AlertCode.STALE_EXPORT, subject=digest(why), text=why)
    for watch in monitoring.latest(workspace, clinic):
        own = (alert for alert in watch.monitoring.raised if alert.code not in ABOUT_THE_CLINIC)
        yield from ((watch.clinic, watch.family, watch.version, alert) for alert in own)
