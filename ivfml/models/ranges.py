"""The range that goes with a chance: from its own standard error, or from later patients who were given that chance."""

from collections.abc import Mapping

import numpy as np
from pydantic import TypeAdapter
from pydantic_core import from_json

from ivfml.arrays import Floats
from ivfml.data.outcome import Outcome
from ivfml.frozen import Frozen
from ivfml.models.predictors.levelled import Level, shifted_chance

_Z, _FURTHEST = 1.96, 5.0


def around(chance: Floats, error: Floats) -> tuple[Floats, Floats]:
    """The 95% range of a chance with this standard error, taken on the scale of log-odds."""
    reach = np.minimum(_Z * error / np.maximum(chance * (1 - chance), 1e-12), _FURTHEST)
    low, high = (chance * factor / (1 - chance + chance * factor) for factor in (np.exp(-reach), np.exp(reach)))
    return low, high


class CalibrationBand(Frozen):
    """The 95% band of an event's calibration curve on the validation rows, at the chances `x`."""

    x: list[float]
    low: list[float]
    high: list[float]
    level_reach: float = 0.0
    """Half the width of the 95% interval of the clinic's current level, as a shift of this event's log-odds."""

    def around(self, chance: Floats, scatter: Floats | float = 0.0) -> tuple[Floats, Floats]:
        """The band at each chance, widened to hold the chance itself, and for the `scatter` that blanks leave.

        Beyond the curve's ends, where few patients were checked, only the inner limit carries over.
        """
        low, high = np.interp(chance, self.x, self.low, left=0), np.interp(chance, self.x, self.high, right=1)
        below, above = np.maximum(chance - low, 0), np.maximum(high - chance, 0)
        if self.level_reach:
            # Today's level is another source of error than the validation's, so the two add in squares.
            below = np.sqrt(below**2 + (chance - shifted_chance(chance, -self.level_reach)) ** 2)
            above = np.sqrt(above**2 + (shifted_chance(chance, self.level_reach) - chance) ** 2)
        below, above = np.hypot(below, _Z * scatter), np.hypot(above, _Z * scatter)
        return np.maximum(chance - below, 0), np.minimum(chance + above, 1)


Bands = Mapping[str, CalibrationBand]
"""By event. An event that validation saw too rarely has none."""
BANDS = TypeAdapter[Bands](Bands)


def with_level(bands: Bands, level: Level | None, outcome: Outcome) -> Bands:
    """Allowing for how well the clinic's level is known. It acts once for each baby, so twice on twins."""
    if level is None:
        return bands
    reach = {event.name: _Z * level.shift_sd * min(event.levels) for event in outcome.events}
    return {name: band.model_copy(update={"level_reach": reach[name]}) for name, band in bands.items()}


def bands_in(report: str | bytes) -> Bands:
    """From a stored training report. Only the curves are read, so that `predict` starts quickly."""
    evidence = from_json(report)["evidence"] or {}
    curves = {
        prefix + event["name"]: event["curves"]["calibration"]
        for prefix, each in (("", evidence), ("second.", evidence.get("second")))
        for event in (each["events"] if each else ())
        if event["curves"]
    }
    return {
        name: CalibrationBand(x=curve["x"], low=curve["low"], high=curve["high"])
        for name, curve in curves.items()
        if curve["x"] and curve["low"]
    }
