"""The same patient, some time later."""

import numpy as np

from ivfml.arrays import Floats
from ivfml.data.cycles import Cycles
from ivfml.journey.model import Journey
from ivfml.journey.score import Score

_MARKERS = {"amh": -1, "afc": -1, "fsh": 1}
"""The way in which each moves with age."""
_QUICKENS = 35


def older(rows: Cycles, years: Floats | float) -> Cycles:
    """Her own eggs age with her, unless they were collected before."""
    in_her = (rows["donor_eggs"] != 1) & (rows["frozen_eggs"] != 1) & ~rows.equals("cycle_type", "frozen")
    return rows.assign(
        **{name: rows[name] + years for name in ("age", "partner_age", "infertility_years")},
        oocyte_age=rows["oocyte_age"] + years * in_her,
    )


def with_less_reserve(journey: Journey, rows: Cycles, years: Floats) -> Cycles:
    """For rows that are already `years` older: each marker changed by as much as it differs between such ages here."""
    score = journey.stages["eggs" if "eggs" in journey.stages else "embryos_alone"].scores["mean"]
    late = np.maximum(rows["age"] - _QUICKENS, 0) - np.maximum(rows["age"] - years - _QUICKENS, 0)
    stretches, changed = np.array([years - late, late]), {}
    for name, way in _MARKERS.items():
        changed[name] = rows[name] * np.exp(way * np.maximum(way * _yearly(score, name), 0) @ stretches)
    return rows.assign(**changed)


def _yearly(score: Score, marker: str) -> Floats:
    """The regression of a marker's log on age, before and after `_QUICKENS`. A fact is the sum of its terms."""
    ages = [(term.fact == "egg_age") * np.array([term.low < _QUICKENS, term.low >= _QUICKENS]) for term in score.terms]
    by_age, of_marker = np.array(ages, float).T, np.array([term.fact == marker for term in score.terms], float)
    shared = by_age @ score.moments[0].covariance
    return np.asarray(np.linalg.solve(shared @ by_age.T, shared @ of_marker))
