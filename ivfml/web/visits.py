"""The forms behind the answers that are on show.

An answer to a POST cannot be gone back to, since the browser is told to store nothing. So a form is kept in this
process's memory, for its author alone, and the answer has an address that says nothing of the patient.
"""

import secrets
import threading
import time
from collections.abc import Mapping
from dataclasses import dataclass, field

from fastapi import Request, Response

from ivfml.web.form_tokens import FIELD
from ivfml.web.site import account, redirect

HOURS_KEPT, MOST_KEPT = 12, 5000


@dataclass(frozen=True)
class Visits:
    _kept: dict[tuple[str, str], tuple[float, Mapping[str, str]]] = field(default_factory=dict)
    _lock: threading.Lock = field(default_factory=threading.Lock)

    def keep(self, author: str, typed: Mapping[str, str]) -> str:
        key = secrets.token_urlsafe(16)
        with self._lock:
            self._kept[author, key] = time.time(), typed
            self._forget()
        return key

    def get(self, author: str, key: str) -> Mapping[str, str] | None:
        with self._lock:
            self._forget()
            return self._kept[author, key][1] if (author, key) in self._kept else None

    def _forget(self) -> None:
        for oldest in iter(lambda: next(iter(self._kept), None), None):
            if len(self._kept) <= MOST_KEPT and self._kept[oldest][0] > time.time() - 3600 * HOURS_KEPT:
                return
            del self._kept[oldest]


def typed_in(form: Mapping[str, object]) -> dict[str, str]:
    return {name: text for name, value in form.items() if name != FIELD and (text := str(value).strip())}


def to_answer(request: Request, page: str, typed: Mapping[str, str]) -> Response:
    return redirect(f"{page}?visit={request.app.state.visits.keep(_author(request), typed)}")


def recalled(request: Request, visit: str) -> Mapping[str, str] | None:
    visits: Visits = request.app.state.visits
    return visits.get(_author(request), visit)


def _author(request: Request) -> str:
    """With the clinic, whose units and columns a form is in."""
    return f"{request.path_params['clinic']} {account(request).kind} {account(request).name}"
