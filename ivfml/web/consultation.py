"""The consultation's page."""

from collections.abc import Mapping
from datetime import date
from urllib.parse import quote

from fastapi import Request, Response

from ivfml.data.patients import patients_from
from ivfml.operations.champions.predicting import clinic_units
from ivfml.operations.consulting import yields
from ivfml.operations.consulting.consult import consult
from ivfml.operations.consulting.outlook import Outlook
from ivfml.operations.consulting.panel import Panel
from ivfml.operations.consulting.retrievals import DONOR_AGE
from ivfml.web import record_form, topics
from ivfml.web.frequencies import Frequency
from ivfml.web.guard import Posted, for_one_clinic
from ivfml.web.record_form import RecordForm
from ivfml.web.site import render, standings, workspace
from ivfml.web.visits import recalled, to_answer, typed_in
from ivfml.workspace.practice import practice_of

clinic_router = for_one_clinic()
UNCHECKED = "from-another-page"
"""Marks the values of a form that asked for her earlier treatment in other fields. They are shown, and not answered."""


def address(clinic: str) -> str:
    return f"/clinics/{quote(clinic)}/counselling"


@clinic_router.get("/counselling")
def show(request: Request, clinic: str, visit: str = "") -> Response:
    typed = recalled(request, visit)
    form, outlook, problems = _form(request, clinic, typed or {}), None, dict[str, str]()
    if typed is not None and UNCHECKED not in typed and form.panel.champions:
        outlook, problems = _consulted(form)
    return render(
        request,
        "outlook.html",
        422 if problems else 200,
        clinic=clinic,
        practice=practice_of(workspace(request).root, clinic),
        form=form,
        typed=form.typed,
        problems=problems,
        outlook=outlook,
        forgotten=bool(visit) and typed is None,
        unchecked=UNCHECKED in form.typed,
        rows={row.family: row for row in standings(request, clinic)},
        others=[page.topic for page in topics.pages().values()],
        stages=record_form.STAGES,
        retrievals=record_form.RETRIEVALS,
        frequency=Frequency.of,
        donor_age=DONOR_AGE,
        frozen=yields,
        today=date.today(),
    )


@clinic_router.post("/counselling")
def enter(request: Request, clinic: str, form: Posted) -> Response:
    typed: Mapping[str, str] = typed_in(form)
    if "next-failed" in typed:
        typed = {name: value for name, value in typed.items() if name != "next-failed"}
        record = _form(request, clinic, typed)
        outlook = _consulted(record)[0] if record.panel.champions else None
        typed = record.after_failure(outlook) if outlook and outlook.turns else typed
    return to_answer(request, address(clinic), typed)


def _form(request: Request, clinic: str, typed: Mapping[str, str]) -> RecordForm:
    return RecordForm(Panel.at(workspace(request), clinic), clinic_units(workspace(request), clinic), typed)


def _consulted(form: RecordForm) -> tuple[Outlook | None, dict[str, str]]:
    entered = form.entered
    (outlook,) = consult(form.panel, patients_from(entered.dated, form.panel.extra_columns), entered.stored)
    problems = entered.placed(outlook.problems) | entered.problems
    return None if problems else outlook, problems
