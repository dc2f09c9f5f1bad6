"""Clinics' summaries in the promotion record, and the networks that were made of them. Each is kept by its key."""

import hashlib
from dataclasses import dataclass, field
from datetime import date

from ivfml.frozen import Frozen
from ivfml.registry.record import Note, PromotionRecord

SUMMARY, NETWORK = "summary", "network"


class Member(Frozen):
    export: str
    """The MD5 of each file that the summary is of. For a clinic with its own workspace, the summary's key."""
    as_of: date | None
    summary: str
    findings: str = ""
    """Both are keys."""
    validated_on: date | None = None
    under: str = ""
    """The date of the export that gave the findings, and a digest of the settings, code and size of network then."""


class Members(Frozen):
    clinics: dict[str, Member]
    """By each clinic's first name."""


class _Kept(Frozen):
    text: str
    """JSON, which stays text here so that reading the record needs no modelling code."""


@dataclass(frozen=True)
class Summaries:
    record: PromotionRecord
    writes: bool = True
    """False keeps new ones in memory alone."""
    _texts: dict[str, str] = field(default_factory=dict)
    _members: dict[str, dict[str, Member]] = field(default_factory=dict)

    def read(self, key: str) -> str | None:
        if key not in self._texts and (found := self.record.notes(SUMMARY, "", key=key)):
            self._texts[key] = _Kept.model_validate_json(found[0]).text
        return self._texts.get(key)

    def keep(self, key: str, text: str) -> None:
        if self.writes and self.read(key) is None:
            self.record.append(notes=[Note(SUMMARY, "", "", key, _Kept(text=text))])
        self._texts[key] = text

    def members(self, key: str | None) -> dict[str, Member]:
        if key and key not in self._members:
            self._members[key] = Members.model_validate_json(self.record.notes(NETWORK, "", key=key)[0]).clinics
        return self._members[key] if key else {}

    def taught_by(self, key: str | None) -> dict[str, str]:
        """The exports behind a network, by clinic."""
        return {clinic: each.export for clinic, each in self.members(key).items()}

    @property
    def latest(self) -> dict[str, Member]:
        return self.members(self.record.latest_key(NETWORK, "", ""))

    def keep_members(self, members: Members) -> str:
        members = Members(clinics=dict(sorted(members.clinics.items())))
        key = hashlib.sha256(members.model_dump_json().encode()).hexdigest()[:32]
        if self.writes and self.record.latest_key(NETWORK, "", "") != key:
            self.record.append(notes=[Note(NETWORK, "", "", key, members)])
        self._members[key] = members.clinics
        return key
