"""The flow that a schedule runs: pull, retrain, monitor and tell."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from prefect import flow
from prefect.artifacts import create_table_artifact
from prefect.client.schemas.objects import State
from prefect.runtime import flow_run
from prefect.states import Completed, Failed

from ivfml.faults import describe
from ivfml.operations import summary
from ivfml.operations.champions import monitoring
from ivfml.operations.exports import pulling
from ivfml.operations.opening import OpenWorkspace
from ivfml.operations.retraining import running
from ivfml.operations.retraining.planning import Request
from ivfml.operations.summary import RunSummary, SummaryItem
from ivfml.registry.database import BusyError
from ivfml.services.deployment import FLOW, WORKSPACE
from ivfml.services.prefect_server import PrefectServer
from ivfml.tasks.pulling import PullStoppedError, pull
from ivfml.workspace import upstream


@flow(
    name=FLOW,
    flow_run_name=lambda: f"scheduled {flow_run.scheduled_start_time:%Y-%m-%d %H:%M:%S}",
    persist_result=False,
)
def scheduled() -> State[Any]:
    """Pull what is new, retrain what is due, monitor the champions and send a summary."""
    run = ScheduledRetraining(Path(os.environ[WORKSPACE]))
    try:
        told = run.complete()
    except BusyError:
        return _end(Completed, "Another scheduled run is still at work.", name="Skipped")
    rows = [{"What": "fault", "Model": "", "Why": fault} for fault in told.faults]
    rows += [
        {"What": what, "Model": each.label, "Why": each.reason} for what, own in told.groups.items() for each in own
    ]
    create_table_artifact(rows or [{"What": "nothing to report"}], "summary", told.text)
    return _end(Completed if told.ok else Failed, " ".join([told.text, *told.faults]))


def _end(state: Callable[..., State[Any]], message: str, **more: str) -> State[Any]:
    print(f"{flow_run.name}: {message}", flush=True)
    return state(message=message, **more)


@dataclass
class ScheduledRetraining:
    root: Path
    trained: int = 0
    pulled: list[str] = field(default_factory=list)
    errors: list[SummaryItem] = field(default_factory=list)
    faults: list[str] = field(default_factory=list)

    def complete(self) -> RunSummary:
        with self.noting_faults():
            workspace = OpenWorkspace.open(self.root, catch_up=False)
            with workspace.record.lock("schedule", _refuse_to_wait):
                self.work(workspace)
                told = summary.summarise(workspace, self.trained, self.errors, self.faults, self.pulled)
                if self.tell(told):
                    summary.mark_told(workspace, told)
                return told.model_copy(update={"faults": self.faults})
        # Without the record there is nothing to tell but the fault.
        self.tell(RunSummary(faults=self.faults))
        return RunSummary(faults=self.faults)

    def work(self, workspace: OpenWorkspace) -> None:
        """A step that fails does not hold up the next: the champions are monitored even while git is down."""
        with self.noting_faults():
            PrefectServer.of(os.environ["IVFML_PREFECT_API"]).mark_killed_runs(FLOW, but=flow_run.id)
        with self.noting_faults():
            upstream.pull(self.root)
            workspace = OpenWorkspace.open(self.root, catch_up=False)
        for clinic in pulling.clinics(workspace):
            with self.noting_faults(), suppress(PullStoppedError):
                self.pulled += [clinic] * pull(f"pull {clinic}", self.root, clinic)
        with self.noting_faults():
            pulling.share(workspace)
        with self.noting_faults():
            # A commit here would set this clone apart from the team's history, to which each model points.
            results = running.retrain(workspace, Request(), publish=not upstream.followed(self.root))
            self.trained = sum(result.trained for result in results)
            if workspace.mlflow.behind:
                self.faults.append("MLflow could not be updated. Champions still serve; see `ivfml doctor`.")
        with self.noting_faults():
            for each in monitoring.monitor(workspace, only_new=True):
                if isinstance(each, monitoring.Unwatched):
                    self.errors.append(SummaryItem(**each.model_dump(exclude={"error"}), reason=each.error))

    def tell(self, told: RunSummary) -> bool:
        with self.noting_faults():
            summary.send(told)
            return True
        return False

    @contextmanager
    def noting_faults(self) -> Iterator[None]:
        """Prefect stores the text of whatever a flow raises, so nothing is."""
        try:
            yield
        except BusyError:
            raise
        except Exception as error:
            if (fault := describe(error)) not in self.faults:
                self.faults.append(fault)


def _refuse_to_wait() -> None:
    raise BusyError
