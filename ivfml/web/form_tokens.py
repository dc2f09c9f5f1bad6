"""The token in every form. It ties the form to one browser, against CSRF, and names the user to whom it was shown."""

import secrets
from collections.abc import Callable
from typing import NamedTuple

from fastapi import Request
from itsdangerous import BadData, URLSafeSerializer
from markupsafe import Markup

FIELD = "csrf_token"


class FormToken(NamedTuple):
    browser: str = ""
    author: str = ""


def browser(request: Request) -> str:
    """It lasts until the browser signs out, so a form that was left open still works."""
    if "csrf" not in request.session:
        request.session["csrf"] = secrets.token_urlsafe(24)
    return str(request.session["csrf"])


def hidden_field(request: Request) -> Callable[..., Markup]:
    user = request.scope.get("user")
    token = _signer(request).dumps(FormToken(browser(request), user.name if user else ""))
    return lambda **_: Markup('<input name="{}" type="hidden" value="{}">').format(FIELD, token)


def read_token(request: Request, token: object) -> FormToken:
    try:
        return FormToken(*_signer(request).loads(str(token)))
    except BadData:
        return FormToken()


def _signer(request: Request) -> URLSafeSerializer:
    return URLSafeSerializer(request.app.state.site.settings.secret, salt="form")
