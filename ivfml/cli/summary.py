"""The commands by which two workspaces exchange summaries."""

from pathlib import Path
from typing import Annotated

import typer

from ivfml.cli.console import AsJson, print_json, say, warn, working

summary = typer.Typer(
    no_args_is_help=True, help="Learn from clinics in another workspace, and teach them. No row moves."
)


@summary.command("write")
def write(
    file: Annotated[Path, typer.Argument(help="A new JSON file, or an earlier summary.")], as_json: AsJson = False
) -> None:
    """Write the summaries of this workspace's clinics that share. The file holds no row, id or small count."""
    from ivfml.operations.opening import OpenWorkspace

    workspace = OpenWorkspace.open(catch_up=False)
    with working("Summarising the clinics"):
        from ivfml.operations.clinics import exchanging

        done = exchanging.write(workspace, file)
    if as_json:
        print_json(done)
        return
    say(f"Wrote {file}, with the summaries of: {', '.join(done.clinics) or 'no clinic'}.")
    if done.withdrawn:
        say(f"It names these as no longer sharing: {', '.join(done.withdrawn)}.")
    for clinic, why in done.left_out.items():
        warn(f"{clinic} is left out. {why}")
    say(f"Next, in the other workspace: ivfml summary add {file.name}")


@summary.command("add")
def add(
    file: Annotated[Path, typer.Argument(help="From `ivfml summary write` in another workspace.")],
    as_json: AsJson = False,
) -> None:
    """Add another workspace's summaries. The next retraining learns from them."""
    from ivfml.operations.clinics import exchanging
    from ivfml.operations.opening import OpenWorkspace

    done = exchanging.add(OpenWorkspace.open(catch_up=False), file)
    if as_json:
        print_json(done)
        return
    for what, clinics in {
        "Added": done.clinics,
        "Unchanged": done.unchanged,
        "No longer sharing": done.withdrawn,
    }.items():
        if clinics:
            say(f"{what}: {', '.join(clinics)}.")
    say("Next: ivfml retrain")
