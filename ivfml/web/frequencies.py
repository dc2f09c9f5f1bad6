"""Shows a chance as so many patients in 100, with its range."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

from ivfml.operations.consulting.outlook import Chance


@dataclass(frozen=True)
class Frequency:
    chance: float
    band: tuple[float, float] | None = None
    """The range that goes with the chance; see `ivfml.models.ranges`."""

    @classmethod
    def of(cls, chance: Chance | float) -> Self:
        if not isinstance(chance, Chance):
            return cls(chance)
        return cls(chance.p, None if chance.low is None or chance.high is None else (chance.low, chance.high))

    @property
    def people(self) -> int:
        """How many of 100 figures to fill. The picture never shows a certainty."""
        return min(max(round(100 * self.chance), 1), 99) if self.chance >= 0.005 else 0

    @property
    def text(self) -> str:
        if self.chance < 0.005:
            return "Under 1 in 100"
        return "Over 99 in 100" if self.chance > 0.995 else f"{self.people} in 100"

    @property
    def range(self) -> str:
        """The range in words, rounded outwards so that it never looks narrower than it is. Empty if it says nothing."""
        if self.band is None:
            return ""
        low, high = math.floor(100 * self.band[0]), math.ceil(100 * self.band[1])
        if not low and high >= 100:
            return ""
        if not low:
            return f"at most {max(high, 1)} in 100"
        return f"{low} to {high} in 100" if high < 100 else f"at least {min(low, 99)} in 100"


def frequencies(answer: Mapping[str, Any]) -> dict[str, Frequency]:
    """The chances in one row of `Answers.table`, by their names without `p_`."""
    chances = {name[2:]: value for name, value in answer.items() if name.startswith("p_") and 0 <= value <= 1}
    ranges = {name: (answer.get(f"{name}_low", math.nan), answer.get(f"{name}_high", math.nan)) for name in chances}
    return {
        name: Frequency(chance, None if math.isnan(ranges[name][0]) else ranges[name])
        for name, chance in chances.items()
    }
