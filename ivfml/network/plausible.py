"""Whether a summary from another workspace could have come from a clinic's rows."""

from collections.abc import Iterator

import numpy as np

from ivfml.data.schema import COLUMNS
from ivfml.journey.moments import square
from ivfml.journey.priors import Quadratic, usual_prior
from ivfml.journey.stages import STAGES
from ivfml.journey.terms import TERMS
from ivfml.network.summary import StageSummary, Summary

_FURTHEST_INTERCEPT, _FURTHEST_EFFECT = 6, 15
"""In SDs of what is believed before any data."""
_MOST_PRECISE = 1e-5
_MOST_MONTHS = 120


def faults(summary: Summary) -> Iterator[str]:
    """Each as a clause. Take only the first: a later check may rely on an earlier one."""
    if unknown := {*summary.columns, *summary.banded} - COLUMNS.keys() | summary.stages.keys() - STAGES.keys():
        yield f"it names {min(unknown)!r}, which this release does not know"
    waits = summary.habits.months_to_return, summary.habits.months_between_transfers
    if not (0 < summary.habits.thaw_survival <= 1 and all(0 <= each <= _MOST_MONTHS for each in waits)):
        yield "its survival of thawing or its waits between cycles are impossible"
    for name, stage in summary.stages.items():
        yield from (f"at the stage '{STAGES[name].label}', {fault}" for fault in _of_stage(name, stage))


def _of_stage(name: str, stage: StageSummary) -> Iterator[str]:
    design = STAGES[name]
    if stage.terms.keys() != design.scores.keys() or any(
        len({*stage.terms[score]} & each.terms.keys()) < len(stage.terms[score])
        for score, each in design.scores.items()
    ):
        yield "its terms are not those of this release"
    usual = usual_prior(design, {s: {TERMS[n]: design.scores[s].terms[n] for n in ns} for s, ns in stage.terms.items()})
    whole = _is_triangle(stage.information, len(stage.names)) and len({*stage.names} & {*usual.names}) == len(
        stage.names
    )
    for score, terms in stage.terms.items():
        moments = stage.moments.get(score, ())
        whole &= len(moments) == bool(terms) * (1 + design.scores[score].by_thawing)
        whole &= all(len(each.mean) == len(terms) and _is_triangle(each.root, len(terms)) for each in moments)
    if not (whole and len(stage.names) == len(stage.estimate) == len(stage.gradient)):
        yield "its figures do not match its terms"
    for score, moments in stage.moments.items():
        reach = np.array([TERMS[term].high - TERMS[term].low for term in stage.terms.get(score, ())])
        if not all(
            (np.abs(np.vstack([each.mean, np.sqrt(each.covariance.diagonal())])) < 2 * reach).all() for each in moments
        ):
            yield "its patients' values are impossible"
    at, root = [usual.names.index(each) for each in stage.names], square(stage.information)
    if not (np.abs(root) < 1 / _MOST_PRECISE).all():
        yield "it claims more precision than any clinic has"
    own = Quadratic.at(np.array(stage.estimate), np.array(stage.gradient), root @ root.T)
    sd, mean = np.sqrt(np.linalg.inv(usual.precision).diagonal())[at], usual.mean[at]
    top = np.linalg.solve(own.information + np.diag(sd**-2), own.pull + mean / sd**2)
    for coefficient, distance in zip(
        stage.names, np.abs([top - mean, stage.estimate - mean]).max(axis=0) / sd, strict=True
    ):
        if not distance < (_FURTHEST_INTERCEPT if coefficient.endswith(".intercept") else _FURTHEST_EFFECT):
            yield f"{coefficient} is far from any clinic's"


def _is_triangle(rows: list[list[float]], size: int) -> bool:
    return [len(row) for row in rows] == list(range(1, size + 1))
