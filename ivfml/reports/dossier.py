"""The dossier: everything a reviewer needs to decide on one model version, in one page."""

from collections.abc import Mapping, Sequence

from ivfml.data.linkage import HISTORY, LAST_YIELD
from ivfml.errors import PluginError
from ivfml.exhibits import Cell, Exhibit, Section, Table, Text
from ivfml.families import catalogue
from ivfml.models.inputs import DEFINING, Input
from ivfml.models.model import Model
from ivfml.reports.equations import equation_sections
from ivfml.reports.page import distinct, environment, words
from ivfml.reports.statements import Statements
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
    shown: PublicReport | None = None,
) -> str:
    """Render the dossier as HTML.

    `fate` is a word such as `withdrawn`, for a version that was taken out of service. `back` is a link's address.
    `shown` is `report.public()`, where the caller has it.
    """
    said = Statements(shown or report.public(), model)
    sections = dossier_sections(said, report.exhibits, other_clinics)
    titles = {"Criteria", "Intended use", "Lineage", "Limits", *(section.title for section in sections)}
    template = environment().get_template("dossier.html")
    return template.render(
        report=said.report,
        said=said,
        found=summarise(said.report),
        title=catalogue.title(report.family),
        version=version,
        sections=sections,
        lineage=lineage,
        decisions=decisions,
        fate=fate,
        back=back,
        checklist=Section(title="TRIPOD+AI", exhibits=tripod_exhibits(said, titles)),
    )


def dossier_sections(
    said: Statements, stored: Sequence[Exhibit], other_clinics: Sequence[Exhibit] = ()
) -> list[Section]:
    """The evidence, as exhibits. `stored` is the exact report's exhibits, from which a family works out its tables."""
    report, model = said.report, said.model
    try:
        family = catalogue.family(report.family)
        tables = list(family.tables(model, stored)) if family.tables else []
    except PluginError as error:
        tables = [Text(name="plug-in", title="Its plug-in cannot be used", note=str(error))]
    drawn = {table.name for table in tables}
    details = [*tables, *(each for each in report.exhibits if each.name not in drawn), _inputs(said)]
    checked = report.checked_on(" of this clinic")
    owed = f"{said.other_clinics} It was validated on {checked}, and is for this clinic alone."
    borrowing = Text(name="borrowing", title="What it owes to other clinics", note=owed)
    updating = Text(name="refit", title="What has changed", note=said.updating)
    return distinct(
        [
            Section(title="Since validation", exhibits=[updating, *report.level]),
            Section(title="Flow of rows", exhibits=[_flow(said)]),
            Section(title="Cohorts", exhibits=report.cohorts),
            *(evidence_sections(report.evidence) if report.evidence else ()),
            Section(title="Candidates", exhibits=_candidates(said)),
            Section(title="The model in detail", exhibits=details),
            *equation_sections(model),
            Section(title="Other clinics", exhibits=[borrowing, *other_clinics]),
        ]
    )


def _inputs(said: Statements) -> Table:
    model = said.model
    otherwise = "Averaged over" if said.is_journey or model.blanks else "Typical value"

    def row(each: Input) -> list[Cell]:
        column = each.column
        seen = ", ".join(each.seen) if each.low is None else f"{each.low:,g} to {each.high:,g} {column.unit}"
        if column.kind == "flag" and each.low is not None:
            seen = " and ".join(word for word, value in (("no", 0), ("yes", 1)) if value in (each.low, each.high))
        blank = "No number" if each.required else "None, or as usual" if each.learns_blank else otherwise
        if column.kind == "flag" and (column.name in DEFINING or (said.is_journey and column.name == "donor_sperm")):
            blank = "Taken as no"
        if column.name in ("oocyte_age", *HISTORY, *LAST_YIELD):
            blank = "Derived, where her rows tell"
        known = "Cycle start" if column.moment == "key" else words(column.moment)
        if not (each.required or column.name in said.reads):
            blank = "Not read. It only decides who gets a number"
        return [column.label, known, seen, blank, each.influence or None]

    return Table(
        name="inputs",
        title="Inputs",
        note="A range leaves out the four most extreme values at each end. A value just outside it is flagged. One "
        "well outside it is refused, as is a kind of treatment that training did not see. Influence is the share of "
        "the change in predictions when each input in turn is made typical, in the fit to the training period.",
        columns=["Input", "Known at", "Seen in training", "If blank", "Influence"],
        rows=[row(each) for each in sorted(model.inputs, key=lambda each: -each.influence)],
        percents=["Influence"],
    )


def _flow(said: Statements) -> Table:
    flow, note = said.report.flow, f"Each row is counted under the first reason that applies. {said.partition}"
    if said.is_journey:
        note += " These are this question's rows. Each stage of the journey learns from every cycle that shows it."
    note += f" {said.sample_size}"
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


def _candidates(said: Statements) -> list[Exhibit]:
    report = said.report
    command = ""
    if report.selected:
        command = f"ivfml review {report.clinic} {report.family} --version {report.selected.version}"
    note = f"{said.method} {said.selection}"
    chosen = Text(name="selection", title="How the method was chosen", note=note, preformatted=command)
    if report.selected or report.evidence is None:
        return [chosen]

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
        note="The cross-validated log loss is from the training rows, and is blank for a method that did not compete. "
        "The other columns are from the validation rows.",
        columns=["Candidate", "", "Cross-validated log loss", "Log loss", "AUC", "Observed/expected", "Slope", "Gate"],
        rows=list(map(row, report.candidates)),
    )
    others = Table(name="shortfalls", title="Where others fell short", columns=["Candidate", "Why"], rows=shortfalls)
    return [chosen, table, others] if shortfalls else [chosen, table]
