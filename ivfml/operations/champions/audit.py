"""For an auditor: what served a clinic on one day, and how it came to, in one file that opens without ivfml."""

import io
import zipfile
from datetime import UTC, date, datetime, time
from pathlib import Path

from ivfml.errors import UsageError
from ivfml.exhibits import Cell, Section, Table
from ivfml.families import catalogue
from ivfml.operations.champions import change_control
from ivfml.operations.champions.reviews import served_on
from ivfml.operations.documents import DOSSIER, documents
from ivfml.operations.opening import OpenWorkspace
from ivfml.public import PublicTable
from ivfml.registry.entries import now
from ivfml.reports.page import environment, words
from ivfml.reports.spreadsheets import table_csv
from ivfml.reports.verdict import EVERY_MODELS_LIMITS
from ivfml.training.report import TrainingReport

INDEX = "index.html"


def file_name(clinic: str, day: date) -> str:
    return f"{clinic}-{day}-audit.zip"


def bundle(workspace: OpenWorkspace, clinic: str, day: date, since: date | None = None) -> bytes:
    """A ZIP file: each version that served, its dossier as it stood when that day (UTC) ended, and its decisions.

    It also has the policy and the changes from `since`, by default a year before, to that day.
    """
    if day > now().date():
        raise UsageError(f"{day} has not begun yet in UTC, the record's time zone. Choose an earlier day.")
    since = since or date.fromordinal(max(day.toordinal() - 365, 1))
    if since > day:
        raise UsageError(f"The period cannot begin on {since}, after its last day, {day}.")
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
        report = TrainingReport.model_validate_json(version.report)
        served.append({"name": name, "title": title, "spells": own, "report": report})
        rows += [
            [
                title,
                f"{each.at:{change_control.MOMENT}}",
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
    standings = record.standings(clinic)
    changes = change_control.changes_in(standings, since, day)
    in_period = {(spell.family, spell.version) for spell in spells}
    for standing, made in changes:
        before = change_control.before_it(standing, made).champion
        in_period |= {(made.family, number) for number in (before, made.champion) if number}
    versions = sorted(in_period, key=lambda each: (catalogue.order(each[0]), each))
    sections = [
        Section(title="How models change", exhibits=change_control.policy_exhibits(workspace, clinic, versions)),
        Section(title="Changes", exhibits=[change_control.changes_table(workspace, changes, since)]),
        Section(title="Decisions", exhibits=[decisions]),
    ]
    tables = (each for section in sections for each in section.exhibits if isinstance(each, Table))
    files |= {f"{table.name}.csv": table_csv(PublicTable.of(table)) for table in tables}
    page = environment().get_template("audit.html")
    files[INDEX] = page.render(
        clinic=clinic, on=day, since=since, made=now(), served=served, sections=sections, limits=EVERY_MODELS_LIMITS
    )
    archive = io.BytesIO()
    with zipfile.ZipFile(archive, "w", zipfile.ZIP_DEFLATED) as zipped:
        for name, text in files.items():
            zipped.writestr(name, text)
    return archive.getvalue()


def save(workspace: OpenWorkspace, clinic: str, day: date, since: date | None = None) -> Path:
    """Write the bundle under the workspace's `reports/`, and return its path."""
    content, path = bundle(workspace, clinic, day, since), workspace.reports / clinic / file_name(clinic, day)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content)
    return path
