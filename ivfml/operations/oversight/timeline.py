"""All that was done at clinics, in order: decisions on models, acknowledged alerts, and the clinics' own events."""

from dataclasses import dataclass
from datetime import datetime
from typing import Self

from ivfml.operations import events
from ivfml.operations.champions.alerts import acknowledgements
from ivfml.operations.opening import OpenWorkspace
from ivfml.registry.entries import Decision


@dataclass(frozen=True)
class Entry:
    at: datetime
    clinic: str
    verb: str
    actor: str
    reason: str
    family: str | None = None
    decision: Decision | None = None
    alert: str = ""
    """The text of the alert that was acknowledged."""

    @classmethod
    def of(cls, made: Decision) -> Self:
        return cls(made.at, made.clinic, made.verb, made.actor, made.reason, made.family, made)


def timeline(workspace: OpenWorkspace, clinic: str | None = None, family: str | None = None) -> list[Entry]:
    """Oldest first."""
    workspace.require(clinic, family)
    entries = list(map(Entry.of, workspace.record.decisions(clinic, family)))
    entries += [
        Entry(each.at, each.clinic, "acknowledged an alert", each.actor, each.note, each.family, alert=each.alert.text)
        for each in acknowledgements(workspace, clinic)
    ]
    entries += [
        Entry(each.at, each.clinic, each.event, each.actor, each.reason)
        for each in events.events(workspace.record, clinic)
    ]
    return sorted((each for each in entries if family in (None, each.family)), key=lambda each: each.at)
