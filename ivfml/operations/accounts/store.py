"""Adding, finding, changing and removing accounts."""

import getpass
from collections.abc import Collection

import sqlalchemy as sql
from sqlalchemy.exc import IntegrityError
from sqlalchemy.schema import CreateTable

from ivfml.errors import UsageError
from ivfml.operations.accounts import names
from ivfml.operations.accounts.account import ROWS, Account, scope
from ivfml.operations.accounts.held_forms import HeldForms
from ivfml.operations.accounts.keys import Keys, Purpose
from ivfml.operations.accounts.passwords import Passwords, forget_tries
from ivfml.operations.accounts.provider import Provider
from ivfml.operations.accounts.tables import ACCOUNTS, TABLES, VISITS, delete_account
from ivfml.operations.roles import AccountKind, Role
from ivfml.registry.entries import GATE
from ivfml.settings_errors import nearest


class NameTakenError(UsageError):
    def __init__(self, name: str) -> None:
        super().__init__(f"There is already a user or token named {name!r}. Change that one, or choose another name.")


class LastAdministratorError(UsageError):
    """Nobody would be left who can open the People page."""


class Accounts:
    def __init__(self, engine: sql.Engine) -> None:
        self.engine = engine
        self.keys, self.passwords = Keys(engine), Passwords(engine)
        self.provider, self.held = Provider(engine), HeldForms(engine)
        with engine.begin() as database:
            for table in TABLES.sorted_tables:
                database.execute(CreateTable(table, if_not_exists=True))

    def add(self, name: str, kind: AccountKind, role: Role, clinics: Collection[str] | None) -> str:
        """Makes an account. Returns a token's secret, or the key of a user's first sign-in link."""
        name, stored = names.checked(name), scope(role, clinics)
        if kind is AccountKind.TOKEN and role is Role.ADMINISTRATOR:
            raise UsageError("A token is a viewer or a reviewer.")
        if same := self._alike(name):
            raise NameTakenError(same[0].name)
        try:
            with self.engine.begin() as database:
                database.execute(ACCOUNTS.insert().values(name=name, kind=kind, role=role, clinics=stored))
                forget_tries(database, name)
        except IntegrityError:
            raise NameTakenError(name) from None
        return self.keys.issue(name, Purpose.LINK if kind is AccountKind.USER else Purpose.TOKEN)

    def first_link(self) -> str | None:
        """A link for whoever starts the server, until there is another user or she has set a password."""
        name = getpass.getuser()
        name = name if names.NAME.fullmatch(name) and names.folded(name) != GATE else "owner"
        users = self.all(AccountKind.USER)
        if not users and not self._alike(name):
            return self.add(name, AccountKind.USER, Role.ADMINISTRATOR, None)
        alone = [(user.name, user.needs_link) for user in users] == [(name, True)]
        return self.keys.issue(name, Purpose.LINK) if alone else None

    def all(self, kind: AccountKind) -> list[Account]:
        with self.engine.connect() as database:
            return list(
                map(Account.of, database.execute(ROWS.where(ACCOUNTS.c.kind == kind).order_by(ACCOUNTS.c.name)))
            )

    def find(self, name: str, kind: AccountKind = AccountKind.USER) -> Account | None:
        alike = [each for each in self.all(kind) if names.folded(each.name) == names.folded(name)]
        return alike[0] if len(alike) == 1 else next((each for each in alike if each.name == name), None)

    def named(self, name: str, kind: AccountKind) -> Account:
        if found := self.find(name, kind):
            return found
        raise UsageError(f"There is no {kind} named {name!r}.{nearest(name, [each.name for each in self.all(kind)])}")

    def change(self, name: str, role: Role, clinics: Collection[str] | None, *, force: bool = False) -> Account:
        """Give a user another role or other clinics. Her password and sessions stay."""
        name, stored = self._local(name).name, scope(role, clinics)
        with self.engine.begin() as database:
            if role is not Role.ADMINISTRATOR and not force:
                _keep_an_administrator(database, name)
            database.execute(ACCOUNTS.update().where(ACCOUNTS.c.name == name).values(role=role, clinics=stored))
        return self.named(name, AccountKind.USER)

    def remove(self, name: str, kind: AccountKind, *, force: bool = False) -> Account:
        account = self.named(name, kind)
        with self.engine.begin() as database:
            if not force:
                _keep_an_administrator(database, account.name)
            delete_account(database, account.name)
        return account

    def invite_again(self, name: str) -> str:
        """The key of one more sign-in link. The user's password, sessions and earlier links still work."""
        return self.keys.issue(self._local(name).name, Purpose.LINK)

    def reset(self, name: str) -> str:
        """Forgets a user's password, sessions, links and pause. Returns the key of a new sign-in link."""
        self.passwords.forget(self._local(name).name)
        return self.invite_again(name)

    def with_password(self, name: str, password: str) -> Account | None:
        user = self.find(name)
        return user if self.passwords.accepts(user.name if user else name, password) else None

    def rename_clinic(self, old: str, new: str) -> None:
        with self.engine.begin() as database:
            for row in database.execute(ACCOUNTS.select()).all():
                if old in (row.clinics or ()):
                    clinics = sorted({new, *row.clinics} - {old})
                    database.execute(ACCOUNTS.update().where(ACCOUNTS.c.name == row.name).values(clinics=clinics))
        if settings := self.provider.settings():
            self.provider.configure(settings.with_clinic_renamed(old, new))

    def _local(self, name: str) -> Account:
        user = self.named(name, AccountKind.USER)
        if user.from_provider:
            raise UsageError(f"{user.name} signs in through the provider, whose groups give the role and clinics.")
        return user

    def _alike(self, name: str) -> list[Account]:
        """The accounts with this name, but for capitals and spaces. Record format 1 can hold several."""
        wanted = names.folded(name)
        return [each for kind in AccountKind for each in self.all(kind) if names.folded(each.name) == wanted]


def _keep_an_administrator(database: sql.Connection, leaving: str) -> None:
    """Refuse to lose an administrator who has joined, unless another can sign in without a link."""
    administers = ACCOUNTS.c.role == Role.ADMINISTRATOR
    # The write makes two who remove each other take turns.
    database.execute(ACCOUNTS.update().where(administers).values(role=Role.ADMINISTRATOR))
    found = {row.name: Account.of(row) for row in database.execute(ROWS.where(administers))}
    if (user := found.pop(leaving, None)) is None or not all(other.needs_link for other in found.values()):
        return
    if not user.needs_link or database.scalar(sql.select(VISITS.c.at).where(VISITS.c.account == leaving)):
        raise LastAdministratorError(
            f"{leaving} is the last administrator who can sign in. First make someone who has a password an "
            "administrator."
        )
