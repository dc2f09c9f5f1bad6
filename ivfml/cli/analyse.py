"""`ivfml analyse`."""

from pathlib import Path
from typing import Annotated

import typer

from ivfml.cli.arguments import AnyClinic, Families
from ivfml.cli.console import AsJson, out, print_json, say, working
from ivfml.errors import UsageError


def analyse(
    clinic: AnyClinic = None,
    families: Families = None,
    across: Annotated[
        bool, typer.Option("--across-clinics", help="Leave each clinic out in turn, and validate on it.")
    ] = False,
    folder: Annotated[Path | None, typer.Option("--out", help="A folder for the page and its CSV files.")] = None,
    as_json: AsJson = False,
) -> None:
    """Run the papers' analyses on a clinic's data, or validate across the network."""
    from ivfml.cli.exhibits import show
    from ivfml.operations.network import Network

    if bool(clinic) == across:
        raise UsageError("Give either a clinic or --across-clinics.")
    network = Network.open()
    with working("Analysing"):
        from ivfml.operations import analysing

        if clinic:
            analysis = analysing.of_clinic(network, clinic, families or (), folder)
        else:
            analysis = analysing.across_clinics(network, families or (), folder)
    if as_json:
        return print_json(analysis._asdict())
    for section in analysis.sections:
        out.rule(section.title, align="left")
        show(section.exhibits)
    return say(f"With charts, and each table as CSV: {analysis.page}", "bold")
