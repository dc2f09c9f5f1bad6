"""A first retraining and a year of monthly ones, side by side with the release that selected on every export.

    python -m benchmarks.cadences [--clinics NAME...] [--months 12]

Each month every clinic of the simulated network in ../shared sends a delivery. The two take turns, so that a machine
whose speed drifts treats both alike. Needs a clone with its history, from which it unpacks the release.
"""

import argparse
import os
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from benchmarks.deliveries import Sent, month_by_month
from benchmarks.pipeline import AS_OF, EXPORTS
from benchmarks.timing import ivfml, print_table, unpacked
from ivfml.environment import go_offline, temporarily

RELEASE = "2b50fb2"


def retrained(root: Path, source: Path, sent: dict[str, Sent]) -> tuple[float, float]:
    """Add these files, and time the retraining: by the wall clock, and in CPU seconds of all its processes."""
    with temporarily({"PYTHONPATH": str(source)}):
        if first := not root.exists():
            ivfml(root.parent, "init", root)
        for clinic, each in sent.items():
            ivfml(root, "add", clinic, each.file, "--as-of", each.as_of, *([] if first else ["--update"]))
        before = os.times()
        seconds, after = ivfml(root, "retrain").seconds, os.times()
    return seconds, after.children_user + after.children_system - before.children_user - before.children_system


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--clinics", nargs="+", default=list(EXPORTS), choices=list(EXPORTS))
    parser.add_argument("--months", type=int, default=12)
    given = parser.parse_args()
    go_offline()
    with TemporaryDirectory() as temporary:
        folder = Path(temporary)
        sources = {"now": Path(__file__).parents[1], "then": unpacked(RELEASE, folder / "release")}
        files = zip(
            *(month_by_month(EXPORTS[name], AS_OF, given.months, folder) for name in given.clinics), strict=True
        )
        months = (dict(zip(given.clinics, sent, strict=True)) for sent in files)
        times = np.array(
            [[retrained(folder / name, source, sent) for name, source in sources.items()] for sent in months]
        )
    compared = {
        "A first retraining": times[0],
        "After a month's deliveries from every clinic": times[1],
        f"{given.months} monthly retrainings, refits and selections included": times[1:].sum(axis=0),
    }
    print_table(
        ["Work", "ivfml", f"Commit {RELEASE}", "Times as fast", "In CPU time"],
        (
            (work, *("{:.1f} s, {:.1f} CPU s".format(*each) for each in both), *(f"{x:.2f}" for x in both[1] / both[0]))
            for work, both in compared.items()
        ),
    )


if __name__ == "__main__":
    main()
