"""Where the record and this copy of the workspace disagree about the clinics."""

from collections.abc import Iterator

from ivfml.errors import WorkspaceError
from ivfml.operations import events
from ivfml.operations.opening import OpenWorkspace
from ivfml.workspace import record_position
from ivfml.workspace.snapshot import Snapshot


def require_in_order(workspace: OpenWorkspace) -> None:
    """Before a retraining: remove erased patients from this copy, and refuse files put into exports/ by hand."""
    from ivfml.workspace import changes, working_copies

    workspace.forget_erased()
    with changes.writing(workspace.root):
        working_copies.require_unedited(workspace.root, events.replaced_files(workspace.record))


def require_caught_up(workspace: OpenWorkspace, snapshot: Snapshot, clinic: str) -> None:
    """Refuse to add to a clinic whose retraction or renaming this copy of the workspace has not pulled."""
    names = events.new_names(workspace.record)
    for name, (what, remedy) in _left_behind(workspace, snapshot).items():
        if names.get(name, name) == clinic:
            raise WorkspaceError(f"Nothing was added. This copy is out of date about {name}: {what}. {remedy}")


def disagreements(workspace: OpenWorkspace, snapshot: Snapshot) -> Iterator[str]:
    """A sentence for each disagreement, with its remedy. `status`, `retrain` and `doctor` all tell them."""
    record, exports = workspace.record, snapshot.exports
    if not record.position() and record_position.has_results(workspace.root):
        yield (
            "This copy has no promotion record, as a git clone has none, so it knows of no withdrawal or erasure. "
            "To carry on the original's work, use `ivfml restore` with its back-up."
        )
    for clinic, (what, remedy) in _left_behind(workspace, snapshot).items():
        yield f"{clinic} is not trained, because {what}. {remedy}"
    names = events.new_names(record)
    serving = {each.clinic for each in record.standings() if each.champion}
    for clinic in sorted(serving - exports.keys() - {names.get(each) for each in exports}):
        yield (
            f"{clinic} has champions and no export here, so nothing checks them. Run `git pull` or, if the clinic has "
            f"left, `ivfml retire {clinic}`."
        )


def _left_behind(workspace: OpenWorkspace, snapshot: Snapshot) -> dict[str, tuple[str, str]]:
    """The clinics whose export here the record says was retracted or renamed, with what happened and the remedy."""
    record, exports, found = workspace.record, snapshot.exports, {}
    names, retired = events.new_names(record), events.retired(record)
    for clinic in sorted(exports.keys() - workspace.in_use(exports).keys() - retired.keys()):
        what, command = "its export was retracted", f"retract {clinic}"
        if clinic in names:
            what, command = f"it was renamed to {names[clinic]}", f"rename {clinic} {names[clinic]}"
        found[clinic] = what, f"Run `git pull` or, if that was cut short, `ivfml {command}`."
    return found
