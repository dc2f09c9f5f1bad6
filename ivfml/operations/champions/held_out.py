"""Every candidate's predictions for a version's validation rows. They are not stored, so each is fitted again."""

import math

import pandas as pd

from ivfml.data.threads import one_thread
from ivfml.errors import NotApplicableError
from ivfml.network.summary import network_for
from ivfml.operations.champions.cohorts import Origin
from ivfml.operations.network.teaching import Teaching
from ivfml.training.describing import as_rival
from ivfml.training.job import Job, select
from ivfml.training.report import TrainingReport
from ivfml.training.scoring import score
from ivfml.validation.log_loss import row_log_loss

_IDS = ("patient_id", "cycle_id")


def held_out_predictions(origin: Origin) -> tuple[pd.DataFrame, list[str]]:
    """The table that `FittedModel.held_out` describes, and the candidates whose log loss is not the stored one."""
    report = TrainingReport.model_validate_json(origin.stored.report)
    if report.evidence is None:
        raise NotApplicableError("This version has no validation rows: the clinic had too few to keep any back.")
    job, outcome, parts, losses = _job(origin), origin.model.outcome, [], {}
    with one_thread():
        selected = select(job, {})
        for trial in (trial for trial in selected.trials if trial.predictor):
            rows, found = score(as_rival(trial, selected.validated, job.followers), selected.validated.rows)
            columns = {f"observed_{event.name}": 1 * event.happened(found.observed) for event in outcome.events}
            part = rows[[name for name in _IDS if name in job.export.columns]].reset_index(drop=True)
            parts.append(part.assign(outcome=found.observed, **columns, **outcome.columns(found.model)))
            parts[-1].insert(0, "candidate", trial.candidate.name)
            losses[trial.candidate.name] = row_log_loss(found.observed, found.model).mean() if len(rows) else math.nan
    stored = {each.name: each.validation.log_loss for each in report.candidates if each.validation}
    differ = [name for name, loss in stored.items() if not abs(losses.get(name, math.nan) - loss) < 1e-6]
    return pd.concat(parts, ignore_index=True), differ


def _job(origin: Origin) -> Job:
    workspace, snapshot, stored = origin.workspace, origin.snapshot, origin.stored_export(origin.clinic)
    export, teaching = origin.export(origin.clinic), Teaching(workspace, snapshot, snapshot.exports, writes=False)
    return Job(
        clinic=origin.clinic,
        family=origin.family,
        export=export,
        options=origin.options,
        policy=snapshot.params.policy_at(stored.clinic, origin.family),
        seed=origin.lineage.seed,
        network=network_for(teaching.networks(origin.lineage.network, stored.first_name), export.bands),
        lineup=snapshot.params.lineup_at(stored.clinic, origin.family),
    )
