"""The embryo-uterus model on arrays."""

from dataclasses import dataclass
from functools import partial
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from ivfml.errors import FitError, UsageError
from ivfml.stats.chances import expit
from ivfml.stats.fit import Fit, Floats, patient_codes
from ivfml.stats.independent import independent_likelihood
from ivfml.stats.integrated import PRECISION, Patients, maximise_integrated, positive_sds
from ivfml.stats.newton import Maximum, bounded, in_units, maximise
from ivfml.stats.scaling import Scaling
from ivfml.stats.transfers import Rows, Transfers, working_rows

Random = Literal["uterus", "embryo", "both"] | None
EFFECTS: dict[Random, tuple[bool, bool]] = {
    None: (False, False),
    "uterus": (True, False),
    "embryo": (False, True),
    "both": (True, True),
}

# The likelihood is not concave, and a long step can land on a plateau where u or e is 1.
REACH = 2.0
# At this SD nearly every patient is at 0 or 1, and the likelihood no longer tells it from a larger one.
MAX_SD = 5.0
START_SD = 0.7
START_SPLITTING_LOGIT = -4.0


@dataclass(frozen=True, eq=False)
class EuFit(Fit):
    """`params` are `uterus`, `embryo` and `per_embryo`, then any logit of splitting, sd_U and sd_E."""

    uterus: Floats
    embryo: Floats
    per_embryo: Floats
    splitting: float
    sd_uterus: float
    sd_embryo: float


def fit_embryo_uterus(
    transfers: Transfers,
    *,
    random: Random = None,
    splitting: bool | None = None,
    ridge: ArrayLike = 0.0,
    start: Floats | None = None,
) -> EuFit:
    """Fit the embryo-uterus model of Zhou and Weinberg by maximum likelihood.

        P(k babies) = (1 - u) [k = 0] + u P(k babies from embryos that are viable independently, each with chance e_j)
        logit u = x'b_U + sd_U z_U          logit e_j = x'b_E + g_j'b_G + sd_E z_E

    `g_j` are the terms of embryo `j`. The `z` are independent standard normal effects of the patient, chosen by
    `random` and integrated by quadrature; without them transfers are independent.

    A departure from the papers: if any transfer has more babies than embryos, or `splitting` is set, a viable embryo
    gives each further baby with a chance that is estimated. `ridge` is as in `fit_logistic`, over the coefficients.
    """
    if random not in EFFECTS:
        raise UsageError(f"random must be None, 'uterus', 'embryo' or 'both', not {random!r}.")
    effects = EFFECTS[random]
    count = sum(effects)
    rows, fixed = working_rows(transfers, splitting, ridge)
    scaling = Scaling.join(fixed, Scaling.identity(count))
    working = None if start is None else scaling.working(start)
    if not count:
        found = maximise_independent(rows, fixed.penalty, working)
    elif transfers.patient is None:
        raise FitError("A random effect needs the patient column.")
    else:
        patients = Patients(rows, patient_codes(transfers.patient)[0], effects)
        if working is None:
            working = np.append(maximise_independent(rows, fixed.penalty).params, [START_SD] * count)
        found = maximise_with_effects(patients, scaling.penalty, working)

    fit = in_units(found, scaling, len(rows))
    shapes = np.shape(transfers.uterus)[1], np.shape(transfers.embryo)[1]
    uterus, embryo, per_embryo = np.split(fit.params[: len(fixed.kept) - rows.splitting], np.cumsum(shapes))
    return EuFit(
        **vars(fit),
        uterus=uterus,
        embryo=embryo,
        per_embryo=per_embryo,
        splitting=float(expit(fit.params[-1 - count])) if rows.splitting else 0.0,
        sd_uterus=float(fit.params[-count]) if effects[0] else 0.0,
        sd_embryo=float(fit.params[-1]) if effects[1] else 0.0,
    )


def default_start(rows: Rows) -> Floats:
    """Half of uteri receptive, and the one viability that then gives the babies that were born."""
    viable = np.clip(2 * rows.births.sum() / rows.transferred.sum(), 0.02, 0.7)
    start, centre = np.zeros(rows.size), rows.embryo.mean(axis=1)
    _, on_embryo, rest = rows.parts(start)
    on_embryo += np.log(viable / (1 - viable)) * centre / max(centre @ centre, 1)
    rest[len(rows.own) :] = START_SPLITTING_LOGIT
    return start


def maximise_independent(rows: Rows, penalty: Floats, start: Floats | None = None) -> Maximum:
    maximiser = partial(maximise, independent_likelihood(rows), reach=REACH, tolerance=PRECISION)
    return bounded(maximiser, default_start(rows) if start is None else start, penalty)


def maximise_with_effects(patients: Patients, penalty: Floats, start: Floats, precision: float = PRECISION) -> Maximum:
    maximiser = partial(maximise_integrated, patients, reach=REACH, max_sd=MAX_SD, precision=precision)
    return positive_sds(bounded(maximiser, start, penalty), sum(patients.effects))
