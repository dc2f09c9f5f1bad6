"""For an auditor: what served a clinic on one day, in one file that opens without ivfml."""

import io
import zipfile
from datetime import UTC, date, datetime, time
from pathlib import Path

from ivfml.errors import UsageError
from ivfml.exhibits import Cell, Section, Table
from ivfml.families import catalogue
from ivfml.operations.champions.reviews import served_on
from ivfml.operations.documents import DOSSIER, documents
from ivfml.operations.opening import OpenWorkspace
from ivfml.public import PublicTable
from ivfml.registry.entries import now
from ivfml.reports.page import environment, words
from ivfml.reports.spreadsheets import table_csv

INDEX = "index.html"
MOMENT = "%Y-%m-%d %H:%M"


def file_name(clinic: str, day: date) -> str:
    return f"{clinic}-{day}-audit.zip"


def bundle(workspace: OpenWorkspace, clinic: str, day: date) -> bytes:
    """A ZIP file: each version that served, its dossier as it stood when that day (UTC) ended, and its decisions."""
    if day > now().date():
        raise UsageError(f"{day} has not begun yet in UTC, the record's time zone. Choose an earlier day.")
    end, record = datetime.combine(day, time.max, UTC), workspace.record
    spells = sorted(served_on(workspace, day, clinic), key=lambda spell: catalogue.order(spell.family))
    files, served = {}, []
    rows: list[list[Cell]] = []
    for family, number in dict.fromkeys((spell.family, spell.version) for spell in spells):
        version = record.version(clinic, family, number, end)
        assert version
        name, title = f"{family}-v{number}", f"{catalogue.title(family)}, version {number}"
        files[f"{name}.html"] = documents(record, version, until=end, back=INDEX)[DOSSIER]
        own = [spell for spell in spells if (spell.family, spell.version) == (family, number)]
        served.append({"name": name, "title": title, "spells": own})
        rows += [
            [
                title,
                f"{each.at:{MOMENT}}",
                f"{words(each.verb)} version {each.version}{', by override' * each.override}",
                each.actor,
                each.reason,
            ]
            for each in record.standing(clinic, family).about(number)
        ]
    decisions = Table(
        name="decisions",
        title="Every decision on these versions",
        note="Those made after that day are included.",
        columns=["Model", "When (UTC)", "What", "Who", "Why"],
        rows=rows,
    )
    files["decisions.csv"] = table_csv(PublicTable.of(decisions))
    section = Section(title="Decisions", exhibits=[decisions])
    page = environment().get_template("audit.html")
    files[INDEX] = page.render(clinic=clinic, on=day, made=now(), served=served, decisions=section)
    archive = io.BytesIO()
    with zipfile.ZipFile(archive, "w", zipfile.ZIP_DEFLATED) as zipped:
        for name, text in files.items():
            zipped.writestr(name, text)
    return archive.getvalue()


def save(workspace: OpenWorkspace, clinic: str, day: date) -> Path:
    """Write the bundle under the workspace's `reports/`, and return its path."""
    content, path = bundle(workspace, clinic, day), workspace.reports / clinic / file_name(clinic, day)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content)
    return path
