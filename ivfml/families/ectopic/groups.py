"""The ectopic paper's four risk groups."""

import numpy as np

from ivfml.arrays import Floats, Integers
from ivfml.data.outcome import Event, Outcome
from ivfml.families.ectopic.options import EctopicOptions
from ivfml.public import LEAST_SHOWN, in_fives, too_few

INTRAUTERINE, ECTOPIC, BIOCHEMICAL = range(3)
PREGNANCY = Outcome(
    levels=("intrauterine", "ectopic", "biochemical"),
    events=(
        Event(name="ectopic", label="an ectopic pregnancy", levels=(ECTOPIC,)),
        Event(name="intrauterine", label="an intrauterine pregnancy", levels=(INTRAUTERINE,)),
        Event(name="biochemical", label="a biochemical pregnancy", levels=(BIOCHEMICAL,)),
    ),
)

LOW_RISK, LIKELY_BIOCHEMICAL, GREY_ZONE, HIGH_RISK = range(4)


def risk_groups(probabilities: Floats, options: EctopicOptions) -> Integers:
    """Positions in `FOLLOW_UP`. Low risk must be shown: a row without probabilities falls in the grey zone."""
    ectopic, biochemical = probabilities[:, ECTOPIC], probabilities[:, BIOCHEMICAL]
    return np.select(
        [ectopic >= options.high_risk_from, biochemical >= options.biochemical_from, ectopic < options.low_risk_below],
        [HIGH_RISK, LIKELY_BIOCHEMICAL, LOW_RISK],
        GREY_ZONE,
    )


def share_in_words(count: int, total: int) -> str:
    """A share that reports can show even where they must hide its count."""
    if too_few(total):
        return "a withheld share"
    if too_few(count):
        return f"under {min(LEAST_SHOWN / (in_fives(total) - 2), 1):.0%}"
    return f"{in_fives(count) / in_fives(total):.0%}"
