"""Prefect's server: a team's, or an embedded one that this process starts and stops.

Left to itself Prefect starts a server without a credential, drops the last task records at exit and leaves the server
running when its parent is killed.
"""

import os
import secrets
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from importlib.metadata import version
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from filelock import FileLock

from ivfml import environment
from ivfml.errors import WorkspaceError
from ivfml.frozen import Frozen
from ivfml.services import ports, processes
from ivfml.services.ports import LOOPBACK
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
    "PREFECT_SERVER_MEMOIZE_BLOCK_AUTO_REGISTRATION": "false",
    "PREFECT_SERVER_SERVICES_TASK_RUN_RECORDER_FLUSH_INTERVAL": "1",
    "PREFECT_SERVER_SERVICES_EVENT_PERSISTER_FLUSH_INTERVAL": "1",
}


class PrefectServer(Frozen):
    api: str
    credential: str | None
    home: Path | None = None
    """The folder of an embedded server."""

    @classmethod
    def of(cls, api: str) -> Self:
        return cls(api=api, credential=os.environ.get("PREFECT_API_AUTH_STRING"))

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
            with Retrying(base_url=self.api, auth=auth, timeout=START_SECONDS, trust_env=not self.home) as client:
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

    def secret(self, name: str) -> str | None:
        """The value of a Secret block."""
        self.await_answer()
        with self.client() as client:
            found = client.get(f"/block_types/slug/secret/block_documents/name/{name}?include_secrets=true")
            return None if found.status_code == 404 else str(found.raise_for_status().json()["data"]["value"])

    def client_variables(self, state: Path) -> dict[str, str]:
        """The environment of a child that imports Prefect and reports to this server."""
        # Those with two underscores tie a process to the flow run that Prefect's worker started it for.
        variables = {name: value for name, value in os.environ.items() if not name.startswith("PREFECT__")}
        variables |= CLIENT | {"PREFECT_HOME": str(state / "prefect"), "PREFECT_API_URL": self.api}
        if self.home:
            variables["no_proxy"] = f"{LOOPBACK},{os.environ.get('no_proxy') or os.environ.get('NO_PROXY', '')}"
        return variables | ({"PREFECT_API_AUTH_STRING": self.credential} if self.credential else {})

    @contextmanager
    def connected(self) -> Iterator[None]:
        """In such a child: wait for the server, and after the block hand it the last logs and events."""
        from prefect.events.worker import EventsWorker
        from prefect.logging.handlers import APILogWorker

        self.await_answer()
        # The client is here to explain Prefect's own failures to reach the server.
        with self.client():
            try:
                yield
            finally:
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
def started(state: Path, api: str | None, *, standing: int | None = None) -> Iterator[PrefectServer]:
    """The server at `api`, or else an embedded one, which is still starting when the block begins.

    `standing` is the port of an embedded server that is to run schedules and show pages.
    """
    require_space(state)
    home = state / "prefect"
    home.mkdir(exist_ok=True)
    if api:
        yield PrefectServer.of(api)
        return
    credential = f"ivfml:{secrets.token_urlsafe()}"
    # Settings meant for some other Prefect must not send this server to another database.
    variables = {name: value for name, value in os.environ.items() if not name.startswith("PREFECT_")}
    variables |= SERVER | {"PREFECT_HOME": str(home), "PREFECT_SERVER_API_AUTH_STRING": credential}
    variables |= {"PREFECT__SERVER_EPHEMERAL": "1"} if standing is None else standing_settings(home)
    port = ports.free(standing) if standing else 0
    with processes.calling(
        "Prefect's server", _serve, port, environment=variables, folder=home, log=home / LOG
    ) as child:
        yield PrefectServer(api=f"http://{LOOPBACK}:{child.first_message()}/api", credential=credential, home=home)


def _serve(send: Callable[[int], None], port: int) -> None:
    # The socket is opened before the slow imports, so that a request simply waits for the server.
    listener = ports.listen(port)
    send(listener.getsockname()[1])
    home = Path.cwd()
    # `ivfml ui` and a retraining may start their servers together, and only one may migrate the database.
    starting = FileLock(home / "starting.lock")
    starting.acquire()
    migrated = home / f"migrated-{version('prefect')}"
    if migrated.exists() and (home / "prefect.db").exists():
        environment.update({"PREFECT_SERVER_DATABASE_MIGRATE_ON_START": "false"})
    elif not any(home.glob("migrated-*")):
        # A first start that was cut short leaves a database that cannot be migrated further, and holds no run.
        for unfinished in home.glob("prefect.db*"):
            unfinished.unlink()

    import uvicorn
    from prefect.server.api.server import create_app

    class Embedded(uvicorn.Server):
        async def main_loop(self) -> None:
            migrated.touch()
            starting.release()
            await super().main_loop()

        @contextmanager
        def capture_signals(self) -> Iterator[None]:
            """End at once when asked: an orderly shutdown takes seconds, and its records are already written."""
            yield

    Embedded(uvicorn.Config(create_app(), log_level="error", lifespan="on")).run([listener])
