"""Prefect's server for one run: a team's, or an embedded one that this process owns.

Left to itself Prefect starts a server without a credential, drops the last task records at exit and leaves the server
running when its parent is killed. Run as a module, this file is the embedded server.
"""

import os
import secrets
import socket
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from threading import Thread
from typing import TYPE_CHECKING

from ivfml.errors import WorkspaceError

if TYPE_CHECKING:
    import httpx

START_SECONDS, RECORDING_SECONDS = 180, 20
LOG = "server.log"
UNFINISHED = {"state": {"type": {"any_": ["PENDING", "RUNNING", "SCHEDULED"]}}}

CLIENT = {
    "PREFECT_LOGGING_HANDLERS_CONSOLE_LEVEL": "CRITICAL",
    "PREFECT_LOGGING_INTERNAL_LEVEL": "CRITICAL",
    "PREFECT_SERVER_EPHEMERAL_ENABLED": "false",
}
SERVER = {
    "PREFECT__SERVER_EPHEMERAL": "1",
    "PREFECT__SERVER_FINAL": "1",
    "PREFECT_SERVER_UI_ENABLED": "false",
    "PREFECT_SERVER_CORS_ALLOWED_ORIGINS": "",
    "PREFECT_SERVER_REGISTER_BLOCKS_ON_START": "false",
    "PREFECT_SERVER_SERVICES_TASK_RUN_RECORDER_FLUSH_INTERVAL": "1",
    "PREFECT_SERVER_SERVICES_EVENT_PERSISTER_FLUSH_INTERVAL": "1",
}


@dataclass(frozen=True)
class Server:
    api: str
    credential: str | None
    home: Path | None
    """Of an embedded server."""

    @contextmanager
    def connected(self) -> Iterator[None]:
        """Wait for the server, send flows to it, and afterwards hand it the last logs and events."""
        import httpx
        from prefect.events.worker import EventsWorker
        from prefect.logging.handlers import APILogWorker
        from prefect.settings import temporary_settings

        auth = httpx.BasicAuth(*self.credential.partition(":")[::2]) if self.credential else None
        settings = temporary_settings({"api.url": self.api, "api.auth_string": self.credential})
        with httpx.Client(base_url=self.api, auth=auth, timeout=START_SECONDS) as client, settings:
            try:
                self._mark_killed_runs(client)
            except httpx.HTTPError as error:
                hint = f"See {self.home / LOG}." if self.home else "Check prefect_api and PREFECT_API_AUTH_STRING."
                raise WorkspaceError(f"Prefect's server does not answer ({type(error).__name__}). {hint}") from None
            try:
                yield
            finally:
                # Without this, exit stalls for over a minute once the server is gone.
                APILogWorker.drain_all(timeout=RECORDING_SECONDS)
                EventsWorker.drain_all(timeout=RECORDING_SECONDS)

    def _mark_killed_runs(self, client: "httpx.Client") -> None:
        """The embedded server is this run's alone, so whatever it shows as running was killed."""
        runs = client.post("/flow_runs/filter", json={"flow_runs": UNFINISHED}).raise_for_status().json()
        crashed = {"state": {"type": "CRASHED", "message": "The process was killed."}, "force": True}
        for run in runs if self.home else ():
            client.post(f"/flow_runs/{run['id']}/set_state", json=crashed).raise_for_status()


@contextmanager
def started(state: Path, api: str | None) -> Iterator[Server]:
    """Returns at once. It must come before Prefect is imported, which reads its settings then."""
    home = state / "prefect"
    home.mkdir(exist_ok=True)
    os.environ.update(CLIENT, PREFECT_HOME=str(home))
    if api:
        yield Server(api, os.environ.get("PREFECT_API_AUTH_STRING"), None)
        return
    credential = f"ivfml:{secrets.token_urlsafe()}"
    # Settings meant for some other Prefect must not send this server to another database.
    inherited = {name: value for name, value in os.environ.items() if not name.startswith("PREFECT_")}
    own = {"PREFECT_HOME": str(home), "PREFECT_SERVER_API_AUTH_STRING": credential}
    os.environ["no_proxy"] = f"127.0.0.1,{os.environ.get('no_proxy') or os.environ.get('NO_PROXY', '')}"
    # The socket is opened here, so the port cannot be taken meanwhile and a request simply waits for the server.
    with socket.create_server(("127.0.0.1", 0)) as listener, (home / LOG).open("w") as log:
        process = subprocess.Popen(
            [sys.executable, "-P", "-m", __name__, str(listener.fileno())],
            env=inherited | SERVER | own,
            cwd=home,
            stdin=subprocess.PIPE,
            stdout=log,
            stderr=log,
            pass_fds=[listener.fileno()],
            start_new_session=True,
        )
        port = listener.getsockname()[1]
    with process:
        try:
            yield Server(f"http://127.0.0.1:{port}/api", credential, home)
        finally:
            process.kill()


def _serve(listener: int) -> None:
    def die_with_parent() -> None:
        os.read(0, 1)
        os._exit(1)

    Thread(target=die_with_parent, daemon=True).start()
    home = Path.cwd()
    migrated = home / f"migrated-{version('prefect')}"
    if migrated.exists() and (home / "prefect.db").exists():
        os.environ["PREFECT_SERVER_DATABASE_MIGRATE_ON_START"] = "false"
    elif not any(home.glob("migrated-*")):
        # A first start that was cut short leaves a database that cannot be migrated further, and holds no run.
        for unfinished in home.glob("prefect.db*"):
            unfinished.unlink()

    import uvicorn
    from prefect.server.api.server import create_app

    class Marking(uvicorn.Server):
        async def main_loop(self) -> None:
            migrated.touch()
            await super().main_loop()

    Marking(uvicorn.Config(create_app(), log_level="error", lifespan="on")).run([socket.socket(fileno=listener)])


if __name__ == "__main__":
    _serve(int(sys.argv[1]))
