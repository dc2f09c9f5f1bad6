"""Whether networks of small clinics retrain without a refused export or an error.

    python -m benchmarks.small_networks [--networks 30] [--seed 0]

Each simulated network has three clinics of 100 to 600 patients, in a workspace with the default settings. The
retraining's steps run in this process, without servers. As in `ivfml retrain`, any error gives the exit status 1.
"""

import argparse
import sys
import tempfile
from collections import Counter
from pathlib import Path

import numpy as np

from ivfml import Workspace
from ivfml.operations.opening import OpenWorkspace
from ivfml.operations.retraining.planning import Request
from ivfml.operations.retraining.registering import Retrained
from ivfml.operations.retraining.running import retrain
from ivfml.promotion.verdict import Verdict
from ivfml.simulate.network import random_network


def retrained(seed: int) -> list[Retrained]:
    sizes = np.random.default_rng(seed).integers(100, 601, 3).tolist()
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        workspace = Workspace.create(Path(folder) / "network")
        for name, history in random_network(sizes, seed).items():
            workspace.add(name, history.table(), as_of=history.clinic.last)
        return retrain(OpenWorkspace.open(workspace.root), Request(), servers=False)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--networks", type=int, default=30)
    parser.add_argument("--seed", type=int, default=0, help="The first network's.")
    arguments = parser.parse_args()
    verdicts, failed = Counter[Verdict](), 0
    for seed in range(arguments.seed, arguments.seed + arguments.networks):
        results = retrained(seed)
        verdicts.update(result.verdict for result in results)
        errors = [result for result in results if result.verdict is Verdict.ERROR]
        failed += bool(errors)
        print(f"Seed {seed}: {len(results)} models, {len(errors)} errors", flush=True)
        for error in errors:
            print(f"  {error.clinic}, {error.family}: {' '.join(error.reasons)}")
    print(f"{arguments.networks - failed} of {arguments.networks} networks retrained without an error.")
    print("Verdicts:", ", ".join(f"{verdict.value} {count}" for verdict, count in verdicts.most_common()))
    sys.exit(int(failed > 0))


if __name__ == "__main__":
    main()
