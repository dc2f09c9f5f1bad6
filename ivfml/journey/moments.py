"""How a regression's terms vary together, from which a blank is averaged over."""

from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd

from ivfml.arrays import Floats, Integers, Mask
from ivfml.frozen import Frozen

_ROUNDS = 8
_LEAST_ROWS = 20
DIGITS = 6
_BITS = 2 ** np.arange(24, dtype=np.float32)
"""As many as add up exactly."""


class Moments(Frozen):
    """The mean and covariance of the terms. Given some, the others are taken to be normal around their regression."""

    mean: list[float]
    root: list[list[float]]
    """The rows of the covariance's Cholesky factor."""

    @classmethod
    def of(cls, mean: Floats, covariance: Floats) -> Self:
        return cls(mean=mean.round(DIGITS).tolist(), root=root_of(covariance))

    @cached_property
    def covariance(self) -> Floats:
        root = square(self.root)
        return root @ root.T

    def given(self, blank: Mask) -> tuple[Floats, Floats]:
        """For (patterns, terms) of blanks: the matrices that fill them, and the covariance that is left.

        A matrix takes a 1 followed by the terms, with 0 for each blank, to the same with the blanks filled.
        """
        return _conditioned(np.array(self.mean), self.covariance, blank)


def learn_moments(terms: Floats, usual: Moments, weight: float) -> Moments:
    """By the EM algorithm, from (terms, rows) with NaN for blanks. `usual` counts as `weight` rows."""
    rare, usual_value = rare_terms(terms)
    terms = np.where(rare, usual_value, terms)
    blank, pattern = patterns_of(np.isnan(terms))
    values = np.vstack([np.ones(terms.shape[1]), np.nan_to_num(terms)])
    sums = np.array([(part := values[:, pattern == at]) @ part.T for at in range(len(blank))])
    sums = sums.reshape(len(blank), len(values), len(values))
    mean, covariance, usual_mean = np.array(usual.mean), usual.covariance, np.r_[1, usual.mean]
    for _ in range(_ROUNDS if blank.any() else 1):
        fill, left = _conditioned(mean, covariance, blank)
        total = (fill @ sums @ fill.transpose(0, 2, 1)).sum(axis=0) + weight * np.outer(usual_mean, usual_mean)
        total[1:, 1:] += np.tensordot(sums[:, 0, 0], left, 1) + weight * usual.covariance
        mean = total[0, 1:] / total[0, 0]
        covariance = total[1:, 1:] / total[0, 0] - np.outer(mean, mean)
    return Moments.of(mean, covariance)


def rare_terms(terms: Floats) -> tuple[Mask, Floats]:
    """As (terms, 1): those that vary in few patients, and their usual values, which are NaN if few are known.

    Such a term's covariances would give those patients' other values away.
    """
    known = (~np.isnan(terms)).sum(axis=1, keepdims=True)
    low = np.fmin.reduce(terms, 1, keepdims=True, initial=np.inf)
    high = np.fmax.reduce(terms, 1, keepdims=True, initial=-np.inf)
    at_low, at_high = ((terms == end).sum(axis=1, keepdims=True) for end in (low, high))
    usual = np.where(known < 2 * _LEAST_ROWS, np.nan, np.where(at_low > at_high, low, high))
    return known - np.maximum(at_low, at_high) < _LEAST_ROWS, usual


def patterns_of(blank: Mask) -> tuple[Mask, Integers]:
    """From (terms, rows): each different pattern of blanks, as (patterns, terms), and each row's."""
    if blank.shape[1] == 1 or not (varies := blank.any(axis=1) & ~blank.all(axis=1)).any():
        return blank[:, :1].T, np.zeros(blank.shape[1], np.int64)
    varying, pattern = blank[varies], np.zeros(blank.shape[1], np.int64)
    for start in range(0, len(varying), len(_BITS)):
        bits = varying[start : start + len(_BITS)]
        pattern, keys = pd.factorize((pattern << len(bits)) + (_BITS[: len(bits)] @ bits).astype(np.int64))
    example = np.empty(len(keys), np.int64)
    example[pattern] = np.arange(len(pattern))
    return blank[:, example].T, pattern


def root_of(covariance: Floats) -> list[list[float]]:
    return [row[: at + 1].tolist() for at, row in enumerate(np.linalg.cholesky(covariance).round(DIGITS))]


def square(root: list[list[float]]) -> Floats:
    matrix = np.zeros((len(root), len(root)))
    matrix[np.tril_indices(len(root))] = [value for row in root for value in row]
    return matrix


def _conditioned(mean: Floats, covariance: Floats, blank: Mask) -> tuple[Floats, Floats]:
    size, precision = len(mean), np.linalg.inv(covariance)
    both = blank[:, :, None] & blank[:, None, :]
    left = np.linalg.inv(np.where(both, precision, np.eye(size))) * both
    fill = np.zeros((len(blank), size + 1, size + 1))
    fill[:, 1:, 1:] = (np.eye(size) - left @ precision) * ~blank[:, None, :]
    fill[:, 1:, 0], fill[:, 0, 0] = mean - fill[:, 1:, 1:] @ mean, 1
    return fill, left
