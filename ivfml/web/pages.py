"""Pages that only show: each clinic's models, data quality and history."""

from datetime import date

from fastapi import APIRouter, Request, Response

from ivfml.data.quality import rows_to_correct, sections
from ivfml.families import catalogue
from ivfml.operations.champions import reviews, status
from ivfml.operations.exports import quality
from ivfml.operations.oversight.timeline import timeline
from ivfml.public import PublicTable
from ivfml.reports.page import distinct
from ivfml.reports.spreadsheets import table_csv
from ivfml.web.downloads import download
from ivfml.web.guard import for_one_clinic
from ivfml.web.site import render, standings, visible, workspace

PAGE = 100

router = APIRouter()
clinic_router = for_one_clinic()


@router.get("/history")
def history(request: Request, on: date | None = None, before: int | None = None) -> Response:
    return _history(request, None, on, before)


@clinic_router.get("/history")
def clinic_history(request: Request, clinic: str, on: date | None = None, before: int | None = None) -> Response:
    return _history(request, clinic, on, before)


@clinic_router.get("/models")
def models(request: Request, clinic: str) -> Response:
    return render(request, "models.html", clinic=clinic, rows=standings(request, clinic))


@clinic_router.get("/quality")
def data_quality(request: Request, clinic: str) -> Response:
    checked = quality.latest(workspace(request), clinic)
    parts = distinct(sections(checked.report, catalogue.title)) if checked else []
    waiting = clinic in status.not_retrained(workspace(request))
    return render(request, "quality.html", clinic=clinic, checked=checked, sections=parts, waiting=waiting)


@clinic_router.get("/quality/rows-to-correct.csv")
def rows_for_the_clinic(request: Request, clinic: str) -> Response:
    table = PublicTable.of(rows_to_correct(quality.report(workspace(request), clinic)))
    return download(table_csv(table), f"{clinic}-rows-to-correct.csv", "text/csv")


def _history(request: Request, clinic: str | None, on: date | None, before: int | None) -> Response:
    entries = visible(request).only(timeline(workspace(request), clinic))[:before]
    spells = reviews.served_on(workspace(request), on, clinic) if on else []
    return render(
        request,
        "history.html",
        clinic=clinic,
        entries=entries[-PAGE:][::-1],
        older=max(len(entries) - PAGE, 0),
        on=on,
        served=visible(request).only(spells),
    )
