"""Every alert that stands, about clinics and about their models, and who has acknowledged it."""

from collections.abc import Iterator
from datetime import datetime

from pydantic import Field

from ivfml.errors import PluginError
from ivfml.families import catalogue
from ivfml.frozen import Frozen
from ivfml.monitoring.signals import ChartedStage
from ivfml.operations.champions import monitoring
from ivfml.operations.exports import stored_totals
from ivfml.operations.opening import OpenWorkspace
from ivfml.promotion.alerts import ABOUT_THE_CLINIC, GROUPS, Alert, AlertCode
from ivfml.registry.entries import now
from ivfml.workspace.snapshot import digest

ACKNOWLEDGED = "acknowledged"
_OF_A_TRANSFER = ("transfer", "multi_cycle", "embryo_uterus")
_OF_A_RETRIEVAL = ("pre_treatment", "live_birth", "next_cycle")


class AlertNote(Frozen):
    actor: str
    at: datetime
    note: str


class StandingAlert(Alert):
    id: str
    """The same for as long as the episode lasts."""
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
            "id": digest(name, family, version, alert.key)[:8],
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
    watches = monitoring.latest(workspace, clinic)
    for name, found in stored_totals.findings(workspace, clinic).items():
        yield from ((name, None, None, _with_figures(workspace, name, alert, watches)) for alert in found.alerts)
    stale: dict[str, str] = {}
    for result in workspace.record.results(clinic):
        stale |= {result.clinic: result.stale} if result.stale else {}
        try:
            catalogue.entry(result.family)
        except PluginError as error:
            yield result.clinic, result.family, None, Alert(code=AlertCode.PLUGIN_MISSING, text=str(error))
    for name, why in stale.items():
        yield name, None, None, Alert(code=AlertCode.STALE_EXPORT, subject=digest(why), text=why)
    for watch in watches:
        own = (alert for alert in watch.monitoring.raised if alert.code not in ABOUT_THE_CLINIC)
        yield from ((watch.clinic, watch.family, watch.version, alert) for alert in own)


def _with_figures(workspace: OpenWorkspace, clinic: str, alert: Alert, watches: list[monitoring.Watch]) -> Alert:
    """A changed stage's alert, with what the family that it touches most told those patients, and tells them now."""
    if alert.code is not AlertCode.STAGE_CHANGED or (since := alert.since) is None:
        return alert
    families = _OF_A_TRANSFER * ChartedStage(alert.subject).is_of_a_transfer
    own = {each.family: each for each in watches if each.clinic == clinic and alert.group in each.monitoring.told}
    # A retrieval's own row is a fresh one, whichever embryos it goes on to use.
    families += _OF_A_RETRIEVAL * (alert.group not in ("fresh", "thawed"))
    if (now := next((own[family] for family in families if family in own), None)) is None:
        return alert
    serving, then = workspace.record.champion(clinic, now.family), now
    for then in map(monitoring.Watch.model_validate_json, workspace.record.notes(monitoring.WATCH, clinic, now.family)):
        if then.monitoring.as_of < since:
            break
    told = []
    if then.version != serving and (was := then.monitoring.told.get(alert.group)) is not None:
        told.append(f"were told {was:.0%} on average by version {then.version}")
    if serving == now.version:
        told.append(f"are told {now.monitoring.told[alert.group]:.0%}{' on average' * (not told)} by version {serving}")
    elif serving is None:
        told.append("are now given no figure")
    who = f"patients with {GROUPS[alert.group]}" if alert.group else "patients"
    said = f" In “{catalogue.title(now.family)}”, {who} {', and '.join(told)}." * bool(told)
    return alert.model_copy(update={"text": alert.text + said})


def noted_changes(workspace: OpenWorkspace, clinic: str | None = None) -> dict[str, list[str]]:
    """By clinic: changes of case mix or practice, which need no action. A shift is given once, by its first model."""
    found = {name: list(each.notes) for name, each in stored_totals.findings(workspace, clinic).items()}
    shifted = dict[str, dict[str, str]]()
    for watch in monitoring.latest(workspace, clinic):
        shifted[watch.clinic] = watch.monitoring.notes | shifted.get(watch.clinic, {})
    for name, shifts in shifted.items():
        found.setdefault(name, []).extend(shifts.values())
    return {name: each for name, each in found.items() if each}
