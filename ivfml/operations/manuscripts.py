"""A version's methods and results as a folder of files, from which a team writes its paper."""

from pathlib import Path

from ivfml.errors import UsageError
from ivfml.exhibits import Table
from ivfml.families import catalogue
from ivfml.operations.champions.cohorts import Origin
from ivfml.operations.documents import DOSSIER, documents, lineage_facts
from ivfml.reports.curve_tables import charts_of, points
from ivfml.reports.dossier import dossier_sections
from ivfml.reports.figures import drawn
from ivfml.reports.manuscript import FIGURES, TABLES, manuscript
from ivfml.reports.page import write_table
from ivfml.reports.statements import Statements
from ivfml.training.report import TrainingReport
from ivfml.workspace import privacy

TEXT = "manuscript.md"


def save(origin: Origin, folder: Path | None = None) -> Path:
    """Write the folder, by default under the workspace's `reports/`, and return the path of its text."""
    workspace, stored = origin.workspace, origin.stored
    number = stored.result.version
    folder = folder or workspace.reports / origin.clinic / f"{origin.family}-v{number}-manuscript"
    if folder.exists():
        raise UsageError(f"{folder} is already there, and may hold your edits. Delete it, or name a new folder.")
    report = TrainingReport.model_validate_json(stored.report)
    said = Statements(report.public(), origin.model)
    sections = dossier_sections(said, report.exhibits)
    lineage = lineage_facts(stored, workspace.standing(origin.clinic, origin.family))
    title = f"{catalogue.title(origin.family)} at {origin.clinic}, version {number}"
    texts = {TEXT: manuscript(said, sections, title, lineage), "model.json": stored.model}
    texts[DOSSIER] = documents(workspace.record, stored)[DOSSIER]

    folder.parent.mkdir(parents=True, exist_ok=True)
    with privacy.unfinished(folder) as unfinished:
        (unfinished / FIGURES).mkdir(parents=True)
        for name, text in texts.items():
            (unfinished / name).write_text(text, encoding="utf-8")
        for table in (each for section in sections for each in section.exhibits if isinstance(each, Table)):
            write_table(unfinished / TABLES, table)
        for name, chart in charts_of(sections).items():
            write_table(unfinished / FIGURES, points(chart))
            plot = drawn(chart)
            for ending in ("png", "svg"):
                (unfinished / FIGURES / f"{name}.{ending}").write_bytes(plot.as_file(ending))
    return folder / TEXT
