"""The serving model on data that it has not seen. Retraining and monitoring both judge it here."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import replace

import pandas as pd

from ivfml.families.cohort import Cohort
from ivfml.families.family import DATE, PATIENT, Candidate
from ivfml.families.journey import JOURNEY
from ivfml.level.following import Followers
from ivfml.models.model import Model
from ivfml.promotion.gate import judge_champion
from ivfml.promotion.policy import Policy
from ivfml.promotion.verdict import Judgement, Verdict
from ivfml.training.as_known import as_served, as_validated
from ivfml.training.borrowing import same_woman
from ivfml.training.fingerprints import fingerprint
from ivfml.training.report import ChampionCheck
from ivfml.training.scoring import follow_up_limit, safety_limits, score
from ivfml.training.validating import Validated
from ivfml.validation.assess import assess, compare
from ivfml.validation.evidence import ModelComparison

_ENOUGH_TO_TELL, _LEAST_SCORED = 100, 0.1


def check_champion(version: int, champion: Model, followers: Followers, policy: Policy) -> ChampionCheck:
    """On the rows that matured since its validation, returning patients' too, and against the clinic's level."""
    cohort, since = followers.cohort, pd.Timestamp(champion.validated_until)
    if missing := [column.name for column in champion.extra_columns if column.name not in cohort.export.cycles]:
        return uncheckable(version, f"It reads columns that the settings no longer declare: {', '.join(missing)}.")
    model, matured = as_served(champion, followers, cohort.rows[cohort.rows[DATE] > since])
    new, predictions = score(model, matured)
    if len(matured) >= _ENOUGH_TO_TELL and len(new) < _LEAST_SCORED * len(matured):
        return uncheckable(version, "It can score almost none of the new cycles, whose inputs are blank or unfamiliar.")
    evidence = assess(predictions, curves=False) if len(new) else None
    judgement = judge_champion(evidence, policy, rate_limits=safety_limits(model, predictions) if len(new) else [])
    lost = follow_up_limit(cohort, since, champion.options.validation.max_lost / 2)
    if any(rate.events > max(rate.limit * rate.rows, math.sqrt(rate.rows) / 5) for rate in lost):
        reason = "Too many of the new cycles have a blank outcome, and blanks are mostly births."
        judgement = Judgement(verdict=Verdict.INSUFFICIENT_EVIDENCE, reasons=[reason])
    gap = followers.of(champion).gap
    return ChampionCheck(version=version, evidence=evidence, judgement=judgement, comparison=None, gap=gap)


def uncheckable(version: int, why: str) -> ChampionCheck:
    """A champion that new exports cannot test would serve for ever, however wrong it became."""
    judgement = Judgement(verdict=Verdict.FAIL, reasons=[f"It can no longer be checked. {why}"])
    return ChampionCheck(version=version, evidence=None, judgement=judgement, comparison=None)


def unseen_by(model: Model, cohort: Cohort, lenders: Mapping[str, Cohort]) -> pd.DataFrame:
    """The mature rows of patients who had no row, here or at a lending clinic, in the model's training period."""
    until = pd.Timestamp(model.trained_until)
    cycles, rows = cohort.export.cycles, cohort.rows
    # A patient can reach training through a retrieval that has no row of its own in this cohort.
    seen = cycles[PATIENT][cycles["cycle_date"] <= until]
    rows = rows[(rows[DATE] > until) & ~rows[PATIENT].isin(seen)]
    for lender in lenders.values():
        lent = lender.keys()
        rows = rows[~same_woman(rows, lent[lent[DATE] <= until])]
    return rows


def duel(
    champion: Model, challenger: Validated, followers: Followers, lenders: Mapping[str, Cohort]
) -> ModelComparison | None:
    """The two as they were validated, on rows that neither had learnt from."""
    rows = challenger.rows[challenger.rows.index.isin(unseen_by(champion, followers.cohort, lenders).index)]
    rows, defending = score(*as_validated(champion, followers, rows))
    if rows.empty:
        return None
    return compare(replace(defending, model=challenger.known.probabilities(rows)), defending.model)


def outdated(champion: Model, challenger: Model, candidates: Iterable[Candidate], *, withdrawn: bool) -> str:
    """Why a challenger that passes needs no comparison with this champion. Empty if it does."""
    if withdrawn and fingerprint(challenger) != fingerprint(champion):
        return "the champion may have learnt from rows that have since been withdrawn"
    if champion.candidate not in [each.name for each in candidates if each.eligible]:
        return "the champion's method no longer competes"
    if challenger.candidate == JOURNEY:
        if champion.candidate != JOURNEY:
            return "the journey gives one answer with the clinic's other questions"
        if champion.on_network and fingerprint(challenger) != fingerprint(champion):
            return "the champion rests on other clinics' validations, which this one brings up to date"
        # Either way the same fit would serve.
        return "its validation is later than the champion's" * (challenger.validated_until > champion.validated_until)
    if champion.candidate == JOURNEY:
        return ""
    return "the champion does not follow the clinic's level" if challenger.level and not champion.level else ""


def says_the_same(champion: Model, challenger: Model, rows: pd.DataFrame) -> bool:
    """Whether the challenger knows no later outcome, and its chances are on average within a point."""
    if challenger.learnt_until > champion.learnt_until:
        return False
    return champion.outcome.mean_change(champion.probabilities(rows), challenger.probabilities(rows)) < 0.01
