"""What a model predicts: a probability for each level of an outcome."""

from typing import Self

import numpy as np

from ivfml.arrays import Floats, Integers, Mask
from ivfml.frozen import Frozen


class Event(Frozen):
    """A named set of levels. Metrics, the gate and predictions are all written over events."""

    name: str
    label: str
    levels: tuple[int, ...]

    def chance(self, probabilities: Floats) -> Floats:
        """The event's probability from a (rows, levels) array."""
        chance: Floats = probabilities[:, list(self.levels)].sum(axis=1)
        return chance

    def happened(self, observed: Integers) -> Mask:
        return np.isin(observed, self.levels)


class Count(Frozen):
    """What an outcome counts. Its levels are then 0, 1, 2 and so on, and the last stands for that many or more."""

    name: str
    label: str
    """A plural, such as "usable embryos"."""


def count_mean(probabilities: Floats) -> Floats:
    return probabilities @ np.arange(probabilities.shape[1], dtype=float)


def count_range(probabilities: Floats) -> tuple[Floats, Floats]:
    """The 10th and 90th percentiles as whole numbers, between which lies at least 80%, ends included.

    Rounding both outwards would take in over 90% of a small count. So the upper one is the number whose cumulative
    share is nearest to 90%, if that leaves 80%. The lower one never moves up, which would hide poor outcomes.
    """
    at_most = probabilities.cumsum(axis=1)
    low, high = ((at_most < share).sum(axis=1) for share in (0.1, 0.9))
    rows = np.arange(len(at_most))
    under_low, under_high = (at_most[rows, end] - probabilities[rows, end] for end in (low, high))
    high -= (0.9 - under_high < at_most[rows, high] - 0.9) & (under_high - under_low >= 0.8)
    refused = np.isnan(at_most[:, 0])
    return np.where(refused, np.nan, low), np.where(refused, np.nan, high)


class Outcome(Frozen):
    levels: tuple[str, ...]
    events: tuple[Event, ...]
    """The first is the main event."""
    count: Count | None = None

    def columns(self, probabilities: Floats) -> dict[str, Floats]:
        """The numbers of a prediction: each event's chance and, for a count, its mean and 80% range."""
        columns = {f"p_{event.name}": event.chance(probabilities) for event in self.events}
        if self.count:
            name, (low, high) = self.count.name, count_range(probabilities)
            columns |= {f"{name}_mean": count_mean(probabilities), f"{name}_p10": low, f"{name}_p90": high}
        return columns

    def mean_change(self, old: Floats, new: Floats) -> float:
        """How far two models' chances lie apart on average, for the event on which they differ most. No number is 0."""
        change = np.nan_to_num(old) - np.nan_to_num(new)
        return max(float(np.abs(event.chance(change)).sum()) for event in self.events) / max(len(change), 1)

    @classmethod
    def counting(cls, name: str, label: str, most: int, events: tuple[Event, ...]) -> Self:
        return cls(levels=(*map(str, range(most)), f"{most}+"), events=events, count=Count(name=name, label=label))

    @classmethod
    def binary(cls, name: str, label: str) -> Self:
        return cls(levels=("no", "yes"), events=(Event(name=name, label=label, levels=(1,)),))


BIRTH = Outcome.binary("live_birth", "a live birth")
BABIES = Outcome(
    levels=("0", "1", "2", "3+"),
    events=(
        Event(name="live_birth", label="a live birth", levels=(1, 2, 3)),
        Event(name="singleton", label="one baby", levels=(1,)),
        Event(name="multiple", label="twins or more", levels=(2, 3)),
        Event(name="triplets", label="triplets or more", levels=(3,)),
    ),
)
