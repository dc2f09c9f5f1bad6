"""One clinic and one family, through the four steps of training: select, validate, decide and describe."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple, Self

from ivfml.candidates.lineup import line_up
from ivfml.candidates.settings import Lineup
from ivfml.data.export import Export
from ivfml.data.schema import Moment
from ivfml.errors import NotApplicableError
from ivfml.families import catalogue
from ivfml.families.cohort import Cohort, build_cohort
from ivfml.families.family import Candidate
from ivfml.families.journey import JOURNEY
from ivfml.level.following import Followers
from ivfml.models.model import Model
from ivfml.models.options import Options
from ivfml.network.measures import LEAST_VALIDATORS
from ivfml.network.summary import Network
from ivfml.promotion.level_findings import DoubtfulFall
from ivfml.promotion.policy import Policy
from ivfml.promotion.succession import Case, succeed
from ivfml.promotion.verdict import Verdict
from ivfml.training.borrowing import borrow, borrowing_candidates, lenders
from ivfml.training.by_network import expecting, unsplit, with_network
from ivfml.training.cadence import Method
from ivfml.training.champion import check_champion, duel, outdated, says_the_same, uncheckable
from ivfml.training.describing import describe, for_readers
from ivfml.training.fingerprints import fingerprint
from ivfml.training.leakage import refuse_leakage
from ivfml.training.refit import what_serves
from ivfml.training.report import ChampionCheck, Period, TrainingReport
from ivfml.training.selection import Trial, choose, fit_again, runner_up, try_candidates
from ivfml.training.split import TooFewRowsError, split_cohort
from ivfml.training.validating import Validated, validate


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
    network: Network | None = None
    lenders: Mapping[str, Export] = field(default_factory=dict)
    """Other clinics' rows, for a plug-in's family that pools them."""
    champion: tuple[int, Model] | None = None
    earlier_windows: Mapping[str, Period] = field(default_factory=dict)
    """The validation periods of earlier challengers, by fingerprint, oldest first."""
    lineup: Lineup = field(default_factory=Lineup)
    barred: frozenset[str] = frozenset()
    """The fingerprints of versions that were suspended or set aside by a person, and so do not come back."""
    unrefuted: str = ""
    """The champion's fingerprint, unless its validation is already known to fail."""
    stale: str = ""
    """Why this export may change no champion, if the clinic has had a later one."""
    method: Method | None = None
    """What an earlier selection chose, to fit that alone. None selects afresh."""
    withdrawn: bool = False
    """The champion may have learnt from rows that have since been erased, or that are no longer lent."""
    for_readers: bool = True
    """False leaves out the comparators, tables and charts that only a dossier needs."""

    @cached_property
    def followers(self) -> Followers:
        """With the cohort. Raises `NotApplicableError` where the export cannot feed the family."""
        cohort = build_cohort(catalogue.family(self.family), expecting(self.export, self.network), self.options)
        return Followers(replace(cohort, network=self.network))

    @cached_property
    def champion_check(self) -> ChampionCheck | None:
        if self.champion is None:
            return None
        try:
            return check_champion(*self.champion, self.followers, self.policy)
        except NotApplicableError as error:
            return uncheckable(self.champion[0], str(error))

    @property
    def case(self) -> Case:
        """What bears on who serves, before there is any challenger."""
        check = self.champion_check
        return Case(
            self.policy,
            champion=check.judgement if check else None,
            gap=check.gap if check else None,
            stale=self.stale,
            fall=self._fall,
        )

    @cached_property
    def _fall(self) -> DoubtfulFall | None:
        try:
            return self.followers.fall
        except NotApplicableError:
            return None

    def but(self, **changes: Any) -> Self:
        """With another champion or other lenders, and without building the cohort again."""
        other = replace(self, **changes)
        kept = {"followers"} if "champion" in changes else {"followers", "champion_check"}
        vars(other).update({name: vars(self)[name] for name in kept & vars(self).keys()})
        return other

    def succeeded_by(self, successor: "Trained") -> Self:
        """With this as its champion. A new level keeps its check, which uses only the levels known at the time."""
        other, check = self.but(champion=(0, successor.model)), self.champion_check
        if successor.report.updates and check:
            vars(other)["champion_check"] = check.model_copy(update={"gap": self.followers.of(successor.model).gap})
        return other


@dataclass(frozen=True)
class Trained:
    model: Model
    report: TrainingReport
    fingerprint: str
    everyone: Mapping[str, float] = field(default_factory=dict)
    """See `Validated.everyone`."""


