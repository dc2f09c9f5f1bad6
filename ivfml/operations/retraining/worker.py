"""What a worker does. It needs no workspace, and nothing that leaves it can quote a patient's values."""

import warnings
from collections.abc import Callable
from functools import cache, lru_cache, partial, wraps
from typing import TypeVar

from ivfml.candidates.settings import Lineup
from ivfml.data.export import Export
from ivfml.data.read.source import Source
from ivfml.data.threads import one_thread
from ivfml.environment import offline
from ivfml.errors import IvfmlError, WorkspaceError
from ivfml.families import catalogue
from ivfml.faults import describe
from ivfml.level.following import predicts_births
from ivfml.models.model import Model
from ivfml.monitoring.clinic import watch_clinic
from ivfml.monitoring.watch import watch
from ivfml.network import summarising
from ivfml.network.summary import network_for
from ivfml.operations.code import code_version, libraries
from ivfml.operations.exports import reading
from ivfml.operations.exports.checking import with_families
from ivfml.operations.exports.quality import ExportCheck
from ivfml.operations.network.teaching import Summarised, SummaryJob
from ivfml.operations.retraining.jobs import CheckJob, FitAnswer, FitJob
from ivfml.promotion.verdict import Verdict
from ivfml.registry.entries import Result, Version
from ivfml.training.by_network import no_history
from ivfml.training.external import findings
from ivfml.training.job import Job, Trained
from ivfml.training.report import Period, TrainingReport
from ivfml.training.retraining import retrain
from ivfml.workspace.store import Store, UnavailableError

AnyJob = TypeVar("AnyJob", CheckJob, SummaryJob, FitJob)
Answer = TypeVar("Answer")
Other = TypeVar("Other")

_KEPT = 8
"""Exports in memory. Each is needed for its summary, for leaving it out and for its fits."""
_OF_THE_FIT = {"verdict", "reasons", "version", "metrics", "validation_period", "outcomes_until"}
# A clinic's families come one after another, and are given the very same export.
_watched = lru_cache(maxsize=1)(watch_clinic)


def _guarded(work: Callable[[AnyJob], Answer]) -> Callable[[AnyJob], Answer]:
    """One thread, no warnings, and no exception but a bare one of our own: Prefect stores whatever is raised."""

    @wraps(work)
    def guarded(job: AnyJob) -> Answer:
        if job.code != code_version():
            raise WorkspaceError(f"A worker has ivfml {code_version()}, not {job.code}. Install the same release.")
        try:
            with offline(), one_thread(), warnings.catch_warnings(action="ignore"):
                return work(job)
        except Exception as error:
            fault = (UnavailableError if isinstance(error, UnavailableError) else WorkspaceError)(describe(error))
        # Raised outside the `except`, so that the original exception is not attached to it.
        raise fault

    return guarded


@_guarded
def check(job: CheckJob) -> ExportCheck:
    from ivfml.expectations.check import check_export

    export = job.export
    sources, layout, updates = reading.fetch(job.store, export)
    checked = check_export(
        sources,
        layout,
        updates=updates,
        as_of=export.as_of,
        extra_columns=export.extra_columns,
        settings=export.checks,
        previous=_previous(job),
        own=[Source(name, text.encode()) for name, text in export.suites.items()],
    )
    return ExportCheck(export=export, code=job.code, report=with_families(checked), findings=checked.findings)


def _previous(job: CheckJob) -> Export | None:
    """Without the previous export nothing would show that cycles were removed or rewritten, so the check stops."""
    if job.previous is None:
        return None
    try:
        return reading.unchecked(job.store, job.previous, once_accepted=True)
    except UnavailableError:
        raise
    except IvfmlError as error:
        rule = f"lost_{job.previous.files[0].md5[:8]}"
        if job.compared_before or rule in job.export.checks.accept:
            return None
        raise WorkspaceError(
            f"This export cannot be compared with the previous one, so it is refused. {error} Then add this one again. "
            f"If that file is gone for good, compare them by other means and add {rule} to the clinic's checks.accept."
        ) from None


@_guarded
def summarise(job: SummaryJob) -> Summarised:
    export = reading.accepted(job.store, job.own, _KEPT)
    if job.options is None:
        return Summarised(text=summarising.summarise(export).model_dump_json())
    return Summarised(text=findings(export, network_for(job.networks, export.bands), job.options).model_dump_json())


def fit_each(jobs: list[FitJob]) -> list[FitAnswer | str]:
    """Each job's answer, or what went wrong with it. A fault that may pass is raised, so that the task is retried."""
    answers: list[FitAnswer | str] = []
    for job in jobs:
        try:
            answers.append(fit(job))
        except UnavailableError:
            raise
        except WorkspaceError as error:
            answers.append(describe(error))
    return answers


