"""Flat files in a folder: which of them are whole exports, which are deliveries, and in what order they go in."""

from collections.abc import Sequence
from datetime import date
from typing import NamedTuple

import numpy as np

from ivfml.data.checks.dating import latest_date
from ivfml.data.deliveries import Delivery, read_delivery
from ivfml.data.layouts.assembly import refuse_unjoined, sort_tables
from ivfml.data.layouts.layout import Layout
from ivfml.data.read.cells import Array, known
from ivfml.data.read.sheet import Sheet
from ivfml.data.read.source import Source
from ivfml.data.read.spelling import Wanted
from ivfml.data.schema import Column
from ivfml.data.settings import Limits
from ivfml.errors import ExportRefusedError
from ivfml.sources import files, result, typed
from ivfml.sources.folder import Dropped
from ivfml.sources.stops import Stop, StoppedError


class Batch(NamedTuple):
    """What goes in at once."""

    dropped: tuple[Dropped, ...]
    files: list[Source]
    days: Array
    """Its cycles' dates."""
    latest: date
    warnings: list[str]
    whole: bool = False


def read_batches(
    new: Sequence[Dropped], layout: Layout, wanted: Wanted, extras: Sequence[Column], limits: Limits
) -> tuple[list[Batch], dict[Dropped, ExportRefusedError]]:
    """A batch for each file, in order of their latest dates, and the files that cannot be read."""
    sheets, batches, bad = dict[Dropped, list[Sheet]](), [], {}

    def batch(dropped: Sequence[Dropped]) -> Batch:
        cycles, embryos, hcg, _ = sort_tables([sheet for each in dropped for sheet in sheets[each]], layout)
        kept = [*cycles, *embryos, *hcg]
        if not any(len(sheet.rows) for sheet in cycles):
            raise StoppedError(Stop.EMPTY, f"{dropped[0].path.name} has no rows.")
        stored = [result.of_sheet(files.stem(sheet.file) + sheet.tab, sheet, wanted) for sheet in kept]
        draft = read_delivery(Delivery(stored, layout), extras, limits)
        warnings = [each.message() for sheet in kept for each in typed.ragged(sheet)]
        days = draft["cycle_date"]
        return Batch(tuple(dropped), stored, days[known(days)], latest_date(draft), warnings)

    for each in new:
        try:
            found = each.sheets(wanted, limits, layout.encoding)
        except ExportRefusedError as error:
            bad[each] = error
            continue
        if each.suffix != ".txt" or any(wanted.count(sheet.headers) > 1 for sheet in found):
            sheets[each] = found
    every = [sheet for found in sheets.values() for sheet in found]
    dated = Wanted(layout.columns["cycle_date"].headers() if "cycle_date" in layout.columns else ())
    if not any(dated.count(sheet.headers) for sheet in every):
        refuse_unjoined(every)
    # Tables of embryos or hCG results go in together with their cycles.
    together = any(sheet.headers for sheet in every) and any(sort_tables(every, layout)[1:3])
    for group in [list(sheets)] if together else [[each] for each in sheets]:
        try:
            batches.append(batch(group))
        except ExportRefusedError as error:
            bad |= dict.fromkeys(group, error)
    return sorted(batches, key=lambda each: (each.latest, each.dropped[0].modified)), bad


def in_turn(batches: Sequence[Batch], history: Array) -> list[Batch]:
    """The last whole export, if there is one, and the deliveries after it. `history` are the present cycles' dates.

    A file is a whole export if it has at least half as many cycles as the history, within the history's own period.
    """
    planned: list[Batch] = []
    for each in batches:
        again = (each.days <= history.max()).sum() if len(history) else 0
        if 2 * again >= len(history):
            planned, history = [each._replace(whole=True)], each.days
            continue
        if planned and planned[-1].whole and not again:
            # One export in several files, such as one for each year.
            first = planned.pop()
            parts = {name: getattr(first, name) + getattr(each, name) for name in ("dropped", "files", "warnings")}
            each = each._replace(whole=True, **parts)
        planned.append(each)
        history = np.concatenate([history, each.days[each.days > history.max()]])
    return planned
