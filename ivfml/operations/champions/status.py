"""Clinics by families: what serves, and how the latest retraining ended."""

from datetime import date, datetime

from ivfml.families import catalogue
from ivfml.frozen import Frozen
from ivfml.operations.champions import alerts
from ivfml.operations.opening import OpenWorkspace
from ivfml.promotion.verdict import Verdict
from ivfml.public import public_metrics
from ivfml.registry.entries import GATE, Action, Result, Standing
from ivfml.workspace.snapshot import Snapshot


class Row(Frozen):
    clinic: str
    family: str
    verdict: Verdict
    reasons: list[str]
    version: int | None
    """The version that this verdict is about."""
    fate: str
    """`withdrawn`, `rejected`, `suspended` or `rolled back`, if that version was, whatever its verdict."""
    champion: int | None
    metrics: dict[str, int | float]
    """The validation figures of `version`."""
    champion_metrics: dict[str, int | float]
    validated_version: int | None = None
    """The version in whose validation the champion's figures, or else `metrics`, were measured."""
    validated_on: tuple[date, date] | None = None
    """Its period. None where the champion only updates that version."""
    rejected_update: int | None = None
    """The newest version, if it updated the champion's model and a reviewer turned it down."""
    outcomes_until: date | None
    """The champion has learnt from outcomes up to this date."""
    challenger: int | None
    note: str
    """Why the champion is the one it is, or why there is none."""
    suspended: bool
    override: str
    as_of: date | None
    trained_at: datetime
    revision: str
    last_decision: int
    """The number of this model's latest decision, to send as `seen`."""
    alerts: list[str] = []
    """About this model and about its clinic, acknowledged or not."""


def status(workspace: OpenWorkspace) -> list[Row]:
    standings = {(each.clinic, each.family): each for each in workspace.record.standings()}
    raised = alerts.standing(workspace)
    champions, rows = workspace.record.champions(), []
    for result in workspace.record.results():
        model = result.clinic, result.family
        standing = standings.get(model) or Standing(clinic=result.clinic, family=result.family)
        found = row(result, standing, champions.get(model))
        own = [each.text for each in raised if each.clinic == result.clinic and each.family in (None, result.family)]
        rows.append(found.model_copy(update={"alerts": own}))
    return sorted(rows, key=in_order)


def not_retrained(workspace: OpenWorkspace, snapshot: Snapshot | None = None) -> list[str]:
    """The clinics whose current export no retraining has seen."""
    seen = {(result.clinic, result.lineage.export) for result in workspace.record.results()}
    exports = workspace.in_use((snapshot or Snapshot.at(workspace.root)).exports)
    return [clinic for clinic, export in exports.items() if (clinic, export.hashes) not in seen]


def in_order(row: Row) -> tuple[str, tuple[int, str]]:
    return row.clinic, catalogue.order(row.family)


def row(result: Result, standing: Standing, champion: Result | None) -> Row:
    ended, shown, newest = standing.ended, champion or result, max(standing.versions, default=None)
    return Row(
        **result.model_dump(include={"clinic", "family", "verdict", "reasons", "version", "as_of"}),
        metrics=public_metrics(result.metrics),
        fate=standing.fate(result.version),
        validated_version=shown.updates or shown.version,
        validated_on=shown.validation_period,
        rejected_update=newest if newest != result.version and standing.fate(newest) == "rejected" else None,
        last_decision=len(standing.decisions),
        champion=standing.champion,
        champion_metrics=public_metrics(champion.metrics) if champion else {},
        outcomes_until=champion.outcomes_until if champion else None,
        alerts=[result.stale] if result.stale else [],
        challenger=standing.challenger,
        note=note(standing),
        suspended=ended is not None and ended.action is Action.SUSPENDED,
        override=standing.override(standing.champion),
        trained_at=result.at,
        revision=result.lineage.revision,
    )


def note(standing: Standing) -> str:
    notes = []
    if ended := standing.ended:
        how = "suspended" if ended.action is Action.SUSPENDED else "withdrawn"
        notes.append(f"Version {ended.version} was {how} on {ended.at:%Y-%m-%d}. {ended.reason}")
    if standing.challenger:
        notes.append(f"Version {standing.challenger} awaits approval.")
    if notes or not standing.decisions:
        return " ".join(notes)
    last = standing.decisions[-1]
    return last.reason if last.actor == GATE else last.told
