"""Getting people back to what they were doing when their session ended.

The address that they wanted travels through the sign-in page in a hidden field. A form is held for the user who filled
it in, in that browser, however she signs in again. It is sent only when she presses a button.
"""

from collections.abc import Iterable
from urllib.parse import parse_qsl, unquote, urlencode, urlsplit

from fastapi import APIRouter, Request, Response
from starlette.concurrency import run_in_threadpool
from starlette.datastructures import FormData
from starlette.middleware.body_limit import RequestBodyLimitMiddleware
from starlette.types import Receive, Scope, Send

from ivfml.operations.accounts import Purpose
from ivfml.operations.accounts.held_forms import HeldForm
from ivfml.web.addresses import ACCOUNT, PEOPLE, RESUME, SIGN_IN, SIGN_OUT, own_address, page_of, with_query
from ivfml.web.form_tokens import FIELD, read_token
from ivfml.web.site import LARGEST_FORM, account, redirect, render, site

NEVER_HELD = (SIGN_IN, SIGN_OUT, ACCOUNT, PEOPLE)
SESSION_ENDED = "Your session has ended: its time ran out, or your password or account was changed."

router = APIRouter()


class OutdatedFormError(Exception):
    """A form lacks this browser's CSRF token: its cookie was cleared, or another site sent it."""

    def __init__(self, form: FormData) -> None:
        self.form = form


def sign_in_page(
    request: Request, status: int, then: object = "/", *, problem: str = "", notice: str = "", name: str = ""
) -> Response:
    provider = site(request).accounts.provider.settings()
    shown = {"problem": problem, "notice": notice, "name": name, "provider": provider and provider.title}
    return render(request, "sign_in.html", status, then=own_address(then), **shown)


def begin_session(request: Request, name: str, then: object = "/", seconds: float | None = None) -> Response:
    """Replace any session of this browser, and lead on. Its CSRF token stays, so that forms in other tabs work."""
    accounts = site(request).accounts
    accounts.keys.end_session(request.session.get("key", ""))
    request.session["key"] = accounts.keys.issue(name, Purpose.SESSION, seconds)
    request.session.pop("signed_out", None)
    if "held" in request.session and accounts.held.waiting(name, request.session["held"]):
        return redirect(f"{RESUME}?{urlencode({'then': own_address(then)})}")
    return redirect(own_address(then))


def filled_in(request: Request, fields: Iterable[tuple[str, object]]) -> tuple[str, HeldForm | None]:
    """Who filled in a posted form, and the form if it may be offered to her again."""
    typed = [(name, str(value)) for name, value in fields]
    author = read_token(request, dict(typed).get(FIELD)).author
    if not author or request.scope["path"].startswith(NEVER_HELD):
        return author, None
    return author, HeldForm(with_query(request.scope["path"], request), [each for each in typed if each[0] != FIELD])


def offer_again(request: Request, forms: Iterable[HeldForm], then: str, status: int = 200) -> Response:
    shown = []
    for form in forms:
        address = urlsplit(form.address)
        shown.append((form, unquote(address.path).split("/")[1:], dict(parse_qsl(address.query) + form.fields)))
    return render(request, "resume.html", status, forms=shown, then=own_address(then))


@router.get(RESUME)
def resume(request: Request, then: str = "/") -> Response:
    key = request.session.get("held")
    forms = site(request).accounts.held.take(account(request).name, key) if key else []
    return offer_again(request, forms, then) if forms else redirect(own_address(then))


def _interrupted(request: Request, body: bytes) -> Response:
    if request.method != "POST":
        notice = SESSION_ENDED if "key" in request.session else ""
        return sign_in_page(request, 401, with_query(request.scope["path"], request), notice=notice)
    author, form = filled_in(request, parse_qsl(body.decode("latin-1"), keep_blank_values=True))
    remedy = "Sign in, and then do it again."
    if form:
        request.session["held"] = site(request).accounts.held.hold(author, request.session.get("held"), form)
        remedy = f"What you entered is kept for {author}, in this browser. Sign in to go on."
    return sign_in_page(request, 401, page_of(request), notice=f"{SESSION_ENDED} Nothing was changed. {remedy}")


async def _ask_to_sign_in(scope: Scope, receive: Receive, send: Send) -> None:
    request = Request(scope, receive)
    page = await run_in_threadpool(_interrupted, request, await request.body())
    page.headers["WWW-Authenticate"] = "Bearer"
    await page(scope, receive, send)


ask_to_sign_in = RequestBodyLimitMiddleware(_ask_to_sign_in, LARGEST_FORM)