def train(job: Job, *, new_level: bool = False) -> Trained:
    """Raises `NotApplicableError`, `TooFewRowsError` or `FitError` where there is no model to judge.

    `new_level` is whether the champion, should it stay, has a version at the clinic's current level.
    """
    followers, cohort = job.followers, job.followers.cohort
    others = lenders(cohort, job.lenders, job.options)
    candidates, trials, chosen, validated, lent = select(job, others)
    if validated.judgement.verdict is Verdict.INSUFFICIENT_EVIDENCE and _may_lean(chosen.candidate, cohort):
        validated = with_network(validated, chosen.candidate, cohort, job.policy)
    serving = what_serves(validated, chosen.candidate, followers, job.policy)

    if job.champion and job.withdrawn and fingerprint(serving.model) != fingerprint(job.champion[1]):
        # The withdrawn rows may have reached only the champion's refit, which its fingerprint leaves out.
        validated = replace(validated, fingerprint=fingerprint(serving.model))
    case = _contest(job, validated, serving.model, candidates, others)
    succession = succeed(replace(case, new_level=new_level))

    check = job.champion_check and job.champion_check.model_copy(update={"comparison": case.comparison})
    report = describe(
        job.clinic,
        followers,
        validated,
        serving,
        set_aside=job.set_aside,
        lent=lent,
        champion=check,
        succession=succession,
    )
    if job.for_readers:
        report = for_readers(report, followers, trials, validated, serving.model, job.policy)
    selected = job.method if job.method and chosen.loss is None and validated.evidence else None
    report = report.model_copy(update={"selected": selected})
    return Trained(serving.model, report, validated.fingerprint, validated.everyone)


class Selected(NamedTuple):
    candidates: list[Candidate]
    trials: list[Trial]
    chosen: Trial
    validated: Validated
    lent: list[str]


def select(job: Job, others: Mapping[str, Cohort]) -> Selected:
    """The challenger, judged on the clinic's own later patients."""
    followers, cohort = job.followers, job.followers.cohort
    family = cohort.family
    try:
        split = split_cohort(cohort, job.options, job.seed)
    except TooFewRowsError:
        candidates = line_up(family, job.options, job.lineup, ())
        if not (journey := next((each for each in candidates if _may_lean(each, cohort)), None)):
            raise
        validated = unsplit(journey, followers, cohort.training(job.options, job.seed))
        chosen = Trial(journey, validated.model.predictor)
        return Selected(candidates, [chosen], chosen, validated, [])
    if family.moment.known_by(Moment.TRANSFER):
        refuse_leakage(split.training)
    theirs, lent = borrow(split.training, others, split.until, split.validation)
    borrowing = borrowing_candidates(family.pooled, theirs) if family.pooled and theirs else ()
    candidates = line_up(family, job.options, job.lineup, borrowing)

    again = fit_again(candidates, split.training, job.method.candidate) if job.method else None
    tried = (each for each in candidates if each.eligible or job.for_readers)
    trials = [again] if again else try_candidates(tried, split.training)
    chosen = again or choose(trials, split.training)

    validated = validate(chosen, split, followers, job.policy, job.earlier_windows, curves=job.for_readers)
    if validated.judgement.verdict is Verdict.FAIL and (rival := runner_up(trials, chosen)):
        # It is a second try on the same period, and is judged as one.
        earlier = {**job.earlier_windows, validated.fingerprint: split.periods()[1]}
        second = validate(rival, split, followers, job.policy, earlier, curves=job.for_readers)
        if second.judgement.verdict is Verdict.PASS:
            chosen, validated = rival, second
    return Selected(candidates, trials, chosen, validated, lent)


def _may_lean(candidate: Candidate, cohort: Cohort) -> bool:
    """Only the journey is one model at every clinic, so only it has been validated elsewhere."""
    return candidate.name == JOURNEY and candidate.eligible and len(cohort.validations) >= LEAST_VALIDATORS


def _contest(
    job: Job, validated: Validated, serving: Model, candidates: Sequence[Candidate], others: Mapping[str, Cohort]
) -> Case:
    """The job's case, with its challenger."""
    case = replace(
        job.case,
        challenger=validated.judgement,
        window_uses=validated.window_uses,
        barred=validated.fingerprint in job.barred,
        refuted=validated.fingerprint == job.unrefuted and validated.judgement.verdict is Verdict.FAIL,
    )
    if job.champion is None or case.champion_fails:
        return case
    champion = job.champion[1]
    return replace(
        case,
        comparison=duel(champion, validated, job.followers, others),
        outdated=outdated(champion, serving, candidates, withdrawn=job.withdrawn),
        nothing_new=says_the_same(champion, serving, validated.rows),
    )
