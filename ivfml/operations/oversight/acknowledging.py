"""Acknowledging an alert with a note."""

from ivfml.operations.champions.alerts import ACKNOWLEDGED, Acknowledgement, StandingAlert, standing
from ivfml.operations.champions.reviews import tidy_reason
from ivfml.operations.opening import DecisionError, OpenWorkspace
from ivfml.promotion.alerts import Alert
from ivfml.registry.record import Note


def acknowledge(workspace: OpenWorkspace, clinic: str, alert_id: str, *, actor: str, note: str) -> StandingAlert:
    """The alert stays on the list with its notes, and no longer counts as open. No note replaces another."""
    workspace.require(clinic)
    if not note.strip():
        raise DecisionError("An acknowledgement needs a note: what is known, or who is looking into it.")
    note = tidy_reason(note)
    with workspace.record.lock("decide"):
        found = _alert(workspace, clinic, alert_id)
        if (actor, note) in [(each.actor, each.note) for each in found.notes[-1:]]:
            return found
        alert = Alert(**found.model_dump(include=set(Alert.model_fields)))
        about = found.model_dump(include={"clinic", "family", "version"})
        made = Acknowledgement(**about, alert=alert, actor=actor, note=note)
        workspace.record.append(notes=[Note(ACKNOWLEDGED, clinic, "", found.id, made)])
        return _alert(workspace, clinic, alert_id)


def confirmation(alert: StandingAlert) -> str:
    if len(alert.notes) == 1:
        return f"You acknowledged an alert at {alert.clinic}."
    return f"{alert.acknowledged_by} had already acknowledged this alert at {alert.clinic}. Your note was added."


def _alert(workspace: OpenWorkspace, clinic: str, alert_id: str) -> StandingAlert:
    for each in standing(workspace, clinic):
        if each.id == alert_id.strip().lower():
            return each
    raise DecisionError(f"{clinic} has no such alert now: it has changed or ended. Look at its alerts again.")
