"""The distributions of the stages' counts. Levels are on the first axis, and the last stands for that many or more."""

from dataclasses import dataclass

import numpy as np

from ivfml.arrays import Floats, Integers
from ivfml.stats.chances import expit

MOST_EGGS, MOST_USABLE = 70, 40
SMALL_COUNTS = ("none", "one", "two")
_NODES = np.linspace(-5, 5, 101)


def egg_spread(log_mean: Floats, variance: Floats, log_size: Floats) -> tuple[Floats, Floats]:
    """The negative binomial's mean and size, where the log of its mean varies by so much."""
    return np.exp(log_mean + variance / 2), 1 / ((1 + np.exp(-log_size)) * np.exp(variance) - 1)


def failed_response(eggs: Floats, another: Floats) -> Floats:
    """Geometric: the count of a retrieval that is cancelled or fails, whatever the reserve had promised."""
    return np.asarray((1 - another) * another**eggs)


def egg_counts(mean: Floats, size: Floats, floor: Floats, another: Floats) -> Floats:
    counts = np.arange(MOST_EGGS, dtype=float)[:, None]
    share, chances = mean / (mean + size), np.empty((MOST_EGGS + 1, len(mean)))
    chances[0], chances[1:] = (1 - floor) * (1 - share) ** size, (counts + size) * share / (counts + 1)
    np.cumprod(chances, axis=0, out=chances)
    chances += floor * failed_response(np.arange(MOST_EGGS + 1.0), another)[:, None]
    chances[-1] = np.maximum(1 - chances[:-1].sum(axis=0), 0)
    return chances


def beta_binomial(none: Floats, chance: Floats, size: Floats | float, out_of: Floats | Integers, levels: int) -> Floats:
    """The chances of the first few counts, from that of none."""
    chances = [none]
    for k in range(levels - 1):
        left = np.maximum(out_of - k, 0)
        chances.append(
            chances[k] * left / (k + 1) * (k + size * chance) / (np.maximum(left - 1, 0) + size * (1 - chance))
        )
    return np.array(chances)


@dataclass(frozen=True)
class Thinning:
    """Beta-binomial: how many of n eggs give an embryo, or of n embryos are euploid.

    The smallest counts have weights of their own, since a poor embryo is used where there is no other.

    It is tabled at scores a tenth apart, and is a mixture of the two nearest tables. So a sum over n is one product of
    matrices, and agrees exactly with the answers for each n.
    """

    table: Floats
    """(nodes, successes, n)."""

    @classmethod
    def of(cls, by_number: Floats, size: float, leaning: Floats) -> "Thinning":
        """`by_number` is added to the log-odds for each n from 0."""
        chance, out_of = expit(_NODES[:, None] + by_number), np.arange(len(by_number))
        none = np.ones(chance.shape)
        for trial in out_of[:-1]:
            none *= np.where(trial < out_of, (size * (1 - chance) + trial) / (size + trial), 1)
        table = beta_binomial(none, chance, size, out_of, MOST_USABLE + 1)
        total = 1 + np.tensordot(np.expm1(leaning), table[: len(leaning)], 1)
        table[: len(leaning)] *= np.exp(leaning)[:, None, None]
        table /= total
        # A further egg never makes any number of embryos harder to reach.
        at_most = np.minimum.accumulate(np.minimum(table.cumsum(axis=0), 1), axis=2)
        at_most = np.where(np.arange(MOST_USABLE + 1)[:, None, None] >= np.minimum(out_of, MOST_USABLE), 1, at_most)
        return cls(np.ascontiguousarray(np.diff(at_most, axis=0, prepend=0).transpose(1, 0, 2)))

    def __call__(self, numbers: Floats, log_odds: Floats) -> Floats:
        """From weights over n, as (n, rows), to weights over the successes."""
        position = np.interp(np.nan_to_num(log_odds), _NODES, np.arange(len(_NODES)))
        node = np.minimum(position.astype(int), len(_NODES) - 2)
        thinned = np.empty((MOST_USABLE + 1, len(node)))
        for each in np.unique(node):
            rows = np.flatnonzero(node == each)
            below, above = self.table[each : each + 2] @ numbers[:, rows]
            thinned[:, rows] = below + (above - below) * (position[rows] - each)
        return thinned


def babies(carried: Floats, viable: Floats, splitting: Floats) -> Floats:
    """The chances of 0, 1, 2 and more babies.

    Args:
        carried: That the uterus is receptive and the pregnancy is not lost.
        viable: (embryos, rows), with 0 where there is no embryo.
        splitting: That a viable embryo gives identical twins.
    """
    none, one, two = 1.0, 0.0, 0.0
    for chance in viable:
        lost, split = 1 - chance, chance * splitting
        none, one, two = (
            none * lost,
            one * lost + none * (chance - split),
            two * lost + one * (chance - split) + none * split,
        )
    return np.array([1 - carried * (1 - none), carried * one, carried * two, carried * (1 - none - one - two)]).clip(0)


def capped(chances: Floats, most: int) -> Floats:
    """With every level from `most` on made one."""
    return np.concatenate([chances[:most], chances[most:].sum(axis=0, keepdims=True)])
