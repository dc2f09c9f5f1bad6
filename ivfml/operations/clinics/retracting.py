"""Taking back a clinic's latest export or delivery, together with the decisions that it caused."""

from collections.abc import Callable, Iterator
from datetime import date, datetime

from ivfml.errors import UsageError
from ivfml.frozen import Frozen
from ivfml.operations.champions.monitoring import WATCH
from ivfml.operations.champions.reviews import tidy_reason
from ivfml.operations.events import OUTSIDE, RETRACTION, ClinicEvent, Outside, Retraction
from ivfml.operations.exports import quality, stored_totals, versions
from ivfml.operations.opening import OpenWorkspace
from ivfml.registry.entries import GATE, Action, Decision, Rejudged, Result, Standing
from ivfml.registry.record import REJUDGED, RESULT, Note
from ivfml.workspace import changes, folder, history, upstream
from ivfml.workspace.manifest import Sent
from ivfml.workspace.snapshot import Snapshot


class Retracted(Frozen):
    clinic: str
    restored: bool
    """Whether there was an earlier export. It is the clinic's again."""
    as_of: date | None
    """That export's date, where one was given."""
    decisions: list[Decision]
    borrowers: list[str]
    """Other clinics' champions that could learn from the retracted export. Each passed on its own clinic's cycles."""


class _Unfinished(Frozen):
    """Saved until a retraction ends, so that running a killed one again does not take back a second export."""

    restored: Sent | None
    result: Retracted


def retract(
    workspace: OpenWorkspace, clinic: str, *, actor: str, reason: str, confirm: Callable[[str], None] = lambda _: None
) -> Retracted:
    """Take back the clinic's latest export. `confirm` is first told what would happen, and may raise."""
    if workspace.is_outside(clinic):
        return _retract_summary(workspace, clinic, actor, tidy_reason(reason), confirm)
    saved = workspace.state / f"retracting-{clinic}.json"
    # With its only export taken back, the clinic may no longer be listed.
    if not (changes.CLINIC_NAME.fullmatch(clinic) and saved.exists()):
        workspace.require_active(clinic)
    record, root, reason = workspace.record, workspace.root, tidy_reason(reason)
    with record.lock("retrain"), record.lock("exports"):
        changes.commit_settings(root)
        here = Snapshot.at(root).exports.get(clinic)
        step = _Unfinished.model_validate_json(saved.read_bytes()) if saved.exists() else None
        if not (step and (workspace.same(here, step.restored) if here and step.restored else here is step.restored)):
            # A copy that is behind would take back the sound export before the mistaken one. One that has yet to
            # carry out a retraction does only that.
            if not (here and workspace.is_retracted(here)):
                upstream.pull(root)
            step = _record(workspace, clinic, actor, reason, confirm)
            folder.write_whole(saved, step.model_dump_json().encode())
            changes.set_exports(root, workspace.store, {clinic: step.restored}, f"Retract an export of {clinic}")
        stored_totals.start_afresh(workspace, [clinic])
    workspace.tell_mlflow()
    saved.unlink(missing_ok=True)
    return step.result


def _retract_summary(
    workspace: OpenWorkspace, clinic: str, actor: str, reason: str, confirm: Callable[[str], None]
) -> Retracted:
    """Of a clinic with its own workspace, which goes back to the summary before."""
    record = workspace.record
    with record.lock("retrain"):
        latest, *before = map(Outside.model_validate_json, record.notes(OUTSIDE, clinic))
        if latest.member is None:
            raise UsageError(f"{clinic} has no summary here to take back.")
        marks = {"withdrawn": (*latest.withdrawn, latest.key), "retracted": (*latest.retracted, latest.key)}
        earlier = next((each for each in before if each.member and each.key not in marks["withdrawn"]), None)
        back = {"member": earlier.member, "tallies": earlier.tallies} if earlier else {"member": None, "tallies": ""}
        confirm(f"{clinic}: its summary of {latest.member.as_of} will be taken back.")
        told = ClinicEvent(clinic=clinic, event="retracted", actor=actor, reason=reason)
        record.append(notes=[latest.model_copy(update=marks | back).note, told.note()])
    as_of = earlier.member.as_of if earlier and earlier.member else None
    taught = workspace.borrowers(clinic, latest.key)
    return Retracted(clinic=clinic, restored=bool(earlier), as_of=as_of, decisions=[], borrowers=taught)


