"""The eggs and embryos of one retrieval, and how many eggs to freeze."""

import numpy as np

from ivfml.arrays import Floats
from ivfml.data.cycles import Cycles
from ivfml.data.outcome import count_mean, count_range
from ivfml.journey.ageing import older
from ivfml.journey.plans import retrievals_for
from ivfml.operations.consulting.outlook import Chance, Count, Freezing
from ivfml.operations.consulting.panel import Hearing, with_range
from ivfml.operations.consulting.record import Variant, varied

WAITS = (6, 12, 24)
MATURE, YEARS_FROZEN, MOST_TO_FREEZE = 0.75, 3, 6
_EGGS = (5, 10, 15, 20, 25, 30)
_FAMILIES = {"eggs": "oocyte_yield", "embryos": "embryo_yield", "euploid": "euploid_yield"}
_ROUNDING = 0.005


def counts(hearing: Hearing, row: Cycles, baby: float | None) -> dict[str, Count]:
    """Each count is left out if it makes a part likelier than the whole, as separate models can."""
    found: dict[str, Count] = {}
    wanted = {
        "eggs": row.blank("oocytes")[0],
        "embryos": True,
        "euploid": row["pgt"][0] == 1 and row.blank("oocytes")[0],
    }
    for name, family in _FAMILIES.items():
        if not wanted[name]:
            continue
        if family not in hearing.panel.champions:
            hearing.missing[name] = hearing.unserved(family)
            continue
        answers = hearing.ask(family, row)
        chances = answers.probabilities
        if not answers.answered[0]:
            hearing.missing[name] = hearing.reason(answers)
            continue
        mean, (low, high) = count_mean(chances)[0], count_range(chances)
        too_many = any(_exceeds(chances[0], each.chances) for each in found.values())
        if too_many or 1 - chances[0, 0] < (baby or 0) - _ROUNDING or mean > row["fertilized"][0]:
            hearing.missing[name] = "It is left out, because its model disagrees with her other figures."
            continue
        hearing.heed(answers)
        found[name] = Count(mean=mean, low=low[0], high=high[0], chances=chances[0].tolist())
    return found


def _exceeds(part: Floats, whole: list[float]) -> bool:
    """Whether so many or more of a part are ever likelier than as many of the whole."""
    return bool((np.cumsum(whole)[: len(part) - 1] > part.cumsum()[:-1] + _ROUNDING).any())


def freezing(hearing: Hearing, row: Cycles, eggs: Count | None) -> list[Freezing]:
    """For eggs that are frozen at the age of this retrieval."""
    family = "egg_freezing"
    if family not in hearing.panel.champions:
        hearing.missing["freezing"] = hearing.unserved(family)
        return []
    years = np.repeat([0, *WAITS], len(_EGGS)) / 12
    variants: list[Variant] = [(0, {"pgt": 0, "eggs_thawed": number}) for number in _EGGS * (1 + len(WAITS))]
    frozen = older(varied(row, variants), years).assign(frozen_eggs=np.ones(len(years)))
    answers, found = hearing.ask(family, older(frozen, YEARS_FROZEN)), []
    if not (answered := answers.answered[: len(_EGGS)]).all():
        hearing.missing["freezing"] = hearing.reason(answers, int(answered.argmin()))
    for number, chances in zip(_EGGS, with_range(answers).reshape(3, -1, len(_EGGS)).T, strict=True):
        baby, *later = (Chance.of(*each) for each in chances)
        if baby:
            within = retrievals_for(np.array(eggs.chances), MATURE, number, MOST_TO_FREEZE) if eggs else np.empty(0)
            usual = next((count for count, chance in enumerate(within, 1) if chance >= 0.5), None)
            found.append(Freezing(eggs=number, baby=baby, retrievals=usual, later=later))
    return found
