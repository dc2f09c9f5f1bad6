"""Validating a workspace's model on an export from outside. Nothing is stored, and no champion changes."""

from collections.abc import Sequence
from datetime import date

import pandas as pd

from ivfml.data.checks.rules import judge_plainly
from ivfml.data.checks.screening import screen
from ivfml.data.layouts.assembly import read_draft
from ivfml.data.layouts.layout import layout_text, load_layout
from ivfml.data.read.source import File, read_sources
from ivfml.errors import NotApplicableError
from ivfml.families.family import PATIENT
from ivfml.operations.champions import serving
from ivfml.operations.champions.cohorts import Origin
from ivfml.operations.opening import OpenWorkspace
from ivfml.operations.validating import Validated, assess_in_full
from ivfml.promotion.gate import judge
from ivfml.public import count
from ivfml.registry.summaries import Summaries
from ivfml.training.borrowing import same_woman
from ivfml.training.scoring import follow_up_limit, safety_limits, score
from ivfml.validation.evidence import MIN_PATIENTS
from ivfml.workspace.snapshot import Snapshot

SEEN = "Training may have seen the patient"
UNSCORED = "Outside what the model can score"
_REASONS_NAMED = 4


def validate_model(
    workspace: OpenWorkspace,
    clinic: str,
    family: str,
    files: Sequence[File],
    layout: str | None = None,
    *,
    as_of: date | None = None,
    version: int | None = None,
    seed: int = 0,
) -> Validated:
    """The champion, or the version named, on the mature cycles of patients that it cannot have learnt from."""
    if version is None:
        version = serving.champion(workspace, clinic, family).version
    origin, params = Origin.of(workspace, clinic, family, version), Snapshot.at(workspace.root).params
    model, settings, layout = origin.model, params.checks, layout or "native"
    sources = read_sources(files, settings.limits)
    draft = read_draft(sources, load_layout(layout_text(layout), layout), model.extra_columns, settings.limits)
    checked = screen(draft, judge_plainly, settings, as_of)
    cohort = origin.cohort(checked.accepted())

    seen = cohort.rows[PATIENT].isin(_patients_seen(origin, cohort.export.cycles))
    unseen = cohort.rows[~seen]
    rows, predictions = score(model, unseen)
    counts = checked.quality.left_out | dict(cohort.left_out) | {SEEN: seen.sum(), UNSCORED: len(unseen) - len(rows)}
    left_out = {reason: int(count) for reason, count in counts.items() if count}
    if rows[PATIENT].nunique() < MIN_PATIENTS:
        reasons = sorted(left_out, key=lambda reason: -left_out[reason])
        raise NotApplicableError(
            f"Validation needs {MIN_PATIENTS} patients who are new to the model and have a mature outcome. "
            f"Rows were left out for these reasons: {'; '.join(reasons[:_REASONS_NAMED]) or 'none'}."
        )
    evidence = assess_in_full(predictions, seed)
    follow_up = follow_up_limit(cohort, pd.Timestamp.min, origin.options.validation.max_lost)
    judgement = judge(
        evidence, params.policy_at(clinic, family), rate_limits=[*safety_limits(model, predictions), *follow_up]
    )
    notes = {
        "Patients": count(evidence.patients),
        "Export as of": str(cohort.export.as_of),
        "The gate would say": " ".join([f"{judgement.verdict.replace('_', ' ').capitalize()}.", *judgement.reasons]),
    }
    if cohort.caveat != model.caveat:
        notes["Caution"] = f"This file's outcome is not quite the model's. The file answers: {cohort.question}"
    if not cohort.export.has_patients:
        notes["Caution, no ids"] = "The file has no patient ids, so rows that the model learnt from may be among them."
    title, source = f"Validation of {clinic}.{family} version {version}", ", ".join(checked.quality.files)
    return Validated(title, source, checked.quality.rows_in, left_out, evidence, notes, judgement)


def _patients_seen(origin: Origin, cycles: pd.DataFrame) -> pd.Series:
    """Which cycles are of patients seen in the training period, at the model's clinic or one here that taught it."""
    seen = pd.Series(False, index=cycles.index)
    taught = Summaries(origin.workspace.record).members(origin.lineage.network)
    here = (name for name, each in origin.snapshot.exports.items() if each.first_name in taught)
    for clinic in {*here, *origin.lineage.lenders, *[origin.clinic] * bool(origin.lineage.export)}:
        known = origin.export(clinic).cycles
        seen |= same_woman(cycles, known[known["cycle_date"] <= pd.Timestamp(origin.model.fitted_until)])
    return cycles[PATIENT][seen]
