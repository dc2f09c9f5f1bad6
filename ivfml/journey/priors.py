"""Which terms a stage has at a clinic, and what is believed of them before its own rows are seen."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from ivfml.arrays import Floats
from ivfml.data.schema import COLUMNS, Column, Kind
from ivfml.frozen import Frozen
from ivfml.journey.facts import Facts
from ivfml.journey.moments import Moments, square
from ivfml.journey.stages import Belief, Design, Regression
from ivfml.journey.terms import TERMS, Term
from ivfml.models.predictors.encoding import variable

_STEEPNESS = 0.2
"""A clinic's whole age curve may be steeper or flatter than the expected one, with this SD."""
_FLAG_SD = 2.5
_TAILS, _ROUNDS = 4, 5
"""A clinic's departure from the network has the tails of Student's t with so many degrees of freedom."""
_SOONER, _WIDEST = 4, 50

Terms = Mapping[str, Sequence[str]]
"""Their names, by score."""


class Quadratic(NamedTuple):
    """A log-likelihood near its top: `pull @ x - x @ information @ x / 2`."""

    information: Floats
    pull: Floats

    @classmethod
    def at(cls, params: Floats, gradient: Floats, information: Floats) -> Self:
        return cls(information, information @ params + gradient)

    def through(self, covariance: Floats) -> "Quadratic":
        """What it says of a centre, from which its own coefficients depart with this covariance."""
        kept = np.linalg.inv(np.eye(len(self.pull)) + self.information @ covariance)
        return Quadratic(kept @ self.information, kept @ self.pull)


def widening(squares: Floats, variance: Floats) -> Floats:
    """The factor on the variance of departures whose expected squares are so large."""
    return np.maximum((_TAILS + squares / variance) / (_TAILS + 1), 1)


@dataclass(frozen=True)
class Prior:
    """Normal, and cut off where an effect would go the wrong way. Coefficients are named "score.term"."""

    names: tuple[str, ...]
    mean: Floats
    precision: Floats
    low: Floats
    high: Floats
    spread: Floats | None = None
    """The SD between clinics, where the prior is the network's. It is part of `precision`."""

    @property
    def start(self) -> Floats:
        return np.clip(self.mean, self.low, self.high)

    def log_density(self, params: Floats) -> float:
        return float(-(params - self.mean) @ self.precision @ (params - self.mean) / 2)

    def giving_way(self, params: Floats, gradients: Floats) -> Self:
        """Wider in each coefficient in which the clinic's own rows show it to be unlike the others."""
        if self.spread is None:
            return self
        own = Quadratic.at(params, gradients.sum(axis=1), gradients @ gradients.T)
        covariance, usual = np.linalg.inv(self.precision), self.spread**2
        apart = usual
        for _ in range(_ROUNDS):
            seen = own.through(covariance + np.diag(apart - usual))
            departure, known = apart * (seen.pull - seen.information @ self.mean), apart * seen.information.diagonal()
            apart = usual * widening(departure**2 + apart * (1 - known), usual.clip(1e-12))
            # The first intercept moves every patient's figure, so there the network gives way much sooner.
            apart[0] = max(apart[0], min(departure[0] ** 4 / usual[0] * _SOONER, _WIDEST * usual[0]))
        return replace(self, precision=np.linalg.inv(covariance + np.diag(apart - usual)))


class Lesson(Frozen):
    """What other clinics say of a stage's coefficients, in the order of `terms`, with each score's intercept first."""

    terms: dict[str, list[str]]
    moments: dict[str, tuple[Moments, ...]]
    mean: list[float]
    root: list[list[float]]
    """The Cholesky factor of the mean's covariance."""
    spread: list[float]
    """The SD between clinics."""

    def prior(self, usual: Prior, beliefs: "Beliefs") -> Prior:
        """For a clinic with these terms. One that no other clinic has keeps what is usually believed of it."""
        names = [f"{score}.{name}" for score, terms in self.terms.items() for name in ("intercept", *terms)]
        here = np.array([name in names for name in usual.names])
        there = [names.index(name) for name in usual.names if name in names]
        onto = projection(self.terms, self.moments, {s: [term.name for term in beliefs[s]] for s in beliefs})[there]
        mean, spread, root = usual.mean.copy(), np.zeros(len(here)), onto @ square(self.root)
        mean[here], spread[here] = onto @ self.mean, np.array(self.spread)[there]
        covariance = np.linalg.inv(usual.precision) * np.outer(~here, ~here) + np.diag(spread**2)
        covariance[np.ix_(here, here)] += root @ root.T
        return replace(usual, mean=mean, precision=np.linalg.inv(covariance), spread=spread)

    def usual_moments(self, score: str, kind: int, terms: tuple[Term, ...]) -> Moments:
        usual, known = usual_moments(terms), self.terms[score]
        if not (here := [at for at, term in enumerate(terms) if term.name in known]):
            return usual
        theirs, there = self.moments[score][kind], [known.index(terms[at].name) for at in here]
        mean, covariance = np.array(usual.mean), usual.covariance.copy()
        mean[here], covariance[np.ix_(here, here)] = (
            np.array(theirs.mean)[there],
            theirs.covariance[np.ix_(there, there)],
        )
        return Moments.of(mean, covariance)


