"""Running the real command, and watching its progress and its processes."""

import json
import os
import subprocess
import sys
import time
import uuid
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from threading import Thread
from typing import Any, TypeVar

import psutil

COMMAND = [sys.executable, "-m", "ivfml"]
RETRAIN = [*COMMAND, "retrain", "--json"]
PATIENCE_SECONDS = 900

T = TypeVar("T")


def until(condition: Callable[[], T], seconds: float = PATIENCE_SECONDS, pause: float = 0.005) -> T:
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"Still waiting after {seconds} seconds.")
        time.sleep(pause)
    return found


class Run:
    """A command in a workspace. Each line of its progress is a moment to which a fault can be timed."""

    def __init__(self, root: Path, command: Sequence[str] = RETRAIN, variables: Mapping[str, str] = {}) -> None:
        self._mark = uuid.uuid4().hex
        self._begun = time.monotonic()
        self.lines: list[tuple[float, str]] = [(0.0, "Launched")]
        self.output, self.seconds = "", 0.0
        self.process = psutil.Popen(
            command,
            cwd=root,
            env=os.environ | variables | {"BENCHMARK_RUN": self._mark},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
        )
        self._created = self.process.create_time()
        self._readers = [Thread(target=read, daemon=True) for read in (self._read_progress, self._read_output)]
        for reader in self._readers:
            reader.start()

    @property
    def said(self) -> str:
        return "\n".join(line for _, line in self.lines[1:])

    @property
    def results(self) -> dict[str, dict[str, Any]]:
        return {f"{row['clinic']}.{row['family']}": row for row in json.loads(self.output)["results"]}

    def reach(self, text: str) -> None:
        until(lambda: text in self.said or not self._readers[0].is_alive())
        if text not in self.said:
            raise AssertionError(f"The run ended before '{text}': {self.said}")

    def wait(self, seconds: float | None = PATIENCE_SECONDS) -> int:
        try:
            status: int = self.process.wait(seconds)
        except psutil.TimeoutExpired:
            self.kill(everything=True)
            raise
        self.seconds = time.monotonic() - self._begun
        for reader in self._readers:
            reader.join(60)
        return status

    def kill(self, *, everything: bool) -> None:
        """The command alone, as the out-of-memory killer does, or all of its processes, as a reboot does."""
        for process in [self.process, *(self.processes() if everything else ())]:
            with suppress(psutil.NoSuchProcess):
                process.kill()

    def processes(self) -> list[psutil.Process]:
        """Those that it started and that still live, whoever their parent now is."""
        return [each for each in psutil.process_iter() if self._is_ours(each)]

    def leaves_no_orphan(self) -> None:
        try:
            until(lambda: not self.processes(), seconds=90, pause=0.1)
        except TimeoutError:
            orphans = [" ".join(each.cmdline())[:200] for each in self.processes()]
            self.kill(everything=True)
            raise AssertionError(f"Orphaned: {orphans}") from None

    def _is_ours(self, process: psutil.Process) -> bool:
        with suppress(psutil.Error):
            return process.create_time() >= self._created and process.environ().get("BENCHMARK_RUN") == self._mark
        return False

    def _read_progress(self) -> None:
        for line in self.process.stderr:
            self.lines.append((time.monotonic() - self._begun, line.strip()))

    def _read_output(self) -> None:
        for line in self.process.stdout:
            self.output += line


def succeed(root: Path, *command: object, variables: Mapping[str, str] = {}) -> Run:
    run = Run(root, [str(part) for part in command] or RETRAIN, variables)
    assert run.wait() == 0, f"{command or 'retrain'}: {run.said}\n{run.output}"
    return run
