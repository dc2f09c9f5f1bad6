"""One retraining of one family at one clinic: a challenger, the champion's check, and what should serve next."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace

from ivfml.data.export import Export
from ivfml.errors import IvfmlError, NotApplicableError
from ivfml.families import catalogue
from ivfml.faults import describe
from ivfml.promotion.policy import family_defaults
from ivfml.promotion.succession import Case, succeed
from ivfml.promotion.verdict import Judgement, Succession, Verdict
from ivfml.training.cadence import FIRST, Basis, Cadence, Due, Method, Step
from ivfml.training.describing import level_exhibits
from ivfml.training.fingerprints import fingerprint
from ivfml.training.job import Job, Trained, train
from ivfml.training.report import TrainingReport
from ivfml.training.split import TooFewRowsError


@dataclass(frozen=True)
class RetrainingResult:
    due: Due
    """The step that was taken."""
    judgement: Judgement | None
    """The challenger's, or why there is none. None where no fit was due."""
    challenger: Trained | None
    succession: Succession | None
    """None where there is neither challenger nor champion."""
    update: Trained | None
    """The champion at the clinic's current level, where no challenger replaces it."""
    final: bool
    """False after a fault that the same inputs need not bring again."""

    @property
    def successor(self) -> Trained | None:
        return self.challenger if self.succession and self.succession.promote else self.update

    def cadence(self, now: Basis, last: Cadence | None) -> Cadence | None:
        """What this leaves for the next retraining."""
        if self.challenger is None:
            return last.model_copy(update={"followed": now}) if last and self.due.step is Step.FOLLOW else None
        model, report = self.challenger.model, self.challenger.report
        method = report.selected or Method(candidate=model.candidate, as_of=now.as_of)
        return Cadence(method=method, fit=now, verdict=report.judgement.verdict, followed=now)


def retrain(
    job: Job,
    champion_report: TrainingReport | None = None,
    due: Due = FIRST,
    lenders: Callable[[], Mapping[str, Export]] | None = None,
) -> RetrainingResult:
    """Take the step that is due, or a larger one if the champion's check calls for it.

    `lenders` reads the lenders' exports, which following does not need. Raises `PluginError` where a plug-in is missing
    or broken, which is no reason to change a champion.
    """
    family_defaults(job.family)
    catalogue.family(job.family)
    if job.champion:
        catalogue.require(job.champion[1])
    update = follow(job, champion_report) if champion_report else None
    case = replace(job.case, new_level=bool(update)) if job.champion else None
    due = _after_check(due, case) if case else due
    challenger, judgement, final = None, None, True
    if due.step is not Step.FOLLOW:
        job = job.but(
            lenders=lenders() if lenders else job.lenders, method=job.method if due.step is Step.REFIT else None
        )
        try:
            challenger = train(job, new_level=bool(update))
        except Exception as error:
            judgement, final = (
                Judgement(verdict=_verdict(error), reasons=[describe(error)]),
                isinstance(error, IvfmlError),
            )
    if challenger is None:
        # The champion must still answer for itself on the new data.
        succession = succeed(case) if case else None
    else:
        judgement, succession = challenger.report.judgement, challenger.report.succession
        if due.step is Step.REFIT and challenger.report.selected is None:
            due = Due(Step.SELECT, f"{due.why} The selected method could not be fitted again.")
    return RetrainingResult(
        due, judgement, challenger, succession, update if succession and succession.follow else None, final
    )


def _after_check(due: Due, case: Case) -> Due:
    if due.step is not Step.SELECT and case.champion_fails:
        return Due(Step.SELECT, "The champion fails on new cycles.")
    if due.step is Step.FOLLOW and (case.lapsed or (case.contradicted and not case.new_level)):
        return Due(Step.REFIT, "New cycles put the champion in doubt.")
    return due


def follow(job: Job, report: TrainingReport) -> Trained | None:
    """The champion at the clinic's current level, if that is news and its following of the level passed the gate."""
    if job.champion is None or job.case.champion_fails:
        return None
    version, champion = job.champion
    model = job.followers.of(champion).update if report.judgement.verdict is Verdict.PASS else None
    if model is None or fingerprint(model) in job.barred:
        return None
    original = report.updates or version
    how = "fitted again to" if model.predictor.outcomes_until and model.validated else "at the clinic's level from"
    reason = f"It is the model of version {original}, {how} outcomes up to {model.learnt_until}."
    changed = {
        "as_of": job.export.as_of,
        "updates": original,
        "level": level_exhibits(model, job.followers),
        "champion": job.champion_check,
        "succession": Succession(promote=True, suspend=False, reason=reason),
    }
    return Trained(model, report.model_copy(update=changed), fingerprint(model))


def _verdict(error: Exception) -> Verdict:
    if isinstance(error, TooFewRowsError):
        return Verdict.INSUFFICIENT_EVIDENCE
    return Verdict.NOT_APPLICABLE if isinstance(error, NotApplicableError) else Verdict.ERROR
