"""`ivfml replay`."""

from datetime import datetime
from pathlib import Path
from typing import Annotated

import typer
from rich.text import Text

from ivfml.cli.arguments import DAY, Clinic, Families
from ivfml.cli.console import AsJson, out, print_json, say, working


def replay(
    clinic: Clinic,
    families: Families = None,
    every: Annotated[int, typer.Option(metavar="MONTHS", help="The time between retrainings.")] = 3,
    start: Annotated[
        datetime | None,
        typer.Option("--from", formats=DAY, help="The first retraining. By default, 42 months before the export."),
    ] = None,
    folder: Annotated[Path | None, typer.Option("--out", help="A folder for the page and its CSV files.")] = None,
    as_json: AsJson = False,
) -> None:
    """Show what past retrainings would have served, against what then happened. Changes nothing."""
    from ivfml.cli.exhibits import show
    from ivfml.operations.opening import OpenWorkspace

    workspace = OpenWorkspace.open(catch_up=False)
    with working("Replaying the retrainings, which takes a few seconds each"):
        from ivfml.operations import replaying

        day = start.date() if start else None
        found = replaying.replay(workspace, clinic, families or (), every=every, start=day, folder=folder)
    if as_json:
        return print_json(
            {"page": found.analysis.page, "results": found.results, "summary": found.summary, "groups": found.groups}
        )
    for section in found.analysis.sections:
        out.rule(Text(section.title), align="left")
        show(section.exhibits[:2])
    return say(f"With charts, and each period: {found.analysis.page}", "bold")