def _record(
    workspace: OpenWorkspace, clinic: str, actor: str, reason: str, confirm: Callable[[str], None]
) -> _Unfinished:
    """Write the retraction to the record, unless it is there already."""
    workspace.require_active(clinic)
    record = workspace.record
    if (export := Snapshot.at(workspace.root).exports.get(clinic)) is None:
        raise UsageError(f"{clinic} has no export here to take back.")
    earlier, added = _before(workspace, export)
    for file in earlier.all_files if earlier else ():
        workspace.store.fetch(clinic, file)
    decisions: list[Decision] = []
    if not workspace.is_retracted(export):
        checked = [each.at for each in quality.checks(record, clinic) if workspace.same(each.export, export)]
        since = max(added, min(checked)) if checked else None
        why = f"The export was retracted: {reason}"

        def undoing() -> list[Decision]:
            standings = record.standings(clinic) if since else []
            return [each for standing in standings for each in _undo(standing, since or added, actor, why)]

        confirm(_preview(export, earlier, undoing()))
        told = ClinicEvent(clinic=clinic, event="retracted", actor=actor, reason=reason)
        notes = [Note(RETRACTION, clinic, "", "retracted", Retraction(clinic=clinic, export=export.sent)), told.note()]
        with record.lock("decide"):
            decisions = undoing()
            record.append(decisions=decisions, notes=[*notes, *(_as_before(workspace, clinic, since) if since else ())])
    result = Retracted(
        clinic=clinic,
        restored=bool(earlier),
        as_of=earlier.as_of if earlier else None,
        decisions=decisions,
        borrowers=workspace.borrowers(clinic, export.hashes),
    )
    restored = earlier and earlier.model_copy(update={"clinic": clinic, "formerly": export.formerly})
    return _Unfinished(restored=restored, result=result)


def _before(workspace: OpenWorkspace, export: Sent) -> tuple[Sent | None, datetime]:
    """The export that this one replaced, passing over retracted ones, and when this one was added."""
    names = versions.names_of(workspace.record, export.clinic)
    own = [each for each in history.exports(workspace.root, every_branch=False) if each.sent.clinic in names]
    added = own[0].at
    for sent, at in own:
        if workspace.same(sent, export):
            added = at
        elif not workspace.is_retracted(sent.model_copy(update={"clinic": export.clinic})):
            return sent, added
    return None, added


def _undo(standing: Standing, since: datetime, actor: str, why: str) -> list[Decision]:
    """The decisions that restore what would serve if the gate had decided nothing after `since`.

    What people have decided since about earlier versions stands.
    """
    later = [each for each in standing.in_force if each.at >= since]
    wanted = standing.model_copy(update={"decisions": [each for each in standing.decisions if each.at < since]})
    # An export that was retracted before and added again brings back the versions of that time.
    tainted = {each.version for each in later if each.action is Action.REGISTERED} | wanted.retracted
    caused = [each for each in later if each.actor == GATE or each.version in tainted]
    for each in later:
        if each not in caused:
            wanted = wanted.then(each.action, each.version, actor, why)
    after = standing
    for version in sorted(tainted - standing.retracted):
        after = after.then(Action.RETRACTED, version, actor, why)
    if after.champion and not wanted.champion:
        after = after.then(Action.REJECTED, after.champion, actor, why)
    after = after.restored(wanted.champion, wanted.challenger, actor, why)
    undone = tuple(each.number for each in caused if each.action not in (Action.REGISTERED, Action.RETRACTED))
    made = after.decisions[len(standing.decisions) :]
    return [each.model_copy(update={"undoes": undone}) for each in made[:1]] + list(made[1:])


def _as_before(workspace: OpenWorkspace, clinic: str, since: datetime) -> Iterator[Note]:
    """The notes that make the earlier results and check the current ones again."""
    record = workspace.record
    for family in {result.family for result in record.results(clinic)}:
        results = map(Result.model_validate_json, record.notes(RESULT, clinic, family))
        retracted = record.standing(clinic, family).retracted
        earlier = next((each for each in results if each.at < since and each.version not in retracted), None)
        yield Note.of(earlier) if earlier else Note.cleared(RESULT, clinic, family)
        yield Note.cleared(WATCH, clinic, family)
        for first in record.trained(clinic, family).values():
            judged = [
                Rejudged.model_validate_json(each)
                for each in record.notes(REJUDGED, clinic, family, str(first.version))
            ]
            if judged and judged[0].result.at >= since:
                before = next((each for each in judged if each.result.at < since), None) or record.as_registered(first)
                yield Note(REJUDGED, clinic, family, str(first.version), before)
    checks = (each for each in quality.checks(workspace.record, clinic) if each.at < since)
    check = next((each for each in checks if not workspace.is_retracted(each.export)), None)
    yield check.note if check else Note.cleared(quality.CHECK, clinic)


def _preview(export: Sent, earlier: Sent | None, decisions: list[Decision]) -> str:
    def described(sent: Sent) -> str:
        files = ", ".join(file.name for file in sent.deliveries[-1].files)
        return f"{files} (as of {sent.as_of})" if sent.as_of else files

    then = f"it goes back to {described(earlier)}" if earlier else "it then has no export"
    steps = [f"{each.family} v{each.version} is {each.action}" for each in decisions] or ["No model changes"]
    return f"{export.clinic}: {described(export)} will be taken back, and {then}. {'; '.join(steps)}."
