"""`ivfml check`."""

from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from ivfml.cli.console import AsJson, err, out, print_json, working
from ivfml.errors import UsageError

if TYPE_CHECKING:
    from ivfml.data.quality import Quality

_STYLES = {"refuse": "red", "set_aside": "yellow", "blank": "yellow", "warn": "dim"}


def check(
    files: Annotated[
        list[Path] | None,
        typer.Argument(
            metavar="FILE...", help="The files of one export, or a record system's tables.", show_default=False
        ),
    ] = None,
    layout: Annotated[str, typer.Option(help="native, hfea, anzard, sart, or a layout file.")] = "native",
    clean: Annotated[Path | None, typer.Option("--out", help="Write the accepted rows as a native CSV.")] = None,
    report: Annotated[Path | None, typer.Option(help="Write the report for the clinic into this folder.")] = None,
    clinic: Annotated[str | None, typer.Option(help="The clinic's name, for the head of the report.")] = None,
    suggest: Annotated[
        bool, typer.Option("--suggest", help="Print a draft layout, and query if one is needed.")
    ] = False,
    as_of: Annotated[datetime | None, typer.Option(formats=["%Y-%m-%d"], help="The day it was exported.")] = None,
    previous: Annotated[list[Path] | None, typer.Option(help="A file of the previous export, to compare.")] = None,
    expectations: Annotated[list[Path] | None, typer.Option(help="A suite of your own.")] = None,
    params: Annotated[Path | None, typer.Option(help="A params.yaml whose `checks` to use.")] = None,
    database: Annotated[str | None, typer.Option(metavar="URL", help="A database, in place of files.")] = None,
    as_json: AsJson = False,
) -> None:
    """Check an export without a workspace."""
    files = files or []
    if suggest:
        if clean or report or layout != "native":
            raise UsageError("--suggest only prints a draft. Save it, correct it, and then check with --layout.")
        _suggest(files, database, as_json=as_json)
        return
    inputs = [*files, *(previous or ()), Path(layout)]
    if clean and clean.exists() and any(file.exists() and clean.samefile(file) for file in inputs):
        raise UsageError(f"--out would overwrite {clean}, which is being read. Choose another name.")
    if clean and clean.suffix.lower() in (".xlsx", ".xls", ".xlsb", ".parquet", ".gz", ".zip"):
        raise UsageError("--out writes plain CSV. End its name with .csv.")
    from ivfml.operations.exports.checking import check_files, write_clean

    with working("Checking"):
        checked = check_files(
            files,
            layout,
            as_of=as_of and as_of.date(),
            previous=previous or (),
            suites=expectations or (),
            params=params,
            database=database,
        )
    quality = checked.quality
    if as_json:
        print_json({"accepted": quality.accepted, **quality.model_dump(mode="json")})
    else:
        _show(quality)
    if report:
        from ivfml.reports.quality import write_quality_report

        page = write_quality_report(report, quality, clinic)
        err.print(f"Wrote the report for the clinic to {page}.")
    if checked.export is None:
        raise typer.Exit(1)
    if clean:
        write_clean(checked.export, clean)
        err.print(f"Wrote {quality.rows_used:,} rows to {clean}.")


def _suggest(files: list[Path], database: str | None, *, as_json: bool) -> None:
    from ivfml.data.layouts.layout import without_query
    from ivfml.operations.exports.checking import suggest

    draft = suggest(files, database)
    if as_json:
        layout, query = without_query(draft)
        print_json({"layout": layout} | ({"query": query} if query else {}))
    else:
        typer.echo(draft.encode(), nl=False)


def _show(quality: "Quality") -> None:
    from ivfml.cli.exhibits import show
    from ivfml.data.quality import STOPPED_EARLY, families_table, rows_table

    if quality.rows_in and (quality.accepted or quality.left_out):
        show(list(filter(None, (rows_table(quality), families_table(quality)))))
    for problem in quality.problems:
        if problem.action != "refuse":
            out.print(f"{problem.action.label.capitalize()}: {problem.message()}", style=_STYLES[problem.action])
    if unused := quality.unused_headers:
        more = f" and {len(unused) - 10} more" if len(unused) > 10 else ""
        out.print(f"Not read: {', '.join(unused[:10])}{more}.", style="dim")
    for refusal in quality.refusals:
        err.print(f"Refused: {refusal}", style=_STYLES["refuse"])
    if quality.stopped_early:
        err.print(STOPPED_EARLY)
    if any(problem.rule == "header" and problem.action == "refuse" for problem in quality.problems):
        err.print("To draft a layout file, run the same command with --suggest.")
    if quality.accepted:
        out.print(f"Accepted: {quality.rows_used:,} of {quality.rows_in:,} rows, as of {quality.as_of}.", style="green")
