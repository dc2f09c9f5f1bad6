"""Times whole processes, as a user waits for them."""

import io
import statistics
import subprocess
import sys
import tarfile
import tempfile
import time
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from threading import Event, Thread

import psutil

SHARED = Path(__file__).parents[2] / "shared" / "data"
NETWORK = sorted((SHARED / "network" / "2026-06-30").glob("*.csv.gz"))
REGISTER = SHARED / "hfea" / "ar-2017-2018.csv.gz"


@dataclass(frozen=True)
class Timing:
    seconds: float
    """By the wall clock."""
    megabytes: float
    """The most that any one process of the command held, sampled ten times a second."""

    def __str__(self) -> str:
        return f"{self.seconds:.2f} s" + (f", {self.megabytes:,.0f} MB" if self.seconds > 0.5 else "")


def python(folder: Path, *arguments: object, repeats: int = 1) -> Timing:
    """The median run. Output is thrown away, and a failure stops the benchmark."""
    return _median([_run([sys.executable, *map(str, arguments)], folder) for _ in range(repeats)])


def in_turns(*commands: tuple[Path, *tuple[object, ...]]) -> list[Timing]:
    """The median of three runs of each, in turns, so that a machine whose speed drifts treats all alike."""
    turns = [[python(*command) for command in commands] for _ in range(3)]
    return [_median(runs) for runs in zip(*turns, strict=True)]


def ivfml(folder: Path, *arguments: object, repeats: int = 1) -> Timing:
    return python(folder, "-m", "ivfml", *arguments, repeats=repeats)


def unpacked(commit: str, folder: Path) -> Path:
    """A release's source from this clone's history, laid out as it is installed."""
    packed = subprocess.run(
        ["git", "archive", commit], cwd=Path(__file__).parents[1], stdout=subprocess.PIPE, check=True
    )
    with tarfile.open(fileobj=io.BytesIO(packed.stdout)) as archive:
        archive.extractall(folder, filter="data")
    for name in ("expectations", "flows", "tasks"):
        # The first release has links in their place.
        (folder / "ivfml" / name).unlink(missing_ok=True)
        (folder / name).rename(folder / "ivfml" / name)
    return folder


def print_table(headers: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    for row in chain([headers, ["---"] * len(headers)], rows):
        print(f"| {' | '.join(map(str, row))} |", flush=True)
    print()


def _median(runs: Sequence[Timing]) -> Timing:
    return Timing(statistics.median(run.seconds for run in runs), max(run.megabytes for run in runs))


def _run(command: list[str], folder: Path) -> Timing:
    peak, ended = [0], Event()
    with tempfile.TemporaryFile("w+") as errors:
        start = time.perf_counter()
        child = subprocess.Popen(command, cwd=folder, stdout=subprocess.DEVNULL, stderr=errors)
        process = psutil.Process(child.pid)

        def watch() -> None:
            while not ended.wait(0.1):
                with suppress(psutil.Error):
                    peak.append(max(each.memory_info().rss for each in (process, *process.children(recursive=True))))

        Thread(target=watch).start()
        status = child.wait()
        seconds = time.perf_counter() - start
        ended.set()
        if status:
            errors.seek(0)
            raise SystemExit(f"{' '.join(command)} failed:\n{errors.read()}")
    return Timing(seconds, max(peak) / 1e6)
