"""The users as an administrator sees them: who has joined, and who has yet to."""

import time
from dataclasses import dataclass
from datetime import UTC, datetime
from enum import StrEnum

import sqlalchemy as sql

from ivfml.operations.accounts.account import Account
from ivfml.operations.accounts.keys import Purpose
from ivfml.operations.accounts.store import Accounts
from ivfml.operations.accounts.tables import KEYS, VISITS
from ivfml.operations.roles import AccountKind


class Status(StrEnum):
    JOINED = "joined"
    INVITED = "invited"
    INVITATION_EXPIRED = "invitation_expired"


@dataclass(frozen=True)
class Person:
    account: Account
    status: Status
    last_sign_in: datetime | None

    @property
    def signs_in_by(self) -> str:
        return "provider" if self.account.from_provider else "password" if self.account.has_password else "link"


def roster(accounts: Accounts) -> list[Person]:
    with accounts.engine.connect() as database:
        visits = {row.account: datetime.fromtimestamp(row.at, UTC) for row in database.execute(VISITS.select())}
        keys = database.execute(sql.select(KEYS.c.account, KEYS.c.purpose).where(KEYS.c.expires > time.time()))
        live = {(row.account, row.purpose) for row in keys}

    def status(user: Account) -> Status:
        if user.name in visits or not user.needs_link or (user.name, Purpose.SESSION) in live:
            return Status.JOINED
        return Status.INVITED if (user.name, Purpose.LINK) in live else Status.INVITATION_EXPIRED

    users = sorted(accounts.all(AccountKind.USER), key=lambda user: user.name.casefold())
    return [Person(user, status(user), visits.get(user.name)) for user in users]
