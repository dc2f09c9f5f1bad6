"""Which clinics need attention, in plain sentences, for the network page, `ivfml monitor` and scheduled runs.

The sentences quote nothing from a clinic's files or from a note, so they are safe to post to a chat channel.
"""

import math
from collections.abc import Sequence
from contextlib import suppress
from datetime import date

from ivfml.errors import NotApplicableError
from ivfml.families import catalogue
from ivfml.frozen import Frozen
from ivfml.monitoring.performance.findings import ClinicFindings
from ivfml.monitoring.signals import ChartedStage
from ivfml.operations.champions import monitoring
from ivfml.operations.champions.alerts import StandingAlert, standing
from ivfml.operations.champions.status import Row, status
from ivfml.operations.exports import source_states, stored_totals
from ivfml.operations.opening import OpenWorkspace
from ivfml.operations.oversight import comparing
from ivfml.operations.visibility import EVERY_CLINIC, Visible
from ivfml.promotion.alerts import AlertCode

_WRONG = (AlertCode.CHAMPION_FAILS, AlertCode.OUT_OF_DATE)
_LESSER = {
    AlertCode.CHAMPION_FAILS: ("A model fails on new cycles.", ""),
    AlertCode.OUT_OF_DATE: ("A model is out of date.", ""),
    AlertCode.RECORDS_DOUBTED: (
        "Some of its records are in doubt.",
        "Ask the clinic about those that its alerts name.",
    ),
    AlertCode.MORE_LOST: ("More pregnancies than usual have lately been lost.", "Ask the clinic what changed."),
    AlertCode.OVERDUE: ("Outcomes are overdue.", "Ask the clinic to enter them."),
    AlertCode.STALE_EXPORT: ("Its export is older than one that it had before.", "Add its latest export."),
    AlertCode.PLUGIN_MISSING: ("A model's plug-in is missing.", "Install it again."),
    AlertCode.INPUT_SHIFT: ("Its recent records differ from earlier ones.", "Check for a changed unit or assay."),
    AlertCode.UNCODED: ("An earlier release raised an alert.", "Read it, and monitor the clinic again."),
}

_OUTSIDE = {
    "outside": True,
    "told": "Its models are in its own workspace.",
    "next_step": "Ask it to check its records and its indicators.",
}


class Attention(Frozen):
    clinic: str
    worse: bool
    """Whether its results have worsened or are out of line. Otherwise they rose, or its data or models are at issue."""
    acknowledged: bool
    """Whether every alert at the clinic is."""
    since: date | None
    stage: ChartedStage | None
    """The earliest stage of treatment that has worsened."""
    outside: bool = False
    """It has a workspace of its own, and is known here only by its summary."""
    changed: str
    told: str
    """What patients are being told now."""
    next_step: str

    @property
    def text(self) -> str:
        return f"{self.clinic}: {self.changed} {self.told} Next: {self.next_step}"


def briefing(
    workspace: OpenWorkspace, rows: Sequence[Row], alerts: Sequence[StandingAlert], visible: Visible = EVERY_CLINIC
) -> list[Attention]:
    """For each clinic with one of these alerts, out of line or not pulled: the worse first, acknowledged ones last."""
    troubles = {each.clinic: each for each in source_states.troubles(workspace) if each.clinic in visible}
    findings, out_of_line, found = stored_totals.findings(workspace), _out_of_line(workspace, visible), []
    for clinic in dict.fromkeys([*(alert.clinic for alert in alerts), *out_of_line, *troubles]):
        own = [row for row in rows if row.clinic == clinic], [alert for alert in alerts if alert.clinic == clinic]
        gaps = _gaps(workspace, clinic, findings.get(clinic))
        attention = _attention(clinic, findings.get(clinic), *own, out_of_line.get(clinic, []), gaps)
        found.append(attention.model_copy(update=_OUTSIDE) if workspace.is_outside(clinic) else attention)
        if trouble := troubles.get(clinic):
            found[-1] = _with_source(found[-1], trouble, alone=not (own[1] or clinic in out_of_line))
    return sorted(found, key=lambda each: (each.acknowledged, not each.worse))


def _with_source(attention: Attention, trouble: source_states.Trouble, *, alone: bool) -> Attention:
    """`alone` if the clinic needs attention for no other reason."""
    said = {"changed": trouble.what, "next_step": trouble.next_step}
    if alone:
        return attention.model_copy(update=said | {"acknowledged": False, "worse": False, "since": None, "stage": None})
    said = {name: f"{getattr(attention, name)} {text}" for name, text in said.items()}
    return attention.model_copy(update=said | {"acknowledged": False})


def alerts_and_briefing(
    workspace: OpenWorkspace, clinic: str | None = None
) -> tuple[list[StandingAlert], list[Attention]]:
    workspace.require(clinic)
    alerts = standing(workspace, clinic)
    return alerts, [each for each in briefing(workspace, status(workspace), alerts) if clinic in (None, each.clinic)]


def _out_of_line(workspace: OpenWorkspace, visible: Visible) -> dict[str, list[str]]:
    """By clinic, on the worse side of a funnel. One that has long been poor shows no change, and so has no alert."""
    found: dict[str, list[str]] = {}
    with suppress(NotApplicableError):
        compared = comparing.compare(workspace, visible=visible)
        for outcome, row in compared.outside():
            if (row.funnel == "above") == outcome.more_is_worse:
                said = f"In the year to {compared.last:%B %Y} it was {comparing.where(outcome, row)}."
                found.setdefault(row.clinic, []).append(said)
    return found


