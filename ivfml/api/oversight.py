"""`Workspace`'s methods to compare clinics, show their indicators, and list and acknowledge alerts."""

from typing import TYPE_CHECKING

import pandas as pd

from ivfml.api.arguments import Day, as_day
from ivfml.api.frames import frame_of
from ivfml.api.opened import Opened, warn
from ivfml.api.results import Report
from ivfml.monitoring.performance.findings import CalendarUnit
from ivfml.monitoring.signals import Signal
from ivfml.operations.champions.alerts import Acknowledgement, StandingAlert, acknowledgements, standing
from ivfml.operations.exports import stored_totals
from ivfml.operations.oversight import acknowledging
from ivfml.workspace.git import identity

if TYPE_CHECKING:
    from ivfml.operations.oversight import comparing


class Comparison(Report):
    """Clinics compared after case mix.

    `results` has a row for each clinic's births. `multiples` and `ectopics` have the same columns.
    """

    def __init__(self, found: "comparing.ComparedClinics") -> None:
        from ivfml.monitoring.performance.comparison import ClinicResult

        super().__init__(found.title, found.sections, found.facts | {"Finding": " ".join(found.findings)})
        self.results, self.multiples, self.ectopics = (frame_of(ClinicResult, each) for each in found.results.values())


class Indicators(Report):
    """`results` is the latest twelve months, `periods` the shorter ones, and `signals` the stages that changed."""

    def __init__(self, found: "comparing.ClinicIndicators") -> None:
        from ivfml.monitoring.performance.indicators import IndicatorResult, PeriodResult

        super().__init__(found.title, found.sections, found.facts | {"Finding": " ".join(found.findings)})
        self.results, self.periods = frame_of(IndicatorResult, found.results), frame_of(PeriodResult, found.periods)
        self.signals = frame_of(Signal, found.signals)


class Oversight(Opened):
    def compare(self, start: Day | None = None, end: Day | None = None) -> Comparison:
        """Compare each clinic's births, multiples and ectopics with those expected for its patients.

        Args:
            start: A day of the first month. By default, twelve months are taken.
            end: A day of the last. By default, the latest whose births are known.
        """
        from ivfml.operations.oversight import comparing

        days = as_day(start), as_day(end)
        warn(stored_totals.up_to_date(self._workspace))
        return Comparison(comparing.compare(self._workspace, *days))

    def indicators(self, clinic: str, by: str = "quarter") -> Indicators:
        """The clinic's indicators by `month`, `quarter` or `year`, and at which stage its results have changed."""
        from ivfml.operations.oversight import comparing

        period = CalendarUnit.named(by)
        warn(stored_totals.up_to_date(self._workspace))
        return Indicators(comparing.indicators_of(self._workspace, clinic, period))

    def alerts(self, clinic: str | None = None) -> pd.DataFrame:
        """List the alerts from the last retraining or monitoring, including those of clinics without a champion."""
        self._workspace.require(clinic)
        return frame_of(StandingAlert, standing(self._workspace, clinic))

    def acknowledgements(self, clinic: str | None = None) -> pd.DataFrame:
        """List every acknowledgement, with who, when and the note, also of alerts that have ended."""
        self._workspace.require(clinic)
        return frame_of(Acknowledgement, acknowledgements(self._workspace, clinic))

    def acknowledge(self, clinic: str, alert: str, *, note: str, by: str | None = None) -> StandingAlert:
        """Acknowledge the alert that has this `id`. It stays listed, and opens again if it gets much worse."""
        return acknowledging.acknowledge(self._workspace, clinic, alert, actor=by or identity(self.root), note=note)
