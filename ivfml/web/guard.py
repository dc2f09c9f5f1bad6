"""Checks every request's credential, role and clinic, and every form's CSRF token."""

from collections.abc import AsyncIterator
from typing import Annotated

from fastapi import APIRouter, Depends, HTTPException, Request
from fastapi.security.utils import get_authorization_scheme_param
from starlette.datastructures import FormData, MutableHeaders
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from ivfml.operations.accounts import Account, Purpose
from ivfml.operations.roles import AccountKind
from ivfml.web.addresses import SIGN_IN, SIGN_OUT
from ivfml.web.failures import failure, is_api
from ivfml.web.form_tokens import FIELD, browser, read_token
from ivfml.web.interruptions import OutdatedFormError, ask_to_sign_in
from ivfml.web.site import account, site, visible, workspace

POLICY = (
    "default-src 'none'; style-src 'unsafe-inline'; img-src data:; form-action 'self'; frame-ancestors 'none'; "
    "base-uri 'none'"
)
HEADERS = {
    "content-security-policy": POLICY,
    "cache-control": "no-store",
    "referrer-policy": "no-referrer",
    "x-content-type-options": "nosniff",
}


class Guard:
    """Checks the credential before routing, so a new route cannot forget to."""

    def __init__(self, app: ASGIApp) -> None:
        self.app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                for name, value in HEADERS.items():
                    headers.setdefault(name, value)
            await send(message)

        answer = self.app
        request = Request(scope)
        scope["user"] = _identify(request)
        # Someone whose session has ended can still finish signing out.
        path = scope["path"]
        is_open = f"{path}/".startswith(f"{SIGN_IN}/") or (path == SIGN_OUT and "key" in request.session)
        if scope["user"] is None and not is_open:
            answer = ask_to_sign_in
            if is_api(request):
                answer = failure(request, 401, "Send a valid token as 'Authorization: Bearer TOKEN'.")
                answer.headers["WWW-Authenticate"] = "Bearer"
        await answer(scope, receive, send_with_headers)


def _identify(request: Request) -> Account | None:
    accounts = site(request).accounts
    scheme, token = get_authorization_scheme_param(request.headers.get("authorization"))
    if scheme.lower() == "bearer":
        return accounts.keys.holder(token, Purpose.TOKEN)
    # The API has no CSRF tokens, so a browser's cookie may only read from it.
    if "key" in request.session and (request.method == "GET" or not is_api(request)):
        return accounts.keys.holder(request.session["key"], Purpose.SESSION)
    return None


async def own_clinic(request: Request) -> None:
    if request.path_params["clinic"] not in visible(request):
        raise HTTPException(403, "Your account has no access to this clinic.")


def known_clinic(request: Request, clinic: str) -> None:
    workspace(request).require(clinic)


def for_one_clinic() -> APIRouter:
    return APIRouter(prefix="/clinics/{clinic}", dependencies=[Depends(own_clinic), Depends(known_clinic)])


async def reviewer(request: Request) -> None:
    if not account(request).reviews:
        raise HTTPException(403, "Only a reviewer can approve, reject, roll back or acknowledge.")


async def administrator(request: Request) -> None:
    if not account(request).administers:
        raise HTTPException(403, "Only an administrator can see and change people.")


async def person(request: Request) -> None:
    if account(request).kind is not AccountKind.USER:
        raise HTTPException(403, "A token has no password.")


async def _posted(request: Request) -> FormData:
    return _from_here(request, await request.form(max_files=0))


async def uploaded(request: Request) -> AsyncIterator[FormData]:
    """A form with one file, from one of our own pages."""
    async with request.form(max_files=1) as form:
        yield _from_here(request, form)


def _from_here(request: Request, form: FormData) -> FormData:
    if read_token(request, form.get(FIELD)).browser != browser(request):
        raise OutdatedFormError(form)
    return form


Posted = Annotated[FormData, Depends(_posted)]
"""A form that came from one of our own pages."""
