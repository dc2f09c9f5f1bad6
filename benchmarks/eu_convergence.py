"""Convergence and coverage of the random-effect EU models, on simulated cohorts of the multi-cycle paper's size.

python -m benchmarks.eu_convergence [--cohorts N] [--outcome births|live_birth]
"""

import argparse
import warnings

import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from threadpoolctl import threadpool_limits

from ivfml import stats
from ivfml.errors import FitError
from ivfml.stats.chances import expit
from ivfml.stats.eu import EFFECTS, Random

COUPLES, ATTEMPTS, RETURN_RATE, SD = 2318, 6, 0.575, 0.8
# Odds ratios are the paper's for all cycles. It gives no intercepts; these bring the birth rate near its 29%.
UTERUS = {"Intercept": -0.2, "age_38_40": np.log(0.64), "age_over_40": np.log(0.30), "prior_birth": np.log(1.25)}
EMBRYO = {"Intercept": -0.7, "age_38_40": 0.0, "age_over_40": np.log(0.64), "prior_birth": np.log(1.71)}
EMBRYO |= {"dose": np.log(0.88), "downreg": np.log(4.35)}


def cohort(random: Random, number: int) -> pd.DataFrame:
    """Couples who stop at a birth, or give up, or reach six transfers."""
    rng = np.random.default_rng(number)
    patient, n = np.arange(COUPLES).repeat(ATTEMPTS), COUPLES * ATTEMPTS
    age = rng.choice(3, COUPLES, p=[0.68, 0.20, 0.12])[patient]
    data = pd.DataFrame(
        {
            "patient": patient,
            "Intercept": 1.0,
            "age_38_40": age == 1,
            "age_over_40": age == 2,
            "prior_birth": (rng.random(COUPLES) < 0.23)[patient],
            "dose": rng.gamma(6, 0.6, n),
            "downreg": rng.random(n) < 0.7,
            "embryos": rng.choice([1, 2, 3, 4, 5, 6], n, p=[0.08, 0.30, 0.32, 0.18, 0.08, 0.04]),
        }
    )
    u, e = (
        expit(data[list(part)].to_numpy(float) @ list(part.values()) + on * SD * rng.standard_normal(COUPLES)[patient])
        for part, on in zip((UTERUS, EMBRYO), EFFECTS[random], strict=True)
    )
    births = rng.binomial(data.embryos, e) * (rng.random(n) < u)
    stops = ((births > 0) | (rng.random(n) > RETURN_RATE)).reshape(COUPLES, ATTEMPTS)
    return data.assign(births=births, live_birth=births > 0)[(stops.cumsum(axis=1) == stops).ravel()]


def trial(outcome: str, random: Random, number: int) -> dict[str, float]:
    data = cohort(random, number)
    found = {"cycles": len(data), "birth rate": data.live_birth.mean(), "converged": False, "no prior": False}
    try:
        with warnings.catch_warnings(action="ignore", category=stats.FitWarning), threadpool_limits(1):
            result = stats.embryo_uterus(
                f"{outcome} ~ {' + '.join(list(UTERUS)[1:])}",
                data,
                embryo=" + ".join(list(EMBRYO)[1:]),
                transferred="embryos",
                patient="patient",
                random=random,
            )
    except FitError:
        return found
    truth = {f"U:{name}": b for name, b in UTERUS.items()} | {f"E:{name}": b for name, b in EMBRYO.items()}
    covered = {name: low <= truth.get(name, SD) <= high for name, low, high in result.conf_int().itertuples()}
    return found | covered | {"converged": result.converged, "no prior": not result.fit.unbounded.any()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cohorts", type=int, default=200)
    parser.add_argument("--outcome", choices=["births", "live_birth"], default="births")
    parser.add_argument("--cores", type=int, default=-1)
    arguments = parser.parse_args()
    print(
        "| Outcome | Random effect | Converged | With no prior | Coverage, coefficients: mean (range) | sd_U | sd_E |"
    )
    print("|---|---|--:|--:|--:|--:|--:|")
    for random in ("uterus", "embryo", "both"):
        jobs = (delayed(trial)(arguments.outcome, random, number) for number in range(arguments.cohorts))
        means = pd.DataFrame(Parallel(arguments.cores)(jobs), dtype=float).mean()
        slopes = means.filter(like=":")
        sds = " | ".join(f"{means[name]:.1%}" if name in means else "" for name in ("sd_U", "sd_E"))
        print(
            f"| {arguments.outcome} | {random} | {means['converged']:.1%} | {means['no prior']:.1%} "
            f"| {slopes.mean():.1%} ({slopes.min():.1%} to {slopes.max():.1%}) | {sds} |",
            flush=True,
        )
    print(f"\nThe last cohorts average {means['cycles']:,.0f} cycles and a birth rate of {means['birth rate']:.1%}.")


if __name__ == "__main__":
    main()