def _gaps(workspace: OpenWorkspace, clinic: str, found: ClinicFindings | None) -> dict[str, float]:
    """By family: the births to expect by the latest export, as a multiple of those that patients are told."""
    watches = monitoring.latest(workspace, clinic)
    return {
        each.family: gap
        for each in watches
        if (gap := each.monitoring.gap) and found and each.monitoring.as_of == found.as_of
    }


def _attention(
    clinic: str,
    found: ClinicFindings | None,
    rows: list[Row],
    alerts: list[StandingAlert],
    out_of_line: list[str],
    gaps: dict[str, float],
) -> Attention:
    move = found.move if found else None
    signals = [signal for signal in found.signals if signal.worse] if found else []
    # Those that moved births come first.
    signals.sort(key=lambda signal: not (move and signal.stage.is_of_a_transfer))
    changed = [f"Births per transfer have {move.in_words}, for like patients."] if move else []
    for at, signal in enumerate(signals):
        changed.append(f"{'There is also a change at' if at else 'The change is at'} {signal.stage}: {signal.finding}.")
    worse = bool(signals) or bool(move and move.ratio < 1)
    since = signals[0].since if signals else move.since if move else None
    if found and worse and since:
        changed += _other_stages(found, since)
    steps = [signal.question for signal in signals]
    if found and not signals and (rise := next(iter(found.signals), None)):
        changed.append(f"Results have risen at {rise.stage}: {rise.finding}.")
        steps.append(f"Ask the clinic what changed around {rise.since:%B %Y}, in its practice or its records.")

    wrong = {alert.family for alert in alerts if alert.code in _WRONG}
    if found and move:
        untested = [row for row in rows if row.as_of and row.as_of < found.as_of and row.family not in gaps]
        wrong |= {row.family for row in untested if move.outdates(row.outcomes_until, None)}
    behind = [row for row in rows if row.champion and row.family in wrong]
    live = {alert.code for alert in alerts if not alert.stopped}
    lesser = [pair for code, pair in _LESSER.items() if code in live]
    if changed:
        if AlertCode.RECORDS_DOUBTED in live:
            doubt, ask = _LESSER[AlertCode.RECORDS_DOUBTED]
            changed, steps = [doubt, *changed], [ask, *steps]
    elif lesser:
        changed, steps = ([*dict.fromkeys(side)] for side in zip(*lesser, strict=True))
    elif alerts:
        changed = ["A model that was stopped still has alerts."]
    steps = [*filter(None, steps), *_for_models(rows, behind)] or ["Read its alerts."] * bool(alerts)
    # Where its own results have worsened, the alerts for that cover the funnel too.
    unexplained = bool(out_of_line) and not worse
    steps += ["Check its records, then set its indicators against the other clinics'."] if unexplained else []
    return Attention(
        clinic=clinic,
        worse=worse or unexplained,
        acknowledged=not unexplained and all(alert.acknowledged_by for alert in alerts),
        since=since,
        stage=signals[0].stage if signals else None,
        changed=" ".join([*changed, *out_of_line]),
        told=_told(rows, behind, gaps),
        next_step=" ".join(steps),
    )


def _for_models(rows: list[Row], behind: list[Row]) -> list[str]:
    """A model with a successor that waits needs a decision, and no retraining."""
    steps = []
    if waiting := sum(bool(row.challenger) for row in rows):
        which = f"{waiting} versions that await" if waiting > 1 else "version that awaits"
        steps.append(f"Review the {which} approval.")
    if wrong := [row for row in behind if not row.challenger]:
        steps.append(f"Retrain or withdraw {_families(wrong)}.")
    if stopped := [row for row in rows if row.suspended and not row.challenger]:
        steps.append(f"Read why {_families(stopped)} stopped, then retrain or roll back.")
    return steps


def _other_stages(found: ClinicFindings, since: date) -> list[str]:
    changed = {signal.stage for signal in found.signals}
    # A change that follows from another is not told again, but nor is it denied.
    others = [stage for stage in found.charted if stage not in changed and stage not in found.echoed]
    early = [stage.value for stage in others if found.charted_until.get(stage, since) < since.replace(day=1)]
    steady = [stage.value for stage in others if stage not in early]
    said = [f"No change shows in {_listed(steady, 'or')}."] if steady else []
    return said + ([f"It is too early to tell for {_listed(early, 'and')}."] if early else [])


def _told(rows: list[Row], behind: list[Row], gaps: dict[str, float]) -> str:
    current = [row for row in rows if row.champion and row not in behind]
    if not (current or behind):
        return "No model serves there, so patients are given no figures."
    parts = []
    if behind:
        parts.append(f"Patients are still given figures that may be wrong, from {_families(behind)}.")
    if current:
        months = sorted({row.outcomes_until.replace(day=1) for row in current if row.outcomes_until})
        until = f", with results up to {months[0]:%B %Y}{' or later' * (len(months) > 1)}" if months else ""
        count = f"{len(current)} {'other ' * bool(behind)}model{'s' * (len(current) > 1)}"
        parts.append(f"Patients are given figures from {count}{until}.")
        if off := [abs(1 / gaps[row.family] - 1) for row in current if row.family in gaps]:
            which = (
                "Their chances of a birth"
                if len(off) == len(current)
                else f"The chances of a birth from {len(off)} of them"
            )
            parts.append(f"{which} are within {math.ceil(100 * max(off) + 1e-9)}% of the clinic's latest known level.")
    if stopped := [row for row in rows if row.suspended]:
        parts.append(f"Suspended: {_families(stopped)}.")
    return " ".join(parts)


def _families(rows: list[Row]) -> str:
    return _listed([f"“{catalogue.title(row.family)}”" for row in rows], "and")


def _listed(words: list[str], last: str) -> str:
    return f" {last} ".join(filter(None, (", ".join(words[:-1]), words[-1])))
