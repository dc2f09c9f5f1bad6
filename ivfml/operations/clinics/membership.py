"""Clinics that open, leave, come back or change their name."""

from typing import TYPE_CHECKING

from ivfml.errors import UsageError
from ivfml.frozen import Frozen
from ivfml.operations import events, summary
from ivfml.operations.accounts import Accounts
from ivfml.operations.champions.monitoring import WATCH
from ivfml.operations.champions.reviews import tidy_reason
from ivfml.operations.events import OPENED, RETIRED, ClinicEvent, NewName
from ivfml.operations.exports import sourcing
from ivfml.operations.opening import OpenWorkspace
from ivfml.registry import copying
from ivfml.registry.clinic_totals import ClinicTotals
from ivfml.registry.entries import Action, Decision, Result, Standing
from ivfml.registry.record import RENAMED, RESULT, Note, PromotionRecord
from ivfml.workspace import changes, params, sources
from ivfml.workspace.params_text import with_clinic_renamed
from ivfml.workspace.snapshot import Snapshot

if TYPE_CHECKING:
    from ivfml.operations.exports.adding import Added


class Changed(Frozen):
    clinic: str
    decisions: list[Decision]
    borrowers: list[str] = []
    """After retiring: other clinics' champions that could learn from it. They serve until they are replaced."""


def add_empty(workspace: OpenWorkspace, clinic: str, *, actor: str, with_export: bool = False) -> "Added":
    """Take on a clinic that has no history. Until its first export, retraining gives it the network's figures."""
    from ivfml.operations.exports.adding import Added

    if with_export:
        raise UsageError("A clinic that is added empty has no file, layout or date. Leave out either those or --empty.")
    changes.check_name(clinic)
    record, snapshot = workspace.record, Snapshot.at(workspace.root)
    with record.lock("retrain"):
        workspace.require_active(clinic, may_be_new=True)
        if clinic in snapshot.exports or workspace.is_outside(clinic):
            raise UsageError(f"{clinic} already has a history. --empty is for a clinic that has none.")
        told = ClinicEvent(clinic=clinic, event="opened", actor=actor, reason="The clinic was added with no history.")
        if new := clinic not in events.opened(record):
            record.append(notes=[told.note(), told.note(OPENED)])
    return Added(
        clinic=clinic, changed=new, revision=snapshot.revision, rows=0, as_of=None, layout="", refusals=[], warnings=[]
    )


def retire(workspace: OpenWorkspace, clinic: str, *, actor: str, reason: str = "") -> Changed:
    """Retire a clinic: it is no longer served, trained, learnt from or alerted on. Its exports and history stay."""
    workspace.require_active(clinic, may_be_new=workspace.is_outside(clinic))
    record, why = workspace.record, tidy_reason(f"The clinic was retired. {reason}")
    told = ClinicEvent(clinic=clinic, event="retired", actor=actor, reason=why)
    with record.lock("retrain"), record.lock("decide"):
        decisions = [
            each for standing in record.standings(clinic) for each in _stop(standing, Action.RETIRED, actor, why)
        ]
        record.append(decisions=decisions, notes=[told.note(), told.note(RETIRED), *_cleared(record, clinic)])
    workspace.tell_mlflow()
    return Changed(clinic=clinic, decisions=decisions, borrowers=workspace.borrowers(clinic))


def reinstate(workspace: OpenWorkspace, clinic: str, *, actor: str, reason: str = "") -> Changed:
    """Undo `retire`. The champions of that day serve again, and the next export tests them as usual."""
    workspace.require(None if workspace.is_outside(clinic) else clinic)
    record, why = workspace.record, tidy_reason(f"The clinic was reinstated. {reason}")
    with record.lock("retrain"), record.lock("decide"):
        if clinic not in events.retired(record):
            raise UsageError(f"{clinic} is not retired.")
        standings = [each for each in record.standings(clinic) if each.decisions[-1].action is Action.RETIRED]
        decisions = [each for standing in standings for each in _resume(standing, actor, why)]
        results = map(Result.model_validate_json, reversed(record.notes(RESULT, clinic, None)))
        retracted = {(each.family, version) for each in record.standings(clinic) for version in each.retracted}
        latest = {each.family: each for each in results if (each.family, each.version) not in retracted}
        notes = [Note.of(result) for result in latest.values()]
        told = ClinicEvent(clinic=clinic, event="reinstated", actor=actor, reason=why)
        record.append(decisions=decisions, notes=[told.note(), Note.cleared(RETIRED, clinic), *notes])
    workspace.tell_mlflow()
    return Changed(clinic=clinic, decisions=decisions)


