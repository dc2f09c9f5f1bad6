"""The report on an export, as files to send to its clinic."""

from pathlib import Path

from ivfml.data.quality import Quality, rows_to_correct, sections
from ivfml.families import catalogue
from ivfml.reports.page import write_report, write_table


def write_quality_report(folder: Path, quality: Quality, clinic: str | None = None) -> Path:
    """Write the page, its tables, and the rows to correct as CSV. Returns the page."""
    title = f"Export of {clinic}" if clinic else "Data quality"
    page = write_report(folder, title, sections(quality, catalogue.title), subtitle=", ".join(quality.files))
    write_table(folder, rows_to_correct(quality))
    return page
