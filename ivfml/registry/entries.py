"""What the promotion record holds."""

from collections.abc import Iterable, Sequence
from datetime import UTC, date, datetime
from enum import StrEnum
from itertools import groupby
from operator import attrgetter
from typing import Self

from pydantic import Field, model_validator

from ivfml import earlier_formats
from ivfml.frozen import Frozen
from ivfml.promotion.level_findings import Move
from ivfml.promotion.verdict import Verdict
from ivfml.training.cadence import Cadence, Method, Step

GATE = "gate"


def now() -> datetime:
    return datetime.now(UTC)


class Lineage(Frozen):
    """Where a result came from: enough to make it again."""

    revision: str
    export: str
    """The MD5 of each file."""
    lenders: dict[str, str]
    """The exports whose rows it could borrow, by clinic. Only a plug-in's family does so today."""
    network: str | None = None
    """The key of the summaries that it could learn from. Empty for none, and None where nothing was fitted."""
    shares: bool
    seed: int
    inputs: str
    """A digest of the clinic's export and of the parameters that bear on this family."""
    code: str
    libraries: dict[str, str] = {}
    against: int | None
    """The champion when it was judged."""

    _migrated = model_validator(mode="before")(earlier_formats.lineage)
    withdrawn: tuple[str, ...] = ()
    """Marks of the rows that the champion or a waiting challenger may have learnt from, and that had been withdrawn."""


class Result(Frozen):
    """How one retraining of one family at one clinic ended."""

    clinic: str
    family: str
    at: datetime = Field(default_factory=now)
    verdict: Verdict
    reasons: list[str]
    version: int | None = None
    metrics: dict[str, int | float] = {}
    as_of: date | None = None
    validation_period: tuple[date, date] | None = None
    """None for a version that used no validation period of its own, or could not have been promoted."""
    outcomes_until: date | None = None
    """Its model has learnt from outcomes up to this date."""
    updates: int | None = None
    """The version whose model this is, where only the level is new."""
    move: Move | None = None
    """A change in the clinic's level that this export shows. None for a family that predicts no birth."""
    stale: str = ""
    """Why it could change no champion, if the clinic had had a later export."""
    step: Step = Step.SELECT
    """After `follow`, the verdict and its version and figures are still those of the last fit."""
    why: str = ""
    """Why that step was due."""
    cadence: Cadence | None = None
    """None where it gave no model that could be promoted, so that the next retraining selects."""
    lineage: Lineage
    final: bool = True
    """False after a fault that the same inputs need not bring again, so that the next run tries once more."""

    @property
    def method(self) -> Method | None:
        """What the latest selection chose, with the number of its version."""
        method = self.cadence.method if self.cadence else None
        return method and method.model_copy(update={"version": method.version or self.version})

    _migrated = model_validator(mode="before")(earlier_formats.result)


class Action(StrEnum):
    REGISTERED = "registered"
    PROMOTED = "promoted"
    QUEUED = "queued"
    APPROVED = "approved"
    REJECTED = "rejected"
    SUSPENDED = "suspended"
    ROLLED_BACK = "rolled_back"
    SUPERSEDED = "superseded"
    REJUDGED = "rejudged"
    RETRACTED = "retracted"
    RETIRED = "retired"
    RENAMED = "renamed"
    RESTORED = "restored"


SERVING = (Action.PROMOTED, Action.APPROVED, Action.ROLLED_BACK, Action.RESTORED)
FOUND_WANTING = (Action.REJECTED, Action.SUSPENDED, Action.ROLLED_BACK, Action.RETRACTED)


class Decision(Frozen):
    clinic: str
    family: str
    number: int
    """Counts this model's decisions from 1. It is unique, so of two writers who saw the same state one fails."""
    at: datetime = Field(default_factory=now)
    action: Action
    version: int
    champion: int | None
    """The version that serves once this is done."""
    champion_before: int | None = None
    challenger: int | None
    """The version that awaits approval once this is done."""
    actor: str
    reason: str
    """Empty where a reviewer gave none."""
    override: bool = False
    unaided: bool = False
    """Approval was required, and the policy for small updates let it through."""
    undoes: tuple[int, ...] = ()
    """The numbers of earlier decisions that no longer count, since the export that caused them was retracted."""

    @property
    def withdraws(self) -> bool:
        return self.action is Action.REJECTED and self.version == self.champion_before

    @property
    def verb(self) -> str:
        """What was done, to be followed by the version."""
        return "withdrew" if self.withdraws else self.action.replace("rolled_back", "rolled back to")

    @property
    def told(self) -> str:
        """Who did what, when and why, as a sentence."""
        who = "The gate" if self.actor == GATE else self.actor
        why = f": \N{LEFT DOUBLE QUOTATION MARK}{self.reason}\N{RIGHT DOUBLE QUOTATION MARK}" if self.reason else "."
        when = f"{self.at.day} {self.at:%b %Y at %H:%M} UTC"
        how = " by override" * self.override + " unaided" * self.unaided
        return f"{who} {self.verb} version {self.version}{how} on {when}{why}"


