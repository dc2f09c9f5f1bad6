"""The provider's settings as all servers share them, and the accounts that follow from its groups."""

from collections.abc import Collection
from typing import NamedTuple

import sqlalchemy as sql

from ivfml.errors import UsageError
from ivfml.operations.accounts import names
from ivfml.operations.accounts.provider_settings import ProviderSettings
from ivfml.operations.accounts.tables import ACCOUNTS, IDENTITIES, PROVIDER, delete_account
from ivfml.operations.roles import AccountKind


class Identity(NamedTuple):
    """Someone as the provider describes her. Only the subject says who she is: names change hands."""

    issuer: str
    subject: str
    name: str
    groups: Collection[str]


class NotAdmittedError(UsageError):
    """The provider knows this person, but she gets no account."""


class Provider:
    def __init__(self, engine: sql.Engine) -> None:
        self._engine = engine

    def settings(self) -> ProviderSettings | None:
        with self._engine.connect() as database:
            return _parsed(database.scalar(sql.select(PROVIDER.c.settings)))

    def configure(self, settings: ProviderSettings | None) -> None:
        """Store the settings, or with None stop using a provider. Its users' access changes at once."""
        with self._engine.begin() as database:
            before = _locked_settings(database)
            if settings is None:
                database.execute(PROVIDER.delete())
            else:
                statement = PROVIDER.update() if before else PROVIDER.insert()
                database.execute(statement.values(slot="only", settings=settings.model_dump_json()))
            # Another issuer may give the same subject to someone else.
            same = settings if settings and before and settings.issuer == before.issuer else None
            for row in database.execute(IDENTITIES.select()).all():
                _follow(database, row.account, row.groups, same)

    def admit(self, person: Identity) -> str:
        """Make or update the account of someone who has just signed in at the provider. Returns its name."""
        with self._engine.begin() as database:
            settings = _locked_settings(database)
            if settings is None or settings.issuer != person.issuer:
                raise NotAdmittedError("This site no longer uses that provider.")
            access = settings.access(person.groups)
            name: str = database.scalar(sql.select(IDENTITIES.c.account).where(IDENTITIES.c.subject == person.subject))
            if name:
                _follow(database, name, person.groups, settings)
            elif access:
                name, (role, clinics) = _free_name(database, person), access
                database.execute(ACCOUNTS.insert().values(name=name, kind=AccountKind.USER, role=role, clinics=clinics))
                database.execute(
                    IDENTITIES.insert().values(account=name, subject=person.subject, groups=[*person.groups])
                )
        if not access:
            raise NotAdmittedError(
                f"{person.name} is in no group that may use this site. Ask your IT department to add you to one."
            )
        return name


def _parsed(stored: str | None) -> ProviderSettings | None:
    return ProviderSettings.model_validate_json(stored) if stored else None


def _locked_settings(database: sql.Connection) -> ProviderSettings | None:
    """Sign-ins and changes of the settings take turns, so that none is judged by settings that have gone."""
    return _parsed(database.scalar(PROVIDER.update().values(slot=PROVIDER.c.slot).returning(PROVIDER.c.settings)))


def _follow(database: sql.Connection, name: str, groups: Collection[str], settings: ProviderSettings | None) -> None:
    if access := settings and settings.access(groups):
        database.execute(ACCOUNTS.update().where(ACCOUNTS.c.name == name).values(role=access[0], clinics=access[1]))
        database.execute(IDENTITIES.update().where(IDENTITIES.c.account == name).values(groups=list(groups)))
    else:
        delete_account(database, name)


def _free_name(database: sql.Connection, person: Identity) -> str:
    name = names.checked(names.fitted(person.name) or names.fitted(person.subject))
    if names.folded(name) in map(names.folded, database.scalars(sql.select(ACCOUNTS.c.name)).all()):
        raise NotAdmittedError(
            f"Another account here is already named {name}. If it is yours, sign in with its password, or ask an "
            "administrator to remove it."
        )
    return name
