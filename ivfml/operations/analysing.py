"""The papers' analyses on one clinic's export, and validation across the network."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from ivfml.errors import FitError, IvfmlError, NotApplicableError, PluginError
from ivfml.exhibits import Section, Text
from ivfml.families import catalogue
from ivfml.operations.exports import reading
from ivfml.operations.opening import NotFoundError, OpenWorkspace
from ivfml.public import public
from ivfml.reports.page import write_report
from ivfml.workspace import changes
from ivfml.workspace.snapshot import Snapshot


class Analysis(NamedTuple):
    title: str
    facts: dict[str, str]
    page: Path
    sections: list[Section]


def of_clinic(
    workspace: OpenWorkspace, clinic: str, families: Sequence[str] = (), folder: Path | None = None
) -> Analysis:
    from ivfml.analyses.one_clinic import analyse

    workspace.require(clinic)
    snapshot = _snapshot(workspace, families)
    if clinic not in snapshot.exports:
        raise NotFoundError(f"This copy of the workspace has no export of {clinic}. Try `git pull`.")
    export, params = reading.current(workspace, snapshot.exports[clinic]), snapshot.params
    sections = analyse(export, params.methods_at(clinic), params.seed, families or params.families_at(clinic))
    facts = {"Export as of": str(export.as_of), "Git revision": snapshot.revision}
    return written(folder or workspace.reports / clinic / "analyses", f"Analyses of {clinic}", sections, facts)


def across_clinics(workspace: OpenWorkspace, families: Sequence[str] = (), folder: Path | None = None) -> Analysis:
    """Leave one clinic out, among the clinics that share."""
    from ivfml.analyses.across_clinics import leave_one_clinic_out
    from ivfml.training.external import journey_of, pool_of

    snapshot = _snapshot(workspace, families)
    params, accepted, facts = snapshot.params, {}, {"Git revision": snapshot.revision}
    for clinic, stored in workspace.in_use(snapshot.exports).items():
        try:
            if params.clinic(clinic).share:
                accepted[clinic] = reading.current(workspace, stored)
        except IvfmlError as error:
            facts[f"Left out: {clinic}"] = str(error)
    if len(accepted) < 2:
        raise NotApplicableError("Leaving one clinic out needs accepted exports of at least two clinics that share.")
    sections, pool = [], pool_of(accepted, (), params.methods)
    for family in families or [
        each.name for each in catalogue.loadable() if (each.pooled or journey_of(each)) and each.name in params.families
    ]:
        try:
            exhibits = leave_one_clinic_out(family, accepted, params.methods, params.seed, pool)
        except (NotApplicableError, FitError, PluginError) as error:
            exhibits = [Text(name=f"{family}-not-run", title="Not run", note=str(error))]
        sections.append(Section(title=family, exhibits=exhibits))
    # No clinic's name can start with an underscore.
    return written(folder or workspace.reports / "_network", "Leaving one clinic out", sections, facts)


def written(folder: Path, title: str, sections: list[Section], facts: dict[str, str]) -> Analysis:
    return Analysis(title, facts, write_report(folder, title, sections, facts=facts), public(sections))


def _snapshot(workspace: OpenWorkspace, families: Sequence[str]) -> Snapshot:
    for family in families:
        workspace.require(family=family)
    changes.commit_settings(workspace.root)
    return Snapshot.at(workspace.root)
