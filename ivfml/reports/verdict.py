"""The verdict on a model version, for the top of its dossier, its card and its review page."""

from dataclasses import dataclass

from ivfml.exhibits import HIDDEN
from ivfml.promotion.verdict import Criterion, Verdict
from ivfml.reports.cells import BLANK, Shown, rounding, show
from ivfml.training.report import CandidateScore, PublicReport
from ivfml.validation.evidence import Estimate, Evidence

HEADLINES = {
    Verdict.PASS: "Passed validation",
    Verdict.FAIL: "Failed validation",
    Verdict.INSUFFICIENT_EVIDENCE: "Not enough evidence yet",
    Verdict.NOT_APPLICABLE: "Not applicable",
    Verdict.ERROR: "Could not be validated",
}
EVERY_MODELS_LIMITS = (
    "It learnt from routine records, not from a trial: changing an input need not change the outcome as it predicts.",
    "It can go out of date when the clinic's patients, laboratory or practice change, so it must be monitored.",
)


@dataclass(frozen=True)
class Line:
    criterion: Criterion
    challenger: Shown
    champion: Shown
    champion_failed: bool
    control: Shown


@dataclass(frozen=True)
class VerdictSummary:
    headline: str
    findings: list[str]
    chosen: CandidateScore
    lines: list[Line]
    limits: list[str]


def summarise(report: PublicReport) -> VerdictSummary:
    champion = {found.name: found for found in report.champion.judgement.criteria} if report.champion else {}
    control = _control(report.evidence) if report.evidence and not report.judgement.other_clinics else {}

    def line(criterion: Criterion) -> Line:
        if criterion.withheld:
            return Line(criterion, Shown(HIDDEN), Shown(HIDDEN), False, Shown(HIDDEN))
        own, *others = criterion, champion.get(criterion.name), control.get(criterion.name)
        form = rounding([own.value, own.low, own.high])
        shown = [show(one.value, one.low, one.high, form) if one else Shown(BLANK) for one in (own, *others)]
        serving = champion.get(criterion.name)
        failed = serving is not None and serving.verdict is Verdict.FAIL
        return Line(criterion, shown[0], Shown(HIDDEN) if serving and serving.withheld else shown[1], failed, shown[2])

    return VerdictSummary(
        headline=HEADLINES[report.judgement.verdict],
        findings=report.judgement.reasons or [_passed(report)],
        chosen=next(candidate for candidate in report.candidates if candidate.chosen),
        lines=list(map(line, report.judgement.criteria)),
        limits=[*report.limits, *EVERY_MODELS_LIMITS],
    )


def _passed(report: PublicReport) -> str:
    if report.evidence is None or report.judgement.other_clinics:
        return (
            f"The clinic's own later patients are too few to settle it. At {report.judgement.other_clinics} other "
            "clinics that it had not seen, the model predicted better than the simple control and was about right on "
            "average. Nothing in this clinic's own results so far speaks clearly against that."
        )
    unseen = "patients" if report.has_patient_ids else "cycles"
    count, event = report.evidence.count, report.evidence.main.label
    right = f"mean number of {count.label} and its ranges were" if count else f"chance of {event} was"
    return (
        f"On later {unseen} that it had not seen, the model predicted better than the simple control. Its {right} "
        "about right on average, and no major subgroup showed a clear error."
    )


def _control(evidence: Evidence) -> dict[str, Estimate | None]:
    """The control's figure for each criterion that it has one for, by the criterion's name."""
    figures = {f"residuals.{event.name}": event.control.agreement.ratio for event in evidence.events if event.control}
    if control := evidence.main.control:
        figures |= {"skill": control.auc, "observed_expected": control.agreement.ratio}
        figures |= dict.fromkeys(("slope", "slope_floor"), control.slope)
    if evidence.count and (counted := evidence.count.control):
        figures |= {"observed_expected": counted.means.ratio, "coverage": counted.coverage_error}
        figures |= dict.fromkeys(("slope", "slope_floor"), counted.slope)
    return figures
