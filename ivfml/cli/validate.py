"""`ivfml validate`."""

from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from ivfml.cli.arguments import DAY
from ivfml.cli.console import AsJson, out, print_json, working
from ivfml.errors import UsageError

if TYPE_CHECKING:
    from ivfml.operations.validating import Validated


def validate(
    file: Annotated[Path, typer.Argument(help="A table with one row a prediction or, with --clinic, an export.")],
    outcome: Annotated[str | None, typer.Option(metavar="COL", help="What happened: yes or no, 1 or 0.")] = None,
    prediction: Annotated[str | None, typer.Option(metavar="COL", help="The predicted chance, from 0 to 1.")] = None,
    patient: Annotated[str | None, typer.Option(metavar="COL", help="Patient ids, if a patient can recur.")] = None,
    control: Annotated[str | None, typer.Option(metavar="COL", help="Another prediction to compare with.")] = None,
    subgroup: Annotated[list[str] | None, typer.Option(metavar="COL", help="Report by this column's values.")] = None,
    event: Annotated[
        list[str] | None, typer.Option(metavar="VALUE", help="A value of the outcome that counts as the event.")
    ] = None,
    percent: Annotated[bool, typer.Option("--percent", help="The predictions run from 0 to 100.")] = False,
    clinic: Annotated[str | None, typer.Option(help="Validate this clinic's champion on the file's cycles.")] = None,
    family: Annotated[str | None, typer.Option(help="With --clinic: the champion's family.")] = None,
    version: Annotated[int | None, typer.Option(help="With --clinic: this version, not the champion.")] = None,
    layout: Annotated[str | None, typer.Option(help="With --clinic: the file's layout, if not native.")] = None,
    as_of: Annotated[datetime | None, typer.Option(formats=DAY, help="With --clinic: the day it was exported.")] = None,
    page: Annotated[
        Path | None, typer.Option("--out", metavar="FILE.html", help="Write the full report, with its curves.")
    ] = None,
    seed: Annotated[int, typer.Option(min=0, help="For the bootstrap.")] = 0,
    as_json: AsJson = False,
) -> None:
    """Validate any file of predictions, or a champion on an outside export."""
    if page and page.suffix.lower() not in (".html", ".htm"):
        raise UsageError("--out needs a file name that ends in .html.")
    with working("Validating"):
        if outcome and prediction and not any((clinic, family, version, layout, as_of)):
            from ivfml.operations.validating import validate_predictions
            from ivfml.validation.prediction_files import Columns

            columns = Columns(outcome, prediction, patient, control, subgroup or (), event or (), percent)
            found = validate_predictions(file, columns, seed)
        elif clinic and family and not any((outcome, prediction, patient, control, subgroup, event, percent)):
            from ivfml.operations.champions.outside_validation import validate_model
            from ivfml.operations.opening import OpenWorkspace

            day = as_of.date() if as_of else None
            found = validate_model(
                OpenWorkspace.open(), clinic, family, [file], layout, as_of=day, version=version, seed=seed
            )
        else:
            raise UsageError(
                "Give --outcome and --prediction for a file of predictions, or --clinic and --family for a champion "
                "on an export. The options of the one do not go with the other."
            )
    if page:
        found.write_page(page)
    return print_json(found.summary()) if as_json else _show(found, page)


def _show(found: "Validated", page: Path | None) -> None:
    from ivfml.cli.exhibits import show

    for label, value in found.facts.items():
        out.print(f"{label}: {value}")
    show([exhibit for section in found.sections for exhibit in section.exhibits if exhibit.kind == "table"])
    out.print(f"Report: {page}" if page else "For the ROC, calibration and decision curves, add --out report.html.")
