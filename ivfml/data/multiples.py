"""Finds where a count of babies or heartbeats says only whether there were any. See docs/methods/clinics.md."""

import numpy as np
import pandas as pd

from ivfml.arrays import Mask
from ivfml.data.linkage import transfer_dates

# Low values for the share of successes that are twins or more, after one embryo and after several.
_AFTER_ONE, _AFTER_SEVERAL = 0.005, 0.2
_BY_CHANCE = 0.01


def only_yes_or_no(cycles: pd.DataFrame, name: str) -> Mask:
    """The cycles of each period without twins that is too long for chance. A clinic may have changed its system."""
    counts, dates = cycles[name].to_numpy(), transfer_dates(cycles).to_numpy()
    twins = np.unique(dates[counts > 1])
    before, after = (np.searchsorted(twins, dates, side) for side in ("left", "right"))
    chances = np.where(cycles["embryos_transferred"] > 1, _AFTER_SEVERAL, _AFTER_ONE)
    surprise = np.bincount(before, -np.log1p(-chances) * ((counts == 1) & (before == after)), len(twins) + 1)
    too_long = surprise > np.log(len(surprise) / _BY_CHANCE)
    found: Mask = too_long[before] & too_long[after]
    return found
