"""The medical director's pages: the network, alerts, the comparison of clinics, indicators and monitoring."""

from datetime import UTC, date, datetime
from typing import Annotated, Literal

from fastapi import APIRouter, Depends, Request, Response
from pydantic import BeforeValidator

from ivfml.errors import NotApplicableError, UsageError
from ivfml.exhibits import Section
from ivfml.families import catalogue
from ivfml.monitoring.performance.findings import CalendarUnit
from ivfml.operations.champions import alerts, monitoring
from ivfml.operations.exports import stored_totals
from ivfml.operations.opening import DecisionError
from ivfml.operations.oversight import acknowledging, comparing
from ivfml.operations.oversight.briefing import briefing
from ivfml.operations.oversight.quiet_clinics import reassurances
from ivfml.reports.page import distinct
from ivfml.web.guard import Posted, for_one_clinic, reviewer
from ivfml.web.site import account, announce, clinics, redirect, render, standings, visible, workspace

OptionalDay = Annotated[date | None, BeforeValidator(lambda typed: typed or None)]

router = APIRouter()
clinic_router = for_one_clinic()


@router.get("/")
def overview(request: Request) -> Response:
    rows, standing = standings(request), visible(request).only(alerts.standing(workspace(request)))
    attention = briefing(workspace(request), rows, standing, visible(request))
    return render(
        request,
        "overview.html",
        clinics=clinics(request),
        rows=rows,
        families={row.family for row in rows} or catalogue.usual(),
        alerts=standing,
        attention=attention,
        outlook=reassurances(workspace(request), attention, visible(request)),
        today=datetime.now(UTC).date(),
    )


@router.get("/models")
def models_by_state(request: Request, state: Literal["serving", "suspended"] = "serving") -> Response:
    rows = [row for row in standings(request) if (row.champion if state == "serving" else row.suspended)]
    return render(request, "models_by_state.html", state=state, rows=rows)


@router.get("/alerts")
def all_alerts(request: Request) -> Response:
    return _alerts_page(request)


@clinic_router.post("/alerts/{alert}", dependencies=[Depends(reviewer)])
def acknowledge(request: Request, clinic: str, alert: str, form: Posted) -> Response:
    try:
        note = str(form.get("note", ""))
        done = acknowledging.acknowledge(workspace(request), clinic, alert, actor=account(request).actor, note=note)
    except DecisionError as error:
        return _alerts_page(request, 409, str(error))
    announce(request, acknowledging.confirmation(done))
    return redirect("/alerts")


@router.get("/compare")
def compare(request: Request, start: OptionalDay = None, end: OptionalDay = None) -> Response:
    try:
        found, problem = comparing.compare(workspace(request), start, end, visible(request)), ""
    except (NotApplicableError, UsageError) as error:
        found, problem = None, str(error)
    start, end = (found.first, found.last) if found else (start, end)
    return render(request, "compare.html", found=found, problem=problem, start=start, end=end)


@clinic_router.get("/indicators")
def indicators(request: Request, clinic: str, by: CalendarUnit = CalendarUnit.QUARTER) -> Response:
    try:
        found, problem = comparing.indicators_of(workspace(request), clinic, by, visible(request)), ""
    except (NotApplicableError, DecisionError) as error:
        found, problem = None, str(error)
    return render(request, "indicators.html", clinic=clinic, found=found, problem=problem)


@clinic_router.get("/monitoring")
def watches(request: Request, clinic: str) -> Response:
    opened = workspace(request)
    found = sorted(monitoring.latest(opened, clinic), key=lambda watch: catalogue.order(watch.family))
    charts = stored_totals.charts(opened, clinic)
    level = charts.level if charts else []
    shared = {exhibit.name for exhibit in level}
    parts = [
        Section(title=watch.family, exhibits=[each for each in watch.monitoring.exhibits if each.name not in shared])
        for watch in found
    ]
    drawn = {part.title: part.exhibits for part in distinct(parts)}
    return render(
        request,
        "monitoring.html",
        clinic=clinic,
        examined=stored_totals.findings(opened, clinic).get(clinic),
        level=level,
        alerts=alerts.standing(opened, clinic),
        watches=[
            (watch, watch.version == opened.record.champion(clinic, watch.family), drawn.get(watch.family, []))
            for watch in found
        ],
    )


def _alerts_page(request: Request, status: int = 200, problem: str = "") -> Response:
    standing = visible(request).only(alerts.standing(workspace(request)))
    noted = alerts.noted_changes(workspace(request))
    notes = {clinic: own for clinic, own in noted.items() if clinic in visible(request)}
    return render(request, "alerts.html", status, alerts=standing, notes=notes, problem=problem)
