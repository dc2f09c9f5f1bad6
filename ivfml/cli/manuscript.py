"""`ivfml manuscript`."""

from pathlib import Path
from typing import Annotated

import typer

from ivfml.cli.arguments import Clinic, Family
from ivfml.cli.console import say, working


def manuscript(
    clinic: Clinic,
    family: Family,
    version: Annotated[int | None, typer.Option(help="The champion, or else the latest, if left out.")] = None,
    out: Annotated[Path | None, typer.Option(metavar="DIR", help="A new folder, if not one under reports/.")] = None,
) -> None:
    """Write a model's methods and results as a text to edit, with its equations, figures and tables."""
    from ivfml.operations import manuscripts
    from ivfml.operations.champions.cohorts import Origin
    from ivfml.operations.opening import OpenWorkspace

    with working("Writing"):
        text = manuscripts.save(Origin.of(OpenWorkspace.open(), clinic, family, version), out)
    say(f"The text: {text}. Its figures, tables and model are beside it.")
