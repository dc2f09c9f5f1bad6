"""Why her figure differs from that of a woman of her age: her details are put in one group after another."""

from collections.abc import Mapping
from itertools import pairwise

import numpy as np

from ivfml.arrays import Floats
from ivfml.data.cycles import Cycles
from ivfml.data.linkage import EARLIER_EMBRYOS, FRESH_DAY, FRESH_GRADE, HISTORY, LAST_GROWTH, LAST_YIELD, TURN, USABLE
from ivfml.data.schema import COLUMNS, GRADES, Column, Moment
from ivfml.operations.consulting.outlook import Factor, Why
from ivfml.operations.consulting.record import Values

_LABORATORY = tuple(name for name, each in COLUMNS.items() if each.moment is Moment.LABORATORY)
_GROUPS = {
    "reserve": ("Your egg reserve tests", ("amh", "afc", "fsh")),
    "diagnosis": ("The cause of the infertility", ("diagnosis",)),
    "years": ("How long you have been trying", ("infertility_years",)),
    "bmi": ("Your weight for your height", ("bmi",)),
    "births": ("Your earlier pregnancies and births, or having had none", ("previous_pregnancies", "previous_births")),
    "partner": ("Your partner's age", ("partner_age",)),
    "history": ("How your earlier treatment went", (*HISTORY, *LAST_YIELD, *LAST_GROWTH, EARLIER_EMBRYOS, TURN)),
    "laboratory": ("How the eggs of that retrieval developed", (*_LABORATORY, USABLE, FRESH_DAY, FRESH_GRADE)),
    "embryo": ("The embryo's day and grade", ("embryo_day", *GRADES)),
    "lining": ("The lining of your womb", ("endometrium_mm",)),
}


class Explanation:
    def __init__(self, rows: Cycles, at: int, columns: Mapping[str, Column]) -> None:
        own = {name: (each.label, (name,)) for name, each in columns.items() if name not in COLUMNS}
        self._groups = {
            group: (label, told)
            for group, (label, names) in (_GROUPS | own).items()
            if (told := [name for name in names if not rows.blank(name)[at]])
        }

    @property
    def variants(self) -> list[Values]:
        """With none of her details, then the first group, and so on until all but the last."""
        groups = [names for _, names in self._groups.values()]
        return [
            {name: 0 if name in HISTORY else None for names in groups[at:] for name in names}
            for at in range(len(groups))
        ]

    def of(self, question: str, partial: Floats, hers: float) -> Why | None:
        chances = [*partial.tolist(), hers]
        if np.isnan(chances).any():
            return None
        factors = [
            Factor(name=group, label=label, change=after - before)
            for (group, (label, _)), (before, after) in zip(self._groups.items(), pairwise(chances), strict=True)
            if after != before
        ]
        return Why(of=question, typical=chances[0], hers=hers, factors=sorted(factors, key=lambda each: -each.change))
