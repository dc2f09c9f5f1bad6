"""`Workspace`, with its methods to create, open, back up and upgrade one. The others are in its base classes."""

from typing import TYPE_CHECKING, Self

import pandas as pd

from ivfml.api.access import Access
from ivfml.api.arguments import Location, as_path
from ivfml.api.clinics import Clinics
from ivfml.api.decisions import Decisions
from ivfml.api.exports import Exports
from ivfml.api.frames import frame_of
from ivfml.api.models import Models
from ivfml.api.opened import warn
from ivfml.api.oversight import Oversight
from ivfml.api.training import Retrainings
from ivfml.operations.upkeep import backups, moving
from ivfml.workspace import changes

if TYPE_CHECKING:
    from ivfml.operations.upkeep.upgrading import Upgraded


class Workspace(Exports, Clinics, Retrainings, Models, Oversight, Decisions, Access):
    """A network's exports, models and decisions, in one folder. Each method does what the command of its name does.

    It keeps nothing of its own, so it sees at once what commands and other notebooks do. A fault that you can act on
    raises an `ivfml.errors.IvfmlError`.
    """

    @classmethod
    def create(cls, folder: Location) -> Self:
        """Make an empty workspace in a new or empty folder."""
        changes.create(as_path(folder).resolve())
        return cls.open(folder)

    @classmethod
    def open(cls, folder: Location = ".") -> Self:
        """Open the workspace in this folder or in one above it."""
        return cls(folder)

    @classmethod
    def demo(cls, folder: Location) -> Self:
        """Make a workspace with a simulated network, ready for `retrain`."""
        from ivfml.operations import demo

        demo.create(as_path(folder).resolve())
        return cls.open(folder)

    @classmethod
    def restore(cls, archive: Location, folder: Location) -> Self:
        """Make a workspace from a back-up, in a new or empty folder."""
        warn(f"Incomplete: {gap}" for gap in backups.restore(as_path(archive), as_path(folder).resolve()).gaps)
        return cls.open(folder)

    def backup(self, archive: Location) -> backups.Contents:
        """Save the history, every export, the promotion record and the users in a new file. It holds patients' rows."""
        saved = backups.back_up(self._workspace, as_path(archive))
        warn(f"Incomplete: {gap}" for gap in saved.gaps)
        return saved

    def doctor(self, *, repair: bool = False) -> pd.DataFrame:
        """Check the settings, services and record, a row for each check. `repair` first brings MLflow in step."""
        from ivfml.operations.upkeep.doctor import Finding, examine

        return frame_of(Finding, examine(self.root, repair=repair))

    def upgrade(self) -> "Upgraded":
        """After installing a new release: migrate what needs it, and check that every stored model opens."""
        from ivfml.operations.upkeep.upgrading import upgrade

        done = upgrade(self._workspace)
        warn(f"Incomplete: {each}" for each in done.left)
        return done

    def move(self) -> moving.Moved:
        """Move the embedded record, models and exports to the team's services."""
        moved = moving.move(self.root)
        warn(f"Incomplete: {gap}" for gap in moved.gaps)
        return moved

    def __repr__(self) -> str:
        return f"Workspace({str(self.root)!r})"
