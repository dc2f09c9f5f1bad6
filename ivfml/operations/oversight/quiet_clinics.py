"""What can be said of the clinics that need no attention. Silence is good news only if a fall would have shown."""

from collections.abc import Sequence
from datetime import UTC, datetime, timedelta

from ivfml.monitoring.performance.measures import BIRTHS
from ivfml.operations import events
from ivfml.operations.exports import stored_totals
from ivfml.operations.opening import OpenWorkspace
from ivfml.operations.oversight.briefing import Attention
from ivfml.operations.visibility import EVERY_CLINIC, Visible
from ivfml.workspace.snapshot import Snapshot

_OLD, _NAMED, _LEAST_TRANSFERS = timedelta(days=365), 8, 100


def reassurances(
    workspace: OpenWorkspace, attention: Sequence[Attention], visible: Visible = EVERY_CLINIC
) -> list[str]:
    findings = {clinic: each for clinic, each in stored_totals.findings(workspace).items() if clinic in visible}
    waiting = [clinic for clinic in stored_totals.waiting(workspace, Snapshot.at(workspace.root)) if clinic in visible]
    today, recent, old, too_few = datetime.now(UTC).date(), list[str](), list[str](), list[str]()
    tallies = stored_totals.tallies(workspace)
    for clinic in sorted((findings.keys() & tallies.keys()) - {each.clinic for each in attention}):
        births = tallies[clinic].outcomes.get(BIRTHS.name)
        if not (findings[clinic].charted or (births and sum(births.cycles) >= _LEAST_TRANSFERS)):
            too_few.append(clinic)
        else:
            (old if today - findings[clinic].as_of > _OLD else recent).append(clinic)

    def dated(clinics: list[str]) -> str:
        months = sorted({findings[clinic].as_of.replace(day=1) for clinic in clinics})
        return f"{months[0]:%B %Y}{' or later' * (len(months) > 1)}"

    said = [f"No fall in results shows at {_named(recent)}, as of {dated(recent)}."] if recent else []
    said += [f"No news for over a year from {_named(old)}, where no fall showed as of {dated(old)}."] if old else []
    said += [f"There are too few cycles to show a fall at {_named(too_few)}."] if too_few else []
    for name, sent in events.outside(workspace.record).items():
        if sent.member and name in visible and name in tallies.keys() - findings.keys():
            said.append(f"{name} keeps its own records, and is compared by its summary of {sent.member.as_of:%B %Y}.")
    return said + stored_totals.not_counted(waiting)


def _named(clinics: list[str]) -> str:
    return ", ".join(clinics) if len(clinics) <= _NAMED else f"{len(clinics)} clinics"
