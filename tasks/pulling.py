"""The pull of one clinic. A source that is down, or a file that is being written, is tried again."""

from pathlib import Path

from ivfml.errors import IvfmlError
from ivfml.operations.exports import pulling
from ivfml.operations.opening import OpenWorkspace
from ivfml.tasks.retraining import step
from ivfml.workspace.store import UnavailableError


class PullStoppedError(IvfmlError):
    """It fails the task, so that Prefect's pages show it."""


class _MayPassError(PullStoppedError, UnavailableError):
    pass


@step
def pull(label: str, root: Path, clinic: str) -> bool:
    """Whether it made a version. How it went is in the record, from which the summary tells it."""
    (pulled,) = pulling.pull(OpenWorkspace.open(root, catch_up=False), clinic)
    if pulled.stop:
        raise (_MayPassError if pulled.stop.may_pass else PullStoppedError)(pulled.reason)
    return pulled.changed
