"""Prefect's server for one run: a team's, or an embedded one that this process owns.

Left to itself Prefect starts a server without a credential, drops the last task records at exit and leaves the server
running when its parent is killed. Run as a module, this file is the embedded server.
"""

import logging
import os
import secrets
import socket
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from threading import Thread
from typing import TYPE_CHECKING, Any, Self

from filelock import FileLock

from ivfml.errors import WorkspaceError
from ivfml.operations.processes import listen
from ivfml.startup import collect_seldom
from ivfml.workspace.folder import require_space

if TYPE_CHECKING:
    import httpx

START_SECONDS, RECORDING_SECONDS = 180, 20
BUSY_SECONDS = (0.1, 0.5, 1, 2, 4, 8)
LOG = "server.log"

CLIENT = {
    "PREFECT_LOGGING_HANDLERS_CONSOLE_LEVEL": "CRITICAL",
    "PREFECT_LOGGING_INTERNAL_LEVEL": "CRITICAL",
    "PREFECT_SERVER_EPHEMERAL_ENABLED": "false",
}
SERVER = {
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

    @classmethod
    def of(cls, api: str) -> Self:
        return cls(api, os.environ.get("PREFECT_API_AUTH_STRING"), None)

    @property
    def pages(self) -> str:
        return self.api.rstrip("/").removesuffix("/api")

    @contextmanager
    def client(self) -> Iterator["httpx.Client"]:
        """Its REST API, which spares a short command the import of Prefect."""
        import httpx

        class Retrying(httpx.Client):
            def send(self, request: httpx.Request, **options: Any) -> httpx.Response:
                """The server answers 503 while its own services hold the database."""
                for pause in BUSY_SECONDS:
                    if (answer := super().send(request, **options)).status_code != httpx.codes.SERVICE_UNAVAILABLE:
                        return answer
                    time.sleep(pause)
                return super().send(request, **options)

        auth = httpx.BasicAuth(*self.credential.partition(":")[::2]) if self.credential else None
        try:
            with Retrying(base_url=self.api, auth=auth, timeout=START_SECONDS) as client:
                yield client
        except httpx.HTTPError as error:
            if self.home:
                require_space(self.home)
            refused = isinstance(error, httpx.HTTPStatusError)
            cause = f"status {error.response.status_code}" if refused else type(error).__name__  # type: ignore[attr-defined]
            hint = f"See {self.home / LOG}." if self.home else "Check prefect_api and PREFECT_API_AUTH_STRING."
            raise WorkspaceError(f"Prefect's server does not answer ({cause}). {hint}") from None

    def await_answer(self) -> None:
        with self.client() as client:
            client.get("/admin/version").raise_for_status()

    @contextmanager
    def connected(self) -> Iterator[None]:
        """Wait for the server, send flows to it, and afterwards hand it the last logs and events."""
        from prefect.events.worker import EventsWorker
        from prefect.logging.handlers import APILogWorker
        from prefect.settings import temporary_settings

        # Else each log line that the server cannot store is a complaint on the terminal.
        logging.raiseExceptions = False
        self.await_answer()
        # The client is here to explain Prefect's own failures to reach the server.
        with self.client(), temporary_settings({"api.url": self.api, "api.auth_string": self.credential}):
            try:
                yield
            finally:
                # Without this, exit stalls for over a minute once the server is gone.
                APILogWorker.drain_all(timeout=RECORDING_SECONDS)
                EventsWorker.drain_all(timeout=RECORDING_SECONDS)

    def mark_killed_runs(self, flow: str, *, but: str | None = None, workspace: str | None = None) -> None:
        """The caller holds the lock that this flow runs under, so whatever else shows as running was killed."""
        running = {"flows": {"name": {"any_": [flow]}}, "flow_runs": {"state": {"type": {"any_": ["RUNNING"]}}}}
        crashed = {"state": {"type": "CRASHED", "message": "The process was killed."}, "force": True}
        with self.client() as client:
            for run in client.post("/flow_runs/filter", json=running).raise_for_status().json():
                if run["id"] != but and (self.home or run["parameters"].get("workspace") == workspace):
                    client.post(f"/flow_runs/{run['id']}/set_state", json=crashed).raise_for_status()


def standing_settings(home: Path) -> dict[str, str]:
    """What a server that stays, with a scheduler and pages, has beyond one that lasts a run."""
    return {
        "PREFECT_SERVER_UI_ENABLED": "true",
        "PREFECT_SERVER_UI_API_URL": "/api",
        "PREFECT_SERVER_UI_STATIC_DIRECTORY": str(home / "pages"),
        "PREFECT_SERVER_UI_SHOW_PROMOTIONAL_CONTENT": "false",
        # Leases held in memory die with the server, and the slot that they held is then never freed.
        "PREFECT_SERVER_CONCURRENCY_LEASE_STORAGE": "prefect.server.concurrency.lease_storage.filesystem",
    }


@contextmanager
def started(state: Path, api: str | None, *, standing: int | None = None) -> Iterator[Server]:
    """Returns at once. It must come before Prefect is imported, which reads its settings then.

    `standing` is the port of an embedded server that is to run schedules and show pages.
    """
    require_space(state)
    home = state / "prefect"
    home.mkdir(exist_ok=True)
    os.environ.update(CLIENT, PREFECT_HOME=str(home))
    if api:
        yield Server.of(api)
        return
    credential = f"ivfml:{secrets.token_urlsafe()}"
    # Settings meant for some other Prefect must not send this server to another database.
    inherited = {name: value for name, value in os.environ.items() if not name.startswith("PREFECT_")}
    own = {"PREFECT_HOME": str(home), "PREFECT_SERVER_API_AUTH_STRING": credential}
    own |= {"PREFECT__SERVER_EPHEMERAL": "1"} if standing is None else standing_settings(home)
    os.environ["no_proxy"] = f"127.0.0.1,{os.environ.get('no_proxy') or os.environ.get('NO_PROXY', '')}"
    # The socket is opened here, so the port cannot be taken meanwhile and a request simply waits for the server.
    with listen(standing or 0) as listener, (home / LOG).open("w") as log:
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

    collect_seldom()
    Thread(target=die_with_parent, daemon=True).start()
    home = Path.cwd()
    # `ivfml ui` and a retraining may start their servers together, and only one may migrate the database.
    starting = FileLock(home / "starting.lock")
    starting.acquire()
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
            starting.release()
            await super().main_loop()

    Marking(uvicorn.Config(create_app(), log_level="error", lifespan="on")).run([socket.socket(fileno=listener)])


if __name__ == "__main__":
    _serve(int(sys.argv[1]))
