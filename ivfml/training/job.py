"""One clinic and one family, from the checked export to a validated model and its report."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import pandas as pd

from ivfml.candidates.lineup import line_up
from ivfml.candidates.settings import Lineup
from ivfml.data.export import Export
from ivfml.data.outcome import BABIES
from ivfml.data.schema import Moment
from ivfml.errors import FitError, NotApplicableError
from ivfml.families import catalogue
from ivfml.families.cohort import Cohort, build_cohort
from ivfml.families.family import Fitted, RateLimit, Training
from ivfml.families.folds import predictor_of
from ivfml.level.following import Follower, Followers
from ivfml.models.inputs import describe_inputs
from ivfml.models.later_transfers import LaterTransfers
from ivfml.models.model import Model
from ivfml.models.options import Options
from ivfml.models.scope import RowCondition
from ivfml.models.support import describe_pairs
from ivfml.promotion.gate import judge
from ivfml.promotion.policy import Policy
from ivfml.promotion.succession import succeed
from ivfml.promotion.verdict import Judgement, Succession, Verdict
from ivfml.training.champion import check_champion, duel, says_the_same, uncheckable, unseen_by
from ivfml.training.cohort_table import compare_cohorts
from ivfml.training.later_transfers import learn_later_transfers
from ivfml.training.leakage import refuse_leakage
from ivfml.training.looking_back import as_validated
from ivfml.training.network import borrow, borrowing_candidates, lenders
from ivfml.training.refit import refit
from ivfml.training.report import ChampionCheck, Period, TrainingReport
from ivfml.training.reporting import candidate_score, level_exhibits, row_flow, rows_needed
from ivfml.training.scoring import follow_up_limit, safety_limits, score
from ivfml.training.second_answer import later_input, with_second_answer
from ivfml.training.selection import Trial, choose, try_candidates
from ivfml.training.split import Split, TooFewRowsError, split_cohort
from ivfml.training.versions import fingerprint, window_uses
from ivfml.validation.assess import assess

_MOST_CATCHING_UP = 0.5
_STRAYED = (
    "In the validation period a run of luck moved the clinic's level, which later outcomes show to have been steady. "
    "The model was therefore validated at the level of its training period."
)


@dataclass(frozen=True)
class Job:
    clinic: str
    family: str
    export: Export
    options: Options
    policy: Policy
    seed: int = 0
    set_aside: Mapping[str, int] = field(default_factory=dict)
    """Rows of the file that are not in the export, by reason."""
    network: Mapping[str, Export] = field(default_factory=dict)
    champion: tuple[int, Model] | None = None
    earlier_windows: Mapping[str, Period] = field(default_factory=dict)
    """The validation periods of earlier challengers, by fingerprint, oldest first."""
    lineup: Lineup = field(default_factory=Lineup)
    barred: frozenset[str] = frozenset()
    """The fingerprints of versions that were suspended or set aside by a person, and so do not come back."""
    for_readers: bool = True
    """False leaves out the comparators, tables and charts that only a dossier needs."""

    @cached_property
    def followers(self) -> Followers:
        """With the cohort. Raises `NotApplicableError` where the export cannot feed the family."""
        return Followers(build_cohort(catalogue.family(self.family), self.export, self.options))

    @cached_property
    def champion_check(self) -> ChampionCheck | None:
        if self.champion is None:
            return None
        try:
            return check_champion(*self.champion, self.followers, self.policy)
        except NotApplicableError as error:
            return uncheckable(self.champion[0], str(error))


@dataclass(frozen=True)
class Trained:
    model: Model
    report: TrainingReport
    fingerprint: str


def train(job: Job) -> Trained:
    """Raises `NotApplicableError`, `TooFewRowsError` or `FitError` where there is no model to judge."""
    followers, cohort = job.followers, job.followers.cohort
    family, split = cohort.family, split_cohort(cohort, job.options, job.seed)
    if family.moment.known_by(Moment.TRANSFER):
        refuse_leakage(split.training)

    others = lenders(cohort, job.network, job.options)
    network, lent = borrow(split.training, others, split.until, split.validation)
    training = replace(split.training, network=network)
    borrowing = borrowing_candidates(family.pooled, network) if family.pooled and network else ()
    candidates = line_up(family, job.options, job.lineup, borrowing)
    trials = try_candidates((each for each in candidates if each.eligible or job.for_readers), training)
    chosen = choose(trials)

    # Only now are later outcomes opened.
    then = followers.since(split.until)
    today = followers.today if then else None
    model = _at_level(_freeze(cohort, training, chosen, split), today)
    known, settled = as_validated(model, followers, split.validation)
    validation, predictions = score(known, settled)
    if validation.empty:
        raise TooFewRowsError("The model can score none of the validation rows: an input that it needs is blank.")
    (learnt, period), identity = split.periods(), fingerprint(model)
    uses = window_uses(identity, period, job.earlier_windows)
    limits = [*follow_up_limit(cohort, split.until, job.options.validation.max_lost), *_unsettled(split, settled)]
    evidence = assess(predictions, seed=job.seed, curves=job.for_readers)
    judgement = judge(evidence, job.policy, rate_limits=[*safety_limits(known, predictions), *limits], window_uses=uses)

    serving, refit_note = model, ""
    follows = today if model.level else None
    if (follows or family.outcome.count) and job.options.refit and judgement.verdict is Verdict.PASS:
        everything = replace(split.everything, network=network)
        serving, refit_note = refit(model, chosen.candidate, everything, follows, validation, job.policy)

    champion = job.champion_check
    if job.champion and champion and champion.judgement.verdict is not Verdict.FAIL:
        new_to_both = validation[validation.index.isin(unseen_by(job.champion[1], cohort, others).index)]
        champion = champion.model_copy(update={"comparison": duel(job.champion[1], known, followers, new_to_both)})
    succession = _succession(job, serving, judgement, champion, trials, validation, uses)
    if succession.promote and identity in job.barred:
        reason = "This model has been turned down or suspended before, so the gate does not bring it back."
        succession = succession.model_copy(update={"promote": False, "reason": reason})
    strayed = [_STRAYED] if then and follows and then.strayed else []
    report = TrainingReport(
        clinic=job.clinic,
        family=family.name,
        question=cohort.question,
        intended_use=family.intended_use,
        out_of_scope=[rule.reason for rule in family.scope(job.options)],
        limits=[*[f"{cohort.caveat}."] * bool(cohort.caveat), *cohort.export.limits, *family.limits, *strayed],
        as_of=job.export.as_of,
        has_patient_ids=job.export.has_patients,
        flow=row_flow(job.export, job.set_aside, split, len(settled), len(validation)),
        training_period=learnt,
        validation_period=period,
        development_rows_needed=rows_needed(training, model, chosen),
        candidates=[],
        borrowed_from=lent,
        window_uses=uses,
        evidence=evidence,
        judgement=judgement,
        champion=champion,
        succession=succession,
        cohorts=[],
        exhibits=[],
        refit=refit_note,
    )
    if job.for_readers:
        fitted = {trial.candidate.name: trial.predictor for trial in trials if trial.predictor}
        run = Fitted(training, validation, known, predictions, fitted)
        shown = {
            "candidates": [candidate_score(trial, model, then, job.policy, validation, limits) for trial in trials],
            "cohorts": [compare_cohorts(training, validation)],
            "exhibits": list(family.exhibits(run)) if family.exhibits else [],
            "level": level_exhibits(serving, follows) if follows else [],
        }
        report = report.model_copy(update=shown)
    return Trained(serving, report, identity)


def _at_level(model: Model, today: Follower | None) -> Model:
    if today is None or model.predictor.fixed:
        return model
    return model.model_copy(update={"level": today.level(model.predictor)})


def _unsettled(split: Split, settled: pd.DataFrame) -> list[RateLimit]:
    """A level that is always catching up has not been shown to follow the clinic."""
    rows, left_out = len(split.validation), len(split.validation) - len(settled)
    label = "Validation cycles in which the level was catching up"
    return [RateLimit("catching_up", label, left_out, rows, _MOST_CATCHING_UP)] if left_out else []


def _succession(
    job: Job,
    challenger: Model,
    judgement: Judgement,
    check: ChampionCheck | None,
    trials: Sequence[Trial],
    validation: pd.DataFrame,
    uses: int,
) -> Succession:
    if job.champion is None or check is None:
        return succeed(judgement, None, None, job.policy)
    champion, outdated = job.champion[1], ""
    if champion.candidate not in [trial.candidate.name for trial in trials if trial.candidate.eligible]:
        outdated = "the champion's method no longer competes"
    elif challenger.level and not champion.level:
        outdated = "the champion does not follow the clinic's level"
    found = succeed(judgement, check.judgement, check.comparison, job.policy, uses, outdated=outdated)
    if found.promote and not (found.suspend or outdated) and says_the_same(champion, challenger, validation):
        return Succession(promote=False, suspend=False, reason="The champion stays: the challenger has nothing new.")
    return found


def _freeze(cohort: Cohort, training: Training, chosen: Trial, split: Split) -> Model:
    family, predictor = cohort.family, chosen.predictor
    assert predictor is not None
    recorded = cohort.export.columns
    if late := [
        name for name in predictor.columns & recorded.keys() if not recorded[name].moment.known_by(family.moment)
    ]:
        raise FitError(f"{chosen.candidate.label} reads columns that are not known in time: {', '.join(sorted(late))}.")
    scope, predictor = tuple(family.scope(training.options)), with_second_answer(family, training, predictor)
    inputs = describe_inputs(
        predictor,
        family.outcome.events[0],
        training.cycles,
        training.export,
        moment=family.moment,
        requires=family.requires,
        scope_reads=[name for rule in scope for name in rule.reads],
    )
    return Model(
        family=family.name,
        candidate=chosen.candidate.name,
        outcome=family.outcome,
        caveat=cohort.caveat,
        options=training.options,
        scope=scope if all(isinstance(rule.applies, RowCondition) for rule in scope) else None,
        inputs=[*inputs, *later_input(family, training, predictor)],
        pairs=describe_pairs(inputs, training.cycles),
        predictor=predictor,
        control=predictor_of(family.control.fit(training)),
        trained_until=split.until.date(),
        validated_until=split.last.date(),
        later_transfers=learn_later_transfers(training, predictor) if family.outcome == BABIES else LaterTransfers(),
    )
