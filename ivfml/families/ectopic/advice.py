"""What to do about a pair of hCG results. docs/methods/ectopic.md has it in one table, for a clinic to sign off."""

from dataclasses import replace

import numpy as np

from ivfml.arrays import Floats, Integers
from ivfml.data.cycles import Cycles
from ivfml.data.notices import Code, Notice, Severity
from ivfml.families.ectopic.follow_up import FOLLOW_UP, IF_NEGATIVE, UNTIL_CORRECTED, WITHOUT_FIGURE
from ivfml.families.ectopic.groups import ECTOPIC, GREY_ZONE, HIGH_RISK, LIKELY_BIOCHEMICAL, LOW_RISK, risk_groups
from ivfml.families.ectopic.options import EctopicOptions
from ivfml.models.answers import Answers
from ivfml.models.model import Model
from ivfml.models.predictors.features import measured, numbers
from ivfml.models.scope import Exclusion, where

HCG = ("hcg14", "hcg21")
POSITIVE_ABOVE = 5
NEGATIVE = "hcg_negative"
# hCG21 / hCG14. A pregnancy in the womb very seldom rises less than the first, and usually more than the second.
_SLOW, _USUAL = 5, 7
# A week of halving every 48 hours. NICE asks for review of any slower fall.
_STEEP_FALL = 0.5 ** (7 / 2)
# The chance of an ectopic that the M6 model calls high.
_REVIEW_FROM = 0.05
_SCAN_FROM = 1000
_FOLD_BEYOND = 1.75
_GRID_STEP = 0.1

# No clinic has enough of these to learn from, and a model would extrapolate them to biochemical pregnancies.
_HIGH_AND_SLOW = Exclusion(
    "hCG is high and has not risen fivefold in a week: scan at once",
    (where("hcg14", ">", _SCAN_FROM) | where("hcg21", ">", 1500))
    & where("hcg14", ">", 0)
    & where("hcg_ratio", "<", _SLOW)
    & ~where("hcg21_censoring", "==", 1),
    code="hcg_high_and_slow",
    columns=HCG,
    severity=Severity.URGENT,
)
_LATE_RISE = Exclusion(
    "hCG was very low on day 14 and has then risen fast: assess promptly",
    where("hcg14", "<", 30)
    & where("hcg21", ">", POSITIVE_ABOVE)
    & (where("hcg_ratio", ">=", _USUAL) | where("hcg14", "==", 0))
    & ~where("hcg14_censoring", "==", 1),
    code="hcg_late_rise",
    columns=HCG,
    severity=Severity.URGENT,
    next_step=WITHOUT_FIGURE,
)
_UNLIKE_ANY = Notice(Code.OUTSIDE_DATA, "The clinic has too few past pregnancies with this hcg14 and hcg21", HCG)


def advise(model: Model, answers: Answers) -> Answers:
    """Adds the risk group and the follow-up, and gives every refusal a next step.

    The rules here are precautions and not part of a model's scope, so they hold for models of every release.
    """
    unusual = [(_UNLIKE_ANY, rows) for notice, rows in answers.cautions if notice.code == Code.UNUSUAL_PAIR]
    unusual += [
        (_UNLIKE_ANY, numbers(answers.cycles, each.column.name) > _FOLD_BEYOND * each.high)
        for each in model.inputs
        if each.column.name in HCG and each.high
    ]
    answers = answers.refusing(
        [*((rule.notice, rule.mask(answers.cycles)) for rule in (_HIGH_AND_SLOW, _LATE_RISE)), *unusual]
    )
    answers = replace(answers, refusals=[(_with_next_step(notice), rows) for notice, rows in answers.refusals])

    options, rows = model.options.of(EctopicOptions), answers.answered_cycles
    probabilities = answers.probabilities[answers.answered]
    by_pattern = _by_pattern(rows)
    level = np.maximum.reduce([_by_chances(probabilities, options), by_pattern, _by_milder(model, rows, options)])
    groups = risk_groups(probabilities, options)
    groups[(groups == LOW_RISK) & (by_pattern > LOW_RISK)] = GREY_ZONE
    names, advice = np.array(list(FOLLOW_UP.items()), dtype=object).T
    follow_up = np.where(answers.answered, answers.spread(advice[level]), answers.next_steps)
    columns = {"risk_group": answers.spread(names[groups]), "follow_up": follow_up}
    return answers.adding(columns | {"follow_up_group": answers.spread(names[level])})


def _with_next_step(notice: Notice) -> Notice:
    if notice.severity is Severity.URGENT:
        return replace(notice, next_step=notice.next_step or FOLLOW_UP["high risk"])
    if notice.code == Code.OUTSIDE_DATA:
        text = f"{notice.text}: assess promptly"
        return replace(notice, text=text, severity=Severity.URGENT, next_step=WITHOUT_FIGURE)
    if (notice.code, notice.columns) == (NEGATIVE, ("hcg21",)):
        return replace(notice, next_step=IF_NEGATIVE)
    return replace(notice, next_step=f"{notice.next_step} {UNTIL_CORRECTED}" if notice.fault else WITHOUT_FIGURE)


def _by_chances(probabilities: Floats, options: EctopicOptions) -> Integers:
    """The risk group's follow-up, and at least a review unless an ectopic is unlikely. No setting can loosen that."""
    likely = probabilities[:, ECTOPIC] >= min(_REVIEW_FROM, options.low_risk_below)
    return np.maximum(risk_groups(probabilities, options), np.where(likely, GREY_ZONE, LOW_RISK))


def _by_pattern(rows: Cycles) -> Integers:
    """The least follow-up for each pattern of hCG, whatever the model says."""
    ratio = measured(rows, "hcg_ratio")
    high = (ratio < _SLOW) & (numbers(rows, "hcg21") > _SCAN_FROM)
    return np.select([high, ratio < _STEEP_FALL, ratio < _USUAL], [HIGH_RISK, LIKELY_BIOCHEMICAL, GREY_ZONE], LOW_RISK)


def _by_milder(model: Model, rows: Cycles, options: EctopicOptions) -> Integers:
    """For a slow rise or a fall, the most follow-up that the model gives to any milder pattern.

    A milder pattern starts lower, or falls further or rises less. Chances need not be in that order, but advice must.
    """
    level, ratio = np.full(len(rows), LOW_RISK), measured(rows, "hcg_ratio")
    if not len(slow := np.flatnonzero(ratio < _SLOW)):
        return level
    firsts, ratios = _steps(POSITIVE_ABOVE, _SCAN_FROM), _steps(POSITIVE_ABOVE / _SCAN_FROM, _SLOW)
    first, rise = (each.ravel() for each in np.meshgrid(firsts, ratios, indexing="ij"))
    others = rows.take(slow).frame[sorted(model.reads - {*HCG})].assign(_all=0)
    for alike in others.groupby(list(others), dropna=False).indices.values():
        at = slow[alike]
        grid = rows.take(np.full(len(first), at[0])).assign(hcg14=first, hcg21=first * rise)
        levels = np.where(first * rise > POSITIVE_ABOVE, _by_chances(model.predictor.chances(grid), options), LOW_RISK)
        most = np.maximum.accumulate(np.maximum.accumulate(levels.reshape(len(firsts), -1), axis=0), axis=1)
        level[at] = most[np.searchsorted(firsts, numbers(rows, "hcg14")[at]), np.searchsorted(ratios, ratio[at])]
    return level


def _steps(low: float, high: float) -> Floats:
    return np.geomspace(low, high, round(np.log(high / low) / _GRID_STEP))
