"""ivfml.stats against its R peers: CPU seconds on one thread, warm, from a formula and a table to standard errors.

python -m benchmarks.estimators [--full]
"""

import argparse
import resource
import statistics
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd
from threadpoolctl import threadpool_limits

from benchmarks.peers.r_peers import run_peer
from ivfml import stats

REFERENCE = Path(__file__).parents[1] / "tests" / "reference"
CYCLES = "live_birth ~ age_band + prior_birth + diagnosis + dose + downreg + icsi + embryos"
# optimHess differences a gradient that is itself differenced: (2 x 10 parameters)² values of the likelihood.
HESSIAN_EVALUATIONS = 400

embryo_uterus = partial(
    stats.embryo_uterus,
    "births ~ age + tubal + prior_birth + duration",
    embryo="age + grade",
    transferred="embryos",
    per_embryo={"grade": ["grade1", "grade2", "grade3"]},
    patient="patient",
)


class Case(NamedTuple):
    name: str
    table: str
    fit: Callable[[pd.DataFrame], Any]
    peer: str
    target: int


CASES = [
    Case("EU, fixed effects", "embryo_uterus", embryo_uterus, "TMB", 20),
    Case("EU, both random effects", "embryo_uterus", partial(embryo_uterus, random="both"), "reference", 100),
    Case("Random intercept", "multicycle", partial(stats.mixed_logit, CYCLES, patient="patient"), "glmmTMB", 20),
    Case("GEE", "multicycle", partial(stats.gee, CYCLES, patient="patient"), "geepack", 2),
]


def enlarged(name: str, copies: int) -> pd.DataFrame:
    table = pd.read_csv(REFERENCE / f"{name}.csv")
    parts = [table.assign(patient=table.patient + copy * table.patient.max()) for copy in range(copies)]
    return pd.concat(parts, ignore_index=True)


def measure(case: Case, copies: int) -> tuple[float, float, float]:
    """Median CPU seconds, the log-likelihood, and the peak memory of this process in MB."""
    table, seconds = enlarged(case.table, copies), []
    with threadpool_limits(1):
        case.fit(table)
        while len(seconds) < 3 or sum(seconds) < 1:
            start = time.process_time()
            result = case.fit(table)
            result.bse.to_numpy()
            seconds.append(time.process_time() - start)
    return statistics.median(seconds), result.llf, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--full", action="store_true", help="run R's whole fit of both random effects, at reference size"
    )
    full = parser.parse_args().full
    print("| Fit | Rows | ivfml, s | Peer | Peer, s | Ratio | Target | Log-likelihood less the peer's | Peak MB |")
    print("|---|--:|--:|---|--:|--:|--:|--:|--:|")
    for case in CASES:
        for copies in (1, 10):
            with ProcessPoolExecutor(1, mp_context=get_context("spawn")) as fresh:
                seconds, llf, memory = fresh.submit(measure, case, copies).result()
            table, bound = enlarged(case.table, copies), ""
            if case.peer != "reference":
                peer = run_peer(case.peer, table, repeats=5 if copies == 1 else 2)
            elif full and copies == 1:
                peer = run_peer("reference", table, repeats=1)
            else:
                peer, bound = (
                    {"seconds": run_peer("reference_once", table, 3)["seconds"] * HESSIAN_EVALUATIONS},
                    "over ",
                )
            gap = f"{llf - peer['llf']:.4f}" if "llf" in peer else ""
            print(
                f"| {case.name} | {len(table):,} | {seconds:.4f} | {case.peer} | {bound}{peer['seconds']:.3f} "
                f"| {bound}{peer['seconds'] / seconds:.1f}x | {case.target}x | {gap} | {memory:.0f} |",
                flush=True,
            )
    print(
        f"\nThe reference is tests/reference/reference_fits.R. 'Over' counts only the {HESSIAN_EVALUATIONS} values of "
        "its likelihood that its standard errors need, timed on three; --full times its whole fit. glmmTMB uses the "
        "Laplace approximation, so its log-likelihood differs. TMB's compilation is not counted."
    )


if __name__ == "__main__":
    main()
