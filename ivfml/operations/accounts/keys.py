"""The secrets that stand for an account: sign-in links, sessions and tokens."""

import hashlib
import secrets
import time
from enum import StrEnum

import sqlalchemy as sql

from ivfml.errors import UsageError
from ivfml.operations.accounts.account import ROWS, Account
from ivfml.operations.accounts.tables import KEYS, VISITS, lock_account

HOUR = 3600
DOUBLE_CLICK_SECONDS = 20


class Purpose(StrEnum):
    LINK = "link"
    SESSION = "session"
    TOKEN = "token"


LIFETIME = {Purpose.LINK: 72 * HOUR, Purpose.SESSION: 12 * HOUR}
_HOLDER = ROWS.join(KEYS, KEYS.c.account == ROWS.selected_columns.name).where(
    KEYS.c.digest == sql.bindparam("wanted"),
    KEYS.c.purpose == sql.bindparam("use"),
    KEYS.c.expires.is_(None) | (KEYS.c.expires > sql.bindparam("now")),
)


class Keys:
    def __init__(self, engine: sql.Engine) -> None:
        self._engine = engine

    def issue(self, name: str, purpose: Purpose, seconds: float | None = None) -> str:
        key, now = f"ivf_{secrets.token_urlsafe(32)}", time.time()
        seconds = seconds or LIFETIME.get(purpose)
        with self._engine.begin() as database:
            if not lock_account(database, name):
                raise UsageError(f"{name} has just been removed.")
            database.execute(KEYS.delete().where(KEYS.c.expires < now))
            expires = now + seconds if seconds else None
            database.execute(KEYS.insert().values(digest=digest(key), account=name, purpose=purpose, expires=expires))
            if purpose is Purpose.SESSION:
                database.execute(VISITS.delete().where(VISITS.c.account == name))
                database.execute(VISITS.insert().values(account=name, at=now))
        return key

    def holder(self, key: str, purpose: Purpose) -> Account | None:
        with self._engine.connect() as database:
            row = database.execute(_HOLDER, {"wanted": digest(key), "use": purpose, "now": time.time()}).first()
        return None if row is None else Account.of(row)

    def spend_link(self, key: str, browser: str) -> str | None:
        """Use a link up, and return its user's name. Her other links are used up with it.

        For a few seconds it still works for the same browser, which drops the first answer to a double click.
        """
        now, bound, is_link = time.time(), digest(f"{key} {browser}"), KEYS.c.purpose == Purpose.LINK
        usable = KEYS.c.digest.in_([digest(key), bound]), is_link, KEYS.c.expires > now
        spend = KEYS.update().where(*usable).values(digest=bound, expires=now + DOUBLE_CLICK_SECONDS)
        with self._engine.begin() as database:
            name: str | None = database.scalar(spend.returning(KEYS.c.account))
            database.execute(KEYS.delete().where(KEYS.c.account == name, is_link, KEYS.c.digest != bound))
        return name

    def end_session(self, key: str) -> None:
        with self._engine.begin() as database:
            database.execute(KEYS.delete().where(KEYS.c.digest == digest(key)))


def keep_only_session(database: sql.Connection, name: str, old: str, new: str) -> None:
    """End a user's links and sessions, and give her browser the key `new`. Its `old` one outlasts a double click."""
    now = time.time()
    database.execute(KEYS.delete().where(KEYS.c.account == name, KEYS.c.digest != digest(old)))
    soon = now + DOUBLE_CLICK_SECONDS
    database.execute(KEYS.update().where(KEYS.c.digest == digest(old), KEYS.c.expires > soon).values(expires=soon))
    expires = now + LIFETIME[Purpose.SESSION]
    database.execute(KEYS.insert().values(digest=digest(new), account=name, purpose=Purpose.SESSION, expires=expires))


def digest(key: str) -> str:
    # A key is 256 random bits, so a fast hash is enough.
    return hashlib.sha256(key.encode()).hexdigest()
