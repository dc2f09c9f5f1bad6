"""The review meeting: the clinics that wait, one clinic's set with its decision, and the minutes."""

from datetime import date
from enum import StrEnum

from fastapi import APIRouter, Depends, Request, Response
from pydantic import BaseModel, ConfigDict, Field

from ivfml.operations.champions import alerts, meeting, reviews
from ivfml.operations.exports import quality
from ivfml.operations.opening import DecisionError
from ivfml.operations.oversight import minutes
from ivfml.operations.oversight.briefing import briefing
from ivfml.registry.entries import Decision, now
from ivfml.web.downloads import download
from ivfml.web.guard import Posted, for_one_clinic, reviewer
from ivfml.web.reviews import posted_as
from ivfml.web.site import account, announce, redirect, render, visible, workspace

router = APIRouter()
clinic_router = for_one_clinic()


class SetAction(StrEnum):
    APPROVE = "approve"
    REJECT = "reject"


class SetChoice(BaseModel):
    model_config = ConfigDict(extra="forbid")

    seen: int = Field(ge=0, description="The clinic's `last_decision`, from its review. It names what is decided.")
    reason: str = Field("", max_length=reviews.MAX_REASON)
    override: bool = Field(False, description="Serve the versions to which the gate objects too. It needs a reason.")


def decide_set(request: Request, clinic: str, action: SetAction, choice: SetChoice) -> list[Decision]:
    opened, actor = workspace(request), account(request).actor
    if action is SetAction.REJECT:
        return meeting.reject(opened, clinic, actor=actor, reason=choice.reason, seen=choice.seen)
    return meeting.approve(opened, clinic, actor=actor, **choice.model_dump())


@router.get("/reviews")
def agenda(request: Request) -> Response:
    return render(request, "reviews.html", agenda=meeting.agenda(workspace(request), visible(request)))


@router.get("/minutes")
def saved_minutes(request: Request, on: date | None = None) -> Response:
    day = on or now().date()
    return download(minutes.page(workspace(request), day, visible(request)), minutes.file_name(day), "text/html")


@clinic_router.get("/review")
def clinic_review(request: Request, clinic: str) -> Response:
    return _review_page(request, clinic, {})


@clinic_router.post("/review", dependencies=[Depends(reviewer)])
def set_decision(request: Request, clinic: str, form: Posted, decision: SetAction) -> Response:
    choice = posted_as(SetChoice, form)
    try:
        made = decide_set(request, clinic, decision, choice)
    except DecisionError as error:
        return _review_page(request, clinic, {decision: choice.reason}, 409, str(error))
    done = f"Done: you {made[0].verb} {len(made)} version{'s' * (len(made) > 1)} for {clinic}."
    left = meeting.agenda(workspace(request), visible(request))
    announce(request, f"{done} Next is {left[0].clinic}." if left else done)
    return redirect(str(request.app.url_path_for("clinic_review", clinic=left[0].clinic)) if left else "/reviews")


def _review_page(
    request: Request, clinic: str, typed: dict[str, str], status: int = 200, problem: str = ""
) -> Response:
    opened = workspace(request)
    checked = quality.latest(opened, clinic)
    found = briefing(opened, [], alerts.standing(opened, clinic), visible(request))
    return render(
        request,
        "clinic_review.html",
        status,
        clinic=clinic,
        item=meeting.review(opened, clinic),
        attention=next((each for each in found if each.clinic == clinic), None),
        refused=bool(checked and not checked.accepted),
        typed=typed,
        problem=problem,
        longest_reason=reviews.MAX_REASON,
    )
