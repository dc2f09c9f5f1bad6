"""The multi-cycle paper's six embryo-uterus models, and the selection paper's placement of variables."""

from ivfml import stats
from ivfml.analyses.attempts import attempt_table
from ivfml.analyses.separately import separately
from ivfml.exhibits import Exhibit, Text
from ivfml.families.embryo_uterus.definition import encode, select_placements
from ivfml.families.family import Training


def analyse(training: Training) -> list[Exhibit]:
    encoded = encode(training)
    return separately(
        {
            "Six embryo-uterus models": lambda: _six_models(training),
            "Where each variable acts": lambda: select_placements(training, encoded).exhibits(),
        }
    )


def _six_models(training: Training) -> list[Exhibit]:
    """As in the paper: age and an earlier birth in both parts, dose and regimen in the embryo's alone."""
    if not training.export.has_patients:
        return [Text(name="six-models", title="Six embryo-uterus models", note="They need patient ids.")]
    table, covariates = attempt_table(training, "previous_failed_transfers")
    on_uterus = [name for name in ("egg_age", "earlier_birth") if name in covariates]
    on_embryo = on_uterus + [name for name in ("dose_1000_iu", "protocol") if name in covariates]

    models = stats.compare_embryo_uterus(
        f"babies ~ {' + '.join(on_uterus) or '1'}",
        table,
        embryo=" + ".join(on_embryo) or "1",
        transferred="embryos",
        patient="patient",
        cycle="attempt",
        counted=True,
    )
    return models.exhibits()
