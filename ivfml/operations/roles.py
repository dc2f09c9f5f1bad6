"""Kinds of account and their roles. They are defined here so that the command line need not import the server."""

from enum import StrEnum
from typing import Self

from ivfml.errors import UsageError

HOST, PORT = "127.0.0.1", 8000
ADDRESS = f"http://{HOST}:{PORT}"
"""Where `ivfml serve` listens by default."""
LOOPBACK = (HOST, "localhost", "::1")


class AccountKind(StrEnum):
    USER = "user"
    TOKEN = "token"


class Role(StrEnum):
    VIEWER = "viewer"
    """Reads pages and gets predictions."""
    REVIEWER = "reviewer"
    """Also approves, rejects and rolls back."""
    ADMINISTRATOR = "administrator"
    """Also invites, changes and removes people."""

    @classmethod
    def named(cls, name: str) -> Self:
        spelled = name.strip().casefold()
        try:
            return cls("administrator" if spelled == "admin" else spelled)
        except ValueError:
            raise UsageError("A role is viewer, reviewer or administrator.") from None
