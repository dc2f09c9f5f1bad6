"""Signing in with a one-time link or a password, setting a password, and signing out."""

import hashlib
import hmac
from base64 import b64encode

from fastapi import APIRouter, Depends, HTTPException, Request, Response

from ivfml.errors import UsageError
from ivfml.operations.accounts import Purpose
from ivfml.operations.accounts.granting import LINK_PATH
from ivfml.operations.accounts.passwords import SHORTEST_PASSWORD, PausedError
from ivfml.web.addresses import ACCOUNT, SIGN_IN, SIGN_OUT, page_of
from ivfml.web.failures import failure
from ivfml.web.form_tokens import browser
from ivfml.web.guard import POLICY, Posted, person
from ivfml.web.interruptions import OutdatedFormError, begin_session, filled_in, offer_again, sign_in_page
from ivfml.web.site import account, announce, redirect, render, site

USED_LINK = "This link has been used or has expired. Sign in with your password, or ask for a new link."
# Moves a link's key from the address into the form. Without scripts, the user pastes the link there.
READ_LINK = (
    "const form = document.forms.opening; const read = () => { if (!location.hash) return;"
    " form.link.value = location.hash; history.replaceState(null, '', location.pathname); form.submit(); };"
    " addEventListener('hashchange', read); read();"
)

router = APIRouter()


@router.get(SIGN_IN)
def sign_in_form(request: Request, key: str = "") -> Response:
    if key:
        return _whose_link(request, key)
    return redirect("/") if request.scope["user"] else sign_in_page(request, 200)


@router.get(LINK_PATH)
def link_form(request: Request) -> Response:
    page = render(request, "open_link.html", script=READ_LINK)
    script = b64encode(hashlib.sha256(READ_LINK.encode()).digest()).decode()
    page.headers["Content-Security-Policy"] = f"{POLICY}; script-src 'sha256-{script}'"
    return page


@router.post(LINK_PATH)
def open_link(request: Request, form: Posted) -> Response:
    return _whose_link(request, str(form.get("link", "")).rpartition("#")[2].strip())


@router.post(SIGN_IN)
def sign_in(request: Request, form: Posted) -> Response:
    accounts = site(request).accounts
    if key := str(form.get("key", "")):
        if name := accounts.keys.spend_link(key, browser(request)):
            return begin_session(request, name)
        return sign_in_page(request, 401, problem=USED_LINK)
    name, then = str(form.get("name", ""))[:200], form.get("then")
    try:
        user = accounts.with_password(name, str(form.get("password", "")))
    except PausedError as error:
        return sign_in_page(request, 429, then, problem=str(error), name=name)
    if user is None:
        return sign_in_page(request, 401, then, problem="The name or password is wrong.", name=name)
    return begin_session(request, user.name, then)


@router.post(SIGN_OUT)
def sign_out(request: Request, _: Posted) -> Response:
    site(request).accounts.keys.end_session(request.session.get("key", ""))
    request.session.clear()
    request.session["signed_out"] = True
    announce(request, "You are signed out.")
    return redirect(SIGN_IN)


@router.get(ACCOUNT, dependencies=[Depends(person)])
def account_page(request: Request) -> Response:
    return _account_page(request)


@router.post(ACCOUNT, dependencies=[Depends(person)])
def set_password(request: Request, form: Posted) -> Response:
    user, passwords, session = account(request), site(request).accounts.passwords, request.session["key"]
    if user.from_provider:
        raise HTTPException(403, "You sign in through your organisation, which keeps your password.")
    current, password = str(form.get("current", "")), str(form.get("password", ""))
    # Both halves of a double click arrive at the same key, in whichever order they are answered.
    renewed = hmac.new(site(request).settings.secret.encode(), f"renew {session}".encode(), "sha256").hexdigest()
    try:
        # The second half finds the new password already in place.
        if user.has_password and not passwords.accepts(user.name, current, password):
            return _account_page(request, 403, "The current password is wrong.")
        if password != form.get("again"):
            return _account_page(request, 422, "The two new passwords differ.")
        passwords.set(user.name, password, session=session, renewed=renewed)
    except UsageError as error:
        return _account_page(request, 429 if isinstance(error, PausedError) else 422, str(error))
    request.session["key"] = renewed
    announce(request, f"Your password is {'changed' if current else 'set'}. Other browsers are signed out.")
    return redirect(ACCOUNT)


def outdated_form(request: Request, error: Exception) -> Response:
    """Offer a sign-in, or a form of this user's own, again."""
    assert isinstance(error, OutdatedFormError)
    form = error.form
    if request.scope["path"] == SIGN_IN and "key" in form:
        return _whose_link(request, str(form["key"]))
    if request.scope["path"].startswith(SIGN_IN):
        notice = "This page had been open for a long time. Sign in once more."
        return sign_in_page(request, 403, form.get("then"), notice=notice, name=str(form.get("name", "")))
    author, held = filled_in(request, form.multi_items())
    if held and author == account(request).name:
        return offer_again(request, [held], page_of(request), 403)
    return failure(request, 403, "Go back, reload the page and try again.", title="That page was out of date")


def _whose_link(request: Request, key: str) -> Response:
    """Opening a link does not use it up, because mail scanners open links. The button on this page does."""
    if invited := site(request).accounts.keys.holder(key, Purpose.LINK):
        return render(request, "link.html", invited=invited, key=key)
    return sign_in_page(request, 401, problem=USED_LINK)


def _account_page(request: Request, status: int = 200, problem: str = "") -> Response:
    return render(request, "account.html", status, problem=problem, shortest=SHORTEST_PASSWORD)
