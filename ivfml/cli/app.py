"""The table of commands. Each imports what it needs only when it runs."""

from collections.abc import Callable
from typing import Annotated

import typer

from ivfml.cli.analyse import analyse
from ivfml.cli.check import check
from ivfml.cli.clinics import erase, rename, retire, retract
from ivfml.cli.consult import consult
from ivfml.cli.manuscript import manuscript
from ivfml.cli.monitor import monitor
from ivfml.cli.oversight import acknowledge, alerts, compare, indicators
from ivfml.cli.predict import predict
from ivfml.cli.replay import replay
from ivfml.cli.retrain import retrain, status
from ivfml.cli.reviews import approve, audit, history, minutes, reject, review, rollback
from ivfml.cli.schedule import schedule, ui
from ivfml.cli.serve import serve
from ivfml.cli.sources import pull, source
from ivfml.cli.study import study
from ivfml.cli.summary import summary
from ivfml.cli.upkeep import backup, doctor, move, restore, upgrade
from ivfml.cli.users import tokens, users
from ivfml.cli.validate import validate
from ivfml.cli.workspace import add, demo, init, quality

COMMANDS: dict[str, list[Callable[..., object]]] = {
    "Start": [demo, init],
    "Data": [check, add, source, pull, quality],
    "Clinics": [retract, erase, retire, rename],
    "Models": [retrain, status, monitor, replay],
    "Oversight": [compare, indicators, alerts, acknowledge],
    "Decisions": [review, approve, reject, rollback, history, minutes, audit],
    "Use": [consult, predict, serve],
    "Upkeep": [schedule, ui, doctor, backup, restore, upgrade, move],
    "Research": [analyse, study, validate, manuscript],
}
GROUPS = {"users": users, "tokens": tokens, "summary": summary}

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)
for panel, commands in COMMANDS.items():
    for command in commands:
        app.command(rich_help_panel=panel)(command)
for name, group in GROUPS.items():
    app.add_typer(group, name=name, rich_help_panel="Clinics" if group is summary else "Access")


def _print_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        typer.echo(f"ivfml {version('ivfml')}")
        raise typer.Exit


@app.callback()
def _about(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Show the version and exit.")
    ] = False,
) -> None:
    """Keep a fertility network's outcome models current and validated. Commands act on the workspace you are in."""
