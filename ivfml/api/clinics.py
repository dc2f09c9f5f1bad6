"""`Workspace`'s methods to retract an export, erase a patient, retire or rename a clinic, and exchange summaries."""

from typing import TYPE_CHECKING

import pandas as pd

from ivfml.api.arguments import Ids, Location, as_ids, as_path
from ivfml.api.frames import frame_of
from ivfml.api.opened import Opened
from ivfml.operations import events
from ivfml.operations.clinics import erasing, membership, retracting
from ivfml.workspace.git import identity

if TYPE_CHECKING:
    from ivfml.operations.clinics.exchanging import Exchanged


class Clinics(Opened):
    def retract(self, clinic: str, *, reason: str, by: str | None = None) -> retracting.Retracted:
        """Take back the clinic's latest export or delivery, and the decisions that it caused."""
        return retracting.retract(self._workspace, clinic, actor=by or identity(self.root), reason=reason)

    def erase(self, clinic: str, patients: Ids, *, reason: str, by: str | None = None) -> erasing.Erased:
        """Remove one patient or several from every stored version of the clinic's exports. It cannot be undone.

        Returns:
            What was done and, in `beyond_reach`, where they may still be.
        """
        return erasing.erase(self._workspace, clinic, as_ids(patients), actor=by or identity(self.root), reason=reason)

    def retire(self, clinic: str, *, reason: str = "", undo: bool = False, by: str | None = None) -> membership.Changed:
        """Retire a clinic: it is no longer served, trained, learnt from or alerted on. `undo` brings it back."""
        change = membership.reinstate if undo else membership.retire
        return change(self._workspace, clinic, actor=by or identity(self.root), reason=reason)

    def rename(self, old: str, new: str, *, by: str | None = None) -> membership.Changed:
        """Rename a clinic. It keeps its champions, history, settings and users."""
        return membership.rename(self._workspace, old, new, actor=by or identity(self.root))

    def write_summary(self, file: Location) -> "Exchanged":
        """Write the summaries of this workspace's clinics that share, for another workspace. They hold no row."""
        from ivfml.operations.clinics import exchanging

        return exchanging.write(self._workspace, as_path(file))

    def add_summary(self, file: Location) -> "Exchanged":
        """Add the summaries that another workspace wrote. The next retraining learns from them."""
        from ivfml.operations.clinics import exchanging

        return exchanging.add(self._workspace, as_path(file))

    def events(self, clinic: str | None = None) -> pd.DataFrame:
        """List every retraction, erasure, retirement and change of name, with who did it, when and why."""
        self._workspace.require(clinic)
        return frame_of(events.ClinicEvent, events.events(self._workspace.record, clinic))
