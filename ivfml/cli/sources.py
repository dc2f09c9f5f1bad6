"""`ivfml source` and `pull`."""

from datetime import datetime
from pathlib import Path
from typing import Annotated

import typer

from ivfml.cli.arguments import DAY, AnyClinic, Clinic
from ivfml.cli.console import AsJson, print_json, say, warn, working


def source(
    clinic: Clinic,
    database: Annotated[
        str | None, typer.Option(metavar="URL", help="A SQLAlchemy address with no password, or a SQLite file.")
    ] = None,
    folder: Annotated[Path | None, typer.Option(metavar="DIR", help="A folder into which files are dropped.")] = None,
    query: Annotated[Path | None, typer.Option(metavar="FILE", help="SQL that gives one row for each cycle.")] = None,
    layout: Annotated[
        str | None, typer.Option(metavar="FILE", help="The rows' layout, or a draft that holds the query too.")
    ] = None,
    remove: Annotated[bool, typer.Option("--remove", help="Stop pulling this clinic. Its exports stay.")] = False,
    as_json: AsJson = False,
) -> None:
    """Say where a clinic's exports come from. With no option, show that and how the last pull went."""
    from ivfml.operations.exports.sourcing import set_source
    from ivfml.operations.opening import OpenWorkspace

    found = set_source(
        OpenWorkspace.open(), clinic, database=database, folder=folder, query=query, layout=layout, remove=remove
    )
    for warning in found.warnings:
        warn(warning)
    if as_json:
        return print_json(found)
    if found.source is None:
        return say(f"{clinic} has no source now.")
    how = f"by sources/{clinic}/query.sql" if found.source.query else "as flat files"
    say(f"{clinic} is pulled from {found.source.database or found.source.folder}, {how}.")
    if not (last := found.last_pull):
        return say(f"Next: ivfml pull {clinic}")
    ended = f"stopped ({last.stop}): {last.reason}" if last.stop else f"found records up to {last.news_on}."
    return say(f"The last pull, at {last.at:%Y-%m-%d %H:%M} UTC, {ended}")


def pull(
    clinic: AnyClinic = None,
    as_of: Annotated[
        datetime | None,
        typer.Option(formats=DAY, help="The day that the records are of. Their latest date if left out."),
    ] = None,
    accept_changes: Annotated[
        bool, typer.Option("--accept-changes", help="Take a loss or a gap that the last pull questioned.")
    ] = False,
    records: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Write the findings as CSV, by the clinic's own ids.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Fetch and add what is new at the clinics' sources."""
    from ivfml.operations.opening import OpenWorkspace

    workspace = OpenWorkspace.open()
    with working("Pulling"):
        from ivfml.operations.exports import pulling

        pulls = pulling.pull(workspace, clinic, as_of and as_of.date(), accept_changes=accept_changes, records=records)
    if as_json:
        print_json({"results": pulls})
    for each in pulls:
        if each.changed and not as_json:
            say(f"Pulled {each.clinic} at {each.revision[:8]}. It has {each.rows:,} rows as of {each.as_of}.")
        elif not (each.stop or as_json):
            say(f"{each.clinic} has nothing new.")
        for notice in each.notices:
            warn(notice)
    if any(each.changed for each in pulls) and not as_json:
        say("Next: ivfml retrain")
    if any(each.failed for each in pulls):
        raise typer.Exit(1)
