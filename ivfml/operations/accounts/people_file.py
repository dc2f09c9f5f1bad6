"""Reads a list of people to invite, from a spreadsheet or CSV file."""

import re
from collections.abc import Collection
from typing import NamedTuple

from ivfml.data.read.cells import Cells
from ivfml.data.read.files import read_sheets
from ivfml.data.read.sheet import Sheet
from ivfml.data.read.source import File, read_sources
from ivfml.data.read.spelling import Wanted, header_key
from ivfml.data.settings import Limits
from ivfml.errors import ExportRefusedError, UsageError
from ivfml.operations.accounts import names
from ivfml.operations.accounts.account import scope
from ivfml.operations.roles import Role
from ivfml.settings_errors import nearest

MOST_PEOPLE = 500
MOST_PROBLEMS = 20
LIMITS = Limits(file_megabytes=1, unpacked_megabytes=20)
HEADERS = {
    "name": ("name", "full name", "display name", "user name", "user"),
    "first": ("first name", "given name", "forename"),
    "last": ("last name", "surname", "family name"),
    "email": ("email", "email address", "mail"),
    "role": ("role", "roles"),
    "clinics": ("clinics", "clinic", "clinic name", "site", "sites"),
}
EMAIL = re.compile(r"\w[\w.'+-]*@\w[\w.-]*")


class Invitee(NamedTuple):
    name: str
    role: Role
    clinics: list[str] | None
    email: str = ""


def read_people(file: File, known: Collection[str], role: Role, clinics: Collection[str] | None) -> list[Invitee]:
    """Everyone in the file, or an error that names each faulty row. `role` and `clinics` fill blank cells."""
    wanted = Wanted(header for headers in HEADERS.values() for header in headers)
    try:
        found = read_sheets(read_sources([file], LIMITS), wanted, LIMITS)
        tables = [(sheet, columns) for sheet in found if {"name", "last", "email"} & {*(columns := _columns(sheet))}]
    except ExportRefusedError as error:
        raise UsageError(str(error)) from None
    if not (count := sum(len(sheet.rows) for sheet, _ in tables)):
        raise UsageError(f"{file.name} lists nobody. It needs a row of headers, such as Name, Role, Clinics and Email.")
    if count > MOST_PEOPLE:
        raise UsageError(f"{file.name} has {count:,} rows. Invite at most {MOST_PEOPLE} people at a time.")

    people: dict[str, Invitee] = {}
    problems = []
    for sheet, columns in tables:
        for at, row in enumerate(sheet.rows):
            try:
                if sheet.ragged_rows[at]:
                    raise UsageError("It has more or fewer cells than the header. Put a list of clinics in quotes.")
                person = _invitee({key: cells[at] for key, cells in columns.items()}, known, role, clinics)
                if people.setdefault(names.folded(person.name), person)[1:] != person[1:]:
                    raise UsageError(f"{person.name} is also on an earlier row, with other details. Keep one row.")
            except UsageError as error:
                problems.append(f"{sheet.name}, row {row}: {error}")
    if problems:
        more = [f"{len(problems) - MOST_PROBLEMS} more rows have faults."] * (len(problems) > MOST_PROBLEMS)
        raise UsageError("\n".join(["Nobody was invited.", *problems[:MOST_PROBLEMS], *more]))
    return list(people.values())


def _columns(sheet: Sheet) -> dict[str, list[str]]:
    found = {key: [cells for header in headers for cells in sheet.find(header)] for key, headers in HEADERS.items()}
    return {key: _texts(cells[0]) for key, cells in found.items() if cells}


def _texts(cells: Cells) -> list[str]:
    texts = list(map(names.tidy, cells.texts()))
    return [texts[at] for at in cells.distinct[1]]


def _invitee(cells: dict[str, str], known: Collection[str], role: Role, clinics: Collection[str] | None) -> Invitee:
    name, first, last, email, typed_role, typed_clinics = (cells.get(key, "") for key in HEADERS)
    if email and not EMAIL.fullmatch(email):
        raise UsageError("The email is not one address.")
    # Beside a surname, "Name" may be the first name.
    parts = [name] if name and last.casefold() in name.casefold() else [first or name, last]
    if not (name := " ".join(parts).strip() or email):
        raise UsageError("The name is blank.")
    role = Role.named(typed_role) if typed_role else role
    if typed_clinics:
        clinics = _clinics(typed_clinics, known)
    elif role is Role.ADMINISTRATOR:
        clinics = None
    elif clinics is not None and not clinics:
        raise UsageError("No clinic is given. Under Clinics, name one or more, or write 'all'.")
    return Invitee(names.checked(name), role, scope(role, clinics), email)


def _clinics(cell: str, known: Collection[str]) -> list[str] | None:
    def matching(text: str) -> list[str]:
        return [text] if text in known else [each for each in known if header_key(each) == header_key(text)]

    if not matching(cell) and header_key(cell) in ("all", "allclinics"):
        return None
    clinics = []
    for part in filter(None, map(str.strip, re.split(r"[,;|/&+]| and ", cell))):
        for word in [part] if matching(part) else part.split():
            if len(found := matching(word)) != 1:
                raise UsageError(f"There is no clinic '{part}'.{nearest(part, known)}")
            clinics += found
    if not clinics:
        raise UsageError(f"There is no clinic '{cell}'.")
    return clinics
