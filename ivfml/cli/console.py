"""The terminal. Results go to standard output and everything else to standard error."""

import json
import sys
from contextlib import AbstractContextManager, nullcontext
from typing import Annotated

import typer
from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

AsJson = Annotated[bool, typer.Option("--json", help="Print one JSON document and nothing else.")]


def _console(*, stderr: bool) -> Console:
    # Without markup, a user's text stays text.
    console = Console(stderr=stderr, markup=False, highlight=False, emoji=False)
    if not console.is_terminal:
        console.width = max(console.width, 160)
    return console


out, err = _console(stderr=False), _console(stderr=True)


def print_json(document: object) -> None:
    from pydantic_core import to_jsonable_python

    from ivfml.public import public

    # NaN and infinity are not JSON, and pydantic leaves them in a table's cells.
    plain = json.loads(json.dumps(to_jsonable_python(public(document))), parse_constant=lambda _: None)
    sys.stdout.write(json.dumps(plain, indent=2) + "\n")


def working(text: str) -> AbstractContextManager[object]:
    return err.status(Text(text)) if err.is_terminal else nullcontext()


def table(*columns: str, title: str | None = None) -> Table:
    made = Table(title=title, title_justify="left", title_style="bold", box=box.SIMPLE_HEAD, pad_edge=False)
    for column in columns:
        made.add_column(column, overflow="fold")
    return made


def say(text: str, style: str | None = None) -> None:
    """Print a sentence without wrapping it, so that a command in it can be copied."""
    out.print(text, style=style, soft_wrap=True)


def warn(text: str) -> None:
    err.print(text, style="yellow", soft_wrap=True)
