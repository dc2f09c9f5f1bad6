"""Checks an export outside a workspace, and says which families it can feed."""

import os
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import date
from pathlib import Path
from typing import TYPE_CHECKING

from pydantic import ConfigDict

from ivfml.data.layouts.layout import BUILT_IN, Layout, layout_text, load_layout, without_query
from ivfml.data.quality import Handling, Problem, Quality
from ivfml.data.read.files import SQLITE
from ivfml.data.read.source import File, Source, decode, read_sources
from ivfml.data.settings import DEFAULT_CHECKS, Checks
from ivfml.environment import offline
from ivfml.errors import ExportRefusedError, NotApplicableError, UsageError
from ivfml.frozen import Frozen
from ivfml.settings_errors import parse_yaml

if TYPE_CHECKING:
    from sqlalchemy import URL

    from ivfml.data.checks.screening import Checked
    from ivfml.data.export import Export


class _Params(Frozen):
    model_config = ConfigDict(extra="ignore")

    checks: Checks = DEFAULT_CHECKS


def with_families(checked: "Checked") -> Quality:
    """The report, with what each family lacks: columns, or cycles to learn from under the default settings."""
    from ivfml.families import catalogue
    from ivfml.families.cohort import build_cohort, prepare
    from ivfml.models.options import Options
    from ivfml.training.split import out_of_scope

    if checked.export is None:
        return checked.quality
    export, lacking, obstacles = prepare(checked.export), {}, {}
    for family in catalogue.loadable():
        missing = family.lacks(export)
        if missing and catalogue.entry(family.name).on_request:
            continue
        lacking[family.name] = missing
        try:
            if not missing and (cause := out_of_scope(build_cohort(family, export, Options()))):
                obstacles[family.name] = cause
        except NotApplicableError as error:
            obstacles[family.name] = str(error)
    return checked.quality.model_copy(update={"families": lacking, "obstacles": obstacles})


def check_files(
    files: Sequence[File],
    layout: str = "native",
    *,
    as_of: date | None = None,
    previous: Sequence[File] = (),
    suites: Sequence[File] = (),
    params: Path | None = None,
    database: str | None = None,
) -> "Checked":
    """Check an export's files or, if the layout has a query, its result on them or in a `database`.

    `layout` is a built-in name or a file. Of `params`, only `checks` is read.
    """
    settings = parse_yaml(_Params, decode(read_sources([params])[0]), str(params)).checks if params else DEFAULT_CHECKS
    text, query = (layout, None) if layout in BUILT_IN else without_query(layout_text(layout))
    mapping, database = load_layout(text, layout), _database(files, database)
    if database and not query:
        raise UsageError("A database needs a query. Run the same command with --suggest, which drafts one.")
    sources, earlier, own = (
        read_sources(paths, settings.limits) for paths in (() if database else _tables(files), previous, suites)
    )
    noted: list[Problem] = []
    if query:
        sources, noted = _queried(sources, database, query, mapping, settings, as_of)
    # Imported only here, so that a mistake in the arguments is reported without the seconds that these take.
    from ivfml.data.accepted import read_export

    with offline():
        from ivfml.expectations.check import check_export

    try:
        before = read_export(earlier, mapping, settings=settings) if earlier else None
    except ExportRefusedError as refusal:
        raise ExportRefusedError(f"The previous export is refused: {refusal}") from None
    with offline():
        checked = check_export(sources, mapping, as_of=as_of, settings=settings, previous=before, own=own)
    del sources, earlier, before  # The cohorts of a large export need their memory.
    quality = with_families(checked)
    return replace(checked, quality=quality.model_copy(update={"problems": [*quality.problems, *noted]}))


def _tables(files: Sequence[File]) -> list[File]:
    """A folder stands for the tables in it."""
    from ivfml.sources.folder import tables_in

    return [
        each for file in files for each in (tables_in(file) if isinstance(file, Path) and file.is_dir() else [file])
    ]


def _database(files: Sequence[File], address: str | None) -> str | None:
    """The database that is meant: the one at `address`, or a SQLite file."""
    if bool(files) == bool(address):
        raise UsageError("Give either the files or --database.")
    if len(files) == 1 and isinstance(path := files[0], Path):
        with suppress(OSError), path.open("rb") as file:
            return f"sqlite:///{path}" if path.is_file() and file.read(len(SQLITE)) == SQLITE else None
    return address


def _url(address: str) -> "URL":
    from ivfml.sources import addresses

    def no_secrets(_name: str) -> str:
        raise UsageError("`check` has no workspace, and so no Prefect secrets. Name an environment variable.")

    return addresses.with_secrets(addresses.of_file(address), no_secrets)


def _queried(
    sources: list[Source], database: str | None, query: str, layout: Layout, settings: Checks, as_of: date | None
) -> tuple[list[Source], list[Problem]]:
    from ivfml.sources import reading

    terms = query, layout, reading.stored_headers(layout, ()), settings.limits, as_of
    if database:
        found = reading.from_database(_url(database), *terms)
    else:
        found = reading.from_sheets(reading.sheets_in(sources, query, layout, settings.limits), *terms)
    if found.refusals:
        raise ExportRefusedError(" ".join(found.refusals))
    said = (each.partition(". ") for each in found.warnings)
    return found.files, [
        Problem(rule="query", action=Handling.WARN, what=what.rstrip("."), remedy=rest) for what, _, rest in said
    ]


def suggest(files: Sequence[File], database: str | None = None) -> str:
    """A draft layout file. For several tables or a database it has a `query` too."""
    from ivfml.data.layouts.suggestion import flat_layout, read_unknown
    from ivfml.sources import drafting
    from ivfml.sources.database import connected
    from ivfml.sources.files import named

    if database := _database(files, database):
        with connected(_url(database), None, DEFAULT_CHECKS.limits) as opened:
            return drafting.draft(drafting.database_tables(opened), always=True) or ""
    sheets = read_unknown(read_sources(_tables(files)))
    return drafting.draft(((name, sheet, None) for name, sheet in named(sheets)), always=False) or flat_layout(sheets)


def write_clean(export: "Export", path: Path) -> None:
    """Write the accepted rows as a native CSV. A new file is readable by its owner alone."""
    from ivfml.data.native import native_csv

    write_private(path, native_csv(export))


def write_private(path: Path, data: bytes) -> None:
    try:
        with open(path, "wb", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
            file.write(data)
    except OSError as error:
        raise UsageError(f"Cannot write {path}: {error.strerror}.") from None
