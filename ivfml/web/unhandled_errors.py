"""Responses for errors outside the routes: a body that is too large, an unreachable record, and our own bugs."""

import logging
import traceback

from fastapi import Request
from starlette.requests import ClientDisconnect
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from ivfml.errors import IvfmlError
from ivfml.web.failures import failure, is_api

LARGEST_BODY = 16 * 2**20
log = logging.getLogger("ivfml.web")


class UnhandledErrors:
    def __init__(self, app: ASGIApp) -> None:
        self.app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        request = Request(scope)
        if not (status := await self._attempt(scope, receive, send)):
            return
        details = {
            413: f"The body is over {LARGEST_BODY >> 20} MiB." if is_api(request) else "Shorten it, and try again.",
            500: "The server could not answer. Its log says where it failed.",
            503: "The server cannot reach its records. Try again shortly.",
        }
        answer = failure(request, status, details[status])
        if status == 503:
            answer.headers["Retry-After"] = "5"
        await answer(scope, receive, send)

    async def _attempt(self, scope: Scope, receive: Receive, send: Send) -> int:
        """Let the application answer. Returns the status with which to answer in its place, or 0."""
        too_large = False

        async def send_unless_too_large(message: Message) -> None:
            # Starlette's limit answers in plain text, whatever the application's handlers say.
            nonlocal too_large
            too_large = too_large or message.get("status") == 413
            if not too_large:
                await send(message)

        try:
            await self.app(scope, receive, send_unless_too_large)
        except ClientDisconnect:
            pass
        except IvfmlError as error:
            # The cause may name the database's host, so it goes to the log and not to the caller.
            log.error("%s", error)
            return 503
        except Exception as error:
            # Without its message, which may quote a patient's values.
            where = "".join(traceback.format_tb(error.__traceback__))
            log.error("%s while serving a request:\n%s", type(error).__name__, where)
            return 500
        return 413 if too_large else 0