def rename(workspace: OpenWorkspace, old: str, new: str, *, actor: str) -> Changed:
    """Rename a clinic. The record cannot be edited, so its rows are copied under the new name and the old one closed.

    The record is written first. If this is killed after that, running it again does the rest.
    """
    changes.check_name(new)
    record, root = workspace.record, workspace.root
    with record.lock("retrain"), record.lock("exports"):
        changes.commit_settings(root)
        export, names = Snapshot.at(root).exports.get(old), events.new_names(record)
        if names.get(old) != new:
            workspace.require_active(old)
            if export is None:
                raise UsageError(
                    f"This copy of the workspace has no export of {old}. Try `git pull`. "
                    "A clinic that was added empty can be renamed once it has one."
                )
            if names.get(new) != old and (
                new in {*workspace.clinics(), *names, *events.outside(record)} or record.decisions(new)
            ):
                raise UsageError(f"The name {new} is, or was, another clinic's. Two clinics cannot be joined.")
            for file in export.all_files:
                workspace.store.fetch(old, file)
        settings = {params.FILE: with_clinic_renamed((root / params.FILE).read_bytes().decode(), old, new)}
        decisions = [] if names.get(old) == new else _rename_in_record(record, old, new, actor)
        Accounts(record.engine).rename_clinic(old, new)
        ClinicTotals(record).rename(old, new)
        if source := sources.read(root, old):
            sourcing.check(source, old)
            sources.write(root, {old: None, new: source}, f"Move the source of {old} to {new}")
        if export:
            renamed = export.sent.model_copy(update={"clinic": new, "formerly": (*export.formerly, old)})
            changes.set_exports(
                root, workspace.store, {old: None, new: renamed}, f"Rename {old} to {new}", (), settings
            )
    workspace.tell_mlflow()
    return Changed(clinic=new, decisions=decisions)


def _rename_in_record(record: PromotionRecord, old: str, new: str, actor: str) -> list[Decision]:
    why = f"The clinic was renamed from {old} to {new}."
    with record.lock("decide"):
        stopping, resuming = [], []
        for standing in record.standings(old):
            if stopped := _stop(standing, Action.RENAMED, actor, why):
                under_new = Standing(clinic=new, family=standing.family, decisions=[*standing.decisions, *stopped])
                stopping += stopped
                resuming += _resume(under_new, actor, why)
        told = ClinicEvent(clinic=new, event="renamed", actor=actor, reason=why)
        closed = [Note(RENAMED, old, "", new, NewName(old=old, new=new)), *_cleared(record, old)]
        all_told = not record.untold(summary.TOLD)
        with record.writing() as connection:
            record.write(connection, decisions=stopping)
            copying.copy_clinic(connection, old, new)
            record.write(connection, decisions=resuming, notes=[*closed, Note.cleared(RENAMED, new), told.note()])
        if all_told and (copies := record.untold(summary.TOLD)):
            # The summary's position moves on, or the next scheduled run would announce the copied decisions as news.
            record.mark_told(summary.TOLD, max(copies))
    return resuming


def _stop(standing: Standing, action: Action, actor: str, why: str) -> list[Decision]:
    version = standing.champion or standing.challenger
    return [standing.then(action, version, actor, why).decisions[-1]] if version else []


def _resume(stopped: Standing, actor: str, why: str) -> list[Decision]:
    before = stopped.decisions[-2]
    return list(stopped.restored(before.champion, before.challenger, actor, why).decisions[len(stopped.decisions) :])


def _cleared(record: PromotionRecord, clinic: str) -> list[Note]:
    """The notes that remove a clinic from `status`, from the alerts and from other clinics' comparisons."""
    return [Note.cleared(kind, clinic, result.family) for result in record.results(clinic) for kind in (RESULT, WATCH)]
