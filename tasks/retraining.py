"""The steps of a retraining. Nothing is cached or persisted by Prefect: the record decides what is already done."""

from typing import Any

from prefect import task
from prefect.cache_policies import NO_CACHE
from prefect.client.schemas.objects import State

from ivfml.operations.exports.quality import ExportCheck
from ivfml.operations.network.teaching import Summarised, SummaryJob
from ivfml.operations.retraining import registering, worker
from ivfml.operations.retraining.jobs import CheckJob, FitAnswer, FitJob
from ivfml.operations.retraining.planning import Item, Plan
from ivfml.registry.database import RecordUnavailableError
from ivfml.services.workers import WORKERS
from ivfml.workspace.store import UnavailableError

RETRY_SECONDS = [1.0, 5.0, 15.0]


def _transient(_task: object, _run: object, state: State[Any]) -> bool:
    return isinstance(state.data, UnavailableError | RecordUnavailableError)


step = task(
    cache_policy=NO_CACHE,
    persist_result=False,
    retries=len(RETRY_SECONDS),
    retry_delay_seconds=RETRY_SECONDS,
    retry_condition_fn=_transient,
    task_run_name="{label}",
)


@step
def check(label: str, job: CheckJob) -> ExportCheck:
    return WORKERS.get().run(worker.check, job)


@step
def summarise(label: str, job: SummaryJob) -> Summarised:
    return WORKERS.get().run(worker.summarise, job)


@step
def fit(label: str, jobs: list[FitJob]) -> list[FitAnswer | str]:
    return WORKERS.get().run(worker.fit_each, jobs)


@step
def register(label: str, plan: Plan, item: Item, answer: FitAnswer) -> registering.Retrained | None:
    """Register a fit. The flow calls this task and never submits it, so that only the flow's thread writes."""
    return registering.register_result(plan, item, answer)
