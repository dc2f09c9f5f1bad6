"""`ivfml retract`, `erase`, `retire` and `rename`."""

import sys
from collections.abc import Callable
from typing import TYPE_CHECKING, Annotated

import typer

from ivfml.cli.arguments import Clinic
from ivfml.cli.console import AsJson, print_json, say, warn
from ivfml.cli.retrain import warn_if_behind
from ivfml.cli.reviews import By, Reason
from ivfml.errors import UsageError

if TYPE_CHECKING:
    from ivfml.operations.opening import OpenWorkspace
    from ivfml.registry.entries import Decision

Yes = Annotated[bool, typer.Option("--yes", help="Do not ask first.")]


def retract(clinic: Clinic, reason: Reason, yes: Yes = False, by: By = None, as_json: AsJson = False) -> None:
    """Take back a clinic's latest export or delivery, and the decisions that it caused."""
    from ivfml.operations.clinics import retracting

    workspace, actor = _open(by)
    done = retracting.retract(workspace, clinic, actor=actor, reason=reason, confirm=_asking(yes))
    back = f"{clinic} has its earlier export again." if done.restored else f"{clinic} has no export now."
    lines = [f"Retracted. {back}", *_serving(done.decisions), *_borrowed(done.borrowers)]
    _finish(workspace, done, as_json, lines, commits=True)


def erase(
    clinic: Clinic,
    patients: Annotated[list[str], typer.Argument(metavar="PATIENT_ID...", help="As the clinic's layout reads them.")],
    reason: Reason,
    yes: Yes = False,
    by: By = None,
    as_json: AsJson = False,
) -> None:
    """Remove patients from every stored version of a clinic's exports, for good."""
    from ivfml.operations.clinics import erasing

    workspace, actor = _open(by)
    done = erasing.erase(workspace, clinic, patients, actor=actor, reason=reason, confirm=_asking(yes))
    what = f"Erased {done.cycles} cycle(s) from {done.files} stored file(s)." if done.files else "Already erased."
    lines = [
        f"{what} If {clinic} sends them again, they are dropped.",
        "Models hold no rows, so champions go on serving. `ivfml retrain` fits them again without these patients.",
        "This cannot reach:",
        *(f"  - {place}" for place in done.beyond_reach),
    ]
    _finish(workspace, done, as_json, lines, commits=True)


def retire(
    clinic: Clinic,
    reason: Reason = "",
    undo: Annotated[
        bool, typer.Option("--undo", help="Bring the clinic back, with the champions that it had.")
    ] = False,
    by: By = None,
    as_json: AsJson = False,
) -> None:
    """Retire a clinic: it is no longer served, trained, learnt from or alerted on. Its exports and history stay."""
    from ivfml.operations.clinics import membership

    workspace, actor = _open(by)
    done = (membership.reinstate if undo else membership.retire)(workspace, clinic, actor=actor, reason=reason)
    what = f"{clinic} is back." if undo else f"{clinic} is retired. Its history stays."
    _finish(workspace, done, as_json, [what, *_serving(done.decisions), *_borrowed(done.borrowers)])


def rename(
    old: Annotated[str, typer.Argument(metavar="OLD", help="The clinic's name.")],
    new: Annotated[str, typer.Argument(metavar="NEW", help="Its new name.")],
    by: By = None,
    as_json: AsJson = False,
) -> None:
    """Rename a clinic. It keeps its champions, history, settings and users."""
    from ivfml.operations.clinics import membership

    workspace, actor = _open(by)
    done = membership.rename(workspace, old, new, actor=actor)
    what = f"{old} is now {new}. Software that calls the API or MLflow must use the new name."
    _finish(workspace, done, as_json, [what, *_serving(done.decisions)], commits=True)


def _open(by: str | None) -> tuple["OpenWorkspace", str]:
    from ivfml.operations.opening import OpenWorkspace
    from ivfml.workspace.git import identity

    workspace = OpenWorkspace.open(catch_up=False)
    return workspace, by or identity(workspace.root)


def _asking(yes: bool) -> Callable[[str], None]:
    def confirm(preview: str) -> None:
        warn(preview)
        try:
            agreed = yes or typer.confirm("Go ahead?", err=True)
        except typer.Abort:
            agreed = False
        if not agreed:
            raise UsageError("Nothing was changed." + " To go ahead unasked, add --yes." * (not sys.stdin.isatty()))

    return confirm


def _serving(decisions: list["Decision"]) -> list[str]:
    champions = {each.family: each.champion for each in decisions}
    return [f"  {family}: {f'version {each}' if each else 'no model'} serves." for family, each in champions.items()]


def _borrowed(models: list[str]) -> list[str]:
    advice = "They serve until `ivfml retrain` has fitted them without it, and the new fits pass."
    clinics = ", ".join(dict.fromkeys(model.partition(".")[0] for model in models))
    return [f"{len(models)} champion(s) at {clinics} could learn from it. {advice}"] if models else []


def _finish(
    workspace: "OpenWorkspace", done: object, as_json: bool, lines: list[str], *, commits: bool = False
) -> None:
    from ivfml.workspace import upstream

    if as_json:
        print_json(done)
    else:
        say("\n".join(lines))
        if commits and upstream.followed(workspace.root):
            say("Next: git push", "bold")
    warn_if_behind(workspace)
