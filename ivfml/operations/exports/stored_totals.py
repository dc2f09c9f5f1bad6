"""Keeping each clinic's stored totals and findings up to date with its export, and reading them."""

from collections.abc import Iterable, Sequence

from ivfml.errors import IvfmlError
from ivfml.monitoring.performance.findings import Charts, ClinicFindings, Tallies
from ivfml.operations import events
from ivfml.operations.code import code_version
from ivfml.operations.exports import quality
from ivfml.operations.opening import OpenWorkspace
from ivfml.registry.clinic_totals import ClinicTotals
from ivfml.workspace.snapshot import Snapshot, digest

_LEVEL_FAMILY = "transfer"
"""The level is that of births per transfer, so this family's `monitoring.alpha` applies."""


def refresh(
    workspace: OpenWorkspace, snapshot: Snapshot, clinics: Iterable[str] | None = None, *, afresh: bool = False
) -> dict[str, str]:
    """Examine each clinic whose export, settings or code have changed since it last was.

    `afresh` first drops what is stored of them. Either way, an alert that still stands keeps its id.

    Returns:
        Why an export could not be read, by clinic. What was found of its last good export stays.
    """
    totals, exports, code = ClinicTotals(workspace.record), workspace.in_use(snapshot.exports), code_version()
    earlier, clinics = totals.read("findings"), exports.keys() if clinics is None else set(clinics)
    for clinic in clinics if afresh else ():
        totals.replace(clinic, None)
    stored, unread = totals.read("key"), {}
    for clinic in sorted(exports.keys() & clinics):
        export, alpha = exports[clinic], snapshot.params.policy_at(clinic, _LEVEL_FAMILY).monitoring.alpha
        check = quality.recorded(workspace, export, code)
        # The team's own expectations can set more rows aside, so a checked export is examined again.
        key = export.digest + digest(alpha, code, bool(check))
        if stored.get(clinic) == key or workspace.erased_since([export]):
            continue
        if clinic in stored and check and check.accepted and quality.why_stale(workspace, export, check.report):
            continue
        # Not before, so that a run with nothing new stays quick.
        from ivfml.data.threads import one_thread
        from ivfml.monitoring.performance.clinic_figures import examine
        from ivfml.operations.exports import reading

        standing = ClinicFindings.model_validate_json(earlier[clinic]).alerts if clinic in earlier else []
        try:
            with one_thread():
                parts = examine(reading.current(workspace, export), alpha, standing)
                found = [part.model_dump_json() for part in parts]
        except IvfmlError as error:
            unread[clinic] = str(error)
        else:
            totals.replace(clinic, dict(zip(("key", "findings", "tallies", "charts"), (key, *found), strict=True)))
    return unread


def up_to_date(workspace: OpenWorkspace, clinic: str | None = None) -> list[str]:
    """For commands, which can wait for a new export to be counted. Returns a warning for each that could not be."""
    from ivfml.workspace import changes

    changes.commit_settings(workspace.root)
    unread = refresh(workspace, Snapshot.at(workspace.root), [clinic] if clinic else None)
    return [f"The latest export of {name} is not counted. {why}" for name, why in unread.items()]


def waiting(workspace: OpenWorkspace, snapshot: Snapshot) -> list[str]:
    """The clinics whose stored totals, if they have any, are not those of their present export."""
    keys, exports = ClinicTotals(workspace.record).read("key"), workspace.in_use(snapshot.exports)
    return [clinic for clinic, export in exports.items() if not keys.get(clinic, "").startswith(export.digest)]


def not_counted(clinics: Sequence[str]) -> list[str]:
    """The sentence that says so, if there are any."""
    said = f"The latest export of {', '.join(clinics)} is not counted yet. `ivfml monitor` counts it, or says why not."
    return [said] if clinics else []


def start_afresh(workspace: OpenWorkspace, clinics: Iterable[str]) -> None:
    """After a retraction or an erasure, when nothing that was counted from the earlier export may stay."""
    examined = ClinicTotals(workspace.record).read("key").keys() & set(clinics)
    refresh(workspace, Snapshot.at(workspace.root), examined, afresh=True)


def findings(workspace: OpenWorkspace, clinic: str | None = None) -> dict[str, ClinicFindings]:
    return {
        name: ClinicFindings.model_validate_json(text) for name, text in _read(workspace, "findings", clinic).items()
    }


def tallies(workspace: OpenWorkspace) -> dict[str, Tallies]:
    """With the rounded ones of clinics that have their own workspaces."""
    retired, outside = events.retired(workspace.record), events.outside(workspace.record)
    sent = {name: each.tallies for name, each in outside.items() if each.tallies and name not in retired}
    return {name: Tallies.model_validate_json(text) for name, text in (sent | _read(workspace, "tallies")).items()}


def charts(workspace: OpenWorkspace, clinic: str) -> Charts | None:
    return next(map(Charts.model_validate_json, _read(workspace, "charts", clinic).values()), None)


def _read(workspace: OpenWorkspace, column: str, clinic: str | None = None) -> dict[str, str]:
    gone = events.retired(workspace.record).keys() | workspace.record.former_names()
    return {
        name: text for name, text in ClinicTotals(workspace.record).read(column, clinic).items() if name not in gone
    }
