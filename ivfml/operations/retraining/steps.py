"""The steps of a retraining, in order: check and summarise each new export, fit each due model, register each result.

Here they run in this process, one after another. The flow runs the same steps as Prefect's tasks, on workers.
"""

import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from itertools import groupby
from typing import TypeVar

from ivfml.faults import describe
from ivfml.operations.exports import stored_totals
from ivfml.operations.exports.quality import ExportCheck
from ivfml.operations.network.teaching import Summarised, SummaryJob
from ivfml.operations.retraining import registering, small_updates
from ivfml.operations.retraining.jobs import CheckJob, FitAnswer, FitJob
from ivfml.operations.retraining.planning import Item, Plan
from ivfml.operations.retraining.progress import Progress
from ivfml.operations.retraining.registering import Retrained
from ivfml.promotion.verdict import Verdict
from ivfml.registry.entries import Result
from ivfml.training.cadence import Step

REFUSED = "The export was refused."
Key = TypeVar("Key")
Job = TypeVar("Job")
Answer = TypeVar("Answer")
Models = tuple[str, ...]


@dataclass
class Steps:
    plan: Plan
    progress: Progress
    workers: int = 1
    checks: dict[str, ExportCheck] = field(default_factory=dict)
    faults: dict[str, str] = field(default_factory=dict)
    """Why an export could not be checked. Like `checks`, by the export's digest."""

    def complete(self) -> list[Retrained]:
        self.check_exports(self.plan.checks)
        if self.plan.needs_the_network:
            self.make_network()
        self.progress.stage("Training and validating", len(self.plan.due))
        results, due, excused = [], list(self.plan.due), []
        while due:
            # A model whose champion changed meanwhile stays due, and is judged again.
            for item, fit in self._fits(list(due)):
                if result := self.register(item, fit):
                    due.remove(item)
                    results.append(result)
                    if fit.succession and fit.succession.unless_small:
                        excused.append((item.clinic, item.family))
                    self.progress.step(result)
        self.progress.stage("Finishing")
        if self.plan.request.writes:
            stored_totals.refresh(self.plan.workspace, self.plan.snapshot, self.plan.request.clinics or None)
            waiting = sorted({each.clinic for each in results if each.challenger})
            passed = {model for clinic in waiting for model in small_updates.settle(self.plan, clinic, excused)}
            results = [
                registering.let_through(self.plan, each) if (each.clinic, each.family) in passed else each
                for each in results
            ]
        return results

    def check(self, jobs: Mapping[str, CheckJob]) -> Iterator[tuple[str, ExportCheck | str]]:
        """As each job ends: its key, and its answer or what went wrong."""
        from ivfml.operations.retraining import worker

        return _in_turn(worker.check, jobs)

    def fit(self, jobs: Mapping[Models, list[FitJob]]) -> Iterator[tuple[Models, list[FitAnswer | str] | str]]:
        """As `check`."""
        from ivfml.operations.retraining import worker

        return _in_turn(worker.fit_each, jobs)

    def summarise(self, jobs: Mapping[str, SummaryJob]) -> Iterator[tuple[str, Summarised | str]]:
        """As `check`."""
        from ivfml.operations.retraining import worker

        return _in_turn(worker.summarise, jobs)

    def make_network(self, *, to_send: bool = False) -> None:
        """Each clinic's summary, and then what it finds of the others'. The record's are not made again."""
        teaching, store = self.plan.teaching, self.plan.store
        self._keep("Summarising clinics", teaching.to_summarise(store, self.checks))
        self._keep("Leaving each clinic out", teaching.to_validate(store, self.checks, always=to_send))
        self.plan.present = teaching.settle()

    def _keep(self, stage: str, jobs: Mapping[str, SummaryJob]) -> None:
        self.progress.stage(stage, len(jobs))
        for key, found in self.summarise(jobs) if jobs else ():
            self.progress.step()
            if isinstance(found, str):
                self.progress.notice(f"{jobs[key].own.clinic} teaches the other clinics nothing this time. {found}")
            else:
                self.plan.teaching.kept.keep(key, found.text)

    def register(self, item: Item, fit: FitAnswer) -> Retrained | None:
        return registering.register_result(self.plan, item, fit)

    def check_exports(self, checks: Mapping[str, ExportCheck | CheckJob]) -> None:
        self.checks |= {key: each for key, each in checks.items() if isinstance(each, ExportCheck)}
        jobs = {key: each for key, each in checks.items() if isinstance(each, CheckJob)}
        self.progress.stage("Checking exports", len(jobs))
        for key, check in self.check(jobs):
            self.progress.step()
            if isinstance(check, str):
                self.faults[key] = check
                continue
            self.checks[key] = check
            if not self.plan.request.writes:
                continue
            self.plan.workspace.record.append(notes=[check.note])
            if check.accepted and check.report.problems:
                used = f"{check.report.rows_used:,} of {check.report.rows_in:,} rows are used"
                self.progress.notice(f"{check.clinic}: {used}. `ivfml quality {check.clinic}` lists the findings.")

    def _fits(self, items: list[Item]) -> Iterator[tuple[Item, FitAnswer]]:
        named, jobs = {item.name: item for item in items}, {}
        for item in items:
            if fault := self.faults.get(item.export.digest):
                yield item, _failed(item, [fault], final=False)
            elif refusals := self.checks[item.export.digest].report.refusals:
                yield item, _failed(item, [REFUSED, *refusals], final=True)
            else:
                jobs[item.name] = self.plan.fit_job(item, self.checks)
        batches = _batches(jobs, self.workers)
        while batches:
            sent, batches = {names: [jobs[name] for name in names] for names in batches}, []
            for names, answers in self.fit(sent):
                if isinstance(answers, str) and len(names) > 1:
                    # One family that kills its worker must not cost the clinic the others.
                    batches += [(name,) for name in names]
                    continue
                for name, fit in zip(names, [answers] if isinstance(answers, str) else answers, strict=True):
                    yield named[name], _failed(named[name], [fit], final=False) if isinstance(fit, str) else fit


def _batches(jobs: Mapping[str, FitJob], workers: int) -> list[Models]:
    """The families that a clinic only follows go to one worker, which reads its export once, up to a worker's share.

    Fits go singly, so that each is registered and copied to MLflow while the next is under way.
    """
    batches: list[Models] = [(name,) for name, job in jobs.items() if job.due.step is not Step.FOLLOW]
    sizes = {name: job.own.export.size for name, job in jobs.items()}
    following = (name for name, job in jobs.items() if job.due.step is Step.FOLLOW)
    for _, group in groupby(following, lambda name: jobs[name].own.clinic):
        own = tuple(group)
        parts = min(math.ceil(workers * sum(sizes[name] for name in own) / max(sum(sizes.values()), 1)) or 1, len(own))
        batches += [own[part::parts] for part in range(parts)]
    return batches


def _in_turn(work: Callable[[Job], Answer], jobs: Mapping[Key, Job]) -> Iterator[tuple[Key, Answer | str]]:
    for key, job in jobs.items():
        outcome: Answer | str
        try:
            outcome = work(job)
        except Exception as error:
            outcome = describe(error)
        yield key, outcome


def _failed(item: Item, reasons: list[str], *, final: bool) -> FitAnswer:
    about = {"clinic": item.clinic, "family": item.family, "lineage": item.lineage.model_copy(update={"network": None})}
    return FitAnswer(result=Result(**about, verdict=Verdict.ERROR, reasons=reasons, final=final))
