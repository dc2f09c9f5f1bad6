"""From every clinic's summary to each clinic's prior. All are pooled once, and its own part is taken off."""

import hashlib
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from statistics import median_low
from typing import Any

import numpy as np
from pydantic_core import to_json

from ivfml.arrays import Floats
from ivfml.journey.model import Habits
from ivfml.journey.moments import Moments, root_of, square
from ivfml.journey.priors import Lesson, Quadratic, projection, usual_prior, widening
from ivfml.journey.stages import STAGES
from ivfml.journey.terms import TERMS
from ivfml.network.summary import Findings, Network, StageSummary, Summary, Usual

_ASSUMED_SPREAD, _ASSUMED_CLINICS = 0.4, 3
"""Until clinics show otherwise they differ by this share of what was believed before any data. It counts as so many."""
_ROUNDS = 6
_LEAST_VARIANCE = 0.05


@dataclass(frozen=True)
class Pool:
    summaries: Mapping[str, Summary]
    """Of the clinics that share, by name."""
    findings: Mapping[str, Findings] = field(default_factory=dict)
    _stages: dict[tuple[str, tuple[str, ...]], "_StagePool"] = field(default_factory=dict)

    def networks(self, clinic: str) -> tuple[str, ...]:
        """The JSON of one for each kind of records, for a caller that does not know the clinic's."""
        found = (self.network(clinic, kind) for kind in sorted({each.banded for each in self.summaries.values()}))
        return tuple(each.model_dump_json() for each in found if each)

    def network(self, clinic: str, banded: Iterable[str] = ()) -> Network | None:
        """None where no other clinic's records are of the same kind."""
        kind = tuple(sorted(banded))
        alike = {name: each for name, each in self.summaries.items() if each.banded == kind and each.stages}
        # In an order that no clinic's name bears on.
        alike = dict(sorted(alike.items(), key=lambda each: [stage.estimate for stage in each[1].stages.values()]))
        if not (others := [each for name, each in alike.items() if name != clinic]):
            return None
        lessons = {}
        for stage in (stage for stage in STAGES if any(stage in each.stages for each in others)):
            if (stage, kind) not in self._stages:
                given = {name: each.stages[stage] for name, each in alike.items() if stage in each.stages}
                self._stages[stage, kind] = _StagePool(stage, given)
            lessons[stage] = self._stages[stage, kind].without(clinic)
        recorded = Counter(name for each in others for name in each.columns)
        theirs = [self.findings[name] for name in alike if name != clinic and name in self.findings]
        usual = _by_key(each.usual for each in theirs)
        found = {
            "banded": kind,
            "clinics": len(others),
            "as_of": max(each.as_of for each in others),
            "columns": tuple(name for name, clinics in recorded.items() if 2 * clinics >= len(others)),
            "habits": Habits(
                **{name: median_low(each) for name, each in _by_key(dict(s.habits) for s in others).items()}
            ),
            "lessons": lessons,
            "usual": {
                family: {name: widest(each) for name, each in _by_key(own).items()} for family, own in usual.items()
            },
            "validations": _by_key(each.validations for each in theirs),
        }
        return Network.model_validate({"key": hashlib.sha256(to_json(found)).hexdigest(), **found})


def widest(each: Sequence[Usual]) -> Usual:
    typical: list[Any] = [one.typical for one in each if one.typical is not None]
    return Usual(
        low=min((one.low for one in each if one.low is not None), default=None),
        high=max((one.high for one in each if one.high is not None), default=None),
        typical=median_low(typical) if typical else None,
        seen=tuple(dict.fromkeys(code for one in each for code in one.seen)),
        stages=tuple(dict.fromkeys(code for one in each for code in one.stages)),
    )


def _by_key(mappings: Iterable[Mapping[str, Any]]) -> dict[str, list[Any]]:
    found = defaultdict(list)
    for each in mappings:
        for key, value in each.items():
            found[key].append(value)
    return dict(found)


