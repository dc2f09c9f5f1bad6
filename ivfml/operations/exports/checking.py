"""Checks an export outside a workspace, and says which families it can feed."""

import os
from collections.abc import Sequence
from dataclasses import replace
from datetime import date
from pathlib import Path
from typing import TYPE_CHECKING

from pydantic import ConfigDict

from ivfml.data.layouts.layout import BUILT_IN, layout_text, load_layout
from ivfml.data.quality import Quality
from ivfml.data.read.source import File, decode, read_sources
from ivfml.data.settings import DEFAULT_CHECKS, Checks
from ivfml.environment import offline
from ivfml.errors import ExportRefusedError, NotApplicableError, UsageError
from ivfml.frozen import Frozen
from ivfml.settings_errors import parse_yaml

if TYPE_CHECKING:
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
) -> "Checked":
    """Check an export's files. `layout` is a built-in name or a file. Of `params`, only `checks` is read."""
    settings = parse_yaml(_Params, decode(read_sources([params])[0]), str(params)).checks if params else DEFAULT_CHECKS
    mapping = load_layout(layout if layout in BUILT_IN else layout_text(layout), layout)
    sources, earlier, own = (read_sources(paths, settings.limits) for paths in (files, previous, suites))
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
    return replace(checked, quality=with_families(checked))


def suggest(files: Sequence[File]) -> str:
    """A draft layout file for these files."""
    from ivfml.data.layouts.suggestion import suggest_layout

    return suggest_layout(read_sources(files))


def write_clean(export: "Export", path: Path) -> None:
    """Write the accepted rows as a native CSV. A new file is readable by its owner alone."""
    from ivfml.data.native import native_csv

    data = native_csv(export)
    try:
        with open(path, "wb", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
            file.write(data)
    except OSError as error:
        raise UsageError(f"Cannot write {path}: {error.strerror}.") from None
