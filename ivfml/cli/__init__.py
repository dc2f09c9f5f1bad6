"""The command line. It converts arguments and prints results, and leaves the work to `operations`."""

import gc
import io
import os
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from ivfml import environment
from ivfml.errors import UsageError
from ivfml.faults import DEBUG, describe
from ivfml.startup import collect_seldom

if TYPE_CHECKING:
    from typer import Typer


def main() -> None:
    environment.go_offline()
    collect_seldom(250_000)  # More objects than `status` makes, so it never waits for a collection.
    # pydantic would read a file of every installed package to look for plug-ins of its own.
    environment.update({"PYDANTIC_DISABLE_PLUGINS": "__all__"})
    # The matrices here are too small for OpenBLAS's threads, which spin for a while as soon as it is loaded.
    environment.update({"OPENBLAS_NUM_THREADS": "1"})
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")
    if not os.environ.get(DEBUG):
        # A library's warning means nothing to a user and may quote a cell. Child processes read the variable.
        warnings.simplefilter("ignore")
        environment.update({"PYTHONWARNINGS": "ignore"})
    if sys.argv[1:2] in (["predict"], ["consult"]):
        # LightGBM imports scikit-learn where it can. Scoring never uses it, and it would take half of the time.
        sys.modules.setdefault("sklearn", None)  # type: ignore[arg-type]
    try:
        with telling_errors():
            from ivfml.cli.app import app

            _skip_other_commands(app, sys.argv[1:])
            app(prog_name="ivfml")
    finally:
        # Collecting the libraries' millions of objects on the way out takes seconds and frees nothing of use.
        gc.freeze()


@contextmanager
def telling_errors() -> Iterator[None]:
    """Turn whatever a command raises into one line and an exit code."""
    try:
        yield
    except KeyboardInterrupt:
        sys.exit(130)
    except Exception as error:
        from ivfml.cli.console import err

        err.print(f"Error: {describe(error)}", style="red", soft_wrap=True)
        sys.exit(2 if isinstance(error, UsageError) else 1)


def _skip_other_commands(app: "Typer", arguments: list[str]) -> None:
    """Give Typer only the named command's options to build, since building them all slows every start."""
    for command in app.registered_commands:
        if command.callback and (name := command.name or command.callback.__name__) not in arguments:
            command.name, command.help = name, command.help or command.callback.__doc__
            command.callback = lambda: None
