"""All that one clinic tells the others. It holds no row, id or small count."""

from collections.abc import Iterable, Mapping
from datetime import date
from functools import lru_cache

from pydantic import FiniteFloat

from ivfml.frozen import Frozen
from ivfml.journey.model import Habits
from ivfml.journey.moments import Moments
from ivfml.journey.priors import Lesson
from ivfml.network.measures import Validation


class StageSummary(Frozen):
    """A stage's log-likelihood near its top, from this clinic's rows alone."""

    terms: dict[str, list[str]]
    """By score: the terms whose columns the clinic records."""
    moments: dict[str, tuple[Moments, ...]]
    """By score: how those terms vary together."""
    names: list[str]
    """The coefficients that rest on enough patients to be shared."""
    estimate: list[FiniteFloat]
    gradient: list[FiniteFloat]
    information: list[list[FiniteFloat]]
    """The rows of its Cholesky factor."""


class Usual(Frozen):
    """The values of a column that many patients have had."""

    low: FiniteFloat | None = None
    high: FiniteFloat | None = None
    typical: FiniteFloat | str | None = None
    seen: tuple[str, ...] = ()
    stages: tuple[str, ...] = ()


class Summary(Frozen):
    as_of: date
    banded: tuple[str, ...]
    """The columns that it has only in bands. Clinics learn from those whose list is the same."""
    columns: tuple[str, ...]
    """The standard columns that it records."""
    habits: Habits
    stages: dict[str, StageSummary]


class Findings(Frozen):
    """What a clinic adds once it has the others' summaries."""

    usual: dict[str, dict[str, Usual]] = {}
    """By family, and then by column."""
    validations: dict[str, Validation] = {}


class Network(Frozen):
    """What one clinic is told of all the others whose records are of one kind."""

    key: str
    """A digest of the rest."""
    banded: tuple[str, ...]
    clinics: int
    as_of: date
    """That of the latest export among them."""
    columns: tuple[str, ...]
    """Those that most of them record."""
    habits: Habits
    lessons: dict[str, Lesson]
    """By stage."""
    usual: Mapping[str, Mapping[str, Usual]]
    validations: Mapping[str, tuple[Validation, ...]]

    def __hash__(self) -> int:
        return hash(self.key)


def network_for(networks: Iterable[str], banded: Iterable[str]) -> Network | None:
    """From their JSON: the one for a clinic that has these columns in bands."""
    return next((each for each in map(_parsed, networks) if each.banded == tuple(sorted(banded))), None)


_parsed = lru_cache(maxsize=4)(Network.model_validate_json)
