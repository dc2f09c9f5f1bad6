"""Why a source gave nothing that can be stored."""

from enum import StrEnum

from ivfml.errors import ExportRefusedError


class Stop(StrEnum):
    WAITING = "waiting"
    """A file is still being written."""
    DOWN = "down"
    EMPTY = "empty"
    CHANGED = "changed"
    """The query no longer fits the tables."""
    REFUSED = "refused"

    @property
    def may_pass(self) -> bool:
        return self in (Stop.WAITING, Stop.DOWN)


class StoppedError(ExportRefusedError):
    def __init__(self, stop: Stop, message: str) -> None:
        super().__init__(message)
        self.stop = stop
