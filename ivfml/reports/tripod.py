"""Which items of the TRIPOD+AI checklist one version's dossier answers, and which it cannot."""

from collections.abc import Collection

from ivfml.exhibits import Cell, Exhibit, Table
from ivfml.reports.equations import EQUATIONS, EXAMPLE, has_equations
from ivfml.reports.statements import Statements

FOR_THE_TEAM = (
    ("1, 2", "Title and abstract"),
    ("3a, 3c", "Clinical background, and known inequalities in health"),
    ("5a, 6a, 6c", "How representative the data are, the clinic's setting, and the treatments given"),
    ("8b, 8c, 9c", "Who recorded outcomes and graded embryos, and whether they were blinded"),
    ("14", "Fairness between groups that the export does not record, such as ethnicity or income"),
    ("17", "Ethical approval and consent"),
    ("18a to 18f", "Funding, conflicts of interest, protocol, registration, and sharing of data and code"),
    ("19", "Involvement of patients and the public"),
    ("25, 26", "Interpretation, and limits that the data cannot show"),
    ("27b, 27c", "The training that users need, and further research"),
)


def tripod_exhibits(said: Statements, sections: Collection[str]) -> list[Exhibit]:
    """`sections` are the dossier's titles. An item with nothing to say and no section goes to the team."""
    answered: list[list[Cell]] = []
    unanswered: list[list[Cell]] = []
    for item, subject, told, where in _items(said):
        if told or set(where) & set(sections):
            answered.append([item, subject, told, "; ".join(title for title in where if title in sections)])
        else:
            unanswered.append([item, subject])
    return [
        Table(
            name="tripod-answered",
            title="Items that this dossier answers",
            columns=["Item", "Subject", "For this version", "Where"],
            rows=answered,
        ),
        Table(
            name="tripod-to-write",
            title="Items that the team must write",
            note="Items are numbered as in TRIPOD+AI (Collins et al., BMJ 2024;385:e078378).",
            columns=["Item", "Subject"],
            rows=[*map(list[Cell], FOR_THE_TEAM), *unanswered],
        ),
    ]


def _items(said: Statements) -> list[tuple[str, str, str, tuple[str, ...]]]:
    use, flow, detail = "Intended use", "Flow of rows", "The model in detail"
    stored = "Its file is `model.json`, which `ivfml manuscript` writes."
    full = f"The equations are those of the fit in this version. {stored}" if has_equations(said.model) else stored
    clinics = said.other_clinics
    if not said.report.judgement.other_clinics:
        clinics += " The verdict is on this clinic alone, and says nothing of how clinics differ."
    return [
        ("3b, 4", "Who and what the model is for", said.report.intended_use, (use,)),
        ("5a, 5b", "Source and dates of the data", said.source, (flow, "Lineage")),
        ("6b, 7", "Eligibility and preparation of rows", "", (use, flow)),
        ("8a", "The outcome and when it is counted", f"{said.report.question} {said.outcome}", (use,)),
        ("9a, 9b", "Predictors and when they are known", "", (detail,)),
        ("10, 21", "Sample size, and the numbers in each analysis", said.sample_size, (flow, "Performance")),
        ("11", "Missing values", said.missing, (flow, detail)),
        ("12a", "Partition of the data", said.partition, (flow,)),
        (
            "12b, 12c",
            "Type of model, and how it was chosen",
            f"{said.method} {said.selection}",
            ("Candidates", EQUATIONS),
        ),
        ("12d, 23b", "Differences between clinics", clinics, ("Other clinics",)),
        ("12e", "Measures of performance", "", ("Criteria", "Performance")),
        ("12f, 24", "Updating after validation", said.updating, ("Since validation",)),
        ("12g, 22", "The full model, and how predictions are calculated", full, (EQUATIONS, EXAMPLE)),
        ("13", "Class imbalance", said.imbalance, ()),
        ("15", "What the model gives out", said.output, (use,)),
        ("16, 20b, 20c", "Training against validation data", "", ("Cohorts",)),
        ("20a", "Flow of participants", "", (flow,)),
        (
            "23a",
            "Performance with intervals, overall and in subgroups",
            "",
            ("Performance", "Calibration", "Subgroups"),
        ),
        ("26", "Limits of the data and the method", "", ("Limits",)),
        ("27a", "Poor or missing input in use", "", (use, detail)),
    ]
