"""How `ivfml retrain` grows with the network and with workers. `python -m benchmarks.scale`; the data is simulated.

Three first retrainings, each the whole command with default settings: a tenth of the network on
one worker and on two, and the whole on two. The tenth has a tenth of the clinics, with the same mix of sizes.
"""

import argparse
import re
import shutil
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass
from itertools import cycle, islice
from pathlib import Path
from tempfile import TemporaryDirectory

import psutil

from benchmarks.runs import Run, until
from ivfml.data.read.source import Source
from ivfml.environment import go_offline
from ivfml.families import catalogue
from ivfml.simulate.network import random_network
from ivfml.workspace import changes

SIZES = (1.0, 0.5, 1.75, 0.25, 1.5)
"""Of successive clinics, relative to the mean."""
CYCLES_A_PATIENT = 2.5
MOST_GB, MOST_GROWTH, LEAST_SPEED_UP = 4, 1.3, 1.6


@dataclass(frozen=True)
class Measured:
    clinics: int
    cycles: int
    workers: int
    seconds: float
    start_up: float
    gigabytes: float
    verdicts: Counter[str]
    metrics: dict[str, object]

    @property
    def a_cycle(self) -> float:
        return self.seconds / self.cycles

    @property
    def a_cycle_at_work(self) -> float:
        return (self.seconds - self.start_up) / self.cycles


def build(root: Path, clinics: int, cycles: int, families: list[str]) -> int:
    """Returns the number of cycles, which is no less than was asked."""
    shares = list(islice(cycle(SIZES), clinics))
    patients = cycles / CYCLES_A_PATIENT / sum(shares)
    while True:
        network = random_network([round(patients * share) for share in shares])
        tables = {name: history.table() for name, history in network.items()}
        if (made := sum(map(len, tables.values()))) >= cycles:
            break
        patients *= 1.005 * cycles / made
    changes.create(root)
    (root / "params.yaml").write_text(f"families: [{', '.join(families)}]\n", encoding="utf-8")
    for name, table in tables.items():
        source = Source("cycles.csv", table.to_csv(index=False).encode())
        changes.add_export(root, name, [source], "native", network[name].clinic.last)
    return made


def measure(root: Path, clinics: int, cycles: int, workers: int) -> Measured:
    run, peaks = Run(root, variables={"IVFML_WORKERS": str(workers)}), [0]

    def ended() -> bool:
        with suppress(psutil.NoSuchProcess):
            peaks.extend(map(_peak_kilobytes, (run.process, *run.process.children(recursive=True))))
        return run.process.poll() is not None

    until(ended, seconds=24 * 3600, pause=0.25)
    assert run.wait() == 0, run.said
    start_up = next(at for at, line in run.lines if line.startswith("Checking"))
    verdicts = Counter(row["verdict"] for row in run.results.values())
    metrics = {name: row["metrics"] for name, row in run.results.items()}
    found = Measured(clinics, cycles, workers, run.seconds, start_up, max(peaks) * 1024 / 1e9, verdicts, metrics)
    print(
        f"| {clinics} | {cycles:,} | {workers} | {found.seconds:,.0f} | {start_up:.0f} | {found.a_cycle * 1000:.2f} | "
        f"{found.gigabytes:.2f} | {verdicts['pass']} of {verdicts.total()} |",
        flush=True,
    )
    return found


def _peak_kilobytes(process: psutil.Process) -> int:
    """Linux's own high-water mark, so a peak between two looks is not missed."""
    with suppress(OSError):
        if found := re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{process.pid}/status").read_text(encoding="utf-8")):
            return int(found[1])
    return 0


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--clinics", type=int, default=50)
    parser.add_argument("--cycles", type=int, default=1_000_000)
    parser.add_argument("--family", choices=catalogue.names(), action="append", help="By default, the usual ones.")
    options = parser.parse_args()
    go_offline()
    families, few = options.family or list(catalogue.usual()), max(options.clinics // 10, 1)
    print(f"Families: {', '.join(families)}.\n")
    print("| Clinics | Cycles | Workers | Seconds | Of which start-up | ms a cycle | Largest process, GB | Passed |")
    print("|---|---|---|---|---|---|---|---|")
    with TemporaryDirectory(prefix="ivfml-scale-") as scratch:
        home = Path(scratch)
        cycles = build(home / "one", few, options.cycles * few // options.clinics, families)
        shutil.copytree(home / "one", home / "two")
        one, two = measure(home / "one", few, cycles, 1), measure(home / "two", few, cycles, 2)
        cycles = build(home / "whole", options.clinics, options.cycles, families)
        whole = measure(home / "whole", options.clinics, cycles, 2)
    assert one.metrics == two.metrics, "The number of workers changed a result."
    print("\n| Measure | Found | Target |\n|---|---|---|")
    print(f"| Largest process | {whole.gigabytes:.2f} GB | under {MOST_GB} GB |")
    print(f"| Time a cycle, whole over tenth | {whole.a_cycle / two.a_cycle:.2f} | at most {MOST_GROWTH} |")
    print(f"| The same without start-up | {whole.a_cycle_at_work / two.a_cycle_at_work:.2f} | |")
    print(
        f"| Speed of two workers over one, on the tenth | {one.seconds / two.seconds:.2f} | at least {LEAST_SPEED_UP} |"
    )
    print(f"| The same without start-up | {one.a_cycle_at_work / two.a_cycle_at_work:.2f} | |")


if __name__ == "__main__":
    main()
