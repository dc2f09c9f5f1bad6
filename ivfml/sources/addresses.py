"""A database's address. It is kept in git, so it names its secrets and never holds them."""

import os
import re
from collections.abc import Callable
from pathlib import Path
from urllib.parse import quote

from sqlalchemy import URL, make_url
from sqlalchemy.exc import ArgumentError

from ivfml.errors import UsageError
from ivfml.sources.stops import Stop, StoppedError

Secrets = Callable[[str], str | None]
"""Gives the value of a Prefect secret, by its name."""

_NAMED = re.compile(r"\$\{(?:secret\.([a-z0-9-]+)|([A-Za-z_]\w*))}")
_MARK = "9" * 9
_SECRET = re.compile("pass(?!file)|pwd|secret|token|credential", re.IGNORECASE)
_NO_ADDRESS = "The database's address cannot be read. Write it as postgresql://USER@HOST/NAME, or give a SQLite file."


def of_file(address: str) -> str:
    """A SQLite file may be given by its path alone."""
    return f"sqlite:///{address}" if "://" not in address and Path(address).is_file() else address


def for_git(address: str) -> str:
    """The address as it is stored, with a SQLite file's whole path. Raises `UsageError` if it holds a password."""
    if _NAMED.fullmatch(address):
        return address
    address = of_file(address)
    url = _parsed(_NAMED.sub(_MARK, address))
    given = [(key, value) for key, values in url.normalized_query.items() for value in values]
    given += [(key, value) for _, text in given for key, value in re.findall(r"(\w+)=([^;&\s]*)", text)]
    if url.password not in (None, _MARK) or any(_SECRET.search(key) and value != _MARK for key, value in given):
        raise UsageError(
            "The database's address holds a password, and it would be kept in git. In its place write ${NAME} for an "
            "environment variable, or ${secret.NAME} for a Prefect secret, and put the address in single quotes."
        )
    if url.get_backend_name() == "sqlite" and not _NAMED.search(address):
        return f"sqlite:///{Path(url.database or '').resolve().as_posix()}"
    return address


def with_secrets(address: str, secrets: Secrets) -> URL:
    def value(found: re.Match[str]) -> str:
        secret, variable = found.groups()
        if not (text := secrets(secret) if secret else os.environ.get(variable)):
            lacking = f"Prefect has no secret {secret}" if secret else f"The variable {variable} is not set"
            raise StoppedError(Stop.DOWN, f"{lacking}, and the database's address needs it.")
        return text if found[0] == address or address.startswith("sqlite") else quote(text, safe="")

    url = _parsed(_NAMED.sub(value, address))
    return url.set(drivername="postgresql+psycopg") if url.drivername in ("postgres", "postgresql") else url


def _parsed(address: str) -> URL:
    try:
        return make_url(address)
    except (ArgumentError, ValueError):
        raise UsageError(_NO_ADDRESS) from None
