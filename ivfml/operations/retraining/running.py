"""Running a retraining.

The flow runs in a process of its own. Prefect reads its settings when it is imported, and keeps threads and signal
handlers; this way none of them reach the caller, which may be a notebook. When nothing is due, nothing is started.
"""

from collections.abc import Callable
from contextlib import AbstractContextManager, suppress
from functools import partial
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

from ivfml.operations.champions import monitoring, status
from ivfml.operations.exports import stored_totals
from ivfml.operations.exports.disagreements import disagreements, require_in_order
from ivfml.operations.mlflow_sync import MlflowSyncError
from ivfml.operations.opening import OpenWorkspace
from ivfml.operations.retraining import registering
from ivfml.operations.retraining.jobs import CheckJob
from ivfml.operations.retraining.planning import Plan, Request
from ivfml.operations.retraining.progress import PROGRESS, Progress, SentProgress, receive
from ivfml.operations.retraining.registering import Retrained
from ivfml.operations.retraining.steps import Steps
from ivfml.promotion.verdict import Verdict
from ivfml.services import cluster, prefect_server, processes, workers
from ivfml.services.prefect_server import PrefectServer
from ivfml.workspace import changes

FLOW = "ivfml.flows.retraining:retrain"
FITTING = ("ivfml.operations.retraining.worker", "scipy.optimize")
CHECKING = ("ivfml.expectations.check",)
ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1")


def retrain(
    workspace: OpenWorkspace,
    request: Request,
    progress: Progress | None = None,
    *,
    publish: bool = True,
    servers: bool = True,
) -> list[Retrained]:
    """Bring every requested model up to date. One run works at a time; another waits for it.

    Without `servers` the steps run in this process, and MLflow is left for the next command to bring up to date.
    """
    progress = progress or Progress()
    with workspace.record.lock("retrain", lambda: progress.notice("Waiting for another retraining to finish.")):
        if request.writes:
            if changes.commit_settings(workspace.root):
                progress.notice("Committed the changed settings.")
            require_in_order(workspace)
        plan = Plan(workspace, request)
        if not request.reproduce:
            for disagreement in disagreements(workspace, plan.snapshot):
                progress.notice(disagreement)
        elif workspace.erased_since(export for item in plan.due for export in (item.export, *item.lenders)):
            progress.notice(
                "Patients have been erased from these exports, so their results cannot be reproduced exactly."
            )
        results = registering.carry_over(plan)
        if plan.due:
            results += _run_in_child(plan, progress) if servers else Steps(plan, progress).complete()
        if request.writes:
            results = _monitored(plan, results)
            try:
                if servers:
                    workspace.mlflow.restore_aliases()
            except MlflowSyncError as error:
                progress.notice(str(error))
            if publish:
                registering.publish_metrics(workspace)
    return sorted(results, key=status.in_order)


def _monitored(plan: Plan, results: list[Retrained]) -> list[Retrained]:
    """Workers monitor the champions that they judge. This does the clinics, and champions chosen by people since."""
    stored_totals.refresh(plan.workspace, plan.snapshot, plan.request.clinics or None)
    sound = {(result.clinic, result.family) for result in results if result.verdict is not Verdict.ERROR}
    list(monitoring.watch_champions(plan.workspace, plan.snapshot, sound, only_new=True))
    alerts = {(row.clinic, row.family): row.alerts for row in status.status(plan.workspace)}
    return [each.model_copy(update={"alerts": alerts.get((each.clinic, each.family), [])}) for each in results]


def _run_in_child(plan: Plan, progress: Progress) -> list[Retrained]:
    workspace = plan.workspace
    progress.stage("Starting Prefect, MLflow and the workers")
    with prefect_server.started(workspace.state, workspace.services.prefect_api) as server:
        arguments = str(workspace.root), plan.request.model_dump(mode="json"), server.model_dump(mode="json")
        variables = server.client_variables(workspace.state) | ONE_THREAD
        with processes.calling("The retraining", _run_flow, *arguments, environment=variables) as child:
            return [Retrained.model_validate_json(each) for each in child.result(partial(receive, progress))]


def _run_flow(send: Callable[[object], None], root: str, request: dict[str, Any], server: dict[str, Any]) -> list[str]:
    """Three slow starts run side by side: Prefect's server, the workers' imports and this process's own."""
    plan = Plan(OpenWorkspace.open(Path(root), catch_up=False), Request(**request))
    prefect = PrefectServer(**server)
    with _workers(plan) as started:
        from prefect.task_runners import ThreadPoolTaskRunner

        workers.WORKERS.set(started)
        PROGRESS.set(SentProgress(send))
        flow = resolve_name(FLOW).with_options(
            task_runner=ThreadPoolTaskRunner(max_workers=started.size), flow_run_name=_name(plan)
        )
        if plan.request.writes:
            with suppress(MlflowSyncError), plan.workspace.mlflow.tracker():
                pass
        with prefect.connected():
            prefect.mark_killed_runs(flow.name, workspace=root)
            results = flow(root, plan.request)
    if plan.request.writes:
        # Here, where MLflow is already imported, so that the caller finds nothing left to do.
        with suppress(MlflowSyncError):
            plan.workspace.mlflow.restore_aliases()
    return [result.model_dump_json() for result in results]


def _workers(plan: Plan) -> AbstractContextManager[workers.Workers]:
    services = plan.workspace.services
    if services.dask_address:
        return cluster.connected(services.dask_address)
    checks = sum(isinstance(each, CheckJob) for each in plan.checks.values())
    # Jobs go to the workers in order, so with one new export only the first needs Great Expectations.
    return workers.local(services.workers, len(plan.due), lambda number: FITTING + CHECKING * (number < checks))


def _name(plan: Plan) -> str:
    clinics = ", ".join(sorted({item.clinic for item in plan.due}))
    kind = "reproduce" if plan.request.reproduce else "try" if plan.request.trial else "retrain"
    return f"{kind} {clinics[:60]} at {plan.request.revision[:8]}"
