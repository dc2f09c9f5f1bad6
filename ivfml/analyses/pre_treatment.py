"""A clinic's cumulative births, and how the published models do on its retrievals."""

import numpy as np

from ivfml.analyses.separately import separately
from ivfml.errors import FitError, NotApplicableError
from ivfml.exhibits import Cell, Exhibit, Table
from ivfml.families.family import Training
from ivfml.families.folds import cross_validate
from ivfml.families.pre_treatment.exhibits import courses, cumulative_table
from ivfml.families.pre_treatment.fit import fit_everything
from ivfml.families.pre_treatment.options import PreTreatmentOptions
from ivfml.families.pre_treatment.published import comparators
from ivfml.validation.discrimination import auc
from ivfml.validation.log_loss import row_log_loss

_SAME_ROWS = "Cross-validated by patient. Own AUC is that of the clinic's own regression on the same retrievals."


def analyse(training: Training) -> list[Exhibit]:
    title = "Births within one, two and three retrievals"
    return separately(
        {
            title: lambda: [cumulative_table("cumulative", title, *courses(training.rows))],
            "Published models": lambda: [_against_published(training)],
        }
    )


def _against_published(training: Training) -> Table:
    own = fit_everything(training).out_of_fold
    chances, problems = {"This clinic's own regression": own}, []
    for candidate in comparators(training.options.of(PreTreatmentOptions)):
        try:
            chances[candidate.label] = cross_validate(candidate.fit, training)
        except (FitError, NotApplicableError) as error:
            problems.append(f"{candidate.label}: {error}")
    rows: list[list[Cell]] = []
    for label, probabilities in chances.items():
        scored = np.isfinite(probabilities[:, 1])
        born, chance = training.levels[scored], probabilities[scored, 1]
        if area := auc(born == 1, chance, training.patients[scored]):
            loss = float(row_log_loss(born, probabilities[scored]).mean())
            rival = auc(born == 1, own[scored, 1], training.patients[scored])
            figures = area.value, area.low, area.high, float(born.sum() / chance.sum()), loss
            rows.append([label, len(born), *figures, rival.value if rival else None])
    return Table(
        name="published-models",
        title="Published models on this clinic's retrievals",
        note=" ".join([_SAME_ROWS, *problems]),
        columns=["Model", "Retrievals", "AUC", "AUC low", "AUC high", "Observed / expected", "Log loss", "Own AUC"],
        rows=rows,
        counts=["Retrievals"],
    )
