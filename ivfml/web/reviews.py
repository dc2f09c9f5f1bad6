"""One model's page, and decisions on it through the same code as the commands."""

from datetime import date
from enum import StrEnum
from typing import Annotated, TypeVar

from fastapi import Depends, HTTPException, Query, Request, Response
from fastapi import Path as InPath
from fastapi.exceptions import RequestValidationError
from fastapi.responses import HTMLResponse
from pydantic import BaseModel, ConfigDict, Field, ValidationError
from starlette.datastructures import FormData

from ivfml.operations import events
from ivfml.operations.champions import alerts, audit, reviews, stale_decisions
from ivfml.operations.documents import DOSSIER, documents
from ivfml.operations.opening import DecisionError
from ivfml.operations.oversight.timeline import Entry
from ivfml.registry.entries import SERVING, Action, Decision, now
from ivfml.reports.verdict import summarise
from ivfml.web.downloads import download
from ivfml.web.guard import Posted, for_one_clinic, reviewer
from ivfml.web.site import account, announce, redirect, render, site, standings, visible, workspace

RECENT = 20
Posting = TypeVar("Posting", bound=BaseModel)
Version = Annotated[int, Field(ge=1, lt=2**31)]

clinic_router = for_one_clinic()


class ReviewAction(StrEnum):
    APPROVE = "approve"
    REJECT = "reject"
    ROLLBACK = "rollback"


_RECORDED = dict(zip(ReviewAction, (Action.APPROVED, Action.REJECTED, Action.ROLLED_BACK), strict=True))


class Choice(BaseModel):
    model_config = ConfigDict(extra="forbid")

    version: Version = Field(description="The version to approve, to reject, or to roll back to.")
    reason: str = Field("", max_length=reviews.MAX_REASON)
    override: bool = Field(False, description="Serve it although the gate objects. It needs a reason.")
    seen: int | None = Field(None, ge=0, description="The model's `last_decision`. Refuse if there has been another.")
    expected_champion: Version | None = Field(None, description="Refuse if another version now serves.")


def posted_as(kind: type[Posting], form: FormData) -> Posting:
    try:
        return kind.model_validate({name: form[name] for name in kind.model_fields if form.get(name)})
    except ValidationError as error:
        raise RequestValidationError(error.errors()) from None


def split_warning(request: Request, clinic: str, family: str, action: ReviewAction, version: int | None) -> str:
    return reviews.split_warning(workspace(request), clinic, family, version, _RECORDED[action]) if version else ""


def decide(request: Request, clinic: str, family: str, action: ReviewAction, choice: Choice) -> Decision:
    which = (workspace(request), clinic, family, choice.version)
    actor, reason, seen = account(request).actor, choice.reason, choice.seen
    if seen is None and choice.expected_champion:
        seen = stale_decisions.seen_while_serving(workspace(request).standing(clinic, family), choice.expected_champion)
    if action is ReviewAction.REJECT:
        return reviews.reject(*which, actor=actor, reason=reason, seen=seen)
    serve = reviews.approve if action is ReviewAction.APPROVE else reviews.rollback
    return serve(*which, actor=actor, reason=reason, override=choice.override, seen=seen)


@clinic_router.get("/models/{family}")
def model(request: Request, clinic: str, family: str, version: Annotated[Version | None, Query()] = None) -> Response:
    return _model_page(request, clinic, family, version)


@clinic_router.get("/models/{family}/versions/{version}/dossier")
def dossier(request: Request, clinic: str, family: str, version: Annotated[Version, InPath()]) -> Response:
    stored, back = workspace(request).version(clinic, family, version), _address(request, clinic, family, version)
    return HTMLResponse(documents(workspace(request).record, stored, visible=visible(request), back=back)[DOSSIER])


@clinic_router.get("/audit")
def audit_bundle(request: Request, clinic: str, on: date | None = None) -> Response:
    day = on or now().date()
    return download(audit.bundle(workspace(request), clinic, day), audit.file_name(clinic, day), "application/zip")


@clinic_router.post("/models/{family}/{action}", dependencies=[Depends(reviewer)])
def decision(request: Request, clinic: str, family: str, action: ReviewAction, form: Posted) -> Response:
    choice = posted_as(Choice, form)
    try:
        made = decide(request, clinic, family, action, choice)
    except DecisionError as error:
        return _model_page(request, clinic, family, choice.version, 409, str(error))
    announce(request, f"Done: you {made.verb} version {made.version}.")
    return redirect(_address(request, clinic, family, choice.version))


def _address(request: Request, clinic: str, family: str, version: int) -> str:
    return f"{request.app.url_path_for('model', clinic=clinic, family=family)}?version={version}"


def _model_page(
    request: Request, clinic: str, family: str, version: int | None, status: int = 200, problem: str = ""
) -> Response:
    # All that the page says of the decisions comes from this one reading, which its forms then name as seen.
    standing = workspace(request).standing(clinic, family)
    row = next((row for row in standings(request, clinic) if row.family == family), None)
    if row is None:
        raise HTTPException(404, "This clinic has no such model.")
    version = version or standing.challenger or standing.champion
    review = reviews.review_of(workspace(request), standing, version) if version or standing.versions else None
    can_return = (
        review and not review.objections and review.set_aside and standing.last(*SERVING, version=review.version)
    )
    earlier = review.version if review and can_return else reviews.rollback_target(workspace(request), standing)
    offered = dict.fromkeys(ReviewAction, review.version if review else None) | {ReviewAction.ROLLBACK: earlier}
    mlflow = site(request).mlflow
    return render(
        request,
        "model.html",
        status,
        clinic=clinic,
        row=row,
        standing=standing,
        alerts=[each for each in alerts.standing(workspace(request), clinic) if each.family in (None, family)],
        review=review,
        found=summarise(review.report) if review else None,
        earlier=earlier,
        splits={action: split_warning(request, clinic, family, action, each) for action, each in offered.items()},
        retired=clinic in events.retired(workspace(request).record),
        entries=list(map(Entry.of, standing.decisions[::-1][:RECENT])),
        mlflow_behind=any((each.clinic, each.family) == (clinic, family) for each in mlflow.owed()),
        mlflow_failing=mlflow.failing,
        problem=problem,
        longest_reason=reviews.MAX_REASON,
    )
