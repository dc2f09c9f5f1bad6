"""The last step: the report of a training, with the comparisons and charts for its reader. It decides nothing."""

from collections.abc import Mapping, Sequence

import numpy as np

from ivfml.data.export import Export
from ivfml.exhibits import Exhibit
from ivfml.families.family import Fitted, Training
from ivfml.families.journey import JOURNEY
from ivfml.level.following import Followers, follows_level
from ivfml.models.model import Model
from ivfml.promotion.gate import judge
from ivfml.promotion.policy import Policy
from ivfml.promotion.verdict import Succession
from ivfml.training.as_known import CATCHING_UP
from ivfml.training.cohort_table import compare_cohorts
from ivfml.training.refit import Refit
from ivfml.training.report import CandidateScore, ChampionCheck, RowCount, RowFlow, TrainingReport
from ivfml.training.scoring import safety_limits, score
from ivfml.training.selection import Trial
from ivfml.training.stage_exhibits import stage_checks, stage_levels
from ivfml.training.validating import Validated, blanks_for
from ivfml.validation.assess import assess
from ivfml.validation.discrimination import auc
from ivfml.validation.sample_size import development_rows

_WITHHELD_COUNTED = "The validation's figures include the groups that get no number. It also passed without them."


def describe(
    clinic: str,
    followers: Followers,
    validated: Validated,
    serving: Refit,
    *,
    set_aside: Mapping[str, int],
    lent: list[str],
    champion: ChampionCheck | None,
    succession: Succession,
) -> TrainingReport:
    """The figures and the decision, without what only a dossier needs."""
    cohort, split, model = followers.cohort, validated.split, validated.model
    family, export = cohort.family, cohort.export
    learnt, period = split.periods()
    counted = [_WITHHELD_COUNTED] * bool(model.withheld and not validated.known.withheld)
    return TrainingReport(
        clinic=clinic,
        family=family.name,
        question=cohort.question,
        intended_use=family.intended_use,
        out_of_scope=[rule.reason for rule in (*family.scope(model.options), *model.withheld)],
        limits=[*[f"{cohort.caveat}."] * bool(cohort.caveat), *export.limits, *family.limits, *counted],
        as_of=export.as_of,
        has_patient_ids=export.has_patients,
        flow=_row_flow(export, set_aside, validated),
        training_period=learnt,
        validation_period=period,
        development_rows_needed=None,
        candidates=[],
        borrowed_from=lent,
        taught_by=cohort.network.clinics if cohort.network and model.candidate == JOURNEY else 0,
        window_uses=validated.window_uses,
        evidence=validated.evidence,
        judgement=validated.judgement,
        champion=champion,
        succession=succession,
        cohorts=[],
        exhibits=[],
        refit=serving.note,
    )


def for_readers(
    report: TrainingReport,
    followers: Followers,
    trials: Sequence[Trial],
    validated: Validated,
    serving: Model,
    policy: Policy,
) -> TrainingReport:
    """With each candidate on the validation rows, and the tables and charts."""
    family, training, model = followers.cohort.family, validated.split.training, validated.model
    if validated.evidence is None:
        alone = {"candidates": [_score(trials[0], validated, followers, policy)]}
        return report.model_copy(update=alone)
    fits = {trial.candidate.name: trial.predictor for trial in trials if trial.predictor}
    run = Fitted(training, validated.rows, validated.known, validated.predictions, fits)
    chosen = next(trial for trial in trials if trial.candidate.name == model.candidate)
    shown = {
        "development_rows_needed": _rows_needed(training, model, chosen),
        "candidates": [_score(trial, validated, followers, policy) for trial in trials],
        "cohorts": [compare_cohorts(training, validated.rows)],
        "exhibits": [
            *(family.exhibits(run) if family.exhibits else ()),
            *_of_the_journey(trials, validated, followers),
        ],
        "level": level_exhibits(serving, followers),
    }
    return report.model_copy(update=shown)


def level_exhibits(model: Model, followers: Followers) -> list[Exhibit]:
    course = followers.of(model).course if follows_level(model) else None
    return stage_levels(course, model.learnt_until) if course else []


def _of_the_journey(trials: Sequence[Trial], validated: Validated, followers: Followers) -> list[Exhibit]:
    """Its stages are shown whether or not it was chosen, so that a failure points to one of them."""
    fits = [trial.predictor for trial in trials if trial.predictor and trial.candidate.name == JOURNEY]
    courses = [followers.of(validated.model.model_copy(update={"predictor": fit})).course for fit in fits]
    return [each for course in courses if course for each in stage_checks(course, validated.split)]


def as_rival(trial: Trial, validated: Validated, followers: Followers) -> Model:
    """A fitted candidate in the chosen one's place, at the level that was known on each cycle's date."""
    assert trial.predictor
    blanks = blanks_for(trial.predictor, validated.split.training)
    own = {"predictor": trial.predictor, "level": None, "blanks": blanks}
    rival = validated.model.model_copy(update=own | {"withheld": validated.known.withheld})
    return followers.of(followers.of(rival).moved).as_known(rival.trained_until)[0]


def _score(trial: Trial, validated: Validated, followers: Followers, policy: Policy) -> CandidateScore:
    model, evidence, judgement = validated.model, None, None
    if trial.predictor and len(validated.rows):
        rival = as_rival(trial, validated, followers)
        rows, predictions = score(rival, validated.rows)
        if len(rows):
            evidence = assess(predictions, curves=False)
            judgement = judge(evidence, policy, rate_limits=[*safety_limits(rival, predictions), *validated.limits])
    return CandidateScore(
        name=trial.candidate.name,
        label=trial.candidate.label,
        from_paper=trial.candidate.from_paper,
        chosen=trial.candidate.name == model.candidate,
        cross_validated_log_loss=trial.loss,
        validation=evidence,
        judgement=judgement,
        problem=trial.problem,
    )


def _row_flow(export: Export, set_aside: Mapping[str, int], validated: Validated) -> RowFlow:
    split, settled, scored = validated.split, validated.settled, len(validated.rows)
    unscored = {
        CATCHING_UP: len(split.validation) - settled,
        "In the validation period, but outside what the model can score": settled - scored,
    }
    left_out = [*set_aside.items(), *split.left_out.items(), *unscored.items()]
    return RowFlow(
        rows_in=len(export.cycles) + sum(set_aside.values()),
        left_out=[RowCount(reason=reason, rows=rows) for reason, rows in left_out if rows],
        training=len(split.training.rows),
        validation=scored,
    )


def _rows_needed(training: Training, model: Model, chosen: Trial) -> int | None:
    if chosen.out_of_fold is None:
        return None
    event = training.outcome.events[0]
    happened = event.happened(training.levels)
    expected = auc(happened, event.chance(chosen.out_of_fold), training.patients)
    read = model.predictor.columns
    parameters = sum(
        len(each.seen) - 1 if each.column.codes else 1 for each in model.inputs if each.column.name in read
    )
    return development_rows(max(parameters, 1), float(np.mean(happened)), expected.value) if expected else None
