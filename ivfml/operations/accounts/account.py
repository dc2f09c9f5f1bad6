"""One account, and what it may do."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Any, Self

import sqlalchemy as sql

from ivfml.errors import UsageError
from ivfml.operations.accounts.tables import ACCOUNTS, IDENTITIES
from ivfml.operations.roles import AccountKind, Role
from ivfml.operations.visibility import Visible

ROWS = sql.select(ACCOUNTS, IDENTITIES.c.subject).select_from(ACCOUNTS.outerjoin(IDENTITIES))


@dataclass(frozen=True)
class Account:
    name: str
    kind: AccountKind
    role: Role
    clinics: tuple[str, ...] | None
    """None is every clinic, those added later too."""
    has_password: bool = False
    from_provider: bool = False

    @classmethod
    def of(cls, row: sql.Row[Any]) -> Self:
        """From one of `ROWS`."""
        clinics = None if row.clinics is None else tuple(row.clinics)
        ways_in = row.password is not None, row.subject is not None
        return cls(row.name, AccountKind(row.kind), Role(row.role), clinics, *ways_in)

    @property
    def visible(self) -> Visible:
        return Visible(None if self.clinics is None else frozenset(self.clinics))

    @property
    def reviews(self) -> bool:
        return self.role is not Role.VIEWER

    @property
    def administers(self) -> bool:
        return self.role is Role.ADMINISTRATOR

    @property
    def needs_link(self) -> bool:
        """Whether a link is the user's only way in."""
        return not (self.has_password or self.from_provider)

    @property
    def actor(self) -> str:
        """The account's name as the promotion history records it."""
        return self.name if self.kind is AccountKind.USER else f"token:{self.name}"


def scope(role: Role, clinics: Collection[str] | None) -> list[str] | None:
    """The clinics as they are stored, if they go with the role."""
    if role is Role.ADMINISTRATOR and clinics is not None:
        raise UsageError("An administrator can give anyone any clinic, and so must have all clinics.")
    return None if clinics is None else sorted(set(clinics))
