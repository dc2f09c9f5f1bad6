"""The parts of a training report that are for its reader, and decide nothing."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from ivfml.data.export import Export
from ivfml.exhibits import Exhibit, Text
from ivfml.families.family import RateLimit, Training
from ivfml.level.changes import level_chart
from ivfml.level.following import Follower
from ivfml.models.model import Model
from ivfml.promotion.gate import judge
from ivfml.promotion.policy import Policy
from ivfml.training.looking_back import CATCHING_UP
from ivfml.training.report import CandidateScore, RowCount, RowFlow
from ivfml.training.scoring import safety_limits, score
from ivfml.training.selection import Trial
from ivfml.training.split import Split
from ivfml.validation.assess import assess
from ivfml.validation.discrimination import auc
from ivfml.validation.sample_size import development_rows


def level_exhibits(model: Model, today: Follower) -> list[Exhibit]:
    gap = today.gap(model.model_copy(update={"level": None}))
    note = f"The model has learnt from outcomes of transfers up to {model.learnt_until}."
    if gap:
        note += f" At the clinic's current level it gives {gap.ratio:.2f} times the births that it would without."
    if len(today.track.stages) == 1:
        note += " No pregnancy tests or heartbeats can be used, so a change shows only once births mature."
    if (today.track.dates.dt.month == today.track.dates.iloc[0].month).all():
        note += " The export gives only years, so the level moves once a year."
    return [Text(name="level-used", title="How current it is", note=note), level_chart(today.track)]


def candidate_score(
    trial: Trial,
    model: Model,
    follower: Follower | None,
    policy: Policy,
    validation: pd.DataFrame,
    limits: Sequence[RateLimit],
) -> CandidateScore:
    evidence = judgement = None
    if trial.predictor:
        level = follower.as_known(trial.predictor) if follower and not trial.predictor.fixed else None
        control = follower.as_known(model.control).on(model.control) if follower else model.control
        rival = model.model_copy(update={"predictor": trial.predictor, "level": level, "control": control})
        rows, predictions = score(rival, validation)
        if len(rows):
            evidence = assess(predictions, curves=False)
            judgement = judge(evidence, policy, rate_limits=[*safety_limits(rival, predictions), *limits])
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


def row_flow(export: Export, set_aside: Mapping[str, int], split: Split, settled: int, scored: int) -> RowFlow:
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


def rows_needed(training: Training, model: Model, chosen: Trial) -> int | None:
    assert chosen.out_of_fold is not None
    event = training.outcome.events[0]
    happened = event.happened(training.levels)
    expected = auc(happened, event.chance(chosen.out_of_fold), training.patients)
    read = model.predictor.columns
    parameters = sum(
        len(each.seen) - 1 if each.column.codes else 1 for each in model.inputs if each.column.name in read
    )
    return development_rows(max(parameters, 1), float(np.mean(happened)), expected.value) if expected else None
