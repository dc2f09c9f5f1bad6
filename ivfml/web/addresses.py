"""Addresses that signing in needs, and the page to which a form's address belongs."""

import re
from pathlib import PurePosixPath
from urllib.parse import quote

from fastapi import Request
from fastapi.routing import iter_route_contexts
from starlette.routing import compile_path

SIGN_IN, SIGN_OUT, ACCOUNT, PEOPLE, RESUME = "/sign-in", "/sign-out", "/account", "/people", "/resume"
OWN_ADDRESS = re.compile(r"/(?![/\\])[!-~]*")


def own_address(typed: object) -> str:
    """An address on this site, or else its first page."""
    return str(typed) if OWN_ADDRESS.fullmatch(str(typed)) else "/"


def with_query(path: str, request: Request) -> str:
    query = request.scope["query_string"].decode("latin-1")
    return own_address(quote(path) + (f"?{query}" if query else ""))


def page_of(request: Request) -> str:
    """The nearest page at or above the request's address: the clinic's, or else the same page for the network."""
    routes = iter_route_contexts(request.app.routes)
    pages = [compile_path(route.path)[0] for route in routes if route.path and "GET" in (route.methods or ())]
    path = PurePosixPath(request.scope["path"])
    nearby = (
        each for above in map(str, (path, *path.parents)) for each in (above, re.sub("^/clinics/[^/]+", "", above))
    )
    return with_query(next((each for each in nearby if any(page.match(each) for page in pages)), "/"), request)
