"""Reads an export's accepted rows without Great Expectations, which takes seconds to import."""

from collections.abc import Sequence
from datetime import date

import numpy as np

from ivfml.data.checks.rules import judge_plainly
from ivfml.data.checks.screening import Screening, as_export, screen
from ivfml.data.deliveries import Delivery, read_history
from ivfml.data.export import Export
from ivfml.data.layouts.layout import Layout, load_layout
from ivfml.data.quality import Findings
from ivfml.data.read.source import Sources
from ivfml.data.schema import Column
from ivfml.data.settings import DEFAULT_CHECKS, Checks
from ivfml.errors import ExportRefusedError


def read_export(
    sources: Sources,
    layout: Layout | None = None,
    *,
    as_of: date | None = None,
    extra_columns: Sequence[Column] = (),
    settings: Checks = DEFAULT_CHECKS,
) -> Export:
    """Read an export under the built-in rules. Raises `ExportRefusedError`."""
    draft = read_history(sources, layout or load_layout(), (), extra_columns, settings.limits)
    return screen(draft, judge_plainly, settings, as_of).accepted()


def rebuild_export(
    sources: Sources,
    layout: Layout | None,
    findings: Findings,
    *,
    extra_columns: Sequence[Column] = (),
    settings: Checks = DEFAULT_CHECKS,
    updates: Sequence[Delivery] = (),
) -> Export:
    """Repeat what an earlier check of the same files set aside and blanked, without running the rules again."""
    draft = read_history(sources, layout or load_layout(), updates, extra_columns, settings.limits)
    draft = Screening(draft, settings, judge_plainly).draft
    if len(draft) != findings.rows:
        raise ExportRefusedError("These are not the files that were checked. Check the export again.")
    for name, rows in findings.blanked.items():
        draft.blank(name, rows)
    return as_export(draft.take(np.delete(np.arange(len(draft)), findings.set_aside)), findings.as_of)
