"""What a consultation gives. A figure is None where no champion gives one, and `missing` then says why."""

from datetime import date
from enum import StrEnum
from math import isnan
from typing import Self

from pydantic import Field

from ivfml.frozen import Frozen
from ivfml.models.answers import Basis


class Stage(StrEnum):
    NOT_STARTED = "not_started"
    EGGS_COLLECTED = "eggs_collected"
    EGGS_FROZEN = "eggs_frozen"
    EMBRYOS = "embryos"
    AFTER_TREATMENT = "after_treatment"


class Chance(Frozen):
    p: float
    low: float | None = Field(None, description="With `high`, the 95% range.")
    high: float | None = None

    @classmethod
    def of(cls, chance: float, low: float = float("nan"), high: float = float("nan")) -> Self | None:
        if isnan(chance):
            return None
        return cls(p=chance) if isnan(low) else cls(p=chance, low=low, high=high)


class Count(Frozen):
    mean: float
    low: int = Field(description="At least 8 in 10 patients have from `low` to `high`.")
    high: int
    chances: list[float] = Field(description="Of each number from 0. The last is for that many or more.")


class Step(Frozen):
    """All up to a point in her plan. The means are over all who set out on it, and stop at a birth."""

    retrievals: int = Field(description="Further retrievals, after the eggs or embryos that she has.")
    baby: Chance
    transfers: float | None = None
    losses: float | None = Field(None, description="Pregnancies that are lost after a heartbeat.")
    months: float | None = Field(None, description="From today to the birth, for those who have one.")
    cost: float | None = None


class Turn(Frozen):
    """One transfer of the embryos that she has."""

    embryo: str
    fresh: bool
    row: int | None = Field(description="In the input: its retrieval, where that is given.")
    as_next: Chance | None = Field(description="At its transfer, if it went next.")
    in_turn: Chance | None = Field(description="At its transfer, if those before it fail.")
    so_far: Chance | None = Field(description="A baby from it or one before it, allowing for thawing.")


class Plan(Frozen):
    baby: Chance
    twins: Chance | None = Field(description="Twins or more, among all patients.")
    twins_share: float | None = Field(description="The same, among the births.")


class Choice(Frozen):
    """Her next treatment on other terms, and the same `steps` for it."""

    steps: list[Step]
    reason: str = Field("", description="Why there are no steps.")


class Wait(Choice):
    months: float
    age: float
    amh: float | None


class Freezing(Frozen):
    eggs: int = Field(description="Mature eggs that are frozen.")
    baby: Chance
    retrievals: int | None = Field(description="Within so many, at least half of women like her have these eggs.")
    later: list[Chance | None] = Field(description="A baby, if they are frozen 6, 12 and 24 months later.")


class Factor(Frozen):
    name: str
    label: str
    change: float


class Why(Frozen):
    """`typical` and the changes add up to `hers`."""

    of: str = Field(description="`retrieval` or `transfer`: her next one.")
    typical: float
    hers: float
    factors: list[Factor]


class Problem(Frozen):
    """Something to correct in her record. There are no figures until it is."""

    row: int | None = Field(description="In the input, from 0. None for stored embryos of no given retrieval.")
    field: str
    problem: str
    code: str
    next_step: str


class Source(Frozen):
    family: str
    version: int
    candidate: str
    basis: Basis
    outcomes_until: date
    override: str


class Outlook(Frozen):
    patient_id: str | None = None
    stage: Stage | None = None
    p_from_embryos: float | None = Field(None, description="A baby from the embryos, or the eggs, that she has.")
    embryo_order: list[str] = Field([], description="Her stored embryos, best first.")
    p_within: list[float | None] = Field(
        [None, None, None], description="A baby from those, or within one, two and three further retrievals."
    )
    basis: Basis | None = Field(None, description="`network` if any figure rests mostly on other clinics' evidence.")
    steps: list[Step] = []
    next_retrieval: Chance | None = Field(None, description="From it alone, if what she has gives no baby.")
    this_retrieval: Chance | None = Field(None, description="Within a year, as patients here use their embryos.")
    counts: dict[str, Count] = Field({}, description="`eggs`, `embryos` and `euploid`, from one retrieval.")
    turns: list[Turn] = []
    plans: dict[str, Plan] = Field({}, description="`one`, `together` and `in_turn`, for her first two embryos.")
    waiting: list[Wait] = []
    choices: dict[str, Choice] = Field({}, description="`untested`, `tested` and `donor`.")
    freezing: list[Freezing] = []
    why: Why | None = None
    currency: str | None = None
    as_read: dict[str, str] = {}
    assumptions: list[str] = []
    cautions: list[str] = []
    not_given: list[str] = Field([], description="Columns that would make the figures more particular to her.")
    missing: dict[str, str] = Field({}, description="By the name of a part above: why it has no figure, or not all.")
    problems: list[Problem] = []
    models: list[Source] = []
