"""A pull's findings by the clinic's own ids, which lead to its records. Reports hold no ids, so this is on request."""

import csv
import io
from collections.abc import Iterator
from datetime import date
from pathlib import Path

from ivfml.data.checks.rules import judge_plainly
from ivfml.data.checks.screening import screen
from ivfml.data.deliveries import Delivery, merge, read_delivery
from ivfml.data.layouts.layout import Layout, extra_columns
from ivfml.operations.exports import reading
from ivfml.operations.exports.checking import write_private
from ivfml.operations.exports.erased import drop_erased
from ivfml.operations.opening import OpenWorkspace
from ivfml.reports.spreadsheets import inert
from ivfml.sources.result import Result
from ivfml.workspace.snapshot import Snapshot

_HEADERS = ("patient_id", "cycle_id", "cycle_date", "column", "problem", "effect", "remedy")


def write(
    workspace: OpenWorkspace, clinic: str, found: Result | None, layout: Layout, as_of: date | None, path: Path
) -> int:
    """Write the findings in what was fetched or, if that was nothing, in the present export. Returns their number."""
    lines, text = sorted(_findings(workspace, clinic, found, layout, as_of)), io.StringIO()
    writer = csv.writer(text, quoting=csv.QUOTE_ALL, lineterminator="\n")
    writer.writerows([_HEADERS, *(map(inert, line) for line in lines)])
    write_private(path, text.getvalue().encode("utf-8-sig"))
    return len(lines)


def _findings(
    workspace: OpenWorkspace, clinic: str, found: Result | None, layout: Layout, as_of: date | None
) -> Iterator[tuple[str, ...]]:
    snapshot = Snapshot.at(workspace.root)
    present, settings = snapshot.exports.get(clinic), snapshot.params.checks_at(clinic)
    if found:
        files, _ = drop_erased(workspace, clinic, present, found.files, layout, settings.limits)
        extras = extra_columns(snapshot.params.clinic(clinic).extra_columns)
        drafts = [read_delivery(Delivery(files, layout), extras, settings.limits)]
        for each in found.mismatches:
            yield from (("", cycle, "", "", each.what, "", each.remedy) for cycle in each.ids.to_pylist())
    elif present:
        drafts = reading.drafts(workspace.store, present)
    else:
        return
    draft = merge(drafts)
    places, patients, cycles, days = draft.places, draft["patient_id"], draft["cycle_id"], draft["cycle_date"]
    positions = {
        (places.files[file], row): at for at, (file, row) in enumerate(zip(places.file, places.row, strict=True))
    }
    for problem in screen(draft, judge_plainly, settings, as_of).quality.problems:
        for at in (positions.get((file, row)) for file, rows in problem.rows.items() for row in rows):
            if at is not None:
                keys = patients[at].as_py() or "", cycles[at].as_py() or "", str(days[at]).replace("NaT", "")
                yield *keys, problem.column, problem.what, problem.action.label, problem.remedy
