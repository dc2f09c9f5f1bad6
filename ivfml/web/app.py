"""The web application, and the one process that serves it."""

import hashlib
from importlib.metadata import version
from pathlib import Path

import uvicorn
from fastapi import FastAPI
from starlette.middleware import Middleware
from starlette.middleware.body_limit import RequestBodyLimitMiddleware
from starlette.middleware.sessions import SessionMiddleware

from ivfml.errors import UsageError
from ivfml.operations.opening import OpenWorkspace
from ivfml.web import (
    api,
    consultation,
    counselling,
    interruptions,
    meeting,
    oversight,
    pages,
    people,
    provider_sign_in,
    reviews,
    sign_in,
)
from ivfml.web.failures import explain_failures
from ivfml.web.guard import Guard
from ivfml.web.interruptions import OutdatedFormError
from ivfml.web.predictions import Singles
from ivfml.web.site import LARGEST_FORM, Site
from ivfml.web.unhandled_errors import LARGEST_BODY, UnhandledErrors

# Far longer than the session in it, so that an ended session can be explained and a page left open still works.
COOKIE_SECONDS = 365 * 24 * 3600


def create_app(workspace: OpenWorkspace, *, https: bool = False) -> FastAPI:
    site = Site.of(workspace)
    sessions = Middleware(
        SessionMiddleware,
        secret_key=site.settings.secret,
        # Browsers share cookies between ports, so each workspace names its own.
        session_cookie=f"ivfml-{hashlib.sha256(site.settings.secret.encode()).hexdigest()[:8]}",
        max_age=COOKIE_SECONDS,
        https_only=https,
    )
    limit = Middleware(RequestBodyLimitMiddleware, max_body_size=LARGEST_BODY)
    app = FastAPI(
        title="ivfml",
        summary="Predictions from each clinic's champion models.",
        version=version("ivfml"),
        # FastAPI's own documentation pages load scripts from the internet.
        docs_url=None,
        redoc_url=None,
        telemetry={"tracing": False, "metrics": False, "logs": False, "auto_configure": False},
        middleware=[sessions, Middleware(UnhandledErrors), Middleware(Guard), limit],
    )
    app.state.site, app.state.singles = site, Singles(site.workspace)
    explain_failures(app)
    app.add_exception_handler(OutdatedFormError, sign_in.outdated_form)
    app.include_router(api.model_router)
    app.include_router(api.router)
    app.include_router(consultation.clinic_router, include_in_schema=False, max_body_size=LARGEST_FORM)
    for module in (oversight, pages, meeting, counselling):
        app.include_router(module.router, include_in_schema=False, max_body_size=LARGEST_FORM)
        app.include_router(module.clinic_router, include_in_schema=False, max_body_size=LARGEST_FORM)
    for router in (reviews.clinic_router, sign_in.router, provider_sign_in.router, interruptions.router):
        app.include_router(router, include_in_schema=False, max_body_size=LARGEST_FORM)
    app.include_router(people.router, include_in_schema=False, max_body_size=people.LARGEST_UPLOAD)

    # The guard checks tokens before routing, so FastAPI cannot find the scheme by itself.
    described = app.openapi()
    described["components"]["securitySchemes"] = {"token": {"type": "http", "scheme": "bearer"}}
    described["security"] = [{"token": []}]
    return app


def server(app: FastAPI, certificate: Path | None = None, key: Path | None = None) -> uvicorn.Server:
    # There is no access log: a sign-in link is a URL.
    config = uvicorn.Config(
        app,
        access_log=False,
        log_level="warning",
        server_header=False,
        ws="none",
        lifespan="off",
        timeout_graceful_shutdown=5,
        ssl_certfile=certificate,
        ssl_keyfile=key,
    )
    try:
        config.load()
    except OSError as error:
        raise UsageError(f"Cannot use the certificate and key: {error}") from None
    return uvicorn.Server(config)
