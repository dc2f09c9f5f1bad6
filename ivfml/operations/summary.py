"""The summary of a scheduled run, and posting it to the webhook.

Decisions are taken from the record, from where the last summary left off. So what a killed run decided, or what a
webhook that was down missed, is told by the next run.
"""

import os
from collections.abc import Sequence
from datetime import datetime

import httpx
from pydantic import Field, computed_field

from ivfml.errors import UsageError, WorkspaceError
from ivfml.frozen import Frozen
from ivfml.operations.champions import alerts, status
from ivfml.operations.exports import quality, source_states
from ivfml.operations.opening import OpenWorkspace
from ivfml.operations.oversight.briefing import Attention, briefing
from ivfml.promotion.verdict import Verdict
from ivfml.registry.entries import Action, now

WEBHOOK = "IVFML_WEBHOOK_URL"
TOLD = "summary"
PATIENCE_SECONDS = 20
NAMED = 10


class SummaryItem(Frozen):
    clinic: str
    family: str | None = None
    version: int | None = None
    reason: str

    @property
    def label(self) -> str:
        return ".".join(filter(None, (self.clinic, self.family))) + (f" v{self.version}" if self.version else "")


class RunSummary(Frozen):
    at: datetime = Field(default_factory=now)
    trained: int = 0
    pulled: list[SummaryItem] = []
    not_pulled: list[SummaryItem] = []
    files_awaited: list[SummaryItem] = []
    quiet: list[SummaryItem] = []
    promoted: list[SummaryItem] = []
    suspended: list[SummaryItem] = []
    awaiting_review: list[SummaryItem] = []
    refused: list[SummaryItem] = []
    errors: list[SummaryItem] = []
    alerts: list[SummaryItem] = []
    attention: list[Attention] = []
    """What the network page opens with."""
    faults: list[str] = []
    """What kept the run from doing all of its work."""
    position: int = Field(0, exclude=True)
    """The last decision that it covers."""

    @property
    def groups(self) -> dict[str, list[SummaryItem]]:
        return {
            name.replace("_", " "): value
            for name, value in self
            if isinstance(value, list) and name not in ("faults", "attention")
        }

    @computed_field  # type: ignore[prop-decorator]
    @property
    def ok(self) -> bool:
        return not (self.not_pulled or self.refused or self.errors or self.faults)

    @computed_field  # type: ignore[prop-decorator]
    @property
    def text(self) -> str:
        """For a chat channel. It leaves out reasons, which can quote a file's headers and be taken for markup."""
        parts = [f"Models trained: {self.trained}."] if self.trained else []
        if not (self.trained or self.pulled or self.promoted or self.suspended or self.faults):
            parts.append("Nothing new.")
        for title, entries in self.groups.items():
            if labels := list(dict.fromkeys(entry.label for entry in entries)):
                more = f" and {len(labels) - NAMED} more" if len(labels) > NAMED else ""
                parts.append(f"{title.capitalize()}: {', '.join(labels[:NAMED])}{more}.")
        parts += ["The run could not do all of its work."] if self.faults else []
        return "\n".join([" ".join(parts), *[each.text for each in self.attention if not each.acknowledged][:NAMED]])


def summarise(
    workspace: OpenWorkspace,
    trained: int,
    errors: Sequence[SummaryItem],
    faults: Sequence[str],
    pulled: Sequence[str] = (),
) -> RunSummary:
    untold, rows = workspace.record.untold(TOLD), status.status(workspace)
    champions = {(row.clinic, row.family): row.champion for row in rows}
    raised, promoted, suspended = alerts.standing(workspace), [], []
    for decision in untold.values():
        entry = SummaryItem(**decision.model_dump(include={"clinic", "family", "version", "reason"}))
        serving = champions.get((decision.clinic, decision.family)) == decision.version
        if decision.action is Action.PROMOTED and serving:
            promoted.append(entry)
        elif decision.action is Action.SUSPENDED and not serving:
            suspended.append(entry)
    broken = [row for row in rows if row.verdict is Verdict.ERROR]
    checks = (quality.latest(workspace, clinic) for clinic in sorted({row.clinic for row in broken}))
    refused = {check.clinic: " ".join(check.report.refusals) for check in checks if check and not check.accepted}
    failed = [SummaryItem(clinic=row.clinic, family=row.family, reason=" ".join(row.reasons)) for row in broken]
    sources = [
        (each.state, SummaryItem(clinic=each.clinic, reason=each.reason)) for each in source_states.troubles(workspace)
    ]
    return RunSummary(
        trained=trained,
        pulled=[SummaryItem(clinic=clinic, reason="Its source had new records.") for clinic in pulled],
        not_pulled=[item for state, item in sources if state not in ("waiting", "quiet")],
        files_awaited=[item for state, item in sources if state == "waiting"],
        quiet=[item for state, item in sources if state == "quiet"],
        promoted=promoted,
        suspended=suspended,
        awaiting_review=[_entry(row, row.challenger, row.note) for row in rows if row.challenger],
        refused=[SummaryItem(clinic=clinic, reason=reason) for clinic, reason in refused.items()],
        errors=[entry for entry in (*failed, *errors) if entry.clinic not in refused],
        alerts=[
            SummaryItem(clinic=each.clinic, family=each.family, version=each.version, reason=each.text)
            for each in raised
            if not each.acknowledged_by
        ],
        attention=briefing(workspace, rows, raised),
        faults=list(faults),
        position=max(untold, default=0),
    )


def webhook() -> httpx.URL | None:
    """The webhook's address. It is read from the environment alone, since it is usually its own password."""
    if not (address := os.environ.get(WEBHOOK, "").strip()):
        return None
    try:
        url = httpx.URL(address)
    except httpx.InvalidURL:
        url = httpx.URL()
    if url.scheme not in ("http", "https") or not url.host:
        raise UsageError(f"{WEBHOOK} must be an address that starts with https:// or http://.")
    return url


def send(summary: RunSummary) -> None:
    if not (url := webhook()):
        return
    try:
        answer = httpx.post(url, json=summary.model_dump(mode="json"), timeout=PATIENCE_SECONDS)
        cause = "" if answer.is_success else f"status {answer.status_code}"
    except httpx.HTTPError as error:
        cause = type(error).__name__
    if cause:
        raise WorkspaceError(f"The webhook did not take the summary ({cause}). The next run will tell it again.")


def mark_told(workspace: OpenWorkspace, summary: RunSummary) -> None:
    if summary.position:
        workspace.record.mark_told(TOLD, summary.position)


def _entry(row: status.Row, version: int | None, reason: str) -> SummaryItem:
    return SummaryItem(clinic=row.clinic, family=row.family, version=version, reason=reason)
