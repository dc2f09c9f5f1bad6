"""Servers that cannot outlive the command that started them.

Each runs under a tether, which is this file run as a module. The tether reads a pipe from the command. However the
command ends, the pipe closes, and the tether stops the server and all that it started.
"""

import os
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import dataclass
from pathlib import Path
from threading import Thread

import psutil

from ivfml.errors import UsageError, WorkspaceError

LOOPBACK = "127.0.0.1"
START_SECONDS, STOP_SECONDS = 600, 10


@dataclass(frozen=True)
class Tethered:
    name: str
    process: "subprocess.Popen[bytes]"
    log: Path | None

    def require_running(self) -> None:
        if self.process.poll() is not None:
            raise WorkspaceError(f"{self.name} has stopped.{f' See {self.log}.' if self.log else ''}")

    def await_ready(self, ready: Callable[[], bool]) -> None:
        def running_and_ready() -> bool:
            self.require_running()
            return ready()

        wait_for(self.name, running_and_ready)

    def release(self) -> None:
        """Have it stop, without waiting."""
        assert self.process.stdin
        self.process.stdin.close()


@contextmanager
def tethered(
    name: str, command: Sequence[str], environment: Mapping[str, str], folder: Path, log: Path | None = None
) -> Iterator[Tethered]:
    with log.open("a") if log else nullcontext() as output:
        process = subprocess.Popen(
            [sys.executable, "-P", "-m", __name__, *command],
            env=environment,
            cwd=folder,
            stdin=subprocess.PIPE,
            stdout=output,
            stderr=output,
            start_new_session=True,
        )
    with process:
        yield Tethered(name, process, log)


def module(name: str, *arguments: object) -> list[str]:
    """The command that runs a module with this Python, whatever the current folder holds."""
    return [sys.executable, "-P", "-m", name, *map(str, arguments)]


def wait_for(name: str, ready: Callable[[], bool]) -> None:
    deadline = time.monotonic() + START_SECONDS
    while not ready():
        if time.monotonic() > deadline:
            raise WorkspaceError(f"{name} did not start within {START_SECONDS} seconds.")
        time.sleep(0.2)


def listening(host: str, port: int) -> bool:
    with suppress(OSError), socket.create_connection((host, port), timeout=5):
        return True
    return False


def listen(port: int) -> socket.socket:
    """On loopback. Port 0 is any free one."""
    try:
        return socket.create_server((LOOPBACK, port))
    except OSError as error:
        raise UsageError(f"Cannot listen on port {port}: {error.strerror}. Choose another.") from None


@contextmanager
def until_stopped() -> Iterator[None]:
    """Ctrl-C, or a service manager's SIGTERM, is the normal end of this block."""
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.default_int_handler)
    with suppress(KeyboardInterrupt):
        yield


def _tether(command: list[str]) -> None:
    # A shell starts background jobs with SIGINT ignored, which the server would inherit.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    server = psutil.Popen(command, stdin=subprocess.DEVNULL)

    def stop() -> None:
        os.read(0, 1)
        with suppress(psutil.NoSuchProcess):
            family.extend(server.children(recursive=True))
            # PostgreSQL takes SIGTERM to mean "when the last client has left".
            server.send_signal(signal.SIGINT)
            time.sleep(STOP_SECONDS)
            server.kill()

    family: list[psutil.Process] = []
    Thread(target=stop, daemon=True).start()
    server.wait()
    for process in family:
        with suppress(psutil.NoSuchProcess):
            process.kill()
    os.killpg(0, signal.SIGKILL)


if __name__ == "__main__":
    _tether(sys.argv[1:])
