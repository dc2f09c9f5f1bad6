"""The form behind an answer, sealed in the answer's address.

The browser is told to store nothing, so it cannot go back to the answer to a POST. It can to an address. That opens
only for the same user in the same browser until she signs out, so a history or a proxy's log gives nothing away.
"""

import hmac
import json
import zlib
from base64 import urlsafe_b64encode
from collections.abc import Mapping

from cryptography.fernet import Fernet, InvalidToken
from fastapi import HTTPException, Request, Response

from ivfml.web.form_tokens import FIELD, browser
from ivfml.web.site import account, redirect, site

HOURS_VALID = 12
_LONGEST = 4000
"""Proxies refuse much longer addresses."""


def typed_in(form: Mapping[str, object]) -> dict[str, str]:
    return {name: text for name, value in form.items() if name != FIELD and (text := str(value).strip())}


def to_answer(request: Request, page: str, typed: Mapping[str, str]) -> Response:
    sealed = _seal(request).encrypt(zlib.compress(json.dumps(typed).encode())).decode()
    if len(sealed) > _LONGEST:
        raise HTTPException(413, "The form holds far more text than a patient's details take. Go back and shorten it.")
    return redirect(f"{page}?visit={sealed}")


def recalled(request: Request, visit: str) -> dict[str, str] | None:
    try:
        return dict(json.loads(zlib.decompress(_seal(request).decrypt(visit.encode(), 3600 * HOURS_VALID))))
    except InvalidToken:
        return None


def _seal(request: Request) -> Fernet:
    whose = json.dumps(["visit", browser(request), account(request).name, request.path_params["clinic"]])
    return Fernet(urlsafe_b64encode(hmac.digest(site(request).settings.secret.encode(), whose.encode(), "sha256")))
