"""Runs the speed benchmarks one after another, and prints their tables as Markdown.

    python -m benchmarks [NAME...]

Run it on an idle machine. The simulations of error rates and coverage have their own commands, in docs/methods.
"""

import os
import subprocess
import sys

BENCHMARKS = {
    "pipeline": [],
    "cadences": [],
    "boosting": [],
    "auc_bootstrap": [],
    "estimators": [],
    "study_tables": ["--speed"],
    "check": [],
    "pull": [],
    "serving": [],
    "commands": [],
    "stats_functions": [],
    "scale": [],
}
# A fit in one process is compared with a peer that has one thread.
ONE_THREAD = ("boosting", "auc_bootstrap", "estimators", "stats_functions")

if unknown := set(sys.argv[1:]) - BENCHMARKS.keys():
    sys.exit(f"There is no benchmark {', '.join(unknown)}. Choose from: {', '.join(BENCHMARKS)}.")
failed = []
for name in sys.argv[1:] or BENCHMARKS:
    print(f"\n## {name}\n", flush=True)
    threads = {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"} if name in ONE_THREAD else {}
    command = [sys.executable, "-m", f"benchmarks.{name}", *BENCHMARKS[name]]
    if subprocess.run(command, env=os.environ | threads, check=False).returncode:
        failed.append(name)
sys.exit(f"These did not finish: {', '.join(failed)}." if failed else 0)
