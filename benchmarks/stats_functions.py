"""Every estimator of `ivfml.stats`, warm, on the reference tables and on ten times their size.

python -m benchmarks.stats_functions
"""

import time
import tracemalloc
import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path

import pandas as pd

from benchmarks.timing import print_table
from ivfml import stats

REFERENCE = Path(__file__).parents[1] / "tests" / "reference"
WITHOUT_COUNT = "live_birth ~ age_band + prior_birth + diagnosis + dose + downreg + icsi"
CYCLES = f"{WITHOUT_COUNT} + embryos"
UTERUS = "births ~ age + tubal + prior_birth + duration"
EMBRYOS = {"embryo": "age + grade", "transferred": "embryos", "per_embryo": {"grade": ["grade1", "grade2", "grade3"]}}


def table(name: str, copies: int) -> pd.DataFrame:
    once = pd.read_csv(REFERENCE / f"{name}.csv")
    rows = pd.concat(dict.fromkeys(range(copies), once))
    if "patient" in rows:
        rows["patient"] += rows.index.get_level_values(0) * 10**6
    return rows.reset_index(drop=True)


def calls(copies: int) -> dict[str, Callable[[], object]]:
    cycles, transfers, pregnancies = (
        table(name, copies) for name in ("multicycle", "embryo_uterus", "early_pregnancy")
    )
    stopped = cycles.assign(stopped=stats.dropped_out(cycles, "live_birth", "patient"))
    by_patient = ("first_cycle", "last_cycle", "discrete_survival", "gee", "mixed_logit", "compare_methods")
    return {
        "logit": partial(stats.logit, CYCLES, cycles),
        **{name: partial(getattr(stats, name), CYCLES, cycles, patient="patient") for name in by_patient},
        "embryo_count_scale": partial(stats.embryo_count_scale, WITHOUT_COUNT, cycles, "embryos"),
        "dropout": partial(stats.dropout, "stopped ~ age_band + diagnosis", stopped),
        "multinomial_logit": partial(stats.multinomial_logit, "outcome ~ cause + hcg21 + I(hcg21**2)", pregnancies),
        **{
            f"embryo_uterus, random={random}": partial(
                stats.embryo_uterus, UTERUS, transfers, patient="patient", random=random, **EMBRYOS
            )
            for random in (None, "uterus", "embryo", "both")
        },
        "compare_embryo_uterus": partial(stats.compare_embryo_uterus, UTERUS, transfers, patient="patient", **EMBRYOS),
        "select_placements": partial(
            stats.select_placements,
            "births ~ age",
            transfers,
            candidates=["tubal", "prior_birth", "duration"],
            **EMBRYOS,
        ),
    }


def measure(call: Callable[[], object]) -> str:
    """The first call warms up, and counts the memory that the call itself allocates."""
    tracemalloc.start()
    call()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    start = time.process_time()
    call()
    return f"{1000 * (time.process_time() - start):,.0f} ms, {peak / 1e6:.0f} MB"


def main() -> None:
    warnings.simplefilter("ignore", stats.FitWarning)
    usual, tenfold = calls(1), calls(10)
    rows = ((f"`{name}`", measure(call), measure(tenfold[name])) for name, call in usual.items())
    print_table(["Function", "Reference size", "Ten times that"], rows)


if __name__ == "__main__":
    main()
