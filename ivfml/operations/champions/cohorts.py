"""The rows that a version learnt from and was validated on, rebuilt from the export that it was trained on."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd

from ivfml.data.export import Export
from ivfml.data.read.frames import recorded
from ivfml.data.threads import one_thread
from ivfml.errors import WorkspaceError
from ivfml.families import catalogue
from ivfml.families.cohort import Cohort, build_cohort
from ivfml.families.family import CATEGORY
from ivfml.level.following import Followers
from ivfml.models.model import Model
from ivfml.models.options import Options
from ivfml.operations.exports import reading, versions
from ivfml.operations.opening import NotFoundError, OpenWorkspace
from ivfml.registry.entries import Lineage, Version
from ivfml.training.as_known import as_validated
from ivfml.training.split import split_cohort
from ivfml.workspace.snapshot import Snapshot, StoredExport


@dataclass(frozen=True)
class Origin:
    """A version, and the workspace as it stood when that was trained."""

    workspace: OpenWorkspace
    clinic: str
    family: str
    stored: Version

    @classmethod
    def of(cls, workspace: OpenWorkspace, clinic: str, family: str, version: int | None = None) -> Self:
        """By default the champion or, if none serves, the latest version."""
        standing = workspace.standing(clinic, family)
        if version is None and not (version := standing.champion or max(standing.versions, default=0)):
            raise NotFoundError(f"{standing.name} has no version yet. `ivfml status` says why.")
        return cls(workspace, clinic, family, workspace.version(clinic, family, version))

    @cached_property
    def model(self) -> Model:
        return Model.from_json(self.stored.model)

    @cached_property
    def lineage(self) -> Lineage:
        """What the version was trained from or, if it only moves the level, what its model was."""
        updates = self.stored.result.updates
        trained = self.workspace.version(self.clinic, self.family, updates) if updates else self.stored
        return trained.result.lineage

    @cached_property
    def snapshot(self) -> Snapshot:
        return Snapshot.at(self.workspace.root, self.lineage.revision)

    @property
    def options(self) -> Options:
        then = self.stored_export(self.clinic).clinic if self.lineage.export else self.clinic
        return self.snapshot.params.methods_at(then, self.family)

    def stored_export(self, clinic: str) -> StoredExport:
        for name in versions.names_of(self.workspace.record, clinic) & self.snapshot.exports.keys():
            return self.snapshot.exports[name]
        raise WorkspaceError(f"Revision {self.snapshot.revision[:8]} has no export of {clinic}.")

    def export(self, clinic: str) -> Export:
        return reading.current(self.workspace, self.stored_export(clinic))

    def cohort(self, export: Export) -> Cohort:
        return build_cohort(catalogue.family(self.family), export, self.options)


def cohort_rows(origin: Origin) -> tuple[pd.DataFrame, bool]:
    """The table that `Workspace.cohort` describes, and whether it is the one that was validated."""
    cohort = origin.cohort(origin.export(origin.clinic))
    split = split_cohort(cohort, origin.options, origin.lineage.seed)
    with one_thread():
        known, settled = as_validated(origin.model, Followers(cohort), split.validation)
    model, control = known.probabilities(settled), known.control.probabilities(settled)
    if known.withheld and np.isfinite(model[:, 0]).sum() < origin.stored.result.metrics["n"]:
        # Where it passed on everyone, its evidence takes in the groups that get no number.
        model = known.model_copy(update={"withheld": ()}).probabilities(settled)
    scored = ~np.isnan(model[:, 0])
    training, validation = split.training.rows, settled[scored]
    rows = pd.concat([training, validation], ignore_index=True)
    if second := cohort.family.second_answer:
        rows = second.revealed(rows)

    level = rows[CATEGORY].to_numpy(dtype="int64")
    added = {"split": np.repeat(["training", "validation"], [len(training), len(validation)]), "outcome": level}
    outcome, unscored = origin.model.outcome, np.full(len(training), np.nan)
    added |= {f"observed_{event.name}": event.happened(level).astype("int64") for event in outcome.events}
    for prefix, chances in (("", model), ("control_", control)):
        for name, values in outcome.columns(chances[scored]).items():
            added[prefix + name.removeprefix("p_") if prefix else name] = np.r_[unscored, values]
    erased = origin.workspace.erased_since([origin.stored_export(origin.clinic)])
    as_recorded = len(validation) == origin.stored.result.metrics["n"] and not erased
    return recorded(cohort.export, rows).assign(**added), as_recorded
