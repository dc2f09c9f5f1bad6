"""Retractions, erasures, retirements and renamings in the promotion record, which every clone and server reads."""

import hashlib
from collections.abc import Callable, Iterable
from datetime import datetime
from typing import Literal

from pydantic import Field

from ivfml.frozen import Frozen
from ivfml.registry.entries import now
from ivfml.registry.record import RENAMED, Note, PromotionRecord
from ivfml.registry.summaries import Member
from ivfml.workspace.manifest import Sent
from ivfml.workspace.store import StoredFile

EVENT, ERASURE, RETRACTION, RETIRED = "event", "erasure", "retraction", "retired"
OPENED, OUTSIDE = "opened", "outside"


class ClinicEvent(Frozen):
    """A line of `ivfml history`."""

    clinic: str
    at: datetime = Field(default_factory=now)
    event: Literal["erased", "retracted", "retired", "reinstated", "renamed", "opened"]
    actor: str
    reason: str

    def note(self, kind: str = EVENT) -> Note:
        return Note(kind, self.clinic, "", self.event, self)


class Erasure(Frozen):
    clinic: str
    at: datetime = Field(default_factory=now)
    salt: str
    digests: list[str]
    """Hashes of the patients' ids, by which they are recognised if the clinic sends them again."""
    replaced: dict[str, StoredFile]
    """By the MD5 of each file that held them: the file without them."""


class Retraction(Frozen):
    clinic: str
    export: Sent


class NewName(Frozen):
    """A clinic's new name. It is stored under the old one."""

    old: str
    new: str


class Outside(Frozen):
    """A clinic that has a workspace of its own, as its latest summary left it."""

    clinic: str
    written: datetime
    member: Member | None = None
    """None once it no longer shares."""
    tallies: str = ""
    """The JSON of its totals, for comparing clinics."""
    withdrawals: int = 0
    """How often it has erased a patient or retracted an export."""
    sent: tuple[str, ...] = ()
    withdrawn: tuple[str, ...] = ()
    retracted: tuple[str, ...] = ()
    """The keys of all its summaries, of those that are no longer to be used, and of those that were retracted here."""

    @property
    def key(self) -> str:
        return self.member.export if self.member else ""

    def is_same(self, other: "Outside") -> bool:
        return (self.key, self.tallies, self.withdrawals) == (other.key, other.tallies, other.withdrawals)

    def without_any(self) -> "Outside":
        return self.model_copy(update={"member": None, "tallies": "", "withdrawn": self.sent})

    @property
    def note(self) -> Note:
        return Note(OUTSIDE, self.clinic, "", "added", self)


def events(record: PromotionRecord, clinic: str | None = None) -> list[ClinicEvent]:
    """The clinics' events, oldest first. A renamed clinic's are listed under its present name."""
    former, found = record.former_names(), map(ClinicEvent.model_validate_json, record.notes(EVENT, clinic))
    return sorted({each for each in found if each.clinic not in former}, key=lambda each: each.at)


def erasures(record: PromotionRecord, clinic: str | None = None) -> list[Erasure]:
    """The erasures, oldest first. A renamed clinic's are listed under its present name."""
    found = [Erasure.model_validate_json(body) for body in reversed(record.notes(ERASURE, clinic))]
    former = record.former_names() if found else ()
    return [each for each in found if each.clinic not in former]


def replaced_files(record: PromotionRecord) -> dict[str, StoredFile]:
    return {md5: file for erasure in erasures(record) for md5, file in erasure.replaced.items()}


def erasure_notes(found: Iterable[Erasure]) -> list[str]:
    """What can no longer be reproduced, for each clinic."""
    return [
        f"Patients were erased from {clinic}, last on {at:%Y-%m-%d}. Models that learnt from it before then, "
        "there or at other clinics, can no longer be reproduced exactly."
        for clinic, at in {each.clinic: each.at for each in found}.items()
    ]


def id_digest(salt: str, key: str) -> str:
    return hashlib.blake2b(key.encode(), salt=bytes.fromhex(salt), digest_size=16).hexdigest()


def was_erased(earlier: list[Erasure]) -> Callable[[str], bool]:
    """Return a function that says whether an id's key is that of a patient in one of these erasures."""
    salts, digests = {each.salt for each in earlier}, {digest for each in earlier for digest in each.digests}
    return lambda key: any(id_digest(salt, key) in digests for salt in salts)


def retracted(record: PromotionRecord, clinic: str | None) -> list[Sent]:
    return [Retraction.model_validate_json(body).export for body in record.notes(RETRACTION, clinic)]


def retired(record: PromotionRecord) -> dict[str, ClinicEvent]:
    return {each.clinic: each for each in map(ClinicEvent.model_validate_json, record.current(RETIRED))}


def opened(record: PromotionRecord) -> set[str]:
    """The clinics that were added with no history, whether or not they have sent any since."""
    return {ClinicEvent.model_validate_json(body).clinic for body in record.current(OPENED)}


def outside(record: PromotionRecord) -> dict[str, Outside]:
    return {each.clinic: each for each in map(Outside.model_validate_json, record.current(OUTSIDE))}


def new_names(record: PromotionRecord) -> dict[str, str]:
    """The present name of each clinic that was renamed, by its former names."""
    names = {each.old: each.new for each in map(NewName.model_validate_json, record.current(RENAMED))}
    for old in names:
        while names[old] in names:
            names[old] = names[names[old]]
    return names
