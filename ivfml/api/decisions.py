"""`Workspace`'s methods to review, approve, reject and roll back models, and to read the history of decisions."""

from pathlib import Path
from typing import overload

import pandas as pd

from ivfml.api.arguments import Day, as_day
from ivfml.api.fitted import ModelReview
from ivfml.api.frames import fields_of, frame, frame_of
from ivfml.api.opened import Opened, warn
from ivfml.errors import UsageError
from ivfml.operations.champions import audit, journeys, meeting, reviews
from ivfml.operations.oversight import minutes
from ivfml.registry.entries import Action, Decision
from ivfml.workspace.git import identity


class Decisions(Opened):
    def queue(self) -> pd.DataFrame:
        """List the versions that await approval, with what each changes for recent patients, by urgency of clinic."""
        fields = fields_of(reviews.Review, ["report", "lineage", "waiting", "override", "fate", "set_aside"])
        waiting = [each for item in meeting.agenda(self._workspace) for each in item.waiting]
        return frame([each.model_dump(include=set(fields)) for each in waiting], fields)

    def agenda(self) -> pd.DataFrame:
        """List the clinics where versions await approval, the most urgent first, each with its `last_decision`."""
        items = [each.model_dump() for each in meeting.agenda(self._workspace)]
        return frame(items, fields_of(meeting.ClinicReview, ["waiting"]))

    def review(self, clinic: str, family: str, version: int | None = None) -> ModelReview:
        """Return the verdict and evidence for one version: by default the challenger, or else the latest."""
        return ModelReview(self._workspace, reviews.review(self._workspace, clinic, family, version))

    @overload
    def approve(
        self, clinic: str, *, reason: str = "", override: bool = False, seen: int | None = None, by: str | None = None
    ) -> list[Decision]: ...

    @overload
    def approve(
        self,
        clinic: str,
        family: str,
        version: int | None = None,
        *,
        reason: str = "",
        override: bool = False,
        seen: int | None = None,
        by: str | None = None,
    ) -> Decision: ...

    def approve(
        self,
        clinic: str,
        family: str | None = None,
        version: int | None = None,
        *,
        reason: str = "",
        override: bool = False,
        seen: int | None = None,
        by: str | None = None,
    ) -> Decision | list[Decision]:
        """Make the challenger, or the version named, the champion. Warns first if that splits one journey.

        Without a family, approve all that waits at the clinic, or else nothing, and return each version's decision.

        Args:
            reason: It is kept in the history.
            override: Go against the gate. It needs a reason, which stays on the model.
            seen: A review's `last_decision` or, without a family, the agenda's. If anything was decided after it,
                this is refused.
            by: Who decides. Git's user, or the login name, if left out.
        """
        actor = by or identity(self.root)
        if family is None:
            _refuse_version(version)
            warn(filter(None, [journeys.warning_for_set(self._workspace, self._workspace.record.standings(clinic))]))
            return meeting.approve(self._workspace, clinic, actor=actor, reason=reason, override=override, seen=seen)
        warn(self._splits(clinic, family, version, Action.APPROVED))
        return reviews.approve(
            self._workspace, clinic, family, version, actor=actor, reason=reason, override=override, seen=seen
        )

    @overload
    def reject(self, clinic: str, *, reason: str, seen: int | None = None, by: str | None = None) -> list[Decision]: ...

    @overload
    def reject(
        self,
        clinic: str,
        family: str,
        version: int | None = None,
        *,
        reason: str,
        seen: int | None = None,
        by: str | None = None,
    ) -> Decision: ...

    def reject(
        self,
        clinic: str,
        family: str | None = None,
        version: int | None = None,
        *,
        reason: str,
        seen: int | None = None,
        by: str | None = None,
    ) -> Decision | list[Decision]:
        """Reject the challenger or, given the champion's `version`, take the champion out of service.

        Without a family, reject all that waits at the clinic. `reason`, `seen` and `by` are as in `approve`.
        """
        actor = by or identity(self.root)
        if family is None:
            _refuse_version(version)
            return meeting.reject(self._workspace, clinic, actor=actor, reason=reason, seen=seen)
        warn(self._splits(clinic, family, version, Action.REJECTED))
        return reviews.reject(self._workspace, clinic, family, version, actor=actor, reason=reason, seen=seen)

    def rollback(
        self,
        clinic: str,
        family: str,
        version: int | None = None,
        *,
        reason: str,
        override: bool = False,
        seen: int | None = None,
        by: str | None = None,
    ) -> Decision:
        """Make an earlier version the champion again: by default the latest that needs no override.

        `reason`, `override`, `seen` and `by` are as in `approve`.
        """
        actor = by or identity(self.root)
        warn(self._splits(clinic, family, version, Action.ROLLED_BACK))
        return reviews.rollback(
            self._workspace, clinic, family, version, actor=actor, reason=reason, override=override, seen=seen
        )

    def history(self, clinic: str | None = None, family: str | None = None, *, on: Day | None = None) -> pd.DataFrame:
        """List every decision, with who, when and why. With `on`, list the versions that served on that day (UTC)."""
        if day := as_day(on):
            return frame_of(reviews.Service, reviews.served_on(self._workspace, day, clinic, family))
        return frame_of(Decision, reviews.history(self._workspace, clinic, family))

    def audit(self, clinic: str, on: Day, since: Day | None = None) -> Path:
        """Write a ZIP file of what served on a day (UTC), and of each change `since`, by default a year before."""
        day = as_day(on)
        assert day
        return audit.save(self._workspace, clinic, day, as_day(since))

    def minutes(self, on: Day | None = None) -> Path:
        """Write the minutes of a day's decisions (UTC), by default today's. Returns their path."""
        return minutes.save(self._workspace, as_day(on))

    def _splits(self, clinic: str, family: str, version: int | None, action: Action) -> list[str]:
        return list(filter(None, [reviews.split_warning(self._workspace, clinic, family, version, action)]))


def _refuse_version(version: int | None) -> None:
    if version is not None:
        raise UsageError("A version needs its family.")
