"""`ivfml doctor`, `backup`, `restore`, `upgrade` and `move`."""

import shlex
from pathlib import Path
from typing import Annotated

import typer
from rich.text import Text

from ivfml.cli.console import AsJson, out, print_json, say, table, warn, working

STYLES = {"ok": "green", "warning": "yellow", "fault": "bold red"}


def doctor(
    repair: Annotated[
        bool, typer.Option("--repair", help="First make MLflow agree with the record, and finish any erasure.")
    ] = False,
    as_json: AsJson = False,
) -> None:
    """Check the settings, the services, and that MLflow agrees with the promotion record."""
    from ivfml.operations.upkeep.doctor import Health, examine

    with working("Checking"):
        findings = list(examine(repair=repair))
    if as_json:
        print_json({"checks": findings})
    else:
        drawn = table("Check", "Result", "")
        for each in findings:
            drawn.add_row(each.check, Text(each.health, STYLES[each.health]), each.detail)
        out.print(drawn)
    if any(each.health is Health.FAULT for each in findings):
        raise typer.Exit(1)


def backup(
    archive: Annotated[Path, typer.Argument(metavar="FILE", help="A new file, such as ../network.tar.gz.")],
    as_json: AsJson = False,
) -> None:
    """Save the history, every export, the promotion record and the users in one file."""
    from ivfml.operations.opening import OpenWorkspace
    from ivfml.operations.upkeep import backups

    with working("Backing up"):
        saved = backups.back_up(OpenWorkspace.open(catch_up=False), archive)
    told = f"Saved {saved.versions} version(s), {saved.decisions} decision(s) and {saved.files} export file(s)."
    told = " ".join([told, *saved.notes])
    _finish(saved, saved.gaps, as_json, f"{told} {archive} holds patients' rows: keep it as you keep the exports.")


def restore(
    archive: Annotated[Path, typer.Argument(metavar="FILE", exists=True, dir_okay=False, help="The back-up.")],
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="A new or empty folder.")],
    as_json: AsJson = False,
) -> None:
    """Make a workspace from a back-up."""
    from ivfml.operations.upkeep import backups

    with working("Restoring"):
        found = backups.restore(archive, folder.resolve())
    told = f"Restored {found.versions} version(s), {found.decisions} decision(s) and {found.files} export file(s)."
    told = " ".join([told, *found.notes])
    _finish(found, found.gaps, as_json, f"{told} Next: cd {shlex.quote(str(folder))}, then `ivfml doctor`.")


def upgrade(as_json: AsJson = False) -> None:
    """After installing a new release: upgrade the workspace, its settings and MLflow, and open every stored model."""
    from ivfml.operations.opening import OpenWorkspace
    from ivfml.operations.upkeep import upgrading
    from ivfml.workspace.folder import FORMAT

    with working("Upgrading"):
        done = upgrading.upgrade(OpenWorkspace.open(catch_up=False))
    told = f"The workspace has format {FORMAT}." + " Migrated MLflow's database." * done.mlflow_migrated
    told = "\n".join([*done.edits, f"{told} All {done.versions} stored version(s) open."])
    _finish(done, done.left, as_json, told)


def move(as_json: AsJson = False) -> None:
    """Move the embedded record, models and exports to the team's services."""
    from ivfml.operations.upkeep import moving

    with working("Moving"):
        moved = moving.move()
    told = f"The team's services hold {moved.versions} version(s) and {moved.files} export file(s)."
    _finish(moved, moved.gaps, as_json, f"{told} Next: git push")


def _finish(document: object, gaps: list[str], as_json: bool, sentence: str) -> None:
    if as_json:
        print_json(document)
    else:
        say(sentence)
    for gap in gaps:
        warn(f"Incomplete: {gap}")
    if gaps:
        raise typer.Exit(1)
