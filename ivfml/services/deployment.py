"""The Prefect deployment of the scheduled flow, and the worker that runs it."""

import os
import shlex
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from datetime import datetime
from pathlib import Path
from pkgutil import resolve_name
from tempfile import TemporaryDirectory
from typing import Any
from zoneinfo import ZoneInfo

from ivfml.errors import UsageError
from ivfml.frozen import Frozen
from ivfml.services import processes
from ivfml.services.prefect_server import PrefectServer
from ivfml.workspace import folder

POOL = DEPLOYMENT = "ivfml"
FLOW = "scheduled-retrain"
ENTRYPOINT = "ivfml.flows.scheduled.scheduled"
WORKSPACE = "IVFML_WORKSPACE"
"""The worker names its own clone, so the deployment holds no path."""
COMMAND = "IVFML_RUN_COMMAND"
"""Likewise its own Python. Without a command, the worker would first look for the flow's code to copy."""
CRON_HINT = 'Give minute, hour, day, month and weekday in quotes, such as "0 2 * * *" for 02:00 each day.'
WORKER_SECONDS = 45


class Schedule(Frozen):
    cron: str
    timezone: str
    day_or: bool = True
    """Prefect's pages can turn this off, so that a day must match both the day of the month and the weekday."""

    def next_run(self, after: datetime | None = None) -> datetime:
        """By Prefect's own scheduler, since programs read cron differently. Raises `UsageError` if there is none."""
        try:
            zone = ZoneInfo(self.timezone)
        except (KeyError, ValueError, OSError):
            raise UsageError(f"'{self.timezone}' is not a time zone. Give one such as Europe/London.") from None
        # Prefect would take a sixth field for seconds, where other programs put the seconds first.
        if len(self.cron.split()) != 5:
            raise UsageError(f"--cron: wrong number of fields. {CRON_HINT}")
        schedule = self.model_dump(include=set(Schedule.model_fields))
        found = _ask_prefect(_first_date, schedule, (after or datetime.now(zone)).isoformat())
        if not found:
            raise UsageError(f'--cron: Prefect cannot read "{self.cron}", or that day never comes. {CRON_HINT}')
        return datetime.fromisoformat(found).astimezone(zone)


class Deployed(Schedule):
    workers: int
    """How many are online."""


class Ended(Frozen):
    completed: bool
    """False if anything was refused or went wrong."""
    message: str


def deploy(server: PrefectServer, schedule: Schedule) -> None:
    """Make the deployment, or replace its schedule."""
    _make_pool(server)
    with server.client() as api:
        flow = api.post("/flows/", json={"name": FLOW}).raise_for_status().json()
        deployment = {
            "name": DEPLOYMENT,
            "flow_id": flow["id"],
            "description": "Pulls what is new, retrains what is due, monitors champions and sends a summary.",
            "entrypoint": ENTRYPOINT,
            "work_pool_name": POOL,
            "schedules": [{"schedule": schedule.model_dump(), "active": True}],
            "paused": False,
            # The run at work will be followed by the next one, so a backlog has no use.
            "concurrency_limit": 1,
            "concurrency_options": {"collision_strategy": "CANCEL_NEW"},
        }
        api.post("/deployments/", json=deployment).raise_for_status()


def deployed(server: PrefectServer) -> Deployed | None:
    with server.client() as api:
        found = api.get(f"/deployments/name/{FLOW}/{DEPLOYMENT}")
        if found.status_code == 404 or found.raise_for_status().json()["paused"]:
            return None
        schedules = [each["schedule"] for each in found.json()["schedules"] if each["active"]]
        workers = api.post(f"/work_pools/{POOL}/workers/filter").raise_for_status().json()
    online = sum(worker["status"] == "ONLINE" for worker in workers)
    crons = (each for each in schedules if "cron" in each)
    return next((Deployed(**each | {"timezone": each["timezone"] or "UTC"}, workers=online) for each in crons), None)