class Standing(Frozen):
    """One model's decisions, oldest first, and what follows from them."""

    clinic: str
    family: str
    decisions: Sequence[Decision] = ()

    @property
    def name(self) -> str:
        return f"{self.clinic}.{self.family}"

    @property
    def champion(self) -> int | None:
        return self.decisions[-1].champion if self.decisions else None

    @property
    def challenger(self) -> int | None:
        return self.decisions[-1].challenger if self.decisions else None

    @property
    def versions(self) -> list[int]:
        return [decision.version for decision in self.decisions if decision.action is Action.REGISTERED]

    @property
    def in_force(self) -> list[Decision]:
        undone = {number for each in self.decisions for number in each.undoes}
        return [each for each in self.decisions if each.number not in undone]

    @property
    def retracted(self) -> set[int]:
        """The versions that learnt from a retracted export, unless they have been put forward again since."""
        counted = (Action.RETRACTED, Action.QUEUED, *SERVING)
        last = {each.version: each.action for each in self.in_force if each.action in counted}
        return {version for version, action in last.items() if action is Action.RETRACTED}

    def restored(self, champion: int | None, challenger: int | None, actor: str, reason: str) -> Self:
        """The standing once these versions serve and wait again."""
        after = self.then(Action.RESTORED, champion, actor, reason) if champion and champion != self.champion else self
        waits = challenger and challenger != after.challenger
        return after.then(Action.QUEUED, challenger, actor, reason) if challenger and waits else after

    def last(self, *actions: Action, version: int | None = None) -> Decision | None:
        matching = (each for each in reversed(self.in_force) if each.action in actions)
        return next((each for each in matching if version in (None, each.version)), None)

    @property
    def serves(self) -> str:
        return f"Version {self.champion} serves." if self.champion else "No model serves."

    def about(self, version: int) -> list[Decision]:
        """The decisions on this version, and those that put another in its place."""
        return [
            each
            for each in self.decisions
            if version == each.version or each.champion_before == version != each.champion
        ]

    def set_aside(self, version: int | None) -> Decision | None:
        """The decision that last took this version out of service or turned it down, unless it has served since."""
        if version in (None, self.champion):
            return None
        assert version
        counts, ends = {each.number for each in self.in_force}, (*SERVING, *FOUND_WANTING)
        own = (each for each in reversed(self.about(version)) if each.number in counts and each.action in ends)
        return next(own, None)

    def fate(self, version: int | None) -> str:
        """A word such as `withdrawn` or `rolled back` for a version that was found wanting. Else empty."""
        ended = self.set_aside(version)
        # A rollback finds fault with the version that it replaces, not the one that it brings back.
        if ended is None or ended.action not in FOUND_WANTING or ended.champion == version:
            return ""
        return "withdrawn" if ended.withdraws else ended.action.replace("_", " ")

    def barred(self, version: int | None) -> bool:
        """Whether the gate may not bring this version back: it was suspended, or a person set it aside."""
        ended = self.set_aside(version)
        against = (Action.REJECTED, Action.SUSPENDED, Action.ROLLED_BACK, Action.APPROVED)
        return ended is not None and ended.action in against and ended.champion != version

    def until(self, moment: datetime) -> Self:
        return self.model_copy(update={"decisions": [each for each in self.decisions if each.at <= moment]})

    def override(self, version: int | None) -> str:
        """Who made this version serve against the gate, and why; empty if nobody ever did."""
        found = next((each for each in reversed(self.decisions) if each.override and each.version == version), None)
        return f"{found.actor}, {found.at:%Y-%m-%d}: {found.reason}" if found else ""

    @property
    def ended(self) -> Decision | None:
        """The decision that left this model without a champion."""
        last = self.last(*SERVING)
        if self.champion is not None or last is None:
            return None
        return next(each for each in self.decisions[last.number :] if each.champion is None)

    @property
    def watched(self) -> int | None:
        """The champion or, until another serves, the one that was suspended or withdrawn."""
        ended = self.ended
        return ended.version if ended and ended.action in (Action.SUSPENDED, Action.REJECTED) else self.champion

    def then(
        self, action: Action, version: int, actor: str, reason: str, *, override: bool = False, unaided: bool = False
    ) -> Self:
        """The standing after one more decision."""
        champion, challenger = self.champion, self.challenger
        if action in SERVING:
            champion = version
        elif action in (Action.SUSPENDED, Action.REJECTED, Action.RETRACTED) and version == champion:
            champion = None
        elif action in (Action.RETIRED, Action.RENAMED):
            champion = challenger = None
        if action is Action.QUEUED:
            challenger = version
        elif version == challenger:
            challenger = None
        decision = Decision(
            clinic=self.clinic,
            family=self.family,
            number=len(self.decisions) + 1,
            action=action,
            version=version,
            champion=champion,
            champion_before=self.champion,
            challenger=challenger,
            actor=actor,
            reason=reason,
            override=override,
            unaided=unaided,
        )
        return self.model_copy(update={"decisions": (*self.decisions, decision)})


def standings_of(decisions: Iterable[Decision]) -> list[Standing]:
    """In the order of their clinics' and families' names."""
    model = attrgetter("clinic", "family")
    grouped = groupby(sorted(decisions, key=model), model)
    return [Standing(clinic=clinic, family=family, decisions=list(own)) for (clinic, family), own in grouped]


class Rejudged(Frozen):
    """What a later retraining found of a version's very model. It takes the place of the version's own."""

    at: datetime = Field(default_factory=now)
    result: Result
    report: str


class Version(Frozen):
    """A trained model. Model and report stay JSON here, so that reading the record needs no modelling code."""

    result: Result
    fingerprint: str
    params: dict[str, str]
    model: str
    report: str
