"""The retraining flow: check each new export, fit each due model, and register each result as it arrives."""

import time
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeVar, cast

from prefect import flow, get_client
from prefect.artifacts import create_table_artifact
from prefect.client.schemas.filters import TaskRunFilter
from prefect.client.schemas.objects import TERMINAL_STATES
from prefect.futures import PrefectFuture, as_completed
from prefect.runtime import flow_run
from prefect.utilities.annotations import opaque

from ivfml.faults import describe
from ivfml.operations.exports import stored_totals
from ivfml.operations.exports.quality import ExportCheck
from ivfml.operations.mlflow_sync import MlflowSyncError
from ivfml.operations.opening import OpenWorkspace
from ivfml.operations.retraining.jobs import FitAnswer
from ivfml.operations.retraining.planning import Item, Plan, Request
from ivfml.operations.retraining.progress import PROGRESS, Progress
from ivfml.operations.retraining.registering import REFUSED, Retrained
from ivfml.promotion.verdict import Verdict
from ivfml.registry.entries import Result
from ivfml.services.prefect_server import RECORDING_SECONDS
from ivfml.services.workers import WORKERS
from ivfml.tasks import retraining as tasks

T = TypeVar("T")


@flow(name="retrain", persist_result=False)
def retrain(workspace: str, request: Request) -> list[Retrained]:
    """Run it through `ivfml.operations.retraining.running.retrain`, which holds the lock and starts the services."""
    plan = Plan(OpenWorkspace.open(Path(workspace), catch_up=False), request)
    return Retraining(plan, PROGRESS.get(), syncing=request.writes).complete()


@dataclass
class Retraining:
    plan: Plan
    progress: Progress
    syncing: bool
    """Whether MLflow is told of each result as it is registered."""
    checks: dict[str, ExportCheck] = field(default_factory=dict)
    faults: dict[str, str] = field(default_factory=dict)
    """Why an export could not be checked. Like `checks`, by the export's digest."""
    results: list[Retrained] = field(default_factory=list)
    tasks: int = 0

    def complete(self) -> list[Retrained]:
        try:
            self.check_exports()
            self.progress.stage("Training and validating", len(self.plan.due))
            due = self.plan.due
            while due:
                due = [item for item, fit in self.fits(due) if not self.register(item, fit)]
        finally:
            # After an interruption Prefect would wait for the fits in hand.
            WORKERS.get().close()
        self.progress.stage("Finishing")
        if self.plan.request.writes:
            # Here the libraries are already imported, and Prefect is still recording the last tasks.
            stored_totals.refresh(self.plan.workspace, self.plan.snapshot, self.plan.request.clinics or None)
        create_table_artifact([_line(result) for result in self.results], "results", "What this run trained.")
        _await_task_records(self.tasks)
        return self.results

    def check_exports(self) -> None:
        running = {}
        for key, job in self.plan.checks.items():
            if isinstance(job, ExportCheck):
                self.checks[key] = job
            else:
                running[tasks.check.submit(f"check {job.export.clinic}", _whole(job))] = key
        self.progress.stage("Checking exports", len(running))
        for key, check in self._outcomes(running):
            self.progress.step()
            if isinstance(check, str):
                self.faults[key] = check
                continue
            self.checks[key] = check
            if not self.plan.request.writes:
                continue
            self.plan.workspace.record.append(notes=[check.note])
            if check.accepted and check.report.problems:
                used = f"{check.report.rows_used:,} of {check.report.rows_in:,} rows are used"
                self.progress.notice(f"{check.clinic}: {used}. `ivfml quality {check.clinic}` lists the findings.")

    def fits(self, items: list[Item]) -> Iterator[tuple[Item, FitAnswer]]:
        running, unfit = {}, []
        for item in items:
            if fault := self.faults.get(item.export.digest):
                unfit.append((item, _failed(item, [fault], final=False)))
            elif refusals := self.checks[item.export.digest].report.refusals:
                unfit.append((item, _failed(item, [REFUSED, *refusals], final=True)))
            else:
                job = self.plan.fit_job(item, self.checks)
                running[tasks.fit.submit(f"fit {item.name}", _whole(job))] = item
        yield from unfit
        for item, fit in self._outcomes(running):
            yield item, _failed(item, [fit], final=False) if isinstance(fit, str) else fit

    def register(self, item: Item, fit: FitAnswer) -> bool:
        """False if the model must be judged again, against a new champion."""
        self.tasks += 1
        result = tasks.register(f"register {item.name}", self.plan, _whole(item), _whole(fit))
        if result is None:
            return False
        self.results.append(result)
        self.progress.step(result)
        try:
            if self.syncing:
                self.plan.workspace.mlflow.catch_up()
        except MlflowSyncError:
            # It is tried once more after the flow, rather than after every model.
            self.syncing = False
        return True

    def _outcomes(self, running: dict[PrefectFuture[T], Any]) -> Iterator[tuple[Any, T | str]]:
        """As each task ends: what it was for, and its value or what went wrong."""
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


def _failed(item: Item, reasons: list[str], *, final: bool) -> FitAnswer:
    about = {"clinic": item.clinic, "family": item.family, "lineage": item.lineage}
    return FitAnswer(result=Result(**about, verdict=Verdict.ERROR, reasons=reasons, final=final))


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
