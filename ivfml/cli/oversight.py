"""`ivfml compare`, `indicators`, `alerts` and `acknowledge`."""

from collections.abc import Sequence
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from ivfml.cli.arguments import DAY, AnyClinic, Clinic
from ivfml.cli.console import AsJson, out, print_json, say, warn, working
from ivfml.cli.reviews import By

if TYPE_CHECKING:
    from ivfml.operations.champions.alerts import StandingAlert
    from ivfml.operations.opening import OpenWorkspace
    from ivfml.operations.oversight.briefing import Attention
    from ivfml.operations.oversight.comparing import OversightReport

MONTH = ["%Y-%m", *DAY]
Out = Annotated[Path | None, typer.Option("--out", help="A folder for the page and its CSV files.")]


def compare(
    start: Annotated[
        datetime | None,
        typer.Option("--from", formats=MONTH, help="The first month. By default, twelve are taken."),
    ] = None,
    end: Annotated[
        datetime | None,
        typer.Option("--to", formats=MONTH, help="The last month. By default, the latest with births."),
    ] = None,
    folder: Out = None,
    as_json: AsJson = False,
) -> None:
    """Compare each clinic's births, multiples and ectopics with those expected for its patients."""
    from ivfml.operations.oversight import comparing

    workspace = _counted()
    found = comparing.compare(workspace, start.date() if start else None, end.date() if end else None)
    page = found.save(folder or workspace.reports / "_network" / "compare")
    if as_json:
        others = dict(found.results)
        births = others.pop("births")
        return print_json({"page": page, "from": found.first, "to": found.last, "results": births, **others})
    return _print(found, page)


def indicators(
    clinic: Clinic,
    by: Annotated[Literal["month", "quarter", "year"], typer.Option(help="The length of a period.")] = "quarter",
    folder: Out = None,
    as_json: AsJson = False,
) -> None:
    """Show a clinic's laboratory and clinical indicators, and at which stage its results have changed."""
    from ivfml.monitoring.performance.findings import CalendarUnit
    from ivfml.operations.oversight import comparing

    workspace = _counted(clinic)
    found = comparing.indicators_of(workspace, clinic, CalendarUnit(by))
    page = found.save(folder or workspace.reports / clinic / "indicators")
    if as_json:
        return print_json({"page": page, "results": found.results, "periods": found.periods, "signals": found.signals})
    return _print(found, page)


def alerts(clinic: AnyClinic = None, as_json: AsJson = False) -> None:
    """List the alerts that the last retraining or monitoring left, and which clinics need attention."""
    from ivfml.operations.champions.alerts import noted_changes
    from ivfml.operations.opening import OpenWorkspace
    from ivfml.operations.oversight.briefing import alerts_and_briefing

    workspace = OpenWorkspace.open(catch_up=False)
    standing, briefing = alerts_and_briefing(workspace, clinic)
    if as_json:
        return print_json({"results": standing, "attention": briefing, "notes": noted_changes(workspace, clinic)})
    return print_alerts(workspace, clinic, standing, briefing)


def acknowledge(
    clinic: Clinic,
    alert: Annotated[str, typer.Argument(metavar="ALERT", help="Its id, from `ivfml alerts`.", show_default=False)],
    note: Annotated[str, typer.Option(help="What is known, or who is looking into it.", show_default=False)],
    by: By = None,
    as_json: AsJson = False,
) -> None:
    """Acknowledge an alert with a note. It stays listed, and opens again if it gets much worse."""
    from ivfml.operations.opening import OpenWorkspace
    from ivfml.operations.oversight import acknowledging
    from ivfml.workspace.git import identity

    workspace = OpenWorkspace.open(catch_up=False)
    done = acknowledging.acknowledge(workspace, clinic, alert, actor=by or identity(workspace.root), note=note)
    return print_json(done) if as_json else say(f"{acknowledging.confirmation(done)} {done.text}")


def print_alerts(
    workspace: "OpenWorkspace", clinic: str | None, standing: Sequence["StandingAlert"], briefing: Sequence["Attention"]
) -> None:
    from ivfml.operations.champions.alerts import noted_changes
    from ivfml.operations.oversight.quiet_clinics import reassurances
    from ivfml.operations.visibility import Visible

    for alert in standing:
        about = " ".join(filter(None, (alert.clinic, alert.family)))
        stopped = f"; version {alert.version} no longer serves" * alert.stopped
        noted = "".join(f"\n  Acknowledged by {each.actor}: {each.note}" for each in alert.notes)
        say(f"{about}: {alert.text} (Alert {alert.id}{stopped}.){noted}", "dim" if noted else "yellow")
    for name, notes in noted_changes(workspace, clinic).items():
        say(f"{name}, a note on its patients or practice: {' '.join(notes)}", "dim")
    for each in briefing:
        say(f"\n{each.text}", None if each.acknowledged else "bold")
    for sentence in reassurances(workspace, briefing, Visible(frozenset([clinic]) if clinic else None)):
        say(sentence)
    if any(not alert.acknowledged_by for alert in standing):
        say("\nTo acknowledge one: ivfml acknowledge CLINIC ALERT --note TEXT")
    elif not standing:
        say("No alerts.")


def _counted(clinic: str | None = None) -> "OpenWorkspace":
    from ivfml.operations.exports import stored_totals
    from ivfml.operations.opening import OpenWorkspace

    workspace = OpenWorkspace.open(catch_up=False)
    workspace.require(clinic)
    with working("Counting new exports"):
        for warning in stored_totals.up_to_date(workspace):
            warn(warning)
    return workspace


def _print(found: "OversightReport", page: Path) -> None:
    from ivfml.cli.exhibits import show

    out.print(". ".join([found.title, *(f"{label}: {value}" for label, value in found.facts.items())]), end="\n\n")
    for section in found.sections:
        show(section.exhibits)
    for finding in found.findings:
        say(finding, "bold")
    say(f"With charts, and each table as CSV: {page}")
