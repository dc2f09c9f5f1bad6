"""The OpenID Connect exchange with a provider, through Authlib: authorization code with PKCE, state and nonce.

Nothing of the provider is cached, so new keys need no restart, and an outage shows before a user is sent there.
"""

import logging
import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import requests
from authlib.common.errors import AuthlibBaseError
from authlib.integrations.base_client import BaseApp, FrameworkIntegration, OAuth2Mixin, OpenIDMixin
from authlib.integrations.requests_client import OAuth2Session
from joserfc.errors import JoseError

from ivfml.errors import IvfmlError
from ivfml.operations.accounts.provider import Identity
from ivfml.operations.accounts.provider_settings import SECRET, ProviderSettings

PATIENCE_SECONDS = 5
UNREACHABLE = "The sign-in service does not answer just now. Try again in a few minutes, or tell your IT department."
MISCONFIGURED = "This site could not complete the sign-in. Try again. The server's log has the cause."
log = logging.getLogger("ivfml.web")


class ProviderError(IvfmlError):
    """The provider is down, or its answer cannot be used. The message is for the person who is signing in."""


class _Client(OAuth2Mixin[requests.Response], OpenIDMixin, BaseApp[requests.Response]):
    client_cls = OAuth2Session


def begin(settings: ProviderSettings, return_to: str, *, afresh: bool) -> tuple[str, dict[str, str]]:
    """Where to send the browser, and what it must keep until it is back. `afresh` makes the provider ask who it is."""
    with _client(settings) as client:
        kept = client.create_authorization_url(return_to, **({"prompt": "login"} if afresh else {}))
    return kept.pop("url"), kept | {"return_to": return_to}


def finish(settings: ProviderSettings, kept: Mapping[str, str], code: str) -> Identity:
    with _client(settings) as client:
        token = client.fetch_access_token(kept["return_to"], code=code, code_verifier=kept["code_verifier"])
        if (signed := client.parse_id_token(token, kept["nonce"])) is None:
            raise KeyError("id_token")
        claims: dict[str, Any] = dict(signed)
        if {settings.groups_claim, settings.name_claim} - {*claims} and "userinfo_endpoint" in client.server_metadata:
            claims = client.userinfo(token={**token, "userinfo": signed}) | claims
    if settings.groups_claim not in claims:
        log.warning("The provider sent no claim %r, only: %s", settings.groups_claim, ", ".join(sorted(claims)))
    groups = claims.get(settings.groups_claim) or []
    name = next(filter(None, map(claims.get, (settings.name_claim, "email", "name"))), claims["sub"])
    return Identity(
        settings.issuer, str(claims["sub"]), str(name), [*map(str, groups if isinstance(groups, list) else [groups])]
    )


@contextmanager
def _client(settings: ProviderSettings) -> Iterator[_Client]:
    """A client whose failures are logged by their kind alone: their text may quote a token or the secret."""
    if not (secret := os.environ.get(SECRET, "").strip()):
        log.error("Nobody can sign in through the provider, because %s is not set.", SECRET)
        raise ProviderError(MISCONFIGURED)
    scope = " ".join(dict.fromkeys(("openid", *settings.scopes)))
    try:
        yield _Client(
            FrameworkIntegration("provider"),
            client_id=settings.client_id,
            client_secret=secret,
            server_metadata_url=f"{settings.issuer.rstrip('/')}/.well-known/openid-configuration",
            client_kwargs={"scope": scope, "code_challenge_method": "S256", "default_timeout": PATIENCE_SECONDS},
        )
    except (OSError, AuthlibBaseError, JoseError, ValueError, KeyError, RuntimeError) as error:
        status = getattr(getattr(error, "response", None), "status_code", 0)
        code = str(getattr(error, "error", status or "")).replace(secret, "")[:60]
        log.error("Sign-in through %s failed: %s %r", settings.issuer, type(error).__name__, code)
        down = isinstance(error, requests.ConnectionError | requests.Timeout) or status >= 500
        raise ProviderError(UNREACHABLE if down else MISCONFIGURED) from None
