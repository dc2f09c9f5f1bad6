"""Which terms a stage has at a clinic, and what is believed of them before its own rows are seen."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import numpy as np

from ivfml.arrays import Floats
from ivfml.data.schema import COLUMNS, Column, Kind
from ivfml.journey.facts import Facts
from ivfml.journey.moments import Moments
from ivfml.journey.stages import Belief, Design, Regression
from ivfml.journey.terms import TERMS, Term
from ivfml.models.predictors.encoding import variable

_STEEPNESS = 0.2
"""A clinic's whole age curve may be steeper or flatter than the expected one, with this SD."""
_FLAG_SD = 2.5


@dataclass(frozen=True)
class Prior:
    """Normal, and cut off where an effect would go the wrong way. Coefficients are named "score.term"."""

    names: tuple[str, ...]
    mean: Floats
    precision: Floats
    low: Floats
    high: Floats

    @property
    def start(self) -> Floats:
        return np.clip(self.mean, self.low, self.high)

    def log_density(self, params: Floats) -> float:
        return float(-(params - self.mean) @ self.precision @ (params - self.mean) / 2)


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
