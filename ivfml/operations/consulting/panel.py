"""A clinic's champions, and what one consultation has learnt from asking them."""

from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from typing import Self

import numpy as np

from ivfml.arrays import Floats
from ivfml.data.cycles import Cycles
from ivfml.data.notices import Code, Notice
from ivfml.data.schema import COLUMNS, Column
from ivfml.errors import PluginError
from ivfml.families import catalogue
from ivfml.journey.model import Habits, Journey
from ivfml.journey.predictor import JourneyAnswer
from ivfml.models.answers import Answers
from ivfml.operations.champions import serving
from ivfml.operations.champions.serving import Champion, NoChampionError
from ivfml.operations.consulting.outlook import Source
from ivfml.operations.consulting.record import Record
from ivfml.operations.opening import OpenWorkspace
from ivfml.workspace.practice import Prices, practice_of

TRANSFERS = ("embryo_uterus", "multi_cycle", "transfer", "euploid_transfer")
"""The families that give the chance at one transfer, with the most telling first."""
FAMILIES = (
    *("pre_treatment", "next_cycle", "live_birth", "oocyte_yield", "embryo_yield", "euploid_yield", "egg_freezing"),
    *TRANSFERS,
)


@dataclass(frozen=True)
class Panel:
    clinic: str
    champions: Mapping[str, Champion]
    prices: Prices | None = None
    broken: Sequence[str] = ()
    """The families whose champion needs a plug-in that is missing."""

    @classmethod
    def at(cls, workspace: OpenWorkspace, clinic: str) -> Self:
        serve = [family for family in FAMILIES if workspace.record.latest(clinic, family)[1]]
        if not serve:
            workspace.require(clinic)
        champions = {}
        for family in serve:
            with suppress(PluginError, NoChampionError):
                champion = serving.champion(workspace, clinic, family)
                catalogue.require(champion.model)
                champions[family] = champion
        broken = [family for family in serve if family not in champions]
        return cls(clinic, champions, practice_of(workspace.root, clinic).prices, broken)

    @cached_property
    def extra_columns(self) -> list[Column]:
        return list({each.name: each for one in self.champions.values() for each in one.model.extra_columns}.values())

    @cached_property
    def columns(self) -> dict[str, Column]:
        return COLUMNS | {each.name: each for each in self.extra_columns}

    @cached_property
    def reads(self) -> frozenset[str]:
        return frozenset(name for each in self.champions.values() for name in each.model.reads)

    def journey(self, *families: str) -> Journey | None:
        """That of the first of these families that the journey serves."""
        predictors = (self.champions[each].model.predictor for each in families if each in self.champions)
        return next((each.journey for each in predictors if isinstance(each, JourneyAnswer)), None)

    @cached_property
    def habits(self) -> Habits:
        return journey.habits if (journey := self.journey(*FAMILIES)) else Habits()


@dataclass
class Hearing:
    """Every question about one patient goes through `ask`, and so through the guard that `predict` has."""

    panel: Panel
    record: Record
    missing: dict[str, str] = field(default_factory=dict)
    assumptions: list[str] = field(default_factory=list)
    cautions: list[str] = field(default_factory=list)
    not_given: list[str] = field(default_factory=list)
    _used: dict[str, Champion] = field(default_factory=dict)

    def ask(self, family: str, rows: Cycles, embryos: int | None = None) -> Answers:
        champion = self.panel.champions[family]
        answers = champion.answer(self.record.asked(rows), embryos=embryos)
        if answers.answered.any():
            self.rests_on(family)
        return answers

    def rests_on(self, family: str) -> None:
        self._used[family] = self.panel.champions[family]

    def heed(self, answers: Answers, rows: Iterable[int] = (0,)) -> None:
        """Keeps these rows' cautions. A family's own, and the basis, are told elsewhere."""
        for notice in (each for row in rows for each in answers.cautions_of(row)):
            if notice.code == Code.BLANK:
                self.not_given.append(notice.columns[0])
            elif notice.code in tuple(Code) and notice.code != Code.NETWORK:
                self.cautions.append(self.words(notice))

    def reason(self, answers: Answers, row: int = 0) -> str:
        refusal = answers.refusal(row)
        if refusal and refusal.code == Code.OUT_OF_SCOPE:
            return f"The clinic's figures do not cover this case ({refusal.text[:1].lower()}{refusal.text[1:]})."
        return self.words(refusal) if refusal else ""

    def words(self, notice: Notice) -> str:
        return f"{notice.words({name: each.label for name, each in self.panel.columns.items()})}."

    def unserved(self, family: str) -> str:
        return f"This clinic has no checked figures for “{catalogue.title(family)}” at present."

    def without_journey(self, family: str, part: str) -> str:
        if family not in self.panel.champions:
            return self.unserved(family)
        return (
            f"“{catalogue.title(family)}” is answered here by a model of that question alone, which cannot give {part}."
        )

    @property
    def sources(self) -> list[Source]:
        return [
            Source(
                family=family,
                version=each.version,
                candidate=each.model.candidate,
                basis=each.model.basis,
                outcomes_until=each.model.learnt_until,
                override=each.override,
            )
            for family, each in sorted(self._used.items(), key=lambda item: catalogue.order(item[0]))
        ]


def with_range(answers: Answers, event: str = "live_birth") -> Floats:
    """(3, rows): an event's chance and the ends of its range, as `predict` gives them."""
    found = next((each for each in answers.outcome.events if each.name == event), None)
    if found is None:
        return np.full((3, len(answers.cycles)), np.nan)
    chance = found.chance(answers.probabilities)
    return np.array([chance, *answers.range_of(event, chance)])
