"""A chance as patients understand it best: so many in 100, with how far validation bears it out."""

import math
from dataclasses import dataclass

import numpy as np

from ivfml.validation.evidence import Evidence


@dataclass(frozen=True)
class Frequency:
    chance: float
    band: tuple[float, float] | None = None
    """The 95% band of the validation calibration curve at this chance."""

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
        """Rounded outwards, so that it never looks surer than it is."""
        if self.band is None:
            return ""
        low, high = math.floor(100 * self.band[0]), math.ceil(100 * self.band[1])
        return f"{low} to {high} in 100" if low else f"at most {max(high, 1)} in 100"


def frequency(chance: float, event: str, evidence: Evidence) -> Frequency:
    """The band is left out where validation had too few patients with such a chance to draw the curve."""
    curves = next((found.curves for found in evidence.events if found.name == event), None)
    curve = curves.calibration if curves else None
    if (
        curve is None
        or curve.low is None
        or curve.high is None
        or not (curve.x and curve.x[0] <= chance <= curve.x[-1])
    ):
        return Frequency(chance)
    low, high = (float(np.interp(chance, curve.x, edge)) for edge in (curve.low, curve.high))
    return Frequency(chance, (low, high))
