"""Keeps MLflow in step with the promotion record.

A version or a decision is written to the record first and marked once MLflow has it. Whoever opens the workspace next
finishes what a crash left unmarked, so the two never stay in disagreement.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from sqlalchemy import URL, make_url

from ivfml.environment import offline, temporarily
from ivfml.errors import IvfmlError, WorkspaceError
from ivfml.registry.database import BusyError
from ivfml.registry.entries import Action, Decision, Standing, Version
from ivfml.registry.record import PromotionRecord
from ivfml.workspace.folder import STATE

if TYPE_CHECKING:
    from ivfml.registry.tracking import Tracker

EMBEDDED = "embedded"
ANSWER_SECONDS = 5
# A pooled connection would outlive a database that is deleted, and on Windows would keep it from being moved.
_UNPOOLED = {"MLFLOW_SQLALCHEMYSTORE_POOLCLASS": "NullPool"}


class MlflowSyncError(WorkspaceError):
    """MLflow could not be brought up to date. The record, and so what serves, is unharmed."""


def _not_updated(cause: str) -> MlflowSyncError:
    return MlflowSyncError(
        f"MLflow could not be updated ({cause}). Nothing is lost and champions still serve; "
        "the next command brings it up to date."
    )


class MlflowSync:
    def __init__(self, record: PromotionRecord, root: Path, uri: str | None) -> None:
        self._record = record
        self._current = False
        self._last_seen = root / STATE / "mlflow.seen"
        # MLflow's own default, so that a script run in the workspace finds the models without any setting.
        self.database = None if uri else root / "mlflow.db"
        self.uri = uri or str(URL.create("sqlite", database=str(self.database)))
        self._target = make_url(uri).render_as_string(hide_password=True) if uri else EMBEDDED

    @property
    def behind(self) -> bool:
        if self.database and not self.database.exists():
            return bool(self._record.decisions())
        return bool(self.owed())

    def owed(self) -> list[Decision]:
        return list(self._record.untold(self._target).values())

    def catch_up(self, *, wait: bool = True, everything: bool = False) -> None:
        """Copy to MLflow what it lacks. `everything` copies the rest again too, to undo changes made by hand."""
        if not everything and not self.behind:
            return
        with self.tracker(wait=wait) as tracker:
            if everything:
                self._record.mark_told(self._target, 0)
            while pending := self._record.untold(self._target):
                touched: dict[tuple[str, str], set[int]] = {}
                for decision in pending.values():
                    touched.setdefault((decision.clinic, decision.family), set()).add(decision.version)
                for model, versions in touched.items():
                    self._copy(tracker, self._record.standing(*model), versions, everything)
                self._record.mark_told(self._target, max(pending))

    def restore_aliases(self) -> None:
        """Catch up, and undo what was done by hand to the aliases `champion` and `challenger`."""
        self.catch_up()
        # Importing MLflow takes seconds, which an embedded database that nobody has written to is spared.
        seen = self._last_seen.read_text(encoding="utf-8") if self._last_seen.exists() else None
        if (self.database and seen == self._changes()) or not self._record.standings():
            return
        with self.tracker() as tracker:
            for standing in self._record.standings():
                self._copy(tracker, standing, set(), verify=False)
            self._last_seen.write_text(self._changes(), encoding="utf-8")

    def _changes(self) -> str:
        """A mark of the embedded database's state: SQLite counts write transactions in bytes 24 to 27 of its file."""
        if not (self.database and self.database.exists()):
            return ""
        with self.database.open("rb") as file:
            return file.read(28)[24:].hex()

    @contextmanager
    def tracker(self, *, wait: bool = True) -> Iterator["Tracker"]:
        """Open MLflow under a lock, so that one process writes to it at a time."""

        def waiting() -> None:
            if not wait:
                raise BusyError

        with self._record.lock("mlflow", waiting), offline(), temporarily(_UNPOOLED):
            self._require_answer()
            from ivfml.registry import tracking

            try:
                with tracking.quiet():
                    if self.database and not self.database.exists():
                        self._record.mark_told(self._target, 0)
                        tracking.create_database(self.database)
                    self._require_current_schema()
                    yield tracking.Tracker(self.uri)
            except IvfmlError:
                raise
            except Exception as error:  # MLflow lets through the errors of each database and store behind it.
                cause = str(error).partition("\n")[0][:300]
                raise _not_updated(f"{type(error).__name__}: {cause}") from error

    def _require_answer(self) -> None:
        """Give up quickly on a server that hangs, for which MLflow's client would wait a minute."""
        if self.uri.startswith(("http://", "https://")):
            import httpx

            try:
                httpx.get(f"{self.uri.rstrip('/')}/health", timeout=ANSWER_SECONDS)
            except httpx.TimeoutException:
                raise _not_updated(f"no answer in {ANSWER_SECONDS} seconds") from None
            except httpx.HTTPError:
                pass

    def _require_current_schema(self) -> None:
        """Refuse an older database. MLflow would migrate some in place, where a kill leaves them beyond repair."""
        from ivfml.registry import schema

        if self.database and not self._current:
            try:
                schema.require_current(self.uri)
            except WorkspaceError as error:
                raise MlflowSyncError(str(error)) from None
            self._current = True

    def _copy(self, tracker: "Tracker", standing: Standing, versions: set[int], verify: bool) -> None:
        known = tracker.numbers(standing.name)
        numbers: dict[int | None, str | None] = {None: None}
        for fingerprint, result in self._record.trained(standing.clinic, standing.family).items():
            assert result.version
            rejudged = result.version in versions and standing.last(Action.REJUDGED, version=result.version)
            if verify or rejudged or fingerprint not in known:
                version = self._record.version(standing.clinic, standing.family, result.version)
                assert version
                if fingerprint not in known:
                    known[fingerprint] = tracker.register(standing.name, version, self._files(version))
                elif rejudged or not tracker.is_current(standing.name, known[fingerprint], version):
                    tracker.renew(standing.name, known[fingerprint], version, self._files(version))
            numbers[result.version] = known[fingerprint]
            if result.version in versions:
                tracker.describe(standing, result.version, known[fingerprint])
        tracker.point(
            standing.name, {"champion": numbers[standing.champion], "challenger": numbers[standing.challenger]}
        )

    def _files(self, version: Version) -> dict[str, bytes]:
        """None for a new level, whose validation is that of the version that it moves."""
        if version.result.updates:
            return {}
        from ivfml.operations.documents import documents
        from ivfml.reports.images import plots
        from ivfml.training.report import TrainingReport

        written = {name: text.encode() for name, text in documents(self._record, version).items()}
        evidence = TrainingReport.model_validate_json(version.report).evidence
        return written | (plots(evidence.public()) if evidence else {})
