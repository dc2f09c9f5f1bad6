"""One retraining of one family at one clinic: a challenger, the champion's check, and what should serve next."""

from dataclasses import dataclass, replace
from datetime import timedelta

from ivfml.errors import IvfmlError, NotApplicableError
from ivfml.families import catalogue
from ivfml.faults import describe
from ivfml.models.model import Model
from ivfml.promotion.policy import family_defaults
from ivfml.promotion.succession import succeed
from ivfml.promotion.verdict import Judgement, Succession, Verdict
from ivfml.training.describing import level_exhibits
from ivfml.training.fingerprints import fingerprint
from ivfml.training.job import Job, Trained, train
from ivfml.training.report import TrainingReport
from ivfml.training.split import TooFewRowsError

_NEWER = timedelta(days=21)
_MOVED = 0.03
"""A level is updated for outcomes of three more weeks, or where corrections have moved it this far."""


@dataclass(frozen=True)
class RetrainingResult:
    judgement: Judgement
    """The challenger's, or why there is none."""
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


def retrain(job: Job, champion_report: TrainingReport | None = None) -> RetrainingResult:
    """Raises `PluginError` where a plug-in is missing or broken, which is no reason to change a champion."""
    family_defaults(job.family)
    catalogue.family(job.family)
    if job.champion:
        catalogue.require(job.champion[1])
    update = follow(job, champion_report) if champion_report else None
    challenger, final = None, True
    try:
        challenger = train(job, new_level=bool(update))
        judgement, succession = challenger.report.judgement, challenger.report.succession
    except Exception as error:
        # With no challenger the champion must still answer for itself on the new data.
        judgement, final = Judgement(verdict=_verdict(error), reasons=[describe(error)]), isinstance(error, IvfmlError)
        if job.champion is None:
            return RetrainingResult(judgement, None, None, None, final)
        succession = succeed(replace(job.case, new_level=bool(update)))
    return RetrainingResult(judgement, challenger, succession, update if succession.follow else None, final)


def follow(job: Job, report: TrainingReport) -> Trained | None:
    """The champion at the clinic's current level, if that is news and its following of the level passed the gate."""
    if job.champion is None or job.case.champion_fails:
        return None
    (version, champion), today = job.champion, job.followers.today
    if not (today and champion.level and report.judgement.verdict is Verdict.PASS):
        return None
    level, until = today.level(champion.predictor), today.track.outcomes_until.date()
    if until < champion.learnt_until + _NEWER and abs(level.shift - champion.level.shift) < _MOVED:
        return None
    model: Model = champion.model_copy(update={"level": level})
    if fingerprint(model) in job.barred:
        return None
    original = report.updates or version
    reason = f"It is the model of version {original}, at the clinic's level from outcomes up to {until}."
    changed = {
        "as_of": job.export.as_of,
        "updates": original,
        "level": level_exhibits(model, today),
        "champion": job.champion_check,
        "succession": Succession(promote=True, suspend=False, reason=reason),
    }
    return Trained(model, report.model_copy(update=changed), fingerprint(model))


def _verdict(error: Exception) -> Verdict:
    if isinstance(error, TooFewRowsError):
        return Verdict.INSUFFICIENT_EVIDENCE
    return Verdict.NOT_APPLICABLE if isinstance(error, NotApplicableError) else Verdict.ERROR