def projection(terms: Terms, moments: Mapping[str, tuple[Moments, ...]], recorded: Terms) -> Floats:
    """From the coefficients of all `terms` to those at a clinic that lacks some, whose effects the others take up."""
    from scipy.linalg import block_diag

    blocks = []
    for score, names in terms.items():
        if not (absent := np.array([name not in recorded[score] for name in names])).any():
            blocks.append(np.eye(1 + len(names)))
            continue
        means = np.array([each.mean for each in moments[score]])
        covariance = np.mean([each.covariance for each in moments[score]], axis=0) + np.cov(means.T, ddof=0)
        blocks.append(Moments.of(means.mean(axis=0), covariance).given(absent[None])[0][0].T)
    return np.asarray(block_diag(*blocks))


Beliefs = Mapping[str, Mapping[Term, Belief]]
"""By score."""


def beliefs_at(design: Design, recorded: Mapping[str, Column], facts: Facts) -> Beliefs:
    """The terms whose columns the clinic records."""
    return {name: dict(_terms(regression, recorded, facts)) for name, regression in design.scores.items()}


def usual_prior(design: Design, beliefs: Beliefs) -> Prior:
    names, rows = [], []
    for name, regression in design.scores.items():
        names += [f"{name}.intercept", *(f"{name}.{term.name}" for term in beliefs[name])]
        rows.append((*regression.intercept, -regression.at_most_zero, False))
        rows += [(*belief, term.direction, "_age_" in term.name) for term, belief in beliefs[name].items()]
    mean, sd, direction, of_age = np.array(rows, dtype=float).T
    together = _STEEPNESS * mean * of_age
    precision = np.linalg.inv(np.diag(sd**2) + np.outer(together, together))
    return Prior(tuple(names), mean, precision, np.where(direction > 0, 0, -np.inf), np.where(direction < 0, 0, np.inf))


def usual_moments(terms: tuple[Term, ...]) -> Moments:
    return Moments.of(np.zeros(len(terms)), np.diag([term.spread**2 for term in terms]))


def _terms(regression: Regression, recorded: Mapping[str, Column], facts: Facts) -> Iterator[tuple[Term, Belief]]:
    for name, belief in regression.terms.items():
        term = TERMS[name]
        if recorded.keys() >= {*term.columns} and regression.unless.get(name) not in recorded:
            yield term, belief
    for column in recorded.values():
        if regression.own_columns and COLUMNS.get(column.name) != column and column.moment.known_by(facts.moment):
            for term in _own_terms(column, facts):
                yield (
                    term,
                    Belief(0, regression.own_columns * (_FLAG_SD if term.high - term.low == 1 else 1 / term.spread)),
                )


def _own_terms(column: Column, facts: Facts) -> Iterator[Term]:
    if column.kind in (Kind.TEXT, Kind.DATE, Kind.GRADE) or not (found := variable(facts.rows, column.name)):
        return
    for code in found.codes[1:]:
        label = f"{column.label}: {code}"
        yield Term(
            name=f"own:{column.name}={code}", label=label, fact=code, low=0, high=1, centre=0, spread=0.25, own=column
        )
    if not found.codes:
        ends = {"low": found.low, "high": found.high, "centre": found.typical, "spread": found.spread}
        yield Term.model_validate(
            {"name": f"own:{column.name}", "label": column.label, "fact": "", "own": column, **ends}
        )
