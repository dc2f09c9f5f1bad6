"""Which items of the TRIPOD+AI checklist a dossier answers, and which it cannot."""

from ivfml.exhibits import Exhibit, Table

ANSWERED = (
    ("3b, 4", "Who and what the model is for", "Intended use"),
    ("5a, 5b", "Source and dates of the data", "Flow of rows; Lineage"),
    ("6b, 7", "Eligibility and preparation of rows", "Intended use; Flow of rows"),
    ("8a", "The outcome and when it is counted", "Intended use"),
    ("9a, 9b", "Predictors and when they are known", "The model in detail"),
    ("10, 21", "Sample size, and the numbers in each analysis", "Flow of rows; Performance"),
    ("11", "Missing values", "Flow of rows; The model in detail"),
    ("12a to 12c", "Partition of the data, type of model, tuning and internal validation", "Candidates"),
    ("12d, 23b", "Differences between clinics", "Other clinics"),
    ("12e", "Measures of performance", "Criteria; Performance"),
    ("12f, 24", "Updating after validation", "None: the model that was validated is the one that serves"),
    ("12g, 22", "The full model, and how predictions are calculated", "Lineage: it is stored with this version"),
    ("13", "Class imbalance", "Outcomes are neither resampled nor weighted"),
    ("15", "What the model gives out", "Intended use"),
    ("16, 20b, 20c", "Training against validation data", "Cohorts"),
    ("20a", "Flow of participants", "Flow of rows"),
    ("23a", "Performance with intervals, overall and in subgroups", "Performance to Subgroups"),
    ("26", "Limits of the data and the method", "Limits"),
    ("27a", "Poor or missing input in use", "Intended use; The model in detail"),
)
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


def tripod_exhibits() -> list[Exhibit]:
    return [
        Table(
            name="tripod-answered",
            title="Items that this dossier answers",
            columns=["Item", "Subject", "Where"],
            rows=[list(row) for row in ANSWERED],
        ),
        Table(
            name="tripod-to-write",
            title="Items that the team must write",
            note="Items are numbered as in TRIPOD+AI (Collins et al., BMJ 2024;385:e078378).",
            columns=["Item", "Subject"],
            rows=[list(row) for row in FOR_THE_TEAM],
        ),
    ]
