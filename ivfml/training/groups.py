"""The groups to whom a model most easily promises too much. Each is judged by name, and may get no number."""

from collections.abc import Iterator, Sequence
from statistics import NormalDist

import numpy as np
import pandas as pd

from ivfml.arrays import Floats, Mask
from ivfml.data.notices import Code
from ivfml.data.outcome import BABIES, BIRTH, Outcome
from ivfml.data.schema import Moment
from ivfml.families.family import CATEGORY, PATIENT, Family
from ivfml.models.scope import Exclusion, RowCondition, where
from ivfml.network.measures import Validation
from ivfml.promotion.policy import Policy

LEAST_PATIENTS = 20
# One-sided error rates for too high a figure: in all of the clinic's patients, and in the validation period's alone.
_OVERALL, _LATELY = 0.02, 0.004
_TOO_LOW = 0.2
"""Too low a figure does less harm, and is tested at this share of those rates."""
_SCATTER = 1.15
"""A patient's cycles are alike, so totals vary more than those of independent cycles."""
_NEXT_STEP = "Advise her without a figure from this model. Other patients' figures are not affected."

_TESTED, _DONOR = where("pgt", "==", 1), where("donor_eggs", "==", 1)
_OLDER, _OLDEST = where("oocyte_age", ">=", 40), where("oocyte_age", ">=", 43)
_LOW_RESERVE = where("amh", "<", 1.1) | where("previous_oocytes", "<=", 3)


def named_groups(family: Family) -> dict[str, RowCondition]:
    if not (family.outcome.count or family.outcome in (BIRTH, BABIES)):
        return {}
    counted = Moment.LABORATORY.known_by(family.moment)
    return {
        "Eggs of 43 and over": _OLDEST,
        "Untested eggs of 40 to 42": _OLDER & ~_OLDEST & ~_TESTED,
        "Testing, with eggs under 40": _TESTED & ~_OLDER,
        "Testing, with eggs of 40 and over": _TESTED & _OLDER,
        "Poor responders": (where("oocytes", "<=", 3) if counted else _LOW_RESERVE) & ~_DONOR,
        "Donor eggs": _DONOR,
    }


def withheld(
    family: Family,
    policy: Policy,
    earlier: tuple[pd.DataFrame, Floats],
    later: tuple[pd.DataFrame, Floats],
    elsewhere: Sequence[Validation] = (),
) -> Iterator[Exclusion]:
    """From the training rows with their out-of-fold chances, and the validation rows with theirs.

    Where the clinic has too few of a group, the journey's validations `elsewhere` speak for it.
    """
    columns = [
        np.concatenate(parts)
        for parts in zip(*(_expected(family.outcome, *each) for each in (earlier, later)), strict=True)
    ]
    observed, mean, variance, patients = columns
    scored, validating = ~np.isnan(mean), np.arange(len(mean)) >= len(earlier[0])
    least, most = policy.mean_margin if family.outcome.count else policy.ratio_margin

    def way(among: Mask, alpha: float) -> str:
        seen, expected, se = observed[among].sum(), mean[among].sum(), np.sqrt(_SCATTER * variance[among].sum())
        if seen < least * expected and seen < expected + NormalDist().inv_cdf(alpha) * se:
            return "high"
        beyond_chance = seen - 1 > expected - NormalDist().inv_cdf(_TOO_LOW * alpha) * se
        return "low" if seen > most * expected and beyond_chance else ""

    for label, applies in named_groups(family).items():
        among = np.r_[applies(earlier[0]), applies(later[0])] & scored
        few = len(np.unique(patients[among])) < LEAST_PATIENTS
        right = [each.groups[label] for each in elsewhere if label in each.groups] if few else []
        if right:
            if sum(right) > len(right) / 2:
                continue
            reason = f"{label}: the model's figures were wrong for such patients at other clinics"
        elif not 0 < among.sum() <= scored.sum() / 2:
            # One that is most of the clinic is judged by the gate. One with nobody in it is the guard's to refuse.
            continue
        elif few:
            reason = f"{label}: the clinic has too few such patients to check a figure"
        elif wrong := way(among, _OVERALL) or way(among & validating, _LATELY):
            reason = f"{label}: the model's figures were too {wrong} for the clinic's own such patients"
        else:
            continue
        yield Exclusion(reason, applies, code=Code.GROUP_WITHHELD, next_step=_NEXT_STEP)


def _expected(outcome: Outcome, rows: pd.DataFrame, chances: Floats) -> tuple[Floats, ...]:
    """Of the count, or of any birth: what was seen, its mean and variance, and whose it was."""
    values = np.arange(chances.shape[1], dtype=float).clip(max=np.inf if outcome.count else 1)
    mean = chances @ values
    return values[rows[CATEGORY].to_numpy(int)], mean, chances @ values**2 - mean**2, rows[PATIENT].to_numpy(float)
