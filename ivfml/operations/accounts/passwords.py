"""Setting and checking passwords, and pausing a name after wrong ones."""

import hashlib
import secrets
import threading
import time
from functools import cache

import sqlalchemy as sql
from werkzeug.security import check_password_hash, generate_password_hash

from ivfml.errors import UsageError
from ivfml.operations.accounts import names
from ivfml.operations.accounts.keys import keep_only_session
from ivfml.operations.accounts.tables import ACCOUNTS, KEYS, TRIES

SHORTEST_PASSWORD = 12
MOST_TRIES = 5
PAUSE_SECONDS = 300
# A hash takes 32 MiB, so one runs at a time.
_hashing = threading.Lock()


class PausedError(UsageError):
    """A name has had too many wrong passwords."""


class Passwords:
    def __init__(self, engine: sql.Engine) -> None:
        self._engine = engine

    def set(self, name: str, password: str, *, session: str, renewed: str) -> None:
        """Set a password, and sign the user out everywhere but in `session`, which goes on under the key `renewed`."""
        if len(password) < SHORTEST_PASSWORD:
            raise UsageError(f"A password needs at least {SHORTEST_PASSWORD} characters.")
        with _hashing:
            hashed = generate_password_hash(password)
        with self._engine.begin() as database:
            _store(database, name, hashed)
            keep_only_session(database, name, session, renewed)

    def forget(self, name: str) -> None:
        """Forget a user's password, sessions, links and pause."""
        with self._engine.begin() as database:
            _store(database, name, None)
            database.execute(KEYS.delete().where(KEYS.c.account == name))

    def accepts(self, name: str, *passwords: str) -> bool:
        """Whether one of these is the user's. A few wrong tries pause the name, known or not, on every server."""
        with _hashing:
            self._count_try(name)
            with self._engine.connect() as database:
                stored = database.scalar(sql.select(ACCOUNTS.c.password).where(ACCOUNTS.c.name == name))
            if not any(check_password_hash(stored or _decoy(), password) for password in passwords):
                return False
            with self._engine.begin() as database:
                forget_tries(database, name)
        return True

    def _count_try(self, name: str) -> None:
        """The try is stored before it is counted, so that tries at several servers at once cannot all be the fifth."""
        now, own = time.time(), TRIES.c.name == _try_key(name)
        with self._engine.begin() as database:
            database.execute(TRIES.delete().where(TRIES.c.expires < now))
            added = TRIES.insert().values(name=_try_key(name), expires=now + PAUSE_SECONDS)
            number = database.scalar(added.returning(TRIES.c.id))
        with self._engine.begin() as database:
            if database.execute(sql.select(sql.func.count()).where(own)).scalar_one() <= MOST_TRIES:
                # The pause runs from the last try that was allowed.
                database.execute(TRIES.update().where(own).values(expires=now + PAUSE_SECONDS))
                return
            database.execute(TRIES.delete().where(TRIES.c.id == number))
        raise PausedError(f"Too many tries. Wait {PAUSE_SECONDS // 60} minutes, or ask for a new sign-in link.")


def forget_tries(database: sql.Connection, name: str) -> None:
    database.execute(TRIES.delete().where(TRIES.c.name == _try_key(name)))


def _store(database: sql.Connection, name: str, hashed: str | None) -> None:
    database.execute(ACCOUNTS.update().where(ACCOUNTS.c.name == name).values(password=hashed))
    forget_tries(database, name)


def _try_key(name: str) -> str:
    return hashlib.sha256(names.folded(name).encode()).hexdigest()


@cache
def _decoy() -> str:
    """A hash that nothing matches, so that an unknown name takes as long as a wrong password."""
    return generate_password_hash(secrets.token_urlsafe())