class _StagePool:
    """Each clinic's coefficients are the network's, plus a departure with an estimated SD and heavy tails."""

    def __init__(self, stage: str, summaries: Mapping[str, StageSummary]) -> None:
        design, given = STAGES[stage], summaries.values()
        self.terms = {
            score: [name for name in regression.terms if any(name in each.terms[score] for each in given)]
            for score, regression in design.scores.items()
        }
        self.moments = {score: _moments(score, names, given) for score, names in self.terms.items() if names}
        beliefs = {score: {TERMS[n]: design.scores[score].terms[n] for n in self.terms[score]} for score in self.terms}
        self.usual = usual_prior(design, beliefs)
        assumed = _ASSUMED_SPREAD**2 * np.linalg.inv(self.usual.precision).diagonal()

        places = {clinic: [self.usual.names.index(name) for name in each.names] for clinic, each in summaries.items()}
        onto = {c: projection(self.terms, self.moments, each.terms)[places[c]] for c, each in summaries.items()}
        likelihoods = {clinic: _likelihood(each) for clinic, each in summaries.items()}
        self.variance, wider = assumed, dict.fromkeys(summaries, np.ones(1))
        for _ in range(_ROUNDS):
            apart = {clinic: self.variance[at] * wider[clinic] for clinic, at in places.items()}
            seen = {clinic: each.through(np.diag(apart[clinic])) for clinic, each in likelihoods.items()}
            self.parts = {
                c: (onto[c].T @ each.information @ onto[c], onto[c].T @ each.pull) for c, each in seen.items()
            }
            self.precision = self.usual.precision + sum(part for part, _ in self.parts.values())
            self.pull = self.usual.precision @ self.usual.mean + sum(pull for _, pull in self.parts.values())
            covariance = np.linalg.inv(self.precision)
            squares, shown = _ASSUMED_CLINICS * assumed, np.full(len(assumed), float(_ASSUMED_CLINICS))
            for clinic, at in places.items():
                weights = seen[clinic].information @ onto[clinic]
                departure = apart[clinic] * (seen[clinic].pull - weights @ covariance @ self.pull)
                known = apart[clinic] * (seen[clinic].information - weights @ covariance @ weights.T).diagonal()
                wider[clinic] = widening(departure**2 + apart[clinic] * (1 - known), self.variance[at])
                squares[at] += departure**2 / wider[clinic]
                shown[at] += known
            self.variance = squares / shown

    def without(self, clinic: str) -> Lesson:
        part, pull = self.parts.get(clinic, (0, 0))
        covariance, others = np.linalg.inv(self.precision - part), len(self.parts.keys() - {clinic})
        return Lesson(
            terms=self.terms,
            moments=self.moments,
            mean=(covariance @ (self.pull - pull)).round(6).tolist(),
            root=root_of(np.asarray(covariance, float)),
            # The fewer the clinics, the less their spread is known.
            spread=np.sqrt(self.variance * (1 + 2 / others)).round(6).tolist(),
        )


def _likelihood(summary: StageSummary) -> Quadratic:
    root = square(summary.information)
    return Quadratic.at(np.array(summary.estimate), np.array(summary.gradient), root @ root.T)


def _moments(score: str, names: list[str], summaries: Iterable[StageSummary]) -> tuple[Moments, ...]:
    """Each mean and covariance is averaged over the clinics that record its terms."""
    own = [([names.index(name) for name in each.terms[score]], each.moments.get(score, ())) for each in summaries]
    spread, found = np.array([TERMS[name].spread for name in names]), []
    for kind in range(max(len(moments) for _, moments in own)):
        mean, covariance, clinics = np.zeros(len(names)), *np.zeros((2, len(names), len(names)))
        for at, moments in (each for each in own if each[0]):
            mean[at] += moments[kind].mean
            covariance[np.ix_(at, at)] += moments[kind].covariance
            clinics[np.ix_(at, at)] += 1
        sizes, ways = np.linalg.eigh(covariance / clinics.clip(1) / np.outer(spread, spread))
        # A term that hardly varies must not seem to say much about a blank one.
        sound: Floats = (ways * sizes.clip(_LEAST_VARIANCE)) @ ways.T * np.outer(spread, spread)
        found.append(Moments.of(mean / clinics.diagonal(), sound))
    return tuple(found)
