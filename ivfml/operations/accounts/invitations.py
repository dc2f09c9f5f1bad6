"""Inviting people. Nobody's password, role or clinics change by it, so the same list can be sent again."""

import csv
import io
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from enum import StrEnum

from ivfml.data.read.source import File
from ivfml.operations.accounts import names
from ivfml.operations.accounts.granting import chosen_clinics, sign_in_link
from ivfml.operations.accounts.people_file import Invitee, read_people
from ivfml.operations.accounts.store import Accounts, NameTakenError
from ivfml.operations.opening import OpenWorkspace
from ivfml.operations.roles import AccountKind, Role


class Outcome(StrEnum):
    INVITED = "invited"
    INVITED_AGAIN = "invited_again"
    ALREADY_JOINED = "already_joined"
    PASSWORD_RESET = "password_reset"


@dataclass(frozen=True)
class Invitation:
    name: str
    outcome: Outcome
    link: str | None
    email: str = ""
    differs: bool = False
    """The account has another role or other clinics than were asked for, and keeps them."""


def invite(accounts: Accounts, people: Sequence[Invitee], address: str) -> list[Invitation]:
    for person in people:
        if token := accounts.find(person.name, AccountKind.TOKEN):
            raise NameTakenError(token.name)
    return [_invite(accounts, person, address) for person in people]


def invite_file(
    workspace: OpenWorkspace, file: File, role: Role, clinics: Collection[str], *, every: bool, address: str
) -> list[Invitation]:
    """Invite everyone in a file, or nobody if a row is faulty. The role and clinics are for its blank cells."""
    usual = chosen_clinics(workspace, role, clinics, every) if clinics or every else ()
    return invite(Accounts(workspace.record.engine), read_people(file, workspace.clinics(), role, usual), address)


def as_csv(invitations: Iterable[Invitation]) -> bytes:
    """The links, for a mail merge. No name or email can begin as a formula does."""
    text = io.StringIO()
    rows = [(each.name, each.email, each.link) for each in invitations if each.link]
    csv.writer(text).writerows([("name", "email", "link"), *rows])
    return text.getvalue().encode("utf-8-sig")


def _invite(accounts: Accounts, person: Invitee, address: str) -> Invitation:
    try:
        key = accounts.add(person.name, AccountKind.USER, person.role, person.clinics)
        return Invitation(names.tidy(person.name), Outcome.INVITED, sign_in_link(address, key), person.email)
    except NameTakenError:
        user = accounts.named(person.name, AccountKind.USER)
    differs = (user.role, user.clinics and list(user.clinics)) != (person.role, person.clinics)
    if not user.needs_link:
        return Invitation(user.name, Outcome.ALREADY_JOINED, None, person.email, differs)
    link = sign_in_link(address, accounts.invite_again(user.name))
    return Invitation(user.name, Outcome.INVITED_AGAIN, link, person.email, differs)
