"""The dossier: everything a reviewer needs to decide on one model version, in one page."""

from collections.abc import Mapping, Sequence

from ivfml.data.linkage import HISTORY
from ivfml.errors import PluginError
from ivfml.exhibits import Cell, Exhibit, Section, Table, Text
from ivfml.families import catalogue
from ivfml.models.inputs import Input
from ivfml.models.model import Model
from ivfml.reports.page import distinct, environment, words
from ivfml.reports.tripod import tripod_exhibits
from ivfml.reports.verdict import summarise
from ivfml.training.report import CandidateScore, PublicReport, TrainingReport
from ivfml.validation.sections import evidence_sections


def render_dossier(
    report: TrainingReport,
    model: Model,
    lineage: Mapping[str, str],
    *,
    version: int,
    other_clinics: Sequence[Exhibit] = (),
    decisions: Sequence[str] = (),
    fate: str = "",
    back: str = "",
) -> str:
    """Render the dossier as HTML.

    `fate` is a word such as `withdrawn`, for a version that was taken out of service. `back` is a link's address.
    """
    try:
        family = catalogue.family(report.family)
        follow_up = f"An outcome is counted once {family.maturity_months} months have passed."
        tables = family.tables(model, report.exhibits) if family.tables else ()
    except PluginError as error:
        follow_up, tables = str(error), ()
    drawn = {table.name for table in tables}
    details = [*tables, *(each for each in report.exhibits if each.name not in drawn), _inputs(model)]
    report = report.public()
    sections = [
        *([Section(title="Current level", exhibits=[*report.level, *_refit(report)])] if report.level else []),
        Section(title="Flow of rows", exhibits=[_flow(report)]),
        Section(title="Cohorts", exhibits=report.cohorts),
        *(evidence_sections(report.evidence) if report.evidence else ()),
        Section(title="Candidates", exhibits=_candidates(report)),
        Section(title="The model in detail", exhibits=details),
        Section(title="Other clinics", exhibits=[*_borrowing(report), *other_clinics]),
    ]
    template = environment().get_template("dossier.html")
    return template.render(
        report=report,
        model=model,
        found=summarise(report),
        title=catalogue.title(report.family),
        version=version,
        follow_up=follow_up,
        sections=distinct(sections),
        lineage=lineage,
        decisions=decisions,
        fate=fate,
        back=back,
        checklist=Section(title="TRIPOD+AI", exhibits=tripod_exhibits()),
    )


def _refit(report: PublicReport) -> list[Exhibit]:
    return [Text(name="refit", title="The validation period", note=report.refit)] if report.refit else []


def _inputs(model: Model) -> Table:
    otherwise = "Averaged over" if model.averages_blanks else "Typical value"

    def row(each: Input) -> list[Cell]:
        column = each.column
        seen = ", ".join(each.seen) if each.low is None else f"{each.low:,g} to {each.high:,g} {column.unit}"
        if column.kind == "flag" and each.low is not None:
            seen = " and ".join(word for word, value in (("no", 0), ("yes", 1)) if value in (each.low, each.high))
        blank = "No number" if each.required else "Has its own meaning" if each.learns_blank else otherwise
        if column.name in ("oocyte_age", *HISTORY):
            blank = "Derived"
        known = "Cycle start" if column.moment == "key" else words(column.moment)
        return [column.label, known, seen, blank if each.influence or each.required else "", each.influence or None]

    return Table(
        name="inputs",
        title="Inputs",
        note="A value outside what training saw is flagged, and a kind of treatment that it did not see is refused. "
        "Influence is the share of the change in predictions when each input in turn is made typical.",
        columns=["Input", "Known at", "Seen in training", "If blank", "Influence"],
        rows=[row(each) for each in sorted(model.inputs, key=lambda each: -each.influence)],
        percents=["Influence"],
    )


def _flow(report: PublicReport) -> Table:
    flow, needed = report.flow, report.development_rows_needed
    note = "Each row is counted under the first reason that applies."
    if report.has_patient_ids:
        note += " Validation patients are in no training row."
    if needed is not None:
        standing = "meets" if flow.training >= needed else "falls short of"
        note += f" The clinic's own training set {standing} the {needed:,} rows that Riley's criteria ask for."
    return Table(
        name="flow",
        title="From the export to training and validation",
        note=note,
        columns=["Step", "Rows"],
        rows=[
            ["In the export", flow.rows_in],
            *([f"Left out: {left.reason}", left.rows] for left in flow.left_out),
            ["Training", flow.training],
            ["Validation", flow.validation],
        ],
        counts=["Rows"],
    )


def _candidates(report: PublicReport) -> list[Exhibit]:
    if selected := report.selected:
        command = f"ivfml review {report.clinic} {report.family} --version {selected.version}"
        note = (
            f"This is a refit of the method that was chosen in the selection of version {selected.version}, on the "
            f"export of {selected.as_of}. That version's dossier compares every method, the papers' among them."
        )
        return [Text(name="selection", title="How the method was chosen", note=note, preformatted=command)]

    def row(candidate: CandidateScore) -> list[Cell]:
        roles = [role for role, has in (("Chosen", candidate.chosen), ("Paper's method", candidate.from_paper)) if has]
        figures: list[Cell] = [None] * 4
        if evidence := candidate.validation:
            scores = evidence.main.model
            estimates = (scores.auc, scores.agreement.ratio, scores.slope)
            if evidence.count:
                estimates = (scores.auc, evidence.count.model.means.ratio, evidence.count.model.slope)
            figures = [evidence.log_loss, *(estimate.value if estimate else None for estimate in estimates)]
        verdict = words(candidate.judgement.verdict) if candidate.judgement else None
        return [candidate.label, ", ".join(roles), candidate.cross_validated_log_loss, *figures, verdict]

    shortfalls: list[list[Cell]] = [
        [candidate.label, why]
        for candidate in report.candidates
        if not candidate.chosen
        and (why := candidate.problem or " ".join(candidate.judgement.reasons if candidate.judgement else []))
    ]
    table = Table(
        name="candidates",
        title="Every method that was tried",
        note="The choice was made on the training rows alone, by cross-validation grouped by patient. The other "
        "columns are from the validation rows and played no part in it.",
        columns=["Candidate", "", "Cross-validated log loss", "Log loss", "AUC", "Observed/expected", "Slope", "Gate"],
        rows=list(map(row, report.candidates)),
    )
    others = Table(name="shortfalls", title="Where others fell short", columns=["Candidate", "Why"], rows=shortfalls)
    return [table, others] if shortfalls else [table]


def _borrowing(report: PublicReport) -> list[Exhibit]:
    # A clinic's users read its dossier, so other clinics are not named.
    learnt = "No other clinic's results went into this model."
    if lenders := len(report.borrowed_from):
        learnt = f"Training could borrow rows from {lenders} other clinic{'s' * (lenders > 1)}."
    elif others := report.taught_by:
        learnt = (
            f"It learnt from the summaries of {others} other clinic{'s' * (others > 1)}, and saw none of their rows."
        )
    note = f"{learnt} It was validated on {report.checked_on(' of this clinic')}, and is for this clinic alone."
    return [Text(name="borrowing", title="What it owes to other clinics", note=note)]
