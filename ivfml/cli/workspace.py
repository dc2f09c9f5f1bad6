"""`ivfml init`, `add`, `quality` and `demo`."""

import shlex
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from ivfml.cli.arguments import DAY, Clinic
from ivfml.cli.console import AsJson, print_json, say, warn, working

if TYPE_CHECKING:
    from ivfml.operations.opening import OpenWorkspace


def init(folder: Annotated[Path, typer.Argument(metavar="DIR", help="A new or empty folder.")]) -> None:
    """Make an empty workspace."""
    from ivfml.workspace import changes

    changes.create(folder.resolve())
    say(f"Made a workspace in {folder}.")
    say(f"Next: cd {shlex.quote(str(folder))}, then `ivfml add CLINIC FILE` for each clinic, then `ivfml retrain`.")


def add(
    clinic: Clinic,
    files: Annotated[
        list[Path] | None,
        typer.Argument(metavar="FILE...", help="The export, in one file or several.", show_default=False),
    ] = None,
    layout: Annotated[
        str | None, typer.Option(help="A built-in layout or a layout file. The clinic's last one if left out.")
    ] = None,
    as_of: Annotated[
        datetime | None, typer.Option(formats=DAY, help="The day it was taken. Its latest date if left out.")
    ] = None,
    update: Annotated[
        bool, typer.Option("--update", help="The files hold only new and changed rows. The newest row of a cycle wins.")
    ] = False,
    delete: Annotated[
        list[str] | None, typer.Option(metavar="CYCLE_ID", help="With --update: a cycle to delete. May be repeated.")
    ] = None,
    empty: Annotated[
        bool, typer.Option("--empty", help="The clinic has no history yet, and gets the network's figures.")
    ] = False,
    as_json: AsJson = False,
) -> None:
    """Add a clinic's new export. Earlier ones are kept in the workspace's history."""
    from ivfml.operations.opening import OpenWorkspace

    workspace = OpenWorkspace.open()
    if empty:
        _add_empty(workspace, clinic, as_json, with_export=bool(files or layout or as_of or update or delete))
        return
    with working("Reading and storing the export"):
        from ivfml.operations.exports import adding

        added = adding.add(
            workspace, clinic, files or (), layout, as_of.date() if as_of else None, update=update, delete=delete or ()
        )
    if as_json:
        print_json(added)
    elif changes := added.changes:
        counts = ", ".join(f"{count:,} {what}" for what, count in changes if what != "columns")
        say(
            f"Updated {clinic} at {added.revision[:8]}. Cycles: {counts}. "
            f"It has {added.rows:,} rows as of {added.as_of}."
        )
        if changes.columns:
            say(f"Changed: {', '.join(f'{name} in {count:,}' for name, count in changes.columns.items())}.")
    elif added.changed:
        dated = f" as of {added.as_of}" if added.as_of else ""
        say(f"Added {added.rows:,} rows of {clinic}{dated}, in {added.layout} layout, at {added.revision[:8]}.")
    else:
        say(f"{clinic} already has this export. Nothing changed.")
    for warning in added.warnings:
        warn(warning)
    if added.refusals:
        warn("As it stands, `ivfml retrain` will refuse it:")
        for refusal in added.refusals:
            warn(f"  {refusal}")
    elif added.changed and not as_json:
        say("Next: ivfml retrain")


def _add_empty(workspace: "OpenWorkspace", clinic: str, as_json: bool, *, with_export: bool) -> None:
    from ivfml.operations.clinics import membership
    from ivfml.workspace.git import identity

    added = membership.add_empty(workspace, clinic, actor=identity(workspace.root), with_export=with_export)
    if as_json:
        print_json(added)
        return
    say(f"Added {clinic}, with no history." if added.changed else f"{clinic} has been added already. Nothing changed.")
    say("Next: ivfml retrain")


def quality(
    clinic: Clinic,
    data_docs: Annotated[bool, typer.Option("--data-docs", help="Also write Great Expectations' Data Docs.")] = False,
    as_json: AsJson = False,
) -> None:
    """Show what the checks found in a clinic's export when it was last retrained."""
    from ivfml.cli.exhibits import show
    from ivfml.data.quality import STOPPED_EARLY, rows_table
    from ivfml.operations.champions.status import not_retrained
    from ivfml.operations.exports.quality import report, write_data_docs
    from ivfml.operations.opening import OpenWorkspace
    from ivfml.reports.quality import write_quality_report

    workspace = OpenWorkspace.open()
    found = report(workspace, clinic)
    if clinic in not_retrained(workspace):
        warn("A newer export has been added. It is checked at the next `ivfml retrain`; this is about the one before.")
    if data_docs:
        warn(f"Data Docs: {write_data_docs(workspace, clinic)}")
    if as_json:
        return print_json(found)
    show([rows_table(found)])
    problems = [f"{each.action.label.capitalize()}: {each.message()}" for each in found.problems]
    for line in problems or found.refusals:
        say(line)
    if found.stopped_early:
        say(STOPPED_EARLY)
    folder = workspace.reports / clinic / "quality"
    return say(f"For the clinic: {write_quality_report(folder, found, clinic)}")


def demo(
    folder: Annotated[Path, typer.Argument(metavar="[DIR]", help="A new or empty folder.")] = Path("ivfml-demo"),
    as_json: AsJson = False,
) -> None:
    """Make a workspace with a simulated network, retrain it and say where to look."""
    from ivfml.cli.retrain import run
    from ivfml.operations.opening import OpenWorkspace
    from ivfml.operations.retraining.planning import Request

    with working("Simulating clinics"):
        from ivfml.operations import demo

        demo.create(folder.resolve())
    results = run(OpenWorkspace.open(folder), Request(), as_json)
    served = next((result for result in results if result.champion), None)
    if served and not as_json:
        model = f"{served.clinic} {served.family}"
        say(f"\nThe clinics are simulated. To look around: cd {shlex.quote(str(folder))}", "bold")
        for command in (
            "serve",
            f"review {model}",
            f"predict {model} exports/{served.clinic}/data/{served.clinic}.csv --explain",
        ):
            say(f"  ivfml {command}")
