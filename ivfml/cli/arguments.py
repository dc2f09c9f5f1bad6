"""Arguments that several commands share."""

from typing import Annotated

import typer

Clinic = Annotated[str, typer.Argument(metavar="CLINIC", help="The clinic's name.", show_default=False)]
Family = Annotated[
    str, typer.Argument(metavar="FAMILY", help="A model family, such as live_birth.", show_default=False)
]
AnyClinic = Annotated[str | None, typer.Argument(metavar="[CLINIC]", help="Only this clinic.", show_default=False)]
AnyFamily = Annotated[str | None, typer.Argument(metavar="[FAMILY]", help="Only this family.", show_default=False)]
Families = Annotated[list[str] | None, typer.Option("--family", help="Only this family. May be repeated.")]
DAY = ["%Y-%m-%d"]
