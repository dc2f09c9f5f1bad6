"""`ivfml predict`."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from ivfml.cli.arguments import Clinic, Family
from ivfml.cli.console import warn
from ivfml.errors import UsageError


def predict(
    clinic: Clinic,
    family: Family,
    file: Annotated[Path, typer.Argument(metavar="FILE", help="Patients, one cycle a row. No outcomes are needed.")],
    layout: Annotated[
        str | None, typer.Option(help="A built-in layout or a layout file, if not native or the clinic's.")
    ] = None,
    explain: Annotated[bool, typer.Option("--explain", help="Add the inputs that move each chance most.")] = False,
    out: Annotated[Path | None, typer.Option(help="A .csv or .parquet file to write. Parquet is quicker.")] = None,
) -> None:
    """Write the champion's predictions as CSV or Parquet, one row for each input row."""
    if out and out.suffix.lower() not in (".csv", ".parquet"):
        raise UsageError("--out needs a file name that ends in .csv or .parquet.")
    if out and out.exists() and file.exists() and out.samefile(file):
        raise UsageError(f"--out would overwrite {out}, which is being read. Choose another name.")
    from ivfml.operations.champions import serving
    from ivfml.operations.opening import OpenWorkspace

    workspace = OpenWorkspace.open()
    champion = serving.champion(workspace, clinic, family)

    from ivfml.operations.champions import predicting

    predicted = predicting.predict(workspace, champion, file, layout, explain=explain)
    unscored = predicted.save(out) if out else predicted.write_csv(sys.stdout.buffer)
    for warning in predicted.warnings:
        warn(warning)
    if unscored:
        warn(f"{unscored:,} of {len(predicted.patients.typed):,} rows have no number; `reason` says why.")
