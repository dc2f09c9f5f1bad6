"""The administrator's pages: who has access, and inviting, changing and removing people."""

from base64 import b64encode
from collections.abc import Collection, Sequence
from typing import Annotated

from fastapi import APIRouter, Depends, Request, Response
from starlette.datastructures import FormData, UploadFile

from ivfml.data.read.source import Source
from ivfml.errors import UsageError
from ivfml.operations.accounts import Purpose
from ivfml.operations.accounts.granting import chosen_clinics, sign_in_link
from ivfml.operations.accounts.invitations import Invitation, Outcome, as_csv, invite, invite_file
from ivfml.operations.accounts.keys import HOUR, LIFETIME
from ivfml.operations.accounts.people_file import Invitee
from ivfml.operations.accounts.roster import roster
from ivfml.operations.roles import AccountKind, Role
from ivfml.web.addresses import PEOPLE
from ivfml.web.guard import Posted, administrator, uploaded
from ivfml.web.site import account, announce, clinics, redirect, render, site, workspace

LARGEST_UPLOAD = 2**20

router = APIRouter(prefix=PEOPLE, dependencies=[Depends(administrator)])


@router.get("")
def people(request: Request) -> Response:
    return _people_page(request)


@router.post("/invite")
def invite_one(request: Request, form: Posted) -> Response:
    try:
        role, chosen = _access(request, form)
        person = Invitee(str(form.get("name", "")), role, None if chosen is None else sorted(chosen))
        return _links_page(request, invite(site(request).accounts, [person], site(request).settings.address))
    except UsageError as error:
        return _people_page(request, 422, str(error), form)


@router.post("/file")
def invite_many(request: Request, form: Annotated[FormData, Depends(uploaded)]) -> Response:
    if not isinstance(file := form.get("file"), UploadFile) or not file.filename:
        return _people_page(request, 422, "Choose a file.")
    source, address = Source(file.filename, file.file.read()), site(request).settings.address
    try:
        invited = invite_file(workspace(request), source, Role.VIEWER, (), every=False, address=address)
    except UsageError as error:
        return _people_page(request, 422, str(error))
    return _links_page(request, invited)


@router.get("/person")
def person(request: Request, name: str = "") -> Response:
    return _person_page(request, name)


@router.post("/person/change")
def change(request: Request, name: str, form: Posted) -> Response:
    try:
        user = site(request).accounts.change(name, *_access(request, form))
    except UsageError as error:
        return _person_page(request, name, 409, str(error))
    where = "all clinics" if user.clinics is None else ", ".join(user.clinics)
    announce(request, f"{user.name} now has the role {user.role}, for {where}.")
    return redirect(PEOPLE if user.administers or user.name != account(request).name else "/")


@router.post("/person/invite")
def invite_again(request: Request, name: str, _: Posted) -> Response:
    return _link_page(request, name, Outcome.INVITED_AGAIN, site(request).accounts.invite_again(name))


@router.post("/person/reset")
def reset(request: Request, name: str, _: Posted) -> Response:
    if site(request).accounts.find(name) == account(request):
        return _person_page(request, name, 409, "Change your own password on your account page.")
    return _link_page(request, name, Outcome.PASSWORD_RESET, site(request).accounts.reset(name))


@router.post("/person/remove")
def remove(request: Request, name: str, _: Posted) -> Response:
    accounts = site(request).accounts
    try:
        # The second half of a double click finds nobody.
        if accounts.find(name):
            accounts.remove(name, AccountKind.USER)
    except UsageError as error:
        return _person_page(request, name, 409, str(error))
    announce(request, f"{name[:200]} is removed, and signed out everywhere.")
    return redirect(PEOPLE)


def _access(request: Request, form: FormData) -> tuple[Role, Collection[str] | None]:
    role, ticked, every = Role.named(str(form.get("role"))), [*map(str, form.getlist("clinic"))], "every" in form
    if role is Role.ADMINISTRATOR:
        return role, None
    if bool(ticked) == every:
        raise UsageError("Tick either some clinics or “All clinics”.")
    return role, chosen_clinics(workspace(request), role, ticked, every)


def _people_page(request: Request, status: int = 200, problem: str = "", typed: FormData | None = None) -> Response:
    shown = {"people": roster(site(request).accounts), "clinics": clinics(request), "roles": list(Role)}
    return render(request, "people.html", status, problem=problem, typed=typed or FormData(), **shown)


def _person_page(request: Request, name: str, status: int = 200, problem: str = "") -> Response:
    accounts = site(request).accounts
    user = accounts.find(name)
    found = next((each for each in roster(accounts) if each.account == user), None)
    if found is None:
        return _people_page(request, status, f"Nobody is named {name} now." if name else "")
    shown = {"person": found, "clinics": clinics(request), "roles": list(Role)}
    return render(request, "person.html", status, problem=problem, **shown)


def _link_page(request: Request, name: str, outcome: Outcome, key: str) -> Response:
    name = site(request).accounts.named(name, AccountKind.USER).name
    return _links_page(request, [Invitation(name, outcome, sign_in_link(site(request).settings.address, key))])


def _links_page(request: Request, invitations: Sequence[Invitation]) -> Response:
    download, hours = b64encode(as_csv(invitations)).decode(), LIFETIME[Purpose.LINK] // HOUR
    return render(request, "invitations.html", invitations=invitations, download=download, hours=hours)
