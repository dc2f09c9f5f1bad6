"""The retraining flow: the steps of a retraining as Prefect's tasks, side by side on the workers."""

import time
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar, cast

from prefect import flow, get_client
from prefect.artifacts import create_table_artifact
from prefect.client.schemas.filters import TaskRunFilter
from prefect.client.schemas.objects import TERMINAL_STATES
from prefect.futures import PrefectFuture, as_completed
from prefect.runtime import flow_run
from prefect.utilities.annotations import opaque

from ivfml.faults import describe
from ivfml.operations.exports.quality import ExportCheck
from ivfml.operations.mlflow_sync import MlflowSyncError
from ivfml.operations.network.teaching import Summarised, SummaryJob
from ivfml.operations.opening import OpenWorkspace
from ivfml.operations.retraining.jobs import CheckJob, FitAnswer, FitJob
from ivfml.operations.retraining.planning import Item, Plan, Request
from ivfml.operations.retraining.progress import PROGRESS
from ivfml.operations.retraining.registering import Retrained
from ivfml.operations.retraining.steps import Models, Steps
from ivfml.services.prefect_server import RECORDING_SECONDS
from ivfml.services.workers import WORKERS
from ivfml.tasks import retraining as tasks

T = TypeVar("T")
Key = TypeVar("Key")


@flow(name="retrain", persist_result=False)
def retrain(workspace: str, request: Request) -> list[Retrained]:
    """Run it through `ivfml.operations.retraining.running.retrain`, which holds the lock and starts the services."""
    plan = Plan(OpenWorkspace.open(Path(workspace), catch_up=False), request)
    steps = StepsAsTasks(plan, PROGRESS.get(), WORKERS.get().size, syncing=request.writes)
    try:
        results = steps.complete()
    finally:
        # After an interruption Prefect would wait for the fits in hand.
        WORKERS.get().close()
    create_table_artifact([_line(result) for result in results], "results", "What this run trained.")
    _await_task_records(steps.tasks)
    return results


@dataclass
class StepsAsTasks(Steps):
    syncing: bool = True
    """Whether MLflow is told of each result as it is registered."""
    tasks: int = 0

    def check(self, jobs: Mapping[str, CheckJob]) -> Iterator[tuple[str, ExportCheck | str]]:
        return self._outcomes(
            {tasks.check.submit(f"check {job.export.clinic}", _whole(job)): key for key, job in jobs.items()}
        )

    def summarise(self, jobs: Mapping[str, SummaryJob]) -> Iterator[tuple[str, Summarised | str]]:
        labels = {
            key: f"{'summarise' if job.options is None else 'leave out'} {job.own.clinic}" for key, job in jobs.items()
        }
        return self._outcomes({tasks.summarise.submit(labels[key], _whole(job)): key for key, job in jobs.items()})

    def fit(self, jobs: Mapping[Models, list[FitJob]]) -> Iterator[tuple[Models, list[FitAnswer | str] | str]]:
        return self._outcomes(
            {tasks.fit.submit(f"fit {', '.join(names)}", _whole(batch)): names for names, batch in jobs.items()}
        )

    def register(self, item: Item, fit: FitAnswer) -> Retrained | None:
        self.tasks += 1
        result = tasks.register(f"register {item.name}", self.plan, _whole(item), _whole(fit))
        try:
            if self.syncing:
                self.plan.workspace.mlflow.catch_up()
        except MlflowSyncError:
            # It is tried once more after the flow, rather than after every model.
            self.syncing = False
        return result

    def _outcomes(self, running: dict[PrefectFuture[T], Key]) -> Iterator[tuple[Key, T | str]]:
        self.tasks += len(running)
        for future in as_completed(list(running)):
            outcome: T | str
            try:
                outcome = future.result()
            except Exception as error:
                outcome = describe(error)
            yield running.pop(future), outcome


def _whole(argument: T) -> T:
    """Keeps Prefect from searching a task's argument, field by field, for futures."""
    return cast(T, opaque(argument))


def _line(result: Retrained) -> dict[str, object]:
    return {
        "Model": f"{result.clinic}.{result.family}",
        "Verdict": result.verdict.value,
        "Version": result.version,
        "Champion": result.champion,
        "This run": ", ".join(result.decisions),
    }


def _await_task_records(count: int) -> None:
    """The server records tasks some time after they end, and an embedded one would be stopped before the last."""
    ended = TaskRunFilter.model_validate(
        {"flow_run_id": {"any_": [flow_run.id]}, "state": {"type": {"any_": list(TERMINAL_STATES)}}}
    )
    deadline = time.monotonic() + RECORDING_SECONDS
    with get_client(sync_client=True) as client:
        while count and time.monotonic() < deadline:
            if client.read_task_runs(task_run_filter=ended, offset=count - 1, limit=1):
                return
            time.sleep(0.1)
