"""`Workspace`'s methods to retrain, monitor and show the status of models."""

import sys
from collections.abc import Mapping

import pandas as pd

from ivfml.api.arguments import Names, as_names
from ivfml.api.frames import fields_of, frame, frame_of
from ivfml.api.opened import Opened, warn
from ivfml.operations.champions import monitoring, status
from ivfml.operations.exports.disagreements import disagreements
from ivfml.operations.retraining.planning import Request
from ivfml.operations.retraining.progress import Progress
from ivfml.operations.retraining.registering import Retrained
from ivfml.promotion.verdict import Monitoring, Verdict
from ivfml.workspace.snapshot import Snapshot


class _Printed(Progress):
    def stage(self, text: str, steps: int | None = None) -> None:
        if steps != 0:
            self.notice(text)

    def step(self, result: Retrained | None = None) -> None:
        if result:
            self.notice(f"  {result.clinic} {result.family}: {result.verdict}")

    def notice(self, text: str) -> None:
        print(text, file=sys.stderr, flush=True)


class Retrainings(Opened):
    def retrain(
        self,
        clinics: Names = None,
        families: Names = None,
        *,
        rev: str | None = None,
        refresh: bool = False,
        select: bool = False,
        trial: Mapping[str, object] | bool = False,
        quiet: bool = False,
    ) -> pd.DataFrame:
        """Check, train, validate and promote whatever has changed.

        Args:
            clinics: One name or several. All if left out, and so for `families`.
            rev: Refit from this git revision and say, in `reproduced`, whether the record is reproduced. It changes
                nothing.
            refresh: Also retrain where only other clinics' exports have changed.
            select: Try every candidate now, even where no selection is due.
            trial: Fit and judge, but record and promote nothing. A dict gives settings to try in place of those in
                params.yaml, such as `{"methods.folds": 3}`.
            quiet: Print no progress.

        Returns:
            A row for each clinic and family, with the keys of `ivfml retrain --json`. A model that ends in an error
            has the verdict `error` and brings a warning; the others are unaffected.
        """
        from ivfml.operations.retraining import running, trials

        request = Request.of(as_names(clinics), as_names(families), rev, refresh=refresh, select=select)
        if trial is not False:
            request = trials.prepare(self._workspace, request, {} if trial is True else trial)
        results = running.retrain(self._workspace, request, Progress() if quiet else _Printed())
        failed = (each for each in results if each.verdict is Verdict.ERROR)
        warn(dict.fromkeys(f"{each.clinic}: {' '.join(each.reasons)}" for each in failed))
        return frame_of(Retrained, results)

    def status(self) -> pd.DataFrame:
        """List each clinic's champions and latest verdicts, a row for each family, with the keys of `status --json`."""
        workspace = self._workspace
        warn(disagreements(workspace, Snapshot.at(self.root)))
        if waiting := status.not_retrained(workspace):
            warn([f"No retraining has yet seen the new export of {', '.join(waiting)}."])
        return frame_of(status.Row, status.status(workspace))

    def monitor(self, clinic: str | None = None, family: str | None = None) -> pd.DataFrame:
        """Check clinics' recent results, and champions on the cycles since validation. It changes no champion.

        Returns:
            A row for each champion, with the keys of `ivfml monitor --json`. The charts go to `reports/`.
        """
        workspace = self._workspace
        found = list(monitoring.monitor(workspace, clinic, family))
        watches = [each for each in found if isinstance(each, monitoring.Watch)]
        warn(f"{each.clinic} {each.family}: {each.error}" for each in found if isinstance(each, monitoring.Unwatched))
        list(monitoring.save_pages(workspace, watches))
        fields = fields_of(monitoring.Watch, ["monitoring"]) | fields_of(Monitoring, ["format_version", "exhibits"])
        return frame([each.summary() for each in watches], fields | {"alerts": list})