def await_worker(server: PrefectServer) -> None:
    """Give a worker time to come online. A new stack's starts only when the workspace has been pushed."""
    deadline = time.monotonic() + WORKER_SECONDS
    while (found := deployed(server)) and not found.workers and time.monotonic() < deadline:
        time.sleep(1)


def remove(server: PrefectServer) -> None:
    """Take the schedule away. The deployment stays, with its history, and can be run from Prefect's UI."""
    with server.client() as api:
        found = api.get(f"/deployments/name/{FLOW}/{DEPLOYMENT}")
        for schedule in [] if found.status_code == 404 else found.raise_for_status().json()["schedules"]:
            api.delete(f"/deployments/{found.json()['id']}/schedules/{schedule['id']}").raise_for_status()


@contextmanager
def worker(root: Path, server: PrefectServer) -> Iterator[processes.Child]:
    """Prefect's worker, which runs the deployment in this workspace."""
    _make_pool(server)
    options = ["--pool", POOL, "--type", "process", "--install-policy", "never"]
    variables = {"PREFECT_WORKER_QUERY_SECONDS": "5"} | _variables(root, server)
    variables[COMMAND] = shlex.join(processes.module("prefect.engine"))
    command = processes.module("prefect", "--no-prompt", "worker", "start", *options)
    with processes.running("Prefect's worker", command, variables, folder.state(root)) as started:
        yield started


def run_once(root: Path, server: PrefectServer) -> Ended:
    """Do now what the schedule does."""
    address = server.model_dump(mode="json")
    with processes.calling("The run", _run_flow, address, environment=_variables(root, server)) as child:
        return Ended.model_validate(child.result())


def _run_flow(_send: object, server: dict[str, Any]) -> dict[str, Any]:
    flow = resolve_name(ENTRYPOINT)
    with PrefectServer(**server).connected():
        state = flow(return_state=True)
    return Ended(completed=state.is_completed(), message=state.message).model_dump()


def _variables(root: Path, server: PrefectServer) -> dict[str, str]:
    return server.client_variables(folder.state(root)) | {WORKSPACE: str(root), "IVFML_PREFECT_API": server.api}


def _make_pool(server: PrefectServer) -> None:
    with server.client() as api:
        if api.get(f"/work_pools/{POOL}").status_code == 404:
            pool = {"name": POOL, "type": "process", "base_job_template": _ask_prefect(_job_template)}
            # A conflict means that a worker has just made it.
            if (answer := api.post("/work_pools/", json=pool)).status_code != 409:
                answer.raise_for_status()
        template = api.get(f"/work_pools/{POOL}").raise_for_status().json()["base_job_template"]
        # A worker fills in a name that starts with $ from its environment. The server wants it declared all the same.
        template["job_configuration"]["command"] = f"{{{{ ${COMMAND} }}}}"
        template["variables"]["properties"][f"${COMMAND}"] = {"type": "string"}
        api.patch(f"/work_pools/{POOL}", json={"base_job_template": template}).raise_for_status()


def _ask_prefect(function: Callable[..., object], *arguments: object) -> Any:
    """In a child, because importing Prefect makes a home folder for it and fixes its settings."""
    with TemporaryDirectory() as home:
        variables = os.environ | {"PREFECT_HOME": home}
        with processes.calling("Prefect", function, *arguments, environment=variables) as child:
            return child.result()


def _first_date(_send: object, schedule: dict[str, Any], after: str) -> str | None:
    import asyncio

    from prefect.server.schemas.schedules import CronSchedule

    with suppress(ValueError):
        for moment in asyncio.run(CronSchedule(**schedule).get_dates(1, datetime.fromisoformat(after))):
            return moment.isoformat()
    return None


def _job_template(_send: object) -> dict[str, Any]:
    from prefect.workers.process import ProcessWorker

    return ProcessWorker.get_default_base_job_template()
