"""Replaying a clinic's past retrainings. It starts no server, and writes only its page."""

import warnings
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import date
from pathlib import Path
from typing import NamedTuple

import pandas as pd
from joblib import Parallel, cpu_count, delayed

from ivfml.data.export import Export
from ivfml.data.threads import one_thread
from ivfml.errors import IvfmlError, UsageError
from ivfml.exhibits import Cell, Section, Table, Text
from ivfml.families import catalogue
from ivfml.models.options import Options
from ivfml.network.summary import Network
from ivfml.operations.analysing import Analysis, written
from ivfml.operations.exports import reading
from ivfml.operations.opening import NotFoundError, OpenWorkspace
from ivfml.operations.retraining.candidate_checks import check_candidates
from ivfml.replay.comparison import GROUP_COLUMNS, PERIOD_COLUMNS, SUMMARY_COLUMNS, compare, exhibits
from ivfml.replay.hiding import export_on
from ivfml.replay.rounds import rounds
from ivfml.training.external import pool_of
from ivfml.training.job import Job
from ivfml.training.lenders import choose_lenders
from ivfml.workspace.params import Params
from ivfml.workspace.snapshot import Snapshot

MOST_ROUNDS = 120
_USUAL_MONTHS, _FIRST_MONTHS = 42, 12


class ReplayTables(NamedTuple):
    analysis: Analysis
    results: list[dict[str, Cell]]
    """A row for each family and period."""
    summary: list[dict[str, Cell]]
    """A row for each family and way of serving."""
    groups: list[dict[str, Cell]]
    """A row for each family, group of patients and year."""


def replay(
    workspace: OpenWorkspace,
    clinic: str,
    families: Sequence[str] = (),
    *,
    every: int = 3,
    start: date | None = None,
    folder: Path | None = None,
) -> ReplayTables:
    """Replay a clinic under params.yaml as it is on disk, so that a policy can be tried before it is committed."""
    workspace.require(clinic)
    for family in families:
        workspace.require(family=family)
    params = Params.on_disk(workspace.root)[0]
    snapshot = replace(Snapshot.at(workspace.root), params=params)
    if clinic not in snapshot.exports:
        raise NotFoundError(f"This copy of the workspace has no export of {clinic}. Try `git pull`.")
    families = list(dict.fromkeys(families or params.families_at(clinic)))
    check_candidates(snapshot, [(clinic, family) for family in families])
    export = _export(workspace, snapshot, clinic)
    days = _days(export, every, start)

    options, others = params.methods_at(clinic), {}
    sizes = {name: each.size for name, each in workspace.in_use(snapshot.exports).items() if params.clinic(name).share}
    for name in sorted(sizes.keys() - {clinic}) if options.borrowing.clinics else ():
        with suppress(IvfmlError):
            others[name] = _export(workspace, snapshot, name)
    lent = {name: others[name] for name in choose_lenders(clinic, sizes, options) if name in others}
    jobs = [
        Job(
            clinic,
            family,
            export,
            params.methods_at(clinic, family),
            params.policy_at(clinic, family),
            params.seed,
            lenders={} if family in catalogue.BUILT_IN else lent,
            lineup=params.lineup_at(clinic, family),
        )
        for family in families
    ]
    # Without max_nbytes=None, joblib would pass the patients' rows through temporary files.
    parallel = Parallel(max(1, min(len(jobs), workspace.services.workers or cpu_count())), max_nbytes=None)
    # The network of each year's first retraining serves that year: it changes slowly, and costs a fit at every clinic.
    yearly = list({day.year: day for day in reversed(days)}.values()) if others else []
    taught = parallel(delayed(_network_on)(day, others, export.bands, families, options) for day in yearly)
    networks = {day.year: each for day, each in zip(yearly, taught, strict=True)}
    sections = parallel(delayed(_section)(job, days, networks) for job in jobs)

    facts = {"Export as of": str(export.as_of), "Retrainings": f"{len(days)}, {every} month(s) apart, from {days[0]}"}
    analysis = written(folder or workspace.reports / clinic / "replay", f"Replay of {clinic}", sections, facts)
    shown = dict(zip(families, analysis.sections, strict=True))
    tables = (-1, PERIOD_COLUMNS), (0, SUMMARY_COLUMNS), (1, GROUP_COLUMNS)
    return ReplayTables(analysis, *(_rows(shown, *each) for each in tables))


def _export(workspace: OpenWorkspace, snapshot: Snapshot, clinic: str) -> Export:
    marked = tuple((each.first, each.last) for each in snapshot.params.clinic(clinic).unrepresentative)
    return replace(reading.current(workspace, snapshot.exports[clinic]), unrepresentative=marked)


def _days(export: Export, every: int, start: date | None) -> list[date]:
    """The days of the retrainings. By default they run back from the export's date, over up to 42 months."""
    if every < 1:
        raise UsageError("--every is a number of months, at least 1.")
    as_of, opened = pd.Timestamp(export.as_of), export.cycles["cycle_date"].min()
    earliest = opened + pd.DateOffset(months=_FIRST_MONTHS)
    if start and not opened < pd.Timestamp(start) < as_of:
        raise UsageError(f"--from must lie between the first cycle's month, {opened:%Y-%m}, and {export.as_of}.")
    origin, steps = (
        (pd.Timestamp(start), range(MOST_ROUNDS + 1)) if start else (as_of, range(-_USUAL_MONTHS // every, 0))
    )
    days = [origin + pd.DateOffset(months=every * step) for step in steps]
    days = [day + pd.offsets.MonthEnd(0) if origin.is_month_end else day for day in days]
    days = [day.date() for day in days if day < as_of and (start or day >= earliest)]
    if len(days) > MOST_ROUNDS:
        raise UsageError(f"A replay has at most {MOST_ROUNDS} retrainings. Give a later --from or a larger --every.")
    if not days:
        raise UsageError(f"The export is too short to replay: it needs {_FIRST_MONTHS} months and one more period.")
    return days


def _network_on(
    day: date, others: Mapping[str, Export], banded: Iterable[str], families: Sequence[str], options: Options
) -> Network | None:
    with one_thread(), warnings.catch_warnings(action="ignore"):
        return pool_of(_on(others, day), families, options).network("", banded)


def _section(job: Job, days: Sequence[date], networks: Mapping[int, Network | None]) -> Section:
    title = catalogue.title(job.family)
    jobs = (
        replace(job, export=export_on(job.export, day), network=networks.get(day.year), lenders=_on(job.lenders, day))
        for day in days
    )
    try:
        with one_thread(), warnings.catch_warnings(action="ignore"):
            # Patients were told numbers in a marked period too.
            cohort = replace(job, export=replace(job.export, unrepresentative=())).followers.cohort
            periods = compare(cohort, rounds(jobs), [*days[1:], job.export.as_of])
    except IvfmlError as error:
        return Section(title=title, exhibits=[Text(name=f"{job.family}-not-run", title="Not run", note=str(error))])
    return Section(title=f"{title} ({job.family})", exhibits=exhibits(cohort, periods))


def _on(exports: Mapping[str, Export], day: date) -> dict[str, Export]:
    then = {name: export_on(export, day) for name, export in exports.items()}
    return {name: export for name, export in then.items() if len(export.cycles)}


def _rows(sections: Mapping[str, Section], position: int, keys: Mapping[str, str]) -> list[dict[str, Cell]]:
    tables = {family: section.exhibits[position] for family, section in sections.items() if section.exhibits[1:]}
    return [
        {"family": family, **dict(zip(keys, row, strict=True))}
        for family, table in tables.items()
        if isinstance(table, Table)
        for row in table.rows
    ]
