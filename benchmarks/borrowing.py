"""What borrowing from the network does for `live_birth`, at a small clinic and at one twenty times its size.

    python -m benchmarks.borrowing [--networks 50]

Every model is scored on the same large, fresh sample of the simulated clinic's patients.
"""

import argparse
from dataclasses import replace

import numpy as np
from joblib import Parallel, delayed

from ivfml.families.cohort import Cohort, build_cohort
from ivfml.families.family import CATEGORY
from ivfml.families.live_birth.definition import FAMILY
from ivfml.models.options import Options
from ivfml.simulate.clinic import Clinic, simulate
from ivfml.simulate.network import random_network
from ivfml.training.borrowing import borrow, borrowing_candidates
from ivfml.training.selection import Trial, choose, try_candidates
from ivfml.training.split import split_cohort
from ivfml.validation.log_loss import row_log_loss

OPTIONS = Options()
SMALL = 640
"""Patients who give about 300 training retrievals."""
LENDERS = (3000, 2000, 1000, 600)


def cohort(clinic: Clinic, patients: int, seed: int) -> Cohort:
    return build_cohort(FAMILY, simulate(replace(clinic, patients=patients), seed).export(), OPTIONS)


def one_network(seed: int) -> list[float]:
    own, *others = random_network((10, *LENDERS), seed).values()
    lenders = {each.clinic.name: build_cohort(FAMILY, each.export(), OPTIONS) for each in others}
    test = cohort(own.clinic, 12_000, 3 * seed).rows
    small = split_cohort(cohort(own.clinic, SMALL, 3 * seed + 1), OPTIONS, seed)
    network, _ = borrow(small.training, lenders, small.until, small.validation)
    assert network
    assert FAMILY.pooled
    candidates = (*FAMILY.candidates, *borrowing_candidates(FAMILY.pooled, network))
    large = cohort(own.clinic, 20 * SMALL, 3 * seed + 2).training(OPTIONS, seed)
    large = replace(large, rows=large.rows.head(20 * len(small.training.rows)))

    def loss(trial: Trial) -> float:
        assert trial.predictor
        return float(row_log_loss(test[CATEGORY].to_numpy(dtype="int64"), trial.predictor.probabilities(test)).mean())

    figures = [float(len(small.training.rows))]
    for training in (small.training, large):
        trials = try_candidates(candidates, training)
        # The local rival is picked with hindsight, on the test sample; the borrower as the product picks it.
        figures += [min(map(loss, trials[: len(FAMILY.candidates)])), loss(choose(trials))]
    return figures


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--networks", type=int, default=50)
    networks = parser.parse_args().networks
    results = np.array(Parallel(n_jobs=-1)(delayed(one_network)(seed) for seed in range(networks)))
    rows, small, small_borrowing, large, large_borrowing = results.T
    print("| Clinic | Training retrievals | Best local log loss | With borrowing | Difference (SE) |")
    print("|---|--:|--:|--:|--:|")
    for name, size, local, borrowing in (("Small", 1, small, small_borrowing), ("Large", 20, large, large_borrowing)):
        change = borrowing - local
        print(
            f"| {name} | {size * rows.mean():,.0f} | {local.mean():.4f} | {borrowing.mean():.4f} "
            f"| {change.mean():+.4f} ({change.std(ddof=1) / networks**0.5:.4f}) |"
        )
    closed = (small - small_borrowing).mean() / (small - large).mean()
    print(f"\n{networks} networks: borrowing closes {closed:.0%} of the gap between the small clinic and the large.")


if __name__ == "__main__":
    main()
