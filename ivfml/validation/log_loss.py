"""The log loss, by which candidates are tuned, chosen and validated."""

import numpy as np

from ivfml.arrays import Floats, Integers
from ivfml.stats.chances import FLOOR


def row_log_loss(observed: Integers, probabilities: Floats) -> Floats:
    """Minus the log of the probability predicted for each row's observed level."""
    loss: Floats = -np.log(np.maximum(probabilities[np.arange(len(observed)), observed], FLOOR))
    return loss
