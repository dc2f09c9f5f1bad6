"""Whether a decision would split one journey: leave a clinic's questions answered by fits that can disagree."""

import json
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import lru_cache

from ivfml.families import catalogue
from ivfml.operations.opening import OpenWorkspace
from ivfml.registry.entries import Standing
from ivfml.workspace.snapshot import digest

_KEPT = 2048


@dataclass(frozen=True)
class Fit:
    export: str
    stages: Mapping[str, str]
    """A digest of each."""

    def agrees(self, other: "Fit") -> bool:
        """An export that changes none of a family's stages gives it no new version, so the exports may differ."""
        shared = self.stages.keys() & other.stages.keys()
        return self.export == other.export or all(self.stages[name] == other.stages[name] for name in shared)


@lru_cache(maxsize=_KEPT)
def fit_of(workspace: OpenWorkspace, clinic: str, family: str, version: int | None) -> Fit | None:
    """None unless the journey answers for this version. It reads the JSON alone, so that deciding stays quick."""
    if version is None:
        return None
    found = workspace.version(clinic, family, version)
    journey = json.loads(found.model)["predictor"].get("journey")
    stages = {name: digest(stage) for name, stage in journey["stages"].items()} if journey else None
    return Fit(found.result.lineage.export, stages) if stages else None


def left_apart(workspace: OpenWorkspace, standings: Iterable[Standing], serving: Mapping[str, int]) -> list[str]:
    """The families whose champion is from another fit of the journey than these versions, once they serve."""
    fits = {
        each.family: fit
        for each in standings
        if (fit := fit_of(workspace, each.clinic, each.family, serving.get(each.family, each.champion)))
    }
    new = [fits[family] for family in serving if family in fits]
    return [family for family, fit in fits.items() if not all(map(fit.agrees, new))]


def warning_for_set(workspace: OpenWorkspace, standings: list[Standing]) -> str:
    waiting = {each.family: each.challenger for each in standings if each.challenger}
    return _warning(left_apart(workspace, standings, waiting), "A retraining that is still running can cause this.")


def warning(workspace: OpenWorkspace, clinic: str, family: str, version: int | None, *, serves: bool) -> str:
    """For making one version serve, or else for rejecting it. Empty if that splits nothing."""
    standings = workspace.record.standings(clinic)
    own = next((each for each in standings if each.family == family), None)
    if not (own and version in own.versions and (fit := fit_of(workspace, clinic, family, version))):
        return ""
    assert version

    def belongs(other: Standing, number: int | None) -> bool:
        found = fit_of(workspace, clinic, other.family, number) if other is not own else None
        return found is not None and found.export == fit.export

    waits = version == own.challenger
    if not (serves or (waits and own.champion)):
        # The question is left without a figure, which contradicts nothing.
        return ""
    apart = [each.family for each in standings if waits and belongs(each, each.challenger)]
    remedy = "Decide on the clinic's whole set instead." * bool(apart)
    if serves:
        apart += left_apart(workspace, standings, {family: version})
    else:
        apart += [each.family for each in standings if belongs(each, each.champion)]
    return _warning(apart, remedy)


def _warning(families: Iterable[str], remedy: str) -> str:
    if not (titles := [f"“{catalogue.title(name)}”" for name in sorted(set(families), key=catalogue.order)]):
        return ""
    return (
        f"This splits one journey: it leaves {', '.join(titles)} out of step, so one patient could be told figures "
        f"that contradict each other. {remedy}"
    ).strip()
