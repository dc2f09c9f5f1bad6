"""Forms that wait for their author to sign in again.

They may hold a patient's values, so each is encrypted with a key that only her browser has.
"""

import json
import time
from typing import NamedTuple

import sqlalchemy as sql

from ivfml.operations.accounts.keys import DOUBLE_CLICK_SECONDS, HOUR, digest
from ivfml.operations.accounts.tables import HELD

HELD_HOURS = 12
MOST_HELD = 10


class HeldForm(NamedTuple):
    address: str
    fields: list[tuple[str, str]]


class HeldForms:
    def __init__(self, engine: sql.Engine) -> None:
        self._engine = engine

    def hold(self, name: str, key: str | None, form: HeldForm) -> str:
        """Returns the browser's key, which is made if it has none."""
        from cryptography.fernet import Fernet

        key, now, own = key or Fernet.generate_key().decode(), time.time(), HELD.c.account == name
        sealed = Fernet(key).encrypt(json.dumps(form).encode()).decode()
        newest = sql.select(HELD.c.id).where(own).order_by(HELD.c.id.desc()).limit(MOST_HELD)
        with self._engine.begin() as database:
            expires = now + HELD_HOURS * HOUR
            database.execute(HELD.insert().values(account=name, browser=digest(key), sealed=sealed, expires=expires))
            database.execute(HELD.delete().where((HELD.c.expires < now) | (own & HELD.c.id.not_in(newest))))
        return key

    def waiting(self, name: str, key: str) -> bool:
        with self._engine.connect() as database:
            return database.scalar(sql.select(HELD.c.id).where(_of(name, key)).limit(1)) is not None

    def take(self, name: str, key: str) -> list[HeldForm]:
        """What this user left in this browser, the newest first. It is gone once a double click is over."""
        from cryptography.fernet import Fernet

        now = time.time()
        soon = now + DOUBLE_CLICK_SECONDS
        with self._engine.begin() as database:
            database.execute(HELD.delete().where(HELD.c.expires < now))
            database.execute(HELD.update().where(_of(name, key), HELD.c.expires > soon).values(expires=soon))
            sealed = database.scalars(sql.select(HELD.c.sealed).where(_of(name, key)).order_by(HELD.c.id.desc())).all()
        different = dict.fromkeys(Fernet(key).decrypt(each) for each in sealed)
        return [HeldForm(address, list(map(tuple, fields))) for address, fields in map(json.loads, different)]


def _of(name: str, key: str) -> sql.ColumnElement[bool]:
    return sql.and_(HELD.c.account == name, HELD.c.browser == digest(key), HELD.c.expires > time.time())