@_guarded
def fit(job: FitJob) -> FitAnswer:
    against = job.lineage.against
    # Every fit reads the same lenders in turn, so room for one too few would keep none of them.
    accepted = partial(reading.accepted, kept=max(len(job.lenders) + 2, _KEPT))

    @cache
    def lending() -> dict[str, Export]:
        lent = {lender.clinic: _if_readable(accepted, job.store, lender) for lender in job.lenders}
        return {clinic: export for clinic, export in lent.items() if export}

    export = accepted(job.store, job.own) if job.own.export.files else no_history(job.basis.as_of)
    training = Job(
        clinic=job.own.clinic,
        family=job.family,
        export=export,
        network=network_for(job.networks, export.bands),
        options=job.options,
        lineup=job.lineup,
        policy=job.policy,
        seed=job.lineage.seed,
        set_aside=job.own.report.left_out,
        champion=(against, Model.from_json(job.champion.model)) if against and job.champion else None,
        barred=job.barred,
        unrefuted=job.champion.fingerprint if job.champion and job.champion.result.verdict is not Verdict.FAIL else "",
        stale=job.stale,
        method=job.last.method if job.last else None,
        withdrawn=job.withdrawn,
        earlier_windows={key: Period(first=first, last=last) for key, (first, last) in job.earlier_windows.items()},
    )
    report = TrainingReport.model_validate_json(job.champion.report) if job.champion else None
    done = retrain(training, report, job.due, lending)
    clinic = _watched(training.export, job.policy.monitoring.alpha)
    if done.judgement:
        lenders = {lender.clinic: lender.export.hashes for lender in job.lenders if lender.clinic in lending()}
        judged = done.judgement.model_dump(include={"verdict", "reasons"})
    else:
        assert job.last
        lenders, judged = job.last.lineage.lenders, job.last.model_dump(include=_OF_THE_FIT)
    result = Result(
        **judged,
        clinic=training.clinic,
        family=training.family,
        as_of=training.export.as_of,
        move=clinic.move if predicts_births(catalogue.family(job.family)) else None,
        lineage=job.lineage.model_copy(update={"lenders": lenders, "libraries": libraries()}),
        stale=job.stale,
        step=done.due.step,
        why=done.due.why,
        cadence=None if job.stale else done.cadence(job.basis, job.last.cadence if job.last else None),
        final=done.final,
    )
    challenger = _version(done.challenger, result, _unfitted(done.challenger, job.lineup)) if done.challenger else None
    update = _version(done.update, result, []) if done.update else None
    watches = {}
    if done.successor and done.succession and done.succession.replaces_at_once:
        watches[done.successor.fingerprint] = watch(training.succeeded_by(done.successor), clinic)
    elif job.champion:
        watches[job.champion.fingerprint] = watch(training, clinic)
    return FitAnswer(
        result=challenger.result if challenger else result,
        challenger=challenger,
        update=update,
        succession=done.succession,
        watches=watches,
    )


def _unfitted(trained: Trained, lineup: Lineup) -> list[str]:
    """One line on the team's own candidates that failed, which a passing model would otherwise hide."""
    failed = [each for each in trained.report.candidates if each.problem and each.name in lineup.own]
    return [" ".join(f"Your candidate '{each.name}' was left out. {each.problem}" for each in failed)] if failed else []


def _version(trained: Trained, result: Result, remarks: list[str]) -> Version:
    """The writer adds its number and parameters."""
    report, period = trained.report, trained.report.validation_period
    everyone = {f"everyone.{name}": value for name, value in trained.everyone.items()}
    found = {
        "verdict": report.judgement.verdict,
        "reasons": [*report.judgement.reasons, *remarks],
        "metrics": report.evidence.metrics() | everyone if report.evidence else {},
        "validation_period": None
        if report.updates or result.stale or not report.evidence
        else (period.first, period.last),
        "outcomes_until": trained.model.learnt_until,
        "updates": report.updates,
    }
    return Version(
        result=result.model_copy(update=found),
        fingerprint=trained.fingerprint,
        params={},
        model=trained.model.to_json(),
        report=report.model_dump_json(),
    )


def _if_readable(read: Callable[[Store, Other], Export], store: Store, other: Other) -> Export | None:
    """Another clinic's export that is damaged or gone must not hold up this one."""
    try:
        return read(store, other)
    except UnavailableError:
        raise
    except IvfmlError:
        return None
