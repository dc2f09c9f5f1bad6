"""The comparison of clinics, and one clinic's indicators, from the stored totals."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import date, timedelta
from pathlib import Path

from ivfml.errors import IvfmlError, NotApplicableError, UsageError
from ivfml.exhibits import Section, Text
from ivfml.monitoring.performance import comparison
from ivfml.monitoring.performance.comparison import ClinicResult
from ivfml.monitoring.performance.findings import CalendarUnit, first_day, month_of, months_in_words
from ivfml.monitoring.performance.indicators import IndicatorResult, PeriodResult, indicators
from ivfml.monitoring.performance.measures import BIRTHS, COMPARED, Compared
from ivfml.monitoring.signals import Signal
from ivfml.operations import events
from ivfml.operations.exports import stored_totals
from ivfml.operations.opening import OpenWorkspace
from ivfml.operations.visibility import EVERY_CLINIC, Visible
from ivfml.reports.page import day, write_report
from ivfml.workspace.params import Params
from ivfml.workspace.snapshot import Snapshot

_ONLY_TWO = (
    "With only two clinics, the network's level lies between them: even a large gap can stay inside the funnel, and "
    "neither can be called the unusual one."
)
_READING = Text(
    name="reading-control-charts",
    title="Reading the control charts",
    note="They take all patients, adjusted for risk, against the clinic's own past. The line is the level that the "
    "clinic's figures follow. The points vary by chance, so one alone says little.",
)


@dataclass(frozen=True)
class OversightReport:
    title: str
    facts: dict[str, str]
    findings: list[str]
    """What a reader should know first."""
    sections: list[Section]

    def save(self, folder: Path) -> Path:
        return write_report(folder, self.title, self.sections, subtitle=" ".join(self.findings), facts=self.facts)


@dataclass(frozen=True)
class ComparedClinics(OversightReport):
    first: date
    last: date
    results: dict[str, list[ClinicResult]]
    """By outcome."""

    reassuring: bool
    """Whether the findings say only that no clinic is outside."""

    def outside(self) -> Iterator[tuple[Compared, ClinicResult]]:
        return _outside(self.results)


@dataclass(frozen=True)
class ClinicIndicators(OversightReport):
    results: list[IndicatorResult]
    periods: list[PeriodResult]
    signals: list[Signal]


def compare(
    workspace: OpenWorkspace, start: date | None = None, end: date | None = None, visible: Visible = EVERY_CLINIC
) -> ComparedClinics:
    """Over the whole months from `start` to `end`. Without a start it is twelve, and without an end to the latest."""
    snapshot, stored = Snapshot.at(workspace.root), stored_totals.tallies(workspace)
    opted_out = _opted_out(workspace, snapshot)
    network = {clinic: each for clinic, each in stored.items() if clinic not in opted_out}
    waiting = [clinic for clinic in stored_totals.waiting(workspace, snapshot) if clinic not in opted_out]
    caveats = stored_totals.not_counted([clinic for clinic in waiting if clinic in visible])
    facts = {}
    for why, clinics in (
        ("they do not share", opted_out & stored.keys()),
        ("retired", events.retired(workspace.record)),
    ):
        if seen := sorted(clinic for clinic in clinics if clinic in visible):
            facts[f"Left out, as {why}"] = ", ".join(seen)
    if (known := comparison.last_comparable(network)) is None:
        lead = "Comparing takes two clinics that share and whose births are known. `ivfml indicators` takes one."
        raise NotApplicableError(" ".join([lead, *(f"{why}: {who}." for why, who in facts.items()), *caveats]))
    if start and end and start > end:
        raise UsageError("The period ends before it starts.")
    first, last = comparison.latest_period(network)
    if start or end:
        last = min(month_of(end), known) if end else known
        first = month_of(start) if start else max(last - 11, 12)
    if first > last:
        raise NotApplicableError(f"Births are known only for transfers up to {first_day(known):%B %Y}.")
    results, sections = comparison.compare(network, first, last, visible, visible.may_pool)
    findings = [f"{row.clinic} is {where(outcome, row)}." for outcome, row in _outside(results)]
    compared = [each for each in network.values() if BIRTHS.name in each.outcomes]
    if results[BIRTHS.name] and sum(bool(each.outcomes[BIRTHS.name].totals(first, last)[0]) for each in compared) == 2:
        caveats.append(_ONLY_TWO)
    reassuring = bool(results[BIRTHS.name]) and not (findings or caveats)
    if not findings:
        findings = ["No clinic shown is outside a funnel." if any(results.values()) else "No clinic can be shown."]
    facts = {"Transfers": months_in_words(first, last)} | facts
    ends = first_day(first), first_day(last + 1) - timedelta(days=1)
    return ComparedClinics("Clinics compared", facts, findings + caveats, sections, *ends, results, reassuring)


def _outside(results: dict[str, list[ClinicResult]]) -> Iterator[tuple[Compared, ClinicResult]]:
    return ((outcome, row) for outcome in COMPARED for row in results[outcome.name] if row.funnel != "inside")


def where(outcome: Compared, row: ClinicResult) -> str:
    size = "" if row.observed_expected is None else f", with {row.observed_expected:.2f} times those expected"
    return f"{row.funnel} the funnel for {outcome.title.lower()}{size}"


def _opted_out(workspace: OpenWorkspace, snapshot: Snapshot) -> set[str]:
    """A `share: false` holds on the served pages as soon as it is saved, before any command has committed it."""
    with suppress(IvfmlError):
        return {*snapshot.params.opted_out, *Params.on_disk(workspace.root)[0].opted_out}
    return set(snapshot.params.opted_out)


def indicators_of(
    workspace: OpenWorkspace, clinic: str, by: CalendarUnit = CalendarUnit.QUARTER, visible: Visible = EVERY_CLINIC
) -> ClinicIndicators:
    workspace.require_active(clinic)
    stored, charts = stored_totals.tallies(workspace), stored_totals.charts(workspace, clinic)
    found = stored_totals.findings(workspace, clinic).get(clinic)
    if not (found and charts):
        raise NotApplicableError(f"No accepted export of {clinic} has been counted yet. Run `ivfml monitor`.")
    snapshot = Snapshot.at(workspace.root)
    opted_out = _opted_out(workspace, snapshot)
    others = {name: each for name, each in stored.items() if name != clinic and name not in opted_out}
    changed = min((month_of(each.since) for each in (*found.signals, found.move) if each), default=None)
    results, periods, sections = indicators(stored[clinic], others, by, visible.may_pool, changed)
    sections.insert(1, Section(title="Control charts", exhibits=[*charts.stages, _READING] if charts.stages else []))
    facts = {"Export as of": day(found.as_of)}
    findings = _changes(found.signals, charted=bool(found.charted))
    findings += stored_totals.not_counted(
        [name for name in stored_totals.waiting(workspace, snapshot) if name == clinic]
    )
    if not results:
        findings.append("The export gives no indicator: it has no counts of eggs or heartbeats for women under 40.")
    drawn = [section for section in sections if section.exhibits]
    return ClinicIndicators(f"Indicators of {clinic}", facts, findings, drawn, results, periods, found.signals)


def _changes(signals: Sequence[Signal], *, charted: bool) -> list[str]:
    if not charted:
        return ["There are too few cycles, or too few dates, for control charts."]
    return [signal.alert.text for signal in signals] or ["No control chart shows a change."]
